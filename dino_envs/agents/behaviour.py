"""The probability with which an agent chose each of its actions, for offline learning."""

from collections import defaultdict
from typing import Any

import numpy as np

from dino_envs.agents.base import is_ours, is_patched, label_of
from dino_envs.agents.baselines import RandomAgent
from dino_envs.agents.contexts import Context
from dino_envs.agents.mixtures import CompositeAgent, EpsilonAgent, MixtureAgent, ask
from dino_envs.agents.policy import PolicyAgent
from dino_envs.common.errors import UserError
from dino_envs.engine.game import Game, integers

_ROUNDING = 1e-3


def knows_its_odds(agent: Any) -> bool:
    """A script or a search breaks ties at random, with odds that it never works out."""
    if not is_ours(agent):
        return hasattr(agent, "act_with_probabilities")
    if is_patched(agent):
        return False
    if isinstance(agent, PolicyAgent):
        return not agent.simulations
    return isinstance(agent, RandomAgent | EpsilonAgent | MixtureAgent)


def _one_hot(actions: np.ndarray, masks: np.ndarray) -> np.ndarray:
    return (np.arange(masks.shape[1]) == actions[:, None]).astype(float)


def _uniform(masks: np.ndarray) -> np.ndarray:
    return masks / masks.sum(axis=1, keepdims=True)


def act_with_odds(
    agent: Any, observations: np.ndarray, masks: np.ndarray, context: Context
) -> tuple[np.ndarray, np.ndarray]:
    """The actions that `act` would return, and the probability of every action, (N, A), or NaN."""
    if not knows_its_odds(agent):
        return ask(agent, observations, masks, context), np.full(masks.shape, np.nan)
    if not is_ours(agent):
        return _as_declared(agent, observations, masks, context)
    if isinstance(agent, EpsilonAgent):
        return _with_errors(agent, observations, masks, context)
    if isinstance(agent, MixtureAgent):
        return _of_drawn_members(agent, observations, masks, context)
    if isinstance(agent, RandomAgent):
        return agent.act(observations, masks, context), _uniform(masks)
    if not agent.temperature:
        actions = agent.act(observations, masks, context)
        return actions, _one_hot(actions, masks)
    with np.errstate(divide="ignore"):
        logits = np.log(agent.analyse(observations, masks, context).policy.astype(float)) / agent.temperature
    odds = np.exp(logits - logits.max(axis=1, keepdims=True))
    return agent.act(observations, masks, context), odds / odds.sum(axis=1, keepdims=True)


def _as_declared(
    agent: Any, observations: np.ndarray, masks: np.ndarray, context: Context
) -> tuple[np.ndarray, np.ndarray]:
    actions, probabilities = agent.act_with_probabilities(observations, masks, context)
    odds = np.asarray(probabilities, float)
    if odds.shape != masks.shape or (odds < 0).any() or not np.allclose(odds.sum(axis=1), 1, atol=_ROUNDING):
        raise UserError(
            f"act_with_probabilities must return the actions, and probabilities of shape {masks.shape} "
            "whose rows add up to 1"
        )
    return integers(f"the actions of {label_of(agent)}", actions, len(masks)), odds


def _with_errors(
    agent: EpsilonAgent, observations: np.ndarray, masks: np.ndarray, context: Context
) -> tuple[np.ndarray, np.ndarray]:
    """Where the odds of the agent's own choice are unknown, they are those given that choice."""
    intended, odds = act_with_odds(agent.agent, observations, masks, context)
    odds = np.where(np.isnan(odds), _one_hot(intended, masks), odds)
    return agent.with_errors(intended, masks, context.key), agent.policy_with_errors(odds, masks)


def _of_drawn_members(
    agent: MixtureAgent, observations: np.ndarray, masks: np.ndarray, context: Context
) -> tuple[np.ndarray, np.ndarray]:
    actions, odds = np.zeros(len(masks), np.int64), np.zeros(masks.shape)
    for member, rows, own_context in agent.turns(context.key, context):
        actions[rows], odds[rows] = act_with_odds(member, observations[rows], masks[rows], own_context)
    return actions, odds


class RecordedBehaviour(CompositeAgent):
    """Plays as `agent` does, and keeps the probability of each action by the context's id."""

    def __init__(self, agent: Any, game: Game) -> None:
        super().__init__(game, 0, [agent])
        self.name = label_of(agent)
        self.probabilities: dict[int, list[float]] = defaultdict(list)

    def choose(
        self, observations: np.ndarray, masks: np.ndarray, keys: np.ndarray, context: Context | None
    ) -> np.ndarray:
        assert context is not None
        seat_ids = context.id.tolist()
        actions, odds = act_with_odds(self.members[0], observations, masks, context)
        of_chosen = odds[np.arange(len(actions)), actions.clip(0, masks.shape[1] - 1)]
        for seat_id, probability in zip(seat_ids, of_chosen.tolist()):
            self.probabilities[seat_id].append(probability)
        return actions
