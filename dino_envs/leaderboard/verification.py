"""Check an evaluation's file, by playing it again without the entrant's code and recomputing its figures."""

import importlib.metadata
import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from dino_envs.agents.lineup import CALLER, Lineup
from dino_envs.agents.mixtures import plain_agents_in
from dino_envs.agents.name_syntax import names_a_built_in
from dino_envs.agents.policy import PolicyAgent
from dino_envs.arena.entrants import Entrant, enter
from dino_envs.arena.episodes import Fixtures, Played, Scorer
from dino_envs.arena.luck import LUCK_DIGITS, note_luck
from dino_envs.arena.replay import RecordError, replayed
from dino_envs.arena.result_file import StoredAgent
from dino_envs.arena.seeds import Review, Seed, review_seeds
from dino_envs.arena.shards import in_shards, merged
from dino_envs.arena.standings import Estimator, anchor_of, scale_fields, summarise, with_fixed_ratings
from dino_envs.arena.stats.ratings import INTERVAL_METHOD, estimate
from dino_envs.common.errors import UserError, brief, flag
from dino_envs.common.files import PathLike
from dino_envs.common.terminal import progress_bar
from dino_envs.engine.game import Game
from dino_envs.envs.batch import Batch
from dino_envs.leaderboard.budget import known_budget
from dino_envs.leaderboard.claims import SCORE_ROUNDING, Stored, read_evaluation
from dino_envs.leaderboard.entries import random_moves_of
from dino_envs.leaderboard.tracks import ENTRANT
from dino_envs.leaderboard.upgrades import BootstrapEstimates

_ESTIMATORS: dict[str, Estimator] = {INTERVAL_METHOD: estimate, "bootstrap": BootstrapEstimates}
# Another NumPy may draw other replicates for a bootstrap. An interval's ends then move by this share of it.
BOOTSTRAP_SLACK = 0.25
_RATING_ROUNDING = 0.11  # files give ratings to one place
_RATING_KEYS = ("rating", "difference", "low", "high")
_INTERVALS = (("low", "high"), ("score_low", "score_high"))
_UNSEEN = {"random_moves", "moves"}  # a TextAgent's, which no replay can tell


def check_figures(stored: Stored, played: Played) -> None:
    """Check that every figure in a file follows from its episodes, as they were `played` again."""
    claims, method = stored.claims, stored.content.get("interval_method")
    if not isinstance(method, str) or method not in _ESTIMATORS:
        raise UserError(
            f"{stored.path} is damaged: its interval_method is {brief(method)}, which is not a known method"
        )
    entries = [(agent.label, [index]) for index, agent in enumerate(claims.agents)]
    reviews = [review_seeds(claims.agent, [Seed(claims.agent, claims.training)])]
    reviews += [Review() for _ in stored.track.opponents]
    identities = [agent.identity for agent in claims.agents]
    anchor, estimator, scale = anchor_of([[each] for each in identities]), _ESTIMATORS[method], {}
    if claims.fixed_ratings is not None:
        ratings = stored.track.fixed_ratings
        estimator, scale = with_fixed_ratings(identities, ratings), scale_fields(ratings)
    figures = summarise(played, entries, reviews, anchor, stored.track.game().spec.roles, estimator) | scale

    has_other_draws = method == "bootstrap" and claims.versions.get("numpy") != importlib.metadata.version(
        "numpy"
    )
    interval_slack = BOOTSTRAP_SLACK if has_other_draws else 0.0
    for key, found in figures.items():
        differences = _differences(stored.content.get(key), found, key, interval_slack, SCORE_ROUNDING)
        if difference := next(differences, None):
            raise UserError(
                f"{stored.path} fails verification: "
                f"its standings do not follow from its episodes ({difference})"
            )


def _tolerance(row: dict[str, Any], key: str, interval_slack: float) -> float:
    tolerance = _RATING_ROUNDING if key in _RATING_KEYS else SCORE_ROUNDING
    for low, high in _INTERVALS:
        if key in (low, high):
            tolerance += interval_slack * (row[high] - row[low])
    return tolerance


