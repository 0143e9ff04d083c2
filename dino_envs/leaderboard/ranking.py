"""One ranking for each track, from evaluation files. Nothing that a file names is imported or run."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from dino_envs.agents.name_syntax import names_a_built_in, stored_label
from dino_envs.arena.seeds import Review, review_seeds
from dino_envs.arena.standings import Row, rating_fields, with_fixed_ratings
from dino_envs.arena.stats.ratings import Tallies
from dino_envs.common.errors import UserError
from dino_envs.common.files import PathLike, as_path
from dino_envs.common.registry import TRACKS, versioned
from dino_envs.leaderboard.budget import AIDS, Budget
from dino_envs.leaderboard.claims import read_evaluation
from dino_envs.leaderboard.descriptions import description_of
from dino_envs.leaderboard.entries import Entry, references
from dino_envs.leaderboard.tracks import ENTRANT, Track, find_track, is_saturated
from dino_envs.policies.provenance import any_known

HELD_OUT, UNSTATED = "trained on held-out options", "training options not stated"
_FLAGS = (*AIDS, "held_out")  # the keys of a budget that are not amounts


@dataclass
class TrackRanking:
    track: Track
    rows: list[Row]  # best first, but those that are `apart` last. A mere opponent has no score.
    results: list[Entry]
    notes: list[str] = field(default_factory=list)
    result_files: dict[str, Path] = field(default_factory=dict)  # by row, that of its first seed


def _is_opponent(entry: Entry) -> bool:
    """Whether one of the track's own opponents was evaluated, whose row it then shares."""
    entrant, *opponents = (agent.identity for agent in entry.claims.agents)
    return entrant in opponents and not entry.claims.method


def row_name(entry: Entry) -> str:
    """Return an entry's name on the leaderboard.

    A built-in agent goes by its versioned name, unless it was given another. No other agent does.
    """
    label, identity = entry.claims.agent, entry.claims.agents[ENTRANT].identity
    if entry.claims.method:
        return entry.claims.method
    label = stored_label(label, identity)
    if _is_opponent(entry) or label.lower().replace("-v0", "") == identity.replace("-v0", ""):
        return identity
    if names_a_built_in(label) and versioned(label.partition(":")[0]) != identity.partition(":")[0]:
        return f"{label} (not the built-in agent)"
    return label


def _by_row(track: Track, results: list[Entry]) -> dict[str, list[Entry]]:
    """The results of each row, starting with the track's opponents. Only a method's seeds share a row."""
    rows: dict[str, list[Entry]] = {opponent: [] for opponent in track.opponents}
    for entry in sorted(results, key=lambda entry: (entry.claims.method or "", entry.claims.agent)):
        name, claims = row_name(entry), entry.claims
        earlier = [each.claims for each in rows.setdefault(name, [])]
        is_further_seed = all(
            claims.method and each.method and each.agent != claims.agent for each in earlier
        )
        if not is_further_seed or (name in track.opponents and not _is_opponent(entry)):
            raise UserError(
                f"{entry.source} repeats the name {name!r} on {track.id}. Evaluate it with another --name."
            )
        rows[name].append(entry)
    return rows


def _review(name: str, results: list[Entry]) -> Review:
    """Review a row's seeds as a tournament does, and for what can differ between separate evaluations."""
    review = review_seeds(name, [entry.as_seed() for entry in results])
    claims = [entry.claims for entry in results]
    if len({each.episodes_per_table for each in claims}) > 1:
        counts = "; ".join(f"{each.agent} {each.episodes_per_table:,}" for each in claims)
        review.add("unequal episodes", f"The seeds of {name} played unequal episodes a table: {counts}.")
    sizes = {each.agent: each.budget.parameters for each in claims if each.budget and each.budget.parameters}
    if len(set(sizes.values())) > 1:
        counts = "; ".join(f"{agent} {parameters:,}" for agent, parameters in sizes.items())
        review.add("unlike networks", f"The seeds of {name} have unequal parameters: {counts}.")
    if random_moves := sum(entry.random_moves for entry in results):
        review.add(
            f"{random_moves:,} random moves",
            f"{name} gave no readable move {random_moves:,} times, and played at random.",
        )
    return review


