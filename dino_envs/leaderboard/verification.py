"""Check an evaluation's file by playing it again, without the entrant's code."""

import importlib.metadata
import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from dino_envs.agents.lineup import CALLER, Lineup
from dino_envs.agents.policy import PolicyAgent
from dino_envs.arena.entrants import Entrant, enter, names_a_built_in
from dino_envs.arena.episodes import Fixtures, Played, Scorer
from dino_envs.arena.replay import RecordError, replayed
from dino_envs.arena.shards import in_shards, merged
from dino_envs.arena.standings import anchor_of, summarise
from dino_envs.common.errors import UserError, brief, flag
from dino_envs.common.files import PathLike
from dino_envs.common.terminal import progress_bar
from dino_envs.engine.game import Game
from dino_envs.envs.batch import Batch
from dino_envs.leaderboard.budget import known_budget
from dino_envs.leaderboard.evaluation import Stored, read_evaluation
from dino_envs.leaderboard.tracks import ENTRANT

# Between processors the last bits of a logit differ, which now and then decides between two moves.
NETWORK_SLACK = 0.002
# Another NumPy may draw other replicates. The ends of an interval then move by a share of its width.
INTERVAL_SLACK = 0.25
_INTERVALS = {"low": ("low", "high"), "score_low": ("score_low", "score_high")}
_INTERVALS |= {high: (low, high) for low, high in _INTERVALS.values()}
_ROUNDING = {"rating": 0.11, "difference": 0.11, "low": 0.11, "high": 0.11}
_UNSEEN = {"random_moves", "moves"}  # a TextAgent's, which no replay can tell


def verify(path: PathLike, progress: bool = False) -> dict[str, Any]:
    """Replay the result file at `path`, and raise a `UserError` unless it holds.

    It holds if every move is legal, every move of an opponent or a built-in entrant is what that agent plays
    there, and every figure but the timings follows. That cannot show what chose another entrant's moves.
    Returns `track`, `agent`, `identity`, `episodes`, `score`, and whether `identity_checked`.
    `progress` shows a bar.
    """
    stored = read_evaluation(path)
    claims, track, game = stored.claims, stored.track, stored.track.game()
    if not claims.valid:
        raise UserError(f"{path} is invalid: its agent forfeited episodes")
    entrants = _who_played(stored, game)
    shards = [shard for table in stored.fixtures for shard in in_shards(table)]
    replays, done = [], 0
    with progress_bar("Verifying", len(stored.records.deals), show=flag("progress", progress)) as update:
        for shard in shards:
            replays.append(_replay_shard(stored, game.with_options(shard.board), entrants, shard, done))
            update(done := done + len(shard))
    _check_figures(stored, game, merged(replays))
    if (entrant := entrants[ENTRANT]) and claims.budget:
        for key, value in known_budget(entrant, track):
            if value is not None and (getattr(claims.budget, key) or 0) < value:
                raise UserError(f"{path} does not hold: its budget should have {key}={value}")
    return {
        "track": track.id,
        "agent": claims.agent,
        "identity": claims.agents[ENTRANT].identity,
        "identity_checked": entrants[ENTRANT] is not None,
        "episodes": done,
        "score": claims.score,
    }


def _who_played(stored: Stored, game: Game) -> list[Entrant | None]:
    """Each agent that can be played again: the track's opponents, and an entrant that is said to be ours."""
    entrants: list[Entrant | None] = []
    for index, claimed in enumerate(stored.claims.agents):
        if index == ENTRANT and not names_a_built_in(claimed.identity):
            digest = claimed.identity.removeprefix("live:").partition(":")[0].removeprefix("policy-")
            holds = digest == claimed.identity.removeprefix("live:").partition(":")[0]
            holds = holds or (claimed.sha256 or "")[:12] == digest
            entrants.append(None)
        else:
            try:
                entrant = enter(claimed.identity, game)
            except UserError as error:
                raise UserError(f"{stored.path} cannot be verified: {error}") from None
            # A live champion was once entered without its digest.
            holds = entrant.identity == claimed.identity and claimed.sha256 in (entrant.digest, None)
            entrants.append(entrant)
        if not holds:
            raise UserError(f"{stored.path} does not hold: its digest is not that of {claimed.identity}")
    return entrants


