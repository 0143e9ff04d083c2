"""One ranking for each track, from evaluation files. Nothing that a file names is imported or run."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from dino_envs.arena.entrants import names_a_built_in
from dino_envs.arena.ratings import REPLICATES, estimate, interval, seed_noise
from dino_envs.arena.standings import Row, best_first, rating_row
from dino_envs.common.errors import UserError
from dino_envs.common.files import PathLike, as_path, matching
from dino_envs.common.registry import TRACKS, versioned
from dino_envs.leaderboard.budget import Budget
from dino_envs.leaderboard.entries import Entry, references
from dino_envs.leaderboard.evaluation import read_evaluation
from dino_envs.leaderboard.tracks import ENTRANT, Track, find_track

HELD_OUT, UNSTATED = "trained on held-out options", "training options not stated"


@dataclass
class Board:
    track: Track
    rows: list[Row]  # best first, but those that are `apart` last. A mere opponent has no score.
    anchored: bool


@dataclass
class Leaderboard:
    boards: list[Board] = field(default_factory=list)  # the saturated ones last
    left_out: list[str] = field(default_factory=list)  # invalid results, each with the reason


def result_files(paths: Iterable[PathLike]) -> list[Path]:
    files = []
    for path in (as_path(found) for given in paths for found in matching(as_path(given))):
        if not path.exists():
            raise UserError(
                f"{path} does not exist. Give result files from dino-envs evaluate, or their folder."
            )
        found = path.rglob("*.json") if path.is_dir() else [path]
        files += [file for file in found if file.parent.parent.suffix != ".partial"]
    if not files:
        raise UserError("there are no result files there. Make one with dino-envs evaluate.")
    return sorted({file.resolve(): file for file in files}.values())


def build_leaderboard(paths: Iterable[PathLike], with_references: bool = False) -> Leaderboard:
    """`with_references` adds our entries on the tracks that `paths` have, or on all if there are no paths."""
    leaderboard, damaged, paths = Leaderboard(), [], list(paths)
    by_track: dict[str, list[Entry]] = {}
    for file in result_files(paths) if paths or not with_references else ():
        try:
            stored = read_evaluation(file)
        except UserError as error:
            damaged.append(str(error))
            continue
        if stored.claims.valid:
            by_track.setdefault(stored.track.id, []).append(Entry.of(stored))
        else:
            name = stored.claims.agent
            leaderboard.left_out.append(f"{file.name}: {name} forfeited episodes, so it is invalid")
    if damaged:
        raise UserError("\n".join([*damaged, "Nothing was written. Remove those files, or evaluate again."]))
    if with_references:
        _add_references(by_track, every_track=not paths)
    boards = {name: _rank(find_track(name), by_track.pop(name)) for name in TRACKS if name in by_track}
    for board in list(boards.values()):
        _set_beside(board, boards)
    leaderboard.boards = sorted(boards.values(), key=lambda board: bool(board.track.saturated))
    return leaderboard


def _add_references(by_track: dict[str, list[Entry]], every_track: bool) -> None:
    """An entry of the user's replaces ours of the same name."""
    wanted = {*by_track, *(find_track(name).beside for name in by_track)}
    taken = {(name, _label(entry)) for name, entries in by_track.items() for entry in entries}
    for entry in references():
        track = entry.claims.track
        if (every_track or track in wanted) and (track, _label(entry)) not in taken:
            by_track.setdefault(track, []).append(entry)


def _set_beside(board: Board, boards: dict[str, Board]) -> None:
    """The other track's scores become a column. Its own table stays only if it has more to show."""
    other = boards.get(board.track.beside or "")
    scores = {row.name: row.score for row in other.rows if row.episodes} if other else {}
    for row in board.rows:
        row["beside"] = scores.pop(row.name, None)
    if other and not scores:
        del boards[other.track.id]


def _is_opponent(entry: Entry) -> bool:
    entrant, *opponents = (agent.identity for agent in entry.claims.agents)
    return entrant in opponents and not entry.claims.method


def _label(entry: Entry) -> str:
    """A built-in agent goes by its versioned name, unless it was given another. No other agent does."""
    label, identity = entry.claims.agent, entry.claims.agents[ENTRANT].identity
    if entry.claims.method:
        return entry.claims.method
    if _is_opponent(entry) or label.lower().replace("-v0", "") == identity.replace("-v0", ""):
        return identity
    is_misleading = (
        names_a_built_in(label) and versioned(label.partition(":")[0]) != identity.partition(":")[0]
    )
    return f"{label} (not the built-in agent)" if is_misleading else label


