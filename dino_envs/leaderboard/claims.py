"""Read an evaluation's file, and check that its parts agree with each other and with its track."""

from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np
from pydantic import PlainSerializer

from dino_envs.arena.episodes import Fixtures
from dino_envs.arena.luck import corrected_shares
from dino_envs.arena.result_file import EVALUATION, Columns, Terms, unpack
from dino_envs.common.errors import UserError
from dino_envs.common.files import PathLike
from dino_envs.common.formats import read_json
from dino_envs.common.schema import Flag, Number, parse
from dino_envs.engine.game import Game
from dino_envs.leaderboard.budget import Budget
from dino_envs.leaderboard.tracks import ENTRANT, Track, find_track
from dino_envs.policies.provenance import Provenance

SCORE_ROUNDING = 2e-6  # files give scores to six places


class Claims(Terms):
    """What an evaluation's file says of itself, apart from its standings and episodes."""

    track: str
    agent: str
    method: str | None
    description: str | None = None
    fixed_ratings: dict[str, Number] | None = None
    luck_values: str | None = None
    valid: Flag
    score: Number
    scores: dict[str, Number]
    budget: Budget | None
    training: Annotated[Provenance, PlainSerializer(Provenance.own_run)] | None = None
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


def scored_shares(records: Columns) -> np.ndarray:
    """Return the shares that scores are made from, (episodes, seats): less any measured luck."""
    shares = np.array(records.shares)
    if records.luck is None:
        return shares
    return corrected_shares(
        np.array(records.lineups), shares, np.array(records.deals), np.array(records.luck)
    )


def entrants_scores(track: Track, lineups: np.ndarray, shares: np.ndarray) -> tuple[float, dict[str, float]]:
    """The entrant's mean share, and the same over the episodes in which it met each opponent."""
    own_shares = shares[lineups == ENTRANT]
    by_opponent = {}
    for index, name in enumerate(track.opponents, start=1):
        met = (lineups == index).any(axis=1)
        by_opponent[name] = round(float(own_shares[met].mean()), 6)
    return round(float(own_shares.mean()), 6), by_opponent


def read_evaluation(path: PathLike) -> Stored:
    """Read an evaluation's file, and check that its parts agree.

    Names in the file are only ever compared and shown: nothing is imported or run.
    """
    content = read_json(path, EVALUATION)
    claims = parse(Claims, content, f"{path} is damaged")
    try:
        track = find_track(claims.track)
        # Through a game, so that an option which was added since has its default on both sides.
        options = Game(track.env, **claims.options).options
    except UserError as error:
        raise UserError(f"{path}: {error}") from None
    records = unpack(content.pop("records", None), path, track.episodes * track.tables)

    if problem := _misfit_of_terms(claims, options, track):
        raise UserError(f"{path} is damaged: {problem}")
    fixtures = track.fixtures(claims.episodes_per_table)
    if problem := _misfit_of_records(claims, records, track, fixtures):
        raise UserError(f"{path} is damaged: {problem}")
    return Stored(path, track, claims, content, records, fixtures)


def _misfit_of_terms(claims: Claims, options: dict[str, Any], track: Track) -> str | None:
    claimed_terms = (claims.env, options, claims.seed, claims.boards)
    if claimed_terms != (track.env, track.game().options, track.seed, list(track.boards)):
        return f"its environment, options or seed are not those of {track.id}"
    opponents = [(agent.label, agent.identity) for agent in claims.agents[1:]]
    if opponents != [(name, name) for name in track.opponents]:
        return "its opponents are not the track's"
    if claims.luck_values != track.luck_values:
        return "it is not corrected for luck as the track is"
    if claims.agent != claims.agents[ENTRANT].label:
        return "it gives its agent two names"
    episodes = claims.episodes_per_table
    if not 0 < episodes <= track.episodes or episodes % track.episodes_a_round:
        return "its number of episodes is not the track's"
    return None


def _misfit_of_records(
    claims: Claims, records: Columns, track: Track, fixtures: list[Fixtures]
) -> str | None:
    lineups = np.concatenate([table.lineups for table in fixtures])
    deals = np.concatenate([table.deals for table in fixtures])
    if records.deals != deals.tolist() or records.lineups != lineups.tolist():
        return "its episodes are not the track's"
    for shares in records.shares:
        if len(shares) != lineups.shape[1] or abs(sum(shares) - 1) >= 1e-6:
            return "an episode's shares do not add up to one"
    if {len(luck) for luck in records.luck or ()} != ({lineups.shape[1]} if track.luck_values else set()):
        return "its record of luck does not fit the track"

    score, by_opponent = entrants_scores(track, lineups, scored_shares(records))
    if claims.scores.keys() != by_opponent.keys():
        return "its scores do not follow from its episodes"
    errors = [claims.score - score, *(claims.scores[name] - by_opponent[name] for name in by_opponent)]
    if np.abs(errors).max() > SCORE_ROUNDING:
        return "its scores do not follow from its episodes"
    return None
