"""A result in the terminal."""

from typing import Any

from dino_envs.arena.result import Result, with_interval
from dino_envs.common.terminal import print_table, printable, say


def _duration(seconds: float | None) -> str:
    if seconds is None:
        return "-"
    return f"{seconds * 1e6:.1f} us" if seconds < 1e-3 else f"{seconds * 1e3:.1f} ms"


def _record(tally: dict[str, int]) -> str:
    return "/".join(str(tally[key]) for key in ("wins", "ties", "losses") if key in tally)


def print_standings(result: Result, details: bool = False) -> None:
    rows = result.standings
    say()
    print_table(
        f"{result.env}, {result.options['players']} players: {result.episodes:,} episodes, "
        f"{result.distinct_episodes:,} distinct. Brackets are 95% intervals.",
        ["agent", "rating", "score", "episodes", "a move"],
        (
            [
                row.name + (f" ({row.seeds} seeds)" if row.seeds > 1 else ""),
                with_interval(row.rating, row.low, row.high),
                with_interval(row.score, row.score_low, row.score_high, 3),
                row.episodes,
                _duration(row.seconds_per_move),
            ]
            for row in rows
        ),
    )
    print_table(
        "Head to head: the row's score against the column.",
        ["agent", *(row.name for row in rows)],
        (
            [row.name, *("-" if cell is None else f"{cell:.3f}" for cell in cells)]
            for row, cells in zip(rows, result.head_to_head)
        ),
    )
    if details:
        _print_details(rows)
    for note in _notes(result):
        say(printable(note))


def _print_details(rows: list[Any]) -> None:
    seats = [f"player_{seat}" for seat in range(len(rows[0].by_seat))]
    by_seat = ([row.name, _record(row), *map(_record, row.by_seat)] for row in rows)
    print_table("Episodes won/tied/lost, by seat.", ["agent", "all", *seats], by_seat)
    if rows[0].by_role:
        by_role = ([row.name, *map(_record, row.by_role.values())] for row in rows)
        print_table("Games won/lost, by faction.", ["agent", *rows[0].by_role], by_role)


def _notes(result: Result) -> list[str]:
    has_seeds = {row.name for row in result.standings if row.seeds > 1}
    notes = []
    for pair in result.comparisons:
        if result.kind == "evaluation" and result.agent not in (pair.first, pair.second):
            continue  # a track's opponents never meet
        gap = with_interval(pair.difference, pair.low, pair.high)
        if not pair.told_apart:
            notes.append(f"{pair.first} and {pair.second} cannot be told apart: the gap is {gap}.")
        elif {pair.first, pair.second} <= has_seeds:
            notes.append(f"{pair.first} is rated above {pair.second} by {gap}.")
    notes += [
        f"A cycle, which no rating can express: {' beats '.join([*names, names[0]])}."
        for names in result.cycles
    ]
    notes += [f"{row.agent} forfeited {row.episodes:,} episodes: it {row.cause}" for row in result.forfeits]
    notes += [
        f"{row.name} gave no readable move {row.random_moves:,} times in {row.moves:,}, and played at random."
        for row in result.standings
        if "random_moves" in row
    ]
    if result.truncated_episodes:
        notes.append(f"{result.truncated_episodes:,} episodes ran out of turns, and count as ties.")
    return notes + [f"Warning: {warning}" for warning in result.warnings]
