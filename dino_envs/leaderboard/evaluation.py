"""Play one agent on a track, and read such results back."""

import contextlib
import importlib.metadata
import itertools
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from dino_envs.arena.entrants import enter
from dino_envs.arena.episodes import Fixtures
from dino_envs.arena.packing import EVALUATION, Columns, unpack
from dino_envs.arena.result import Result
from dino_envs.arena.shards import DEFAULT_TIMEOUT, Logistics, played_in_shards
from dino_envs.arena.tournament import build_result
from dino_envs.common.errors import UserError, whole_number
from dino_envs.common.files import PathLike, check_writable
from dino_envs.common.formats import read_json
from dino_envs.common.schema import Flag, Number, Schema, Whole, parse
from dino_envs.common.trust import decides_trust
from dino_envs.common.workers import Workers
from dino_envs.engine.game import Game
from dino_envs.leaderboard.budget import Budget, budget_of
from dino_envs.leaderboard.tracks import ENTRANT, Track, find_track
from dino_envs.policies.sweeps import sweep_points

RESULTS = Path("results")


def default_file(track: str, label: str) -> Path:
    """results/TRACK/NAME.json. It replaces an earlier result of the same name, and no other."""
    stem = re.sub(r"[^A-Za-z0-9_.]+", "-", label).strip("-.")[-80:] or "agent"
    for number in itertools.count(1):
        path = RESULTS / find_track(track).id / f"{stem}{f'-{number}' * (number > 1)}.json"
        with contextlib.suppress(UserError):
            if not path.exists() or read_json(path, EVALUATION).get("agent") == label:
                break
    return path


def submissions(
    agent: str, track: str, name: str | None, method: str | None, out: Path | None
) -> Iterator[tuple[str, str | None, str | None, Path]]:
    """The agent, name, method and file of each result. A sweep's folder gives one for each of its runs."""
    points = sweep_points(agent)
    if not points:
        yield agent, name, method, out or default_file(track, name or agent)
    elif name or out or (method and len(points) > 1):
        raise UserError("a sweep's runs are named after its grid: leave out --name, --method and --out")
    for point, runs in points.items():
        for run in runs:
            label = f"{method or point} {run.name}"
            yield str(run), label, method or point, default_file(track, label)


def unstated(result: Result) -> list[str]:
    """The keys that its budget should have, and lacks."""
    is_transfer = find_track(result.track).training_options is not None
    return [
        key for key, value in result.budget.items() if value is None and (key != "held_out" or is_transfer)
    ]


def _scores(track: Track, lineups: Any, shares: Any) -> dict[str, Any]:
    """The entrant's mean share, and the same over the episodes in which it met each opponent."""
    lineups = np.array(lineups)
    own = np.array(shares)[lineups == ENTRANT]
    met = {name: (lineups == index).any(axis=1) for index, name in enumerate(track.opponents, start=1)}
    by_opponent = {name: round(float(own[rows].mean()), 6) for name, rows in met.items()}
    return {"score": round(float(own.mean()), 6), "scores": by_opponent}