def _expected(claimed: dict[str, Any], found: dict[str, Any], key: str) -> Any:
    """What a row should hold under `key`: as a rule, what was found."""
    if key == "told_apart" and isinstance(claimed["low"], float):  # which may be off by its tolerance
        return claimed["low"] > 0
    if key == "seconds_per_move":  # no replay can tell, so any possible time will do
        is_possible = isinstance(claimed[key], float) and 0 <= claimed[key] < math.inf
        return claimed[key] if is_possible else 0.0
    return found[key]


def _differences(
    claimed: Any, found: Any, where: str, interval_slack: float, tolerance: float
) -> Iterator[str]:
    """The places at which `claimed` is not `found`."""
    if isinstance(found, dict) and isinstance(claimed, dict) and claimed.keys() - _UNSEEN == found.keys():
        for key in found:
            expected, own_tolerance = _expected(claimed, found, key), _tolerance(found, key, interval_slack)
            yield from _differences(claimed[key], expected, f"{where}.{key}", interval_slack, own_tolerance)
    elif isinstance(found, list) and isinstance(claimed, list) and len(claimed) == len(found):
        for index, (claimed_item, found_item) in enumerate(zip(claimed, found)):
            yield from _differences(claimed_item, found_item, f"{where}.{index}", interval_slack, tolerance)
    elif isinstance(found, float) and type(claimed) in (int, float):
        if not found - tolerance <= claimed <= found + tolerance:
            yield f"{where} is {brief(claimed)}, not {found}"
    elif type(claimed) is not type(found) or claimed != found:
        yield f"{where} is {brief(claimed)}, not {brief(found)}"


# Between processors the last bits of a logit differ, which now and then decides between two moves.
NETWORK_SLACK = 0.002
LUCK_SLACK = 2.5 * 10**-LUCK_DIGITS  # and so do those of a value, before it is rounded
# Of a budget. Earlier releases did not store them all.
_NEWER_KEYS = ("hints", "shaping", "scripted_opponents", "training_simulations")


def verify(path: PathLike, progress: bool = False) -> dict[str, Any]:
    """Check an evaluation's result file by replaying its episodes, without running the entrant's code.

    Every move must be legal. Every move of an opponent, or of a built-in entrant, must be the move that this
    agent plays there. Every figure except the timings must follow from the episodes. The check cannot show
    what chose the moves of any other entrant.

    Args:
        path: The JSON file that `evaluate` wrote.
        progress: Whether to show a progress bar.

    Returns:
        A dict with the result's `track`, `agent`, `identity`, `episodes` and `score`. Its `identity_checked`
        says whether the entrant is built in, so that its moves were checked too. Its `caveats` lists what the
        file itself admits, such as random moves.

    Raises:
        UserError: If the file is damaged, has forfeits, or fails a check.
    """
    stored = read_evaluation(path)
    claims, game = stored.claims, stored.track.game()
    if not claims.valid:
        raise UserError(f"{path} is invalid: its agent forfeited episodes")
    entrants = [_known_agent(stored, index, game) for index in range(len(claims.agents))]

    shards = [shard for table in stored.fixtures for shard in in_shards(table)]
    replays, done = [], 0
    with progress_bar("Verifying", len(stored.records.deals), show=flag("progress", progress)) as update:
        for shard in shards:
            replays.append(_replay_shard(stored, game.with_options(shard.board), entrants, shard, done))
            done += len(shard)
            update(done)
    check_figures(stored, merged(replays))
    if entrant := entrants[ENTRANT]:
        _check_budget(stored, entrant)
    return {
        "track": stored.track.id,
        "agent": claims.agent,
        "identity": claims.agents[ENTRANT].identity,
        "identity_checked": entrant is not None,
        "episodes": done,
        "score": claims.score,
        "caveats": _caveats(stored),
    }


def _caveats(stored: Stored) -> list[str]:
    caveats = []
    if stored.claims.training and stored.claims.training.is_unfinished:
        caveats.append("unfinished")
    random_moves, moves = random_moves_of(stored)
    if random_moves:
        caveats.append(f"{random_moves:,} random moves of {moves:,}")
    return caveats


def _check_budget(stored: Stored, entrant: Entrant) -> None:
    if stored.claims.budget is None:  # release 0.1.0 stored none
        return
    for key, value in known_budget(entrant, stored.track):
        is_stored = key in stored.claims.budget.model_fields_set or key not in _NEWER_KEYS
        if is_stored and value is not None and (getattr(stored.claims.budget, key) or 0) < value:
            raise UserError(f"{stored.path} fails verification: its budget should have {key}={value}")


