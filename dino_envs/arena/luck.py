"""Take the luck out of a score, as AIVAT does for chance (Burch and others, 2018).

The luck of a step is the value of the position that came of it, less the mean value of all that could have
come of it. That is zero on average whatever the values are, so subtracting it biases no score.
The deal needs no term: every deal is played in all rotations, so each agent gets the same worth from it.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from dino_envs.agents.champion import V1
from dino_envs.agents.contexts import Context
from dino_envs.arena.entrants import Entrant, enter
from dino_envs.arena.episodes import Episode
from dino_envs.arena.replay import replayed
from dino_envs.common.errors import UserError, brief, described
from dino_envs.engine.chance import mix_arrays
from dino_envs.engine.contract import RUNNING
from dino_envs.engine.game import Game, win_shares
from dino_envs.envs.batch import Batch

DEFAULT_JUDGE, JUDGE_WITHOUT_CHAMPION = "champion-v1", "mcts:32"
# A step whose chance has more rolls in a row, or more outcomes in all, is left uncorrected.
MAX_ROLLS, MAX_OUTCOMES = 3, 1024
# Before any deal is seen, the values are trusted as much as about ten deals that bore them out.
PRIOR_TRUST = 0.3
MAX_WEIGHT = 1.5
# The weight rises from zero to full as a table's fewest wins go from the first number to the second.
WINS_BEFORE_CORRECTING = (2, 6)
LUCK_DIGITS = 4  # a result stores the luck, and its scores have to follow from what is stored
_EPISODES_AT_ONCE, _POSITIONS_AT_ONCE = 128, 512

# From observations, masks and a key for each to the movers' expected shares of the win, (N,).
MoverValues = Callable[[np.ndarray, np.ndarray, np.ndarray], Any]


@dataclass
class Judge:
    """Who says what a position is worth: an agent that can `analyse`, or a function of observations."""

    label: str
    entrant: Entrant | None = None
    function: Callable[[np.ndarray], Any] | None = None

    @classmethod
    def of(cls, given: Any, game: Game) -> "Judge":
        if given is None:
            given = DEFAULT_JUDGE if V1.file(game.id).exists() else JUDGE_WITHOUT_CHAMPION
        if callable(given) and not hasattr(given, "act"):
            judge = cls(getattr(given, "__name__", type(given).__name__), function=given)
        else:
            entrant = enter(given, game)
            judge = cls(entrant.label, entrant)
        _values(game, judge.build(game), game.initial(2, seed=0))  # so that a fault shows before any play
        return judge

    def build(self, game: Game) -> MoverValues:
        function = self.function
        if function is not None:
            return lambda observations, masks, keys: function(observations)
        assert self.entrant is not None
        agent = self.entrant.build(game, 0)
        if not hasattr(agent, "analyse"):
            raise UserError(
                f"{self.label} has no values to correct for luck with. For luck_values, use a policy, "
                "a champion or mcts:N."
            )

        def analysed(observations: np.ndarray, masks: np.ndarray, keys: np.ndarray) -> Any:
            without_memory = Context(keys, np.ones(len(keys), bool), keys)
            return agent.analyse(observations, masks, without_memory).value

        return analysed


def has_luck(game: Game) -> bool:
    """Whether anything is left to chance after the deal."""
    return game.spec.resolve is not None or game.spec.face_down is not None


def _checked_values(mover_values: MoverValues, game: Game, states: np.ndarray) -> np.ndarray:
    try:
        given = mover_values(game.observe(states), game.legal_actions(states), game.public_key(states))
        values = np.asarray(given, float)
    except UserError:
        raise
    except Exception as error:
        raise UserError(f"luck_values failed: {described(error)}") from error
    if values.shape != (len(states),) or not ((values >= -1e-6) & (values <= 1 + 1e-6)).all():
        raise UserError(
            f"luck_values should give one share of the win, from 0 to 1, for each row, not {brief(values)}"
        )
    return values


def _values(game: Game, mover_values: MoverValues, states: np.ndarray) -> np.ndarray:
    """Return each seat's share of the win, (N, players). What is not the mover's is split evenly."""
    shares = win_shares(states, game.players)
    running = np.flatnonzero(states["status"] == RUNNING)
    for first in range(0, len(running), _POSITIONS_AT_ONCE):
        rows = running[first : first + _POSITIONS_AT_ONCE]
        own = _checked_values(mover_values, game, states[rows])
        shares[rows] = ((1 - own) / (game.players - 1))[:, None]
        shares[rows, states["player"][rows]] = own
    return shares


class _Steps(NamedTuple):
    """The steps of some episodes, a row for each."""

    episode: np.ndarray
    before: np.ndarray
    action: np.ndarray
    after: np.ndarray
    unseen: np.ndarray  # (steps, places): what is face down, and has been since the deal


class _Outcomes(NamedTuple):
    """All that could have come of some steps, a row for each outcome."""

    step: np.ndarray
    probability: np.ndarray
    states: np.ndarray

    def of(self, rows: np.ndarray) -> "_Outcomes":
        return _Outcomes(*(column[rows] for column in self))


def _steps_of(game: Game, seed: int, episodes: list[Episode]) -> _Steps:
    batch = Batch(game, len(episodes), autoreset=False, threads=1)
    first = batch.reset(seed, episodes=[episode.deal for episode in episodes])
    face_down, states = game.spec.face_down, batch.live.states.copy()
    unseen = face_down.dealt(states) if face_down else np.zeros((len(states), 0), bool)
    parts = []
    for step in replayed(batch, first, [episode.actions for episode in episodes]):
        rows = step.rows
        parts.append(_Steps(rows, states[rows], step.actions, batch.live.states[rows], unseen[rows]))
        if face_down:
            places = face_down.turned(states[rows], step.actions)
            unseen[rows[places >= 0], places[places >= 0]] = False
        states[rows] = batch.live.states[rows]
    joined = [np.concatenate(column) for column in zip(*parts)]
    return _Steps(*joined)._replace(before=joined[1].view(states.dtype), after=joined[3].view(states.dtype))


def _with_each_face(game: Game, steps: _Steps) -> _Outcomes:
    """The state before each step. One that turns up an unseen token comes once for each face it may have."""
    every_step = np.arange(len(steps.action))
    face_down = game.spec.face_down
    if face_down is None:
        return _Outcomes(every_step, np.ones(len(every_step)), steps.before.copy())
    places = face_down.turned(steps.before, steps.action)
    is_news = (places >= 0) & steps.unseen[every_step, places]

    news = np.flatnonzero(is_news)
    odds, holders = face_down.odds(steps.before[news], steps.unseen[news])
    rows, faces = np.nonzero(odds)
    step = np.concatenate([every_step[~is_news], news[rows]])
    probability = np.concatenate([np.ones((~is_news).sum()), odds[rows, faces]])
    states = steps.before[step]
    changed = slice((~is_news).sum(), None)
    states[changed] = face_down.swapped(states[changed], places[news[rows]], holders[rows, faces])
    return _Outcomes(step, probability, states)


def _waits(states: np.ndarray) -> np.ndarray:
    return (states["status"] == RUNNING) & (states["chance"] > 0)


def _with_each_roll(game: Game, outcomes: _Outcomes) -> _Outcomes:
    """Branch on every roll that follows. Steps with too much chance are left out."""
    for _ in range(MAX_ROLLS):
        branches = np.where(_waits(outcomes.states), outcomes.states["chance"], 1).astype(np.int64)
        branches *= np.bincount(outcomes.step, branches)[outcomes.step] <= MAX_OUTCOMES
        parents = np.arange(len(branches)).repeat(branches)
        rolls = np.arange(len(parents)) - (np.cumsum(branches) - branches)[parents]
        outcomes = outcomes.of(parents)
        outcomes.probability[:] /= branches[parents]
        game.compiled.resolve(outcomes.states, rolls, False, _no_rewards(game, outcomes))
    return outcomes.of(~np.isin(outcomes.step, outcomes.step[_waits(outcomes.states)]))


def _no_rewards(game: Game, outcomes: _Outcomes) -> np.ndarray:
    return np.zeros((len(outcomes.step), game.players), np.float32)


def _luck_of(game: Game, mover_values: MoverValues, seed: int, episodes: list[Episode]) -> np.ndarray:
    """Return what chance gave each seat in each episode, (episodes, players)."""
    luck = np.zeros((len(episodes), game.players))
    if not has_luck(game) or not any(episode.actions for episode in episodes):
        return luck
    steps = _steps_of(game, seed, episodes)
    outcomes = _with_each_face(game, steps)
    game.compiled.step(outcomes.states, steps.action[outcomes.step], False, _no_rewards(game, outcomes))
    outcomes = _with_each_roll(game, outcomes)
    outcomes = outcomes.of(outcomes.probability < 1)

    # What came of a step counts once, and what could have come counts against it.
    lucky_steps = np.unique(outcomes.step)
    step = np.concatenate([lucky_steps, outcomes.step])
    weights = np.concatenate([np.ones(len(lucky_steps)), -outcomes.probability])
    states = np.concatenate([steps.after[lucky_steps], outcomes.states]).view(game.spec.dtype)
    keys = mix_arrays(mix_arrays(game.public_key(states), step), states["winners"])
    _, distinct, same_as = np.unique(keys, return_index=True, return_inverse=True)
    values = _values(game, mover_values, states[distinct])[same_as]
    np.add.at(luck, steps.episode[step], weights[:, None] * values)
    return luck


def note_luck(game: Game, judge: Judge, seed: int, episodes: list[Episode]) -> None:
    """Fill in each episode's `luck`."""
    mover_values = judge.build(game)
    for first in range(0, len(episodes), _EPISODES_AT_ONCE):
        some = episodes[first : first + _EPISODES_AT_ONCE]
        for episode, luck in zip(some, _luck_of(game, mover_values, seed, some)):
            episode.luck = luck.round(LUCK_DIGITS).tolist()


