"""Play one agent on a track, and read such results back."""

import contextlib
import importlib.metadata
import itertools
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from dino_envs.arena import seating
from dino_envs.arena.entrants import enter
from dino_envs.arena.episodes import Fixtures
from dino_envs.arena.packing import EVALUATION, Columns, unpack
from dino_envs.arena.result import Result
from dino_envs.arena.shards import DEFAULT_TIMEOUT, Logistics, played_in_shards
from dino_envs.arena.tournament import build_result
from dino_envs.common.errors import UserError, flag, whole_number
from dino_envs.common.files import PathLike, check_writable
from dino_envs.common.formats import read_json
from dino_envs.common.schema import Flag, Number, Schema, Whole, parse
from dino_envs.common.workers import Workers
from dino_envs.engine.game import Game
from dino_envs.leaderboard.tracks import Track, find_track

RESULTS = Path("results")
ENTRANT = 0  # in the lineups; the track's opponents follow in order


def default_file(track: str, label: str) -> Path:
    """results/TRACK/NAME.json. It replaces an earlier result of the same name, and no other."""
    stem = re.sub(r"[^A-Za-z0-9_.]+", "-", label).strip("-.")[-80:] or "agent"
    for number in itertools.count(1):
        path = RESULTS / find_track(track).id / f"{stem}{f'-{number}' * (number > 1)}.json"
        with contextlib.suppress(UserError):
            if not path.exists() or read_json(path, EVALUATION).get("agent") == label:
                break
    return path


def track_fixtures(track: Track, episodes: int) -> list[Fixtures]:
    players = track.options["players"]
    return [seating.against(ENTRANT, index + 1, players, episodes) for index in range(len(track.opponents))]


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
) -> Result:
    """Play `agent`, a name or a live one, on a `track`. `name` is what the leaderboard shows.

    Results with the same `method` are training seeds of one entry on the leaderboard. A slow agent
    may play only the first `episodes` against each opponent, and is then marked as partial.
    The other arguments are those of `tournament`.
    """
    chosen = find_track(track)
    game = chosen.game()
    logistics = Logistics(Workers(jobs, ray), timeout, journal, progress)
    count = chosen.episodes if episodes is None else whole_number("episodes", episodes, 1, chosen.episodes)
    if out is not None:
        check_writable(out)
    entrants = [
        enter(agent, game, name, flag("allow_imports", allow_imports)),
        *(enter(opponent, game) for opponent in chosen.opponents),
    ]
    entries = [(entrant.label, [index]) for index, entrant in enumerate(entrants)]
    fixtures = track_fixtures(chosen, count)
    with played_in_shards(game, entrants, fixtures, chosen.seed, logistics) as played:
        scores = np.reshape([e.shares[e.lineup.index(ENTRANT)] for e in played.episodes], (len(fixtures), -1))
        result = build_result(
            EVALUATION, game, chosen.seed, entrants, entries, played,
            track=chosen.id,
            agent=entrants[ENTRANT].label,
            method=None if method is None else str(method),
            valid=all(episode.forfeit_seat is None for episode in played.episodes),
            episodes_per_table=len(fixtures[0]),
            score=round(float(scores.mean()), 6),
            scores=dict(zip(chosen.opponents, scores.mean(axis=1).round(6).tolist())),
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
    records = unpack(content.pop("records", None), path, track.episodes * len(track.opponents))
    same_game = (claims.env, options, claims.seed) == (track.env, game.options, track.seed)
    require(same_game, f"its environment, options or seed are not those of {track.id}")
    require(
        [(agent.label, agent.identity) for agent in claims.agents[1:]]
        == [(name, name) for name in track.opponents],
        "its opponents are not the track's",
    )
    require(claims.agent == claims.agents[ENTRANT].label, "it gives its agent two names")
    count = claims.episodes_per_table
    require(
        0 < count <= track.episodes and count % game.players == 0, "its number of episodes is not the track's"
    )
    fixtures = track_fixtures(track, count)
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
    scores = np.array(records.shares)[lineups == ENTRANT].reshape(len(fixtures), -1).mean(axis=1)
    claimed = [claims.score, *(claims.scores.get(opponent, -1) for opponent in track.opponents)]
    require(
        len(claims.scores) == len(scores)
        and np.allclose(claimed, [scores.mean(), *scores], rtol=0, atol=2e-6),
        "its scores do not follow from its episodes",
    )
    return Stored(path, track, claims, content, records, fixtures)