def _is_named_by_its_digest(claimed: StoredAgent) -> bool:
    """Tell whether an agent's identity agrees with its digest. Only a policy's holds any of it."""
    name = claimed.identity.removeprefix("live:").partition(":")[0]
    return not name.startswith("policy-") or name == f"policy-{(claimed.sha256 or '')[:12]}"


def _known_agent(stored: Stored, index: int, game: Game) -> Entrant | None:
    """An agent that can be played again: a track's opponent, or an entrant that is said to be ours."""
    claimed = stored.claims.agents[index]
    misnamed = UserError(f"{stored.path} fails verification: its digest is not that of {claimed.identity}")
    if index == ENTRANT and not names_a_built_in(claimed.identity):
        if not _is_named_by_its_digest(claimed):
            raise misnamed
        return None
    try:
        entrant = enter(claimed.identity, game)
    except UserError as error:
        raise UserError(f"{stored.path} cannot be verified: {error}") from None
    if entrant.identity != claimed.identity or not entrant.has_digest(claimed.sha256):
        raise misnamed
    return entrant


def _has_a_network(agent: Any) -> bool:
    return any(isinstance(each, PolicyAgent) for each in plain_agents_in(agent))


def _replay_shard(
    stored: Stored, game: Game, entrants: list[Entrant | None], fixtures: Fixtures, offset: int
) -> Played:
    """Play one shard again from the file's moves. `offset` is the number of its first episode."""

    def refusal(row: int, problem: str) -> UserError:
        return UserError(f"{stored.path} fails verification: in episode {offset + row}, {problem}")

    agents: list[Any] = [None] * len(entrants)
    for index in np.unique(fixtures.lineups).tolist():
        if entrant := entrants[index]:
            agents[index] = entrant.build(game, 0)
    can_be_asked = np.array([agent is not None for agent in agents])
    seats = np.where(can_be_asked[fixtures.lineups], fixtures.lineups, CALLER)
    lineup = Lineup(agents, seats, stored.track.seed, fixtures.numbers)

    recorded = stored.records.actions[offset : offset + len(fixtures)]
    network_slack = NETWORK_SLACK * sum(map(len, recorded))
    other_moves_allowed = [network_slack if _has_a_network(agent) else 0 for agent in agents]
    batch = Batch(game, len(fixtures), autoreset=False)
    first = batch.reset(stored.track.seed, episodes=fixtures.deals)
    scorer = Scorer(batch, fixtures)
    try:
        for step in replayed(batch, first, recorded):
            movers = seats[step.rows, step.before.player]
            asked = np.flatnonzero(movers != CALLER)
            answers = lineup.moves(step.rows[asked], step.before, asked)
            for place in asked[answers != step.actions[asked]]:
                other_moves_allowed[movers[place]] -= 1
                if other_moves_allowed[movers[place]] < 0:
                    name = stored.claims.agents[movers[place]].identity
                    raise refusal(step.rows[place], f"step {step.number} is not the move that {name} makes")
            scorer.note(step.rows, step.actions)
    except RecordError as error:
        raise refusal(error.row, f"step {error.step} {error.problem}") from None

    if unfinished := np.flatnonzero(~game.done(batch.live.states)).tolist():
        row = unfinished[0]
        raise refusal(row, f"the record ends after step {len(recorded[row])}, before the episode is over")
    played = scorer.played({})
    for row, episode in enumerate(played.episodes):
        if not np.allclose(episode.shares, stored.records.shares[offset + row], rtol=0, atol=1e-9):
            raise refusal(row, "the recorded outcome is not the one that the moves lead to")
    if (judge := stored.track.judge()) and stored.records.luck:
        note_luck(game, judge, stored.track.seed, played.episodes)
        for row, (episode, recorded_luck) in enumerate(zip(played.episodes, stored.records.luck[offset:])):
            if not np.allclose(episode.luck or 0, recorded_luck, rtol=0, atol=LUCK_SLACK):
                raise refusal(row, "the recorded luck is not that of its dice and tokens")
            episode.luck = recorded_luck
    return played