def _replay_shard(
    stored: Stored, game: Game, entrants: list[Entrant | None], fixtures: Fixtures, offset: int
) -> Played:
    def refusal(row: int, problem: str) -> UserError:
        return UserError(f"{stored.path} does not hold: in episode {offset + row}, {problem}")

    seed, present = stored.track.seed, np.unique(fixtures.lineups)
    agents = [
        each.build(game, 0) if each and index in present else None for index, each in enumerate(entrants)
    ]
    seats = np.where([agent is not None for agent in agents], np.arange(len(agents)), CALLER)[
        fixtures.lineups
    ]
    lineup = Lineup(agents, seats, seed, fixtures.numbers)
    recorded = stored.records.actions[offset : offset + len(fixtures)]
    slack = [NETWORK_SLACK * sum(map(len, recorded)) * isinstance(agent, PolicyAgent) for agent in agents]
    batch = Batch(game, len(fixtures), autoreset=False)
    first = batch.reset(seed, episodes=fixtures.deals)
    scorer = Scorer(batch, fixtures)
    try:
        for step in replayed(batch, first, recorded):
            movers = seats[step.rows, step.before.player]
            turn = np.flatnonzero(movers != CALLER)
            for wrong in turn[lineup.moves(step.rows[turn], step.before, turn) != step.actions[turn]]:
                slack[movers[wrong]] -= 1
                if slack[movers[wrong]] < 0:
                    name = stored.claims.agents[movers[wrong]].identity
                    raise refusal(step.rows[wrong], f"step {step.number} is not the move that {name} makes")
            scorer.note(step.rows, step.actions)
    except RecordError as error:
        raise refusal(error.row, f"step {error.step} {error.problem}") from None
    for row in np.flatnonzero(~game.done(batch.live.states)).tolist():
        raise refusal(row, f"the record ends after step {len(recorded[row])}, before the episode")
    played = scorer.played({})
    for row, episode in enumerate(played.episodes):
        if not np.allclose(episode.shares, stored.records.shares[offset + row], rtol=0, atol=1e-9):
            raise refusal(row, "the recorded outcome is not the one that the moves lead to")
    return played


def _differences(claimed: Any, found: Any, where: str, interval_slack: float, slack: float) -> Iterator[str]:
    """The places at which `claimed` is not `found`."""
    if isinstance(found, dict) and isinstance(claimed, dict) and claimed.keys() - _UNSEEN == found.keys():
        for key, value in found.items():
            own_slack = _ROUNDING.get(key, 2e-6)
            if key in _INTERVALS:
                low, high = _INTERVALS[key]
                own_slack += interval_slack * (found[high] - found[low])
            if key == "told_apart" and isinstance(claimed["low"], float):
                value = claimed["low"] > 0
            if key == "seconds_per_move":  # no replay can tell
                value = (
                    claimed[key] if isinstance(claimed[key], float) and 0 <= claimed[key] < math.inf else 0.0
                )
            yield from _differences(claimed[key], value, f"{where}.{key}", interval_slack, own_slack)
    elif isinstance(found, list) and isinstance(claimed, list) and len(claimed) == len(found):
        for index, pair in enumerate(zip(claimed, found)):
            yield from _differences(*pair, f"{where}.{index}", interval_slack, slack)
    elif isinstance(found, float) and type(claimed) in (int, float):
        if not found - slack <= claimed <= found + slack:
            yield f"{where} is {brief(claimed)}, not {found}"
    elif type(claimed) is not type(found) or claimed != found:
        yield f"{where} is {brief(claimed)}, not {brief(found)}"


def _check_figures(stored: Stored, game: Game, played: Played) -> None:
    agents = stored.claims.agents
    entries = [(agent.label, [index]) for index, agent in enumerate(agents)]
    figures = summarise(played, entries, anchor_of([[agent.identity] for agent in agents]), game.spec.roles)
    same_numpy = stored.claims.versions.get("numpy") == importlib.metadata.version("numpy")
    for key, found in figures.items():
        claimed = stored.content.get(key)
        for difference in _differences(claimed, found, key, 0 if same_numpy else INTERVAL_SLACK, 2e-6):
            raise UserError(
                f"{stored.path} does not hold: its standings do not follow from its episodes ({difference})"
            )
