"""One ranking for each track, from evaluation files. Nothing that a file names is imported or run."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from dino_envs.arena.entrants import names_a_built_in
from dino_envs.arena.ratings import estimate
from dino_envs.arena.standings import ANCHOR, Row, best_first, rating_row
from dino_envs.common.errors import UserError
from dino_envs.common.files import PathLike, as_path, matching
from dino_envs.common.registry import TRACKS, versioned
from dino_envs.leaderboard.evaluation import ENTRANT, Claims, read_evaluation
from dino_envs.leaderboard.tracks import Track, find_track


@dataclass
class Board:
    track: Track
    rows: list[Row]  # best first. An opponent that has no result of its own has no score.
    anchored: bool


@dataclass
class Leaderboard:
    boards: list[Board] = field(default_factory=list)
    left_out: list[str] = field(default_factory=list)  # invalid results, each with the reason


@dataclass
class _Entry:
    """What the ranking needs of a file. Its moves, which are most of it, are let go."""

    path: Path
    claims: Claims
    lineups: np.ndarray
    shares: np.ndarray
    deals: np.ndarray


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


def build_leaderboard(paths: Iterable[PathLike]) -> Leaderboard:
    leaderboard, damaged = Leaderboard(), []
    by_track: dict[str, list[_Entry]] = {}
    for file in result_files(paths):
        try:
            stored = read_evaluation(file)
        except UserError as error:
            damaged.append(str(error))
            continue
        claims, records = stored.claims, stored.records
        if claims.valid:
            columns = (
                np.array(records.lineups, np.int8),
                np.array(records.shares),
                np.array(records.deals, np.int32),
            )
            by_track.setdefault(stored.track.id, []).append(_Entry(file, claims, *columns))
        else:
            leaderboard.left_out.append(f"{file.name}: {claims.agent} forfeited episodes, so it is invalid")
    if damaged:
        raise UserError("\n".join([*damaged, "Nothing was written. Remove those files, or evaluate again."]))
    leaderboard.boards = [_rank(find_track(name), by_track.pop(name)) for name in TRACKS if name in by_track]
    return leaderboard


def _rank(track: Track, results: list[_Entry]) -> Board:
    """One fit over all results. The track's opponents are agents 0, 1, ... and connect them."""
    entries = {opponent: [index] for index, opponent in enumerate(track.opponents)}
    members: dict[str, list[_Entry]] = {}
    lineups, agents = [], len(track.opponents)
    results = sorted(results, key=lambda stored: (stored.claims.method or "", stored.claims.agent))
    for stored in results:
        claims = stored.claims
        is_opponent = claims.agents[ENTRANT].identity in track.opponents and claims.method is None
        label = claims.agents[ENTRANT].identity if is_opponent else claims.method or _shown_name(stored)
        earlier = members.get(label, [])
        is_new_seed = all(
            claims.method and e.claims.method and e.claims.agent != claims.agent for e in earlier
        )
        if not is_new_seed or (label in track.opponents and not is_opponent):
            raise UserError(
                f"{stored.path} repeats the name {label!r} on {track.id}. Evaluate it with another --name."
            )
        if not is_opponent:
            entries.setdefault(label, []).append(agents)
            agents += 1
        members.setdefault(label, []).append(stored)
        lineups.append(np.array([entries[label][-1], *range(len(track.opponents))], np.int32)[stored.lineups])

    shares = np.concatenate([stored.shares for stored in results])
    deals = np.concatenate([stored.deals for stored in results])
    anchor = next((index for index, label in enumerate(entries) if label == ANCHOR), None)
    ratings = estimate(np.concatenate(lineups), shares, deals, list(entries.values()), anchor).ratings
    rows = [
        Row(
            name=label,
            seeds=len(seeds),
            **rating_row(ratings[:, index]),
            **_scores(track, members.get(label, [])),
        )
        for index, (label, seeds) in enumerate(entries.items())
    ]
    return Board(track, [rows[index] for index in best_first(ratings)], anchor is not None)


def _shown_name(stored: _Entry) -> str:
    """A built-in agent goes by its versioned name, unless it was given another. No other agent does."""
    label, identity = stored.claims.agent, stored.claims.agents[ENTRANT].identity
    if label.lower().replace("-v0", "") == identity.replace("-v0", ""):
        return identity
    is_misleading = (
        names_a_built_in(label) and versioned(label.partition(":")[0]) != identity.partition(":")[0]
    )
    return f"{label} (not the built-in agent)" if is_misleading else label


def _scores(track: Track, results: list[_Entry]) -> dict[str, object]:
    if not results:
        return {"score": None, "scores": [None] * len(track.opponents), "episodes": 0, "partial": False}
    count = min(stored.claims.episodes_per_table for stored in results)
    by_opponent = np.mean(
        [[stored.claims.scores[name] for name in track.opponents] for stored in results], axis=0
    )
    return {
        "score": float(by_opponent.mean()),
        "scores": by_opponent.tolist(),
        "episodes": count * len(track.opponents),
        "partial": count < track.episodes,
    }