def rank(track: Track, results: list[Entry]) -> TrackRanking:
    """Rank a track's results. Each row is rated from its own episodes, so no other row can move it."""
    ranking = TrackRanking(track, [], results)
    for name, own in _by_row(track, results).items():
        if not own and name not in track.fixed_ratings:
            continue
        review, budget = _review(name, own), _mean_budget(own)
        ranking.rows.append(
            Row(
                name=name,
                seeds=max(len(own), 1),
                caveats=review.caveats,
                **(_figures(track, own, review) if own else _opponents_figures(track, name)),
                budget=budget,
                apart=_why_apart(track, budget) if own else "",
                description=description_of(name, own[0].claims if own else None, track),
            )
        )
        ranking.notes += review.warnings
        if own and Path(own[0].source).is_file():  # a shipped entry has no file
            ranking.result_files[name] = Path(own[0].source)
    ranking.rows.sort(key=lambda row: (bool(row.apart), -row.rating))
    return ranking


def _opponents_figures(track: Track, name: str) -> dict[str, Any]:
    rating = dict.fromkeys(("rating", "low", "high"), track.fixed_ratings[name])
    return rating | {"score": None, "scores": [None] * len(track.opponents), "episodes": 0, "partial": False}


def _tallies(track: Track, results: list[Entry]) -> Tallies:
    """Add up the episodes of a row's seeds. The seeds are agents 0, 1 and so on, and the opponents follow."""
    opponents = range(len(results), len(results) + len(track.opponents))
    lineups = [np.array([seed, *opponents], np.int16)[entry.lineups] for seed, entry in enumerate(results)]
    shares = np.concatenate([entry.shares for entry in results])
    return Tallies.of(np.concatenate(lineups), shares, np.concatenate([entry.deals for entry in results]))


def _figures(track: Track, results: list[Entry], review: Review) -> dict[str, Any]:
    """Return the rating and the scores of a row."""
    seeds = list(range(len(results)))
    identities = [*(entry.claims.agents[ENTRANT].identity for entry in results), *track.opponents]
    entries = [seeds, *([opponent] for opponent in range(len(seeds), len(identities)))]
    estimator = with_fixed_ratings(identities, track.fixed_ratings)
    estimates = estimator(_tallies(track, results), entries, None, review.copies)
    score = estimates.score(0)

    distinct = [entry.claims for place, entry in enumerate(results) if place not in review.copies]
    by_opponent = [[claims.scores[name] for name in track.opponents] for claims in distinct]
    fewest_episodes = min(claims.episodes_per_table for claims in distinct)
    return rating_fields(estimates, 0) | {
        "score": score.value,
        "score_low": score.low,
        "score_high": score.high,
        "scores": np.mean(by_opponent, axis=0).tolist(),
        "episodes": fewest_episodes * track.tables,
        "partial": fewest_episodes < track.episodes,
    }


def _mean_budget(results: list[Entry]) -> Row:
    """Return one budget for a row's seeds.

    Amounts are the mean over the seeds, if all of them state it. A flag is set if it is for any seed.
    """
    budgets = [entry.claims.budget or Budget() for entry in results]
    mean = Row(dict.fromkeys(Budget.model_fields))
    for key in Budget.model_fields:
        values = [getattr(budget, key) for budget in budgets]
        if key in _FLAGS:
            mean[key] = any_known(values)
        elif values and None not in values:
            mean[key] = float(np.mean(values))
    return mean


def _why_apart(track: Track, budget: Row) -> str:
    """Say why an entry is ranked apart from the rest, or return nothing if it is not."""
    if track.training_options is None or budget.held_out is False:
        return ""
    return HELD_OUT if budget.held_out else UNSTATED


ByTrack = dict[str, list[Entry]]