def _sum_before(by_deal: np.ndarray) -> np.ndarray:
    return np.cumsum(by_deal, axis=0) - by_deal


def corrected_shares(
    lineups: np.ndarray, shares: np.ndarray, deals: np.ndarray, luck: np.ndarray
) -> np.ndarray:
    """The `shares` less the `luck`, both (episodes, seats), weighted by how well luck has told the outcome.

    The weight is the regression coefficient at that table, from earlier deals alone, so it adds no bias.
    It falls to zero for useless values. It is also zero until every agent at the table has won a few times,
    since next to a score of 0 or 1 the luck adds only noise, which would have to be clipped.
    """
    tables = np.unique(np.sort(lineups, axis=1), axis=0, return_inverse=True)[1].ravel()
    deal_places = np.unique(deals, return_inverse=True)[1]
    by_agent = np.argsort(lineups, axis=1, kind="stable")
    won, lucky = np.zeros((2, deal_places.max() + 1, tables.max() + 1, lineups.shape[1]))
    np.add.at(won, (deal_places, tables), np.take_along_axis(shares, by_agent, axis=1))
    np.add.at(lucky, (deal_places, tables), np.take_along_axis(luck, by_agent, axis=1))

    earlier_deals = np.maximum(np.arange(len(won)), 1)[:, None, None]
    covariance = _sum_before(won * lucky) - _sum_before(won) * _sum_before(lucky) / earlier_deals
    variance = _sum_before(lucky**2) - _sum_before(lucky) ** 2 / earlier_deals
    prior = PRIOR_TRUST * lineups.shape[1] ** 3  # in the units of these sums over rotations and seats
    weights = np.clip((covariance.sum(axis=2) + prior) / (variance.sum(axis=2) + prior), 0, MAX_WEIGHT)
    weights *= np.interp(_sum_before(won).min(axis=2), WINS_BEFORE_CORRECTING, (0, 1))
    return shares - weights[deal_places, tables, None] * luck