@decides_trust
def evaluate(
    agent: Any,
    track: str,
    *,
    name: str | None = None,
    method: str | None = None,
    episodes: int | None = None,
    jobs: int = 1,
    ray: str | None = None,
    timeout: float | None = DEFAULT_TIMEOUT,
    out: PathLike | None = None,
    journal: PathLike | None = None,
    progress: bool = False,
    allow_imports: bool = False,
    budget: Mapping[str, Any] | None = None,
) -> Result:
    """Play `agent`, a name or a live one, on a `track`. `name` is what the leaderboard shows.

    Results with the same `method` are training seeds of one entry on the leaderboard. A slow agent
    may play only the first `episodes` against each opponent, and is then marked as partial.
    `budget` declares what a run folder would have said: `steps`, `cpu_minutes`, `parameters`, `features`,
    `simulations`, and on a transfer track `held_out`. The other arguments are those of `tournament`.
    An unknown track, or an agent that does not fit one of its boards, is a `UserError`.
    """
    chosen = find_track(track)
    game = chosen.game()
    logistics = Logistics(Workers(jobs, ray), timeout, journal, progress)
    count = chosen.episodes if episodes is None else whole_number("episodes", episodes, 1, chosen.episodes)
    if out is not None:
        check_writable(out)
    entrant = enter(agent, game, name, any_board=bool(chosen.boards))
    for board in chosen.boards:
        entrant.build(game.with_options(board), 0)
    spent = budget_of(entrant, chosen, budget)
    entrants = [entrant, *(enter(opponent, game) for opponent in chosen.opponents)]
    entries = [(each.label, [index]) for index, each in enumerate(entrants)]
    fixtures = chosen.fixtures(count)
    with played_in_shards(game, entrants, fixtures, chosen.seed, logistics) as played:
        lineups, shares = zip(*((episode.lineup, episode.shares) for episode in played.episodes))
        result = build_result(
            EVALUATION, game, chosen.seed, entrants, entries, played,
            track=chosen.id,
            agent=entrants[ENTRANT].label,
            method=None if method is None else str(method),
            valid=all(episode.forfeit_seat is None for episode in played.episodes),
            episodes_per_table=len(lineups) // chosen.tables,
            **_scores(chosen, lineups, shares),
            boards=list(chosen.boards),
            budget=spent.model_dump(),
            versions={library: importlib.metadata.version(library) for library in ("numpy", "numba")},
        )  # fmt: skip
        if out is not None:
            result.save(out)
    return result


class _Agent(Schema):
    label: str
    identity: str
    sha256: str | None


class Claims(Schema):
    model_config = {"extra": "ignore"}
    track: str
    env: str
    options: dict[str, Any]
    seed: Whole
    agent: str
    method: str | None
    valid: Flag
    episodes_per_table: Whole
    score: Number
    scores: dict[str, Number]
    agents: list[_Agent]
    boards: list[dict[str, Any]]
    budget: Budget | None
    versions: dict[str, str] = {}


@dataclass
class Stored:
    """An evaluation's file, whose parts agree with each other and with its track. It is not yet replayed."""

    path: PathLike
    track: Track
    claims: Claims
    content: dict[str, Any]
    records: Columns
    fixtures: list[Fixtures]


def read_evaluation(path: PathLike) -> Stored:
    """Names in the file are only ever compared and shown: nothing is imported or run."""
    content = read_json(path, EVALUATION)
    claims = parse(Claims, content, f"{path} is damaged")

    def require(holds: Any, otherwise: str) -> None:
        if not holds:
            raise UserError(f"{path} is damaged: {otherwise}")

    try:
        track = find_track(claims.track)
        game = track.game()
        # Through a game, so that an option which was added since has its default on both sides.
        options = Game(track.env, **claims.options).options
    except UserError as error:
        raise UserError(f"{path}: {error}") from None
    records = unpack(content.pop("records", None), path, track.episodes * track.tables)
    same_game = (claims.env, options, claims.seed) == (track.env, game.options, track.seed)
    require(
        same_game and claims.boards == list(track.boards),
        f"its environment, options or seed are not those of {track.id}",
    )
    require(
        [(agent.label, agent.identity) for agent in claims.agents[1:]]
        == [(name, name) for name in track.opponents],
        "its opponents are not the track's",
    )
    require(claims.agent == claims.agents[ENTRANT].label, "it gives its agent two names")
    count = claims.episodes_per_table
    require(
        0 < count <= track.episodes and count % track.episodes_a_round == 0,
        "its number of episodes is not the track's",
    )
    fixtures = track.fixtures(count)
    lineups = np.concatenate([table.lineups for table in fixtures])
    deals = np.concatenate([table.deals for table in fixtures])
    require(
        (records.deals, records.lineups) == (deals.tolist(), lineups.tolist()),
        "its episodes are not the track's",
    )
    require(
        all(len(shares) == game.players and abs(sum(shares) - 1) < 1e-6 for shares in records.shares),
        "an episode's shares do not add up to one",
    )
    found = _scores(track, lineups, records.shares)
    gaps = [claims.score - found["score"]]
    gaps += [claims.scores.get(name, -1) - score for name, score in found["scores"].items()]
    require(
        len(claims.scores) == len(found["scores"]) and np.abs(gaps).max() <= 2e-6,
        "its scores do not follow from its episodes",
    )
    return Stored(path, track, claims, content, records, fixtures)