def _rank(track: Track, results: list[Entry]) -> Board:
    """One fit over all results. The track's opponents are agents 0, 1, ... and connect them."""
    entries = {opponent: [index] for index, opponent in enumerate(track.opponents)}
    members: dict[str, list[Entry]] = {}
    lineups, agents = [], len(track.opponents)
    results = sorted(results, key=lambda entry: (entry.claims.method or "", entry.claims.agent))
    for entry in results:
        claims = entry.claims
        is_opponent, label = _is_opponent(entry), _label(entry)
        earlier = members.get(label, [])
        is_new_seed = all(
            claims.method and e.claims.method and e.claims.agent != claims.agent for e in earlier
        )
        if not is_new_seed or (label in track.opponents and not is_opponent):
            raise UserError(
                f"{entry.source} repeats the name {label!r} on {track.id}. Evaluate it with another --name."
            )
        if not is_opponent:
            entries.setdefault(label, []).append(agents)
            agents += 1
        members.setdefault(label, []).append(entry)
        seated = np.array([entries[label][-1], *range(len(track.opponents))], np.min_scalar_type(agents))
        lineups.append(seated[entry.lineups])

    shares = np.concatenate([entry.shares for entry in results])
    deals = np.concatenate([entry.deals for entry in results])
    anchor = next((index for index, label in enumerate(entries) if label == track.anchor), None)
    ratings = estimate(np.concatenate(lineups), shares, deals, list(entries.values()), anchor).ratings
    rows = [
        Row(
            name=label,
            seeds=len(seeds),
            **rating_row(ratings[:, index]),
            **_scores(track, members.get(label, [])),
            **_budget(track, members.get(label, [])),
        )
        for index, (label, seeds) in enumerate(entries.items())
    ]
    ranked = sorted((rows[index] for index in best_first(ratings)), key=lambda row: bool(row.apart))
    return Board(track, ranked, anchor is not None)


def _score_interval(results: list[Entry]) -> tuple[float, float]:
    """It resamples the deals, which the seeds of a method share, and then the seeds."""
    deals = min(int(entry.deals.max()) for entry in results) + 1
    by_deal = np.zeros((len(results), deals))
    for means, entry in zip(by_deal, results):
        won = np.bincount(entry.deals, entry.shares[entry.lineups == ENTRANT])
        means[:] = (won / np.bincount(entry.deals))[:deals]
    generator, pooled = np.random.default_rng(0), by_deal.mean(axis=0)
    samples = np.array([generator.choice(pooled, deals).mean() for _ in range(REPLICATES)])
    if len(results) > 1:
        samples += seed_noise(by_deal.mean(axis=1), REPLICATES, generator)
    return interval(np.append(np.mean([entry.claims.score for entry in results]), samples).clip(0, 1))[1:]


def _scores(track: Track, results: list[Entry]) -> dict[str, Any]:
    if not results:
        return {"score": None, "scores": [None] * len(track.opponents), "episodes": 0, "partial": False}
    count, (low, high) = min(entry.claims.episodes_per_table for entry in results), _score_interval(results)
    by_opponent = [[entry.claims.scores[name] for name in track.opponents] for entry in results]
    return {
        "score": float(np.mean([entry.claims.score for entry in results])),
        "score_low": low,
        "score_high": high,
        "scores": np.mean(by_opponent, axis=0).tolist(),
        "episodes": count * track.tables,
        "partial": count < track.episodes,
    }


def _budget(track: Track, results: list[Entry]) -> dict[str, Any]:
    """A method's is the mean over its seeds. A flag is set if it is for any of them."""
    budgets, merged = [entry.claims.budget or Budget() for entry in results], dict[str, Any]()
    for key in Budget.model_fields:
        values = [getattr(budget, key) for budget in budgets]
        if True in values and key in ("features", "held_out"):
            merged[key] = True
        elif values and None not in values:
            merged[key] = False if key in ("features", "held_out") else float(np.mean(values))
    budget = Row(dict.fromkeys(Budget.model_fields) | merged)
    is_honest = track.training_options is None or not results or budget.held_out is False
    return {"budget": budget, "apart": "" if is_honest else HELD_OUT if budget.held_out else UNSTATED}
