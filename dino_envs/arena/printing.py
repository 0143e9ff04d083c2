"""Print a result in the terminal."""

from dino_envs.arena.display import cautions, game_text, standings_cells, with_interval
from dino_envs.arena.result import Result
from dino_envs.arena.standings import Row
from dino_envs.common.terminal import print_table, printable, say

MOST_REMARKS = 20  # of one kind: 30 alike agents would give 435. The result's file has them all.


def print_standings(result: Result, details: bool = False) -> None:
    """Print a result's standings. `details` adds the results by seat and by role."""
    say()
    _print_ratings(result)
    _print_head_to_head(result)
    if details:
        _print_by_seat_and_role(result.standings)
    remarks = [*_abridged(_comparisons(result), "comparisons"), *_abridged(_cycles(result), "cycles")]
    for sentence in [*remarks, *cautions(result.data)]:
        say(printable(sentence))


def _duration(seconds: float | None) -> str:
    if seconds is None:
        return "-"
    return f"{seconds * 1e6:.1f} us" if seconds < 1e-3 else f"{seconds * 1e3:.1f} ms"


def _print_ratings(result: Result) -> None:
    headings, cells = standings_cells(result.standings)
    short_headings = [heading.removesuffix(" [95% interval]").lower() for heading in headings]
    print_table(
        f"{result.env}, {result.options['players']} players: {result.episodes:,} episodes, "
        f"{result.distinct_episodes:,} distinct. Brackets are 95% intervals.\n{game_text(result.data)}",
        [*short_headings, "a move"],
        [[*figures, _duration(row.seconds_per_move)] for figures, row in zip(cells, result.standings)],
    )


def _print_head_to_head(result: Result) -> None:
    rows = []
    for name, scores in zip(result.names, result.head_to_head):
        rows.append([name, *("-" if score is None else f"{score:.3f}" for score in scores)])
    print_table("Head to head: the row's score against the column.", ["agent", *result.names], rows)


def _record(outcomes: dict[str, int]) -> str:
    return "/".join(str(outcomes[key]) for key in ("wins", "ties", "losses") if key in outcomes)


def _print_by_seat_and_role(rows: list[Row]) -> None:
    seats = [f"player_{seat}" for seat in range(len(rows[0].by_seat))]
    by_seat = [[row.name, _record(row), *map(_record, row.by_seat)] for row in rows]
    print_table("Episodes won/tied/lost, by seat.", ["agent", "all", *seats], by_seat)
    if rows[0].by_role:
        by_role = [[row.name, *map(_record, row.by_role.values())] for row in rows]
        print_table("Games won/lost, by faction.", ["agent", *rows[0].by_role], by_role)


def _comparisons(result: Result) -> list[str]:
    """Write a sentence on each pair that cannot be told apart, and on every pair of methods."""
    methods = {row.name for row in result.standings if row.seeds > 1}
    sentences = []
    for pair in result.comparisons:
        if result.kind == "evaluation" and result.agent not in (pair.first, pair.second):
            continue  # a track's opponents never meet
        gap = with_interval(pair.difference, pair.low, pair.high)
        if not pair.told_apart:
            has_seeds = pair.first in methods or pair.second in methods
            advice = _advice(result.episodes_to_settle(pair), has_seeds)
            sentences.append(
                f"{pair.first} and {pair.second} cannot be told apart: the gap is {gap}. {advice}"
            )
        elif pair.first in methods and pair.second in methods:
            sentences.append(f"{pair.first} is rated above {pair.second} by {gap}.")
    return sentences


def _advice(episodes: int | None, has_seeds: bool) -> str:
    if episodes is not None:
        return f"If that gap is real, about {episodes:,} episodes at each table would settle it."
    if has_seeds:
        return "More episodes alone would not settle it: train more seeds."
    return "Their scores are too close to say how many episodes would settle it."


def _cycles(result: Result) -> list[str]:
    chains = [" beats ".join([*names, names[0]]) for names in result.cycles]
    return [f"A cycle, which no rating can express: {chain}." for chain in chains]


def _abridged(sentences: list[str], key: str) -> list[str]:
    if len(sentences) <= MOST_REMARKS:
        return sentences
    left_out = len(sentences) - MOST_REMARKS
    return [*sentences[:MOST_REMARKS], f"And {left_out:,} more, which the result has under {key!r}."]