@dataclass
class SuiteTable:
    id: str
    explanation: str
    headings: list[str]
    rows: list[list[str]]  # each starts with a method's name


@dataclass
class Leaderboard:
    boards: list[TrackRanking] = field(default_factory=list)  # the saturated ones last
    left_out: list[str] = field(default_factory=list)  # results that have no row, each with the reason
    suite: SuiteTable | None = None  # with which the pages open


def _is_in_a_journal(file: Path) -> bool:
    return file.parent.parent.suffix == ".partial"


def result_files(paths: Iterable[PathLike]) -> list[Path]:
    """Each file once, however many of `paths` lead to it."""
    files = []
    for path in map(as_path, paths):
        if not path.exists():
            raise UserError(
                f"{path} does not exist. Give result files from dino-envs evaluate, or their folder."
            )
        found = path.rglob("*.json") if path.is_dir() else [path]
        files += [file for file in found if not _is_in_a_journal(file)]
    if not files:
        raise UserError("there are no result files there. Make one with dino-envs evaluate.")
    return sorted({file.resolve(): file for file in files}.values())


def build_leaderboard(paths: Iterable[PathLike], with_references: bool = False) -> Leaderboard:
    """Rank the results in `paths`, track by track.

    `with_references` adds our entries on the tracks that `paths` have. Without paths, it adds them on all
    tracks that are not saturated.
    """
    paths = list(paths)
    only_references = with_references and not paths
    by_track, left_out = _read_results([] if only_references else result_files(paths))
    if with_references:
        left_out += _add_references(by_track, every_track=only_references)

    boards = {name: rank(find_track(name), by_track.pop(name)) for name in TRACKS if name in by_track}
    for board in list(boards.values()):
        _set_beside(board, boards)
    return Leaderboard(sorted(boards.values(), key=lambda board: bool(board.track.saturated)), left_out)


def _read_results(files: list[Path]) -> tuple[ByTrack, list[str]]:
    """The valid results, and why each other one is left out. Every damaged file is named in one error."""
    by_track: ByTrack = {}
    left_out, damaged = [], []
    for file in files:
        try:
            entry = Entry.of(read_evaluation(file))
        except UserError as error:
            damaged.append(str(error))
            continue
        claims = entry.claims
        if claims.valid:
            by_track.setdefault(find_track(claims.track).id, []).append(entry)
        else:
            left_out.append(f"{file.name}: {claims.agent} forfeited episodes, so it is invalid")
    if damaged:
        raise UserError("\n".join([*damaged, "Nothing was written. Remove those files, and evaluate again."]))
    return by_track, left_out


def _add_references(by_track: ByTrack, every_track: bool) -> list[str]:
    """Add our own entries to the user's.

    An entry of the user's takes the place of ours of the same name. Returns those that are thus lost.
    """
    wanted = {*by_track, *(find_track(name).beside for name in by_track)}
    users_agents: dict[tuple[str, str], set[str]] = {}
    for track, entries in by_track.items():
        for entry in entries:
            users_agents.setdefault((track, row_name(entry)), set()).add(
                entry.claims.agents[ENTRANT].identity
            )

    left_out = []
    for entry in references():
        track = entry.claims.track
        namesakes = users_agents.get((track, row_name(entry)))
        if namesakes is None:
            if track in wanted or (every_track and not is_saturated(track)):
                by_track.setdefault(track, []).append(entry)
        elif entry.claims.agents[ENTRANT].identity not in namesakes:
            left_out.append(f"{entry.source} on {track}: one of yours has its name")
    return left_out


def _set_beside(board: TrackRanking, boards: dict[str, TrackRanking]) -> None:
    """The scores of the track's control become a column. Its own table stays only if it has more to show."""
    control = boards.get(board.track.beside or "")
    unshown = {row.name: row.score for row in control.rows if row.episodes} if control else {}
    for row in board.rows:
        row["beside"] = unshown.pop(row.name, None)
    if control and not unshown and not control.notes:
        del boards[control.track.id]
