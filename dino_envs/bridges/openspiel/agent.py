"""A bot, a policy or a learner of OpenSpiel's as one of our agents."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pyspiel
from open_spiel.python import policy, rl_agent, rl_environment

from dino_envs.agents.base import BuiltInAgent
from dino_envs.agents.contexts import Context
from dino_envs.bridges.openspiel.game import OpenSpielGame
from dino_envs.bridges.openspiel.state import OpenSpielState
from dino_envs.common.errors import UserError, brief, text
from dino_envs.engine.chance import uniform_numbers


class OpenSpielAgent(BuiltInAgent):
    """An agent that plays the moves of an OpenSpiel bot, policy or learner, so that it can enter tournaments.

    Like every agent, the player sees only an observation, so the states that it is given have no history. A
    bot or a policy always plays as player 0, and a learner plays as its own `player_id`.

    Args:
        player: A `pyspiel.Bot`, a policy with `action_probabilities`, or a learner for `rl_environment`. A
            `TabularPolicy` and the C++ search bots are not supported.
        game: The game, as `make_openspiel` returns it.
        name: The agent's label in results. The default is the name of the player's class.
        seed: Seeds the draws from a policy when `act` is called without a context.
    """

    calls_user_code = True

    def __init__(
        self, player: Any, game: pyspiel.Game, *, name: str | None = None, seed: int | None = 0
    ) -> None:
        if not isinstance(game, OpenSpielGame):
            raise UserError(f"game must come from dino_envs.make_openspiel, not {brief(game)}")
        if isinstance(player, policy.TabularPolicy):
            raise UserError(
                "a TabularPolicy looks up whole histories, and an agent sees only observations. "
                "Use a policy that reads observation_tensor or observation_string."
            )
        if isinstance(player, pyspiel.MCTSBot | pyspiel.ISMCTSBot):
            raise UserError(
                "OpenSpiel's C++ search bots cannot play a game that is written in Python. "
                "Use those in open_spiel.python.algorithms."
            )
        is_player = isinstance(player, pyspiel.Bot | rl_agent.AbstractAgent) or hasattr(
            player, "action_probabilities"
        )
        if not is_player:
            raise UserError(
                f"player must be a bot, a policy or a learner from OpenSpiel, not {brief(player)}"
            )
        super().__init__(game.rules, seed)
        self.player, self.openspiel_game = player, game
        self.name = type(player).__name__ if name is None else text("name", name)

    def choose(
        self, observations: np.ndarray, masks: np.ndarray, keys: np.ndarray, context: Context | None
    ) -> np.ndarray:
        actions = np.zeros(len(masks), np.int64)
        draws = uniform_numbers(keys, 0)
        for row in np.flatnonzero(masks.any(axis=1)):
            if isinstance(self.player, rl_agent.AbstractAgent):
                actions[row] = self._ask_learner(observations[row], masks[row])
                continue
            state = self.openspiel_game.state_from_observation(observations[row], int(keys[row]) % 2**62)
            actions[row] = self._ask(state, draws[row])
        return actions

    def _ask(self, state: OpenSpielState, draw: float) -> int:
        if isinstance(self.player, pyspiel.Bot):
            return self.player.step(state)
        return _drawn_from(self.player.action_probabilities(state), draw)

    def _ask_learner(self, observation: np.ndarray, mask: np.ndarray) -> int:
        """Ask one of OpenSpiel's learners for an action.

        Our observations are relative to the observer, so a learner can play any seat as its own.
        """
        players = self.game.players
        seen = {
            "info_state": [observation.ravel().astype(float).tolist()] * players,
            "legal_actions": [np.flatnonzero(mask).tolist()] * players,
            "current_player": getattr(self.player, "player_id", getattr(self.player, "_player_id", 0)),
        }
        step = rl_environment.TimeStep(seen, [0.0] * players, [1.0] * players, rl_environment.StepType.MID)
        return self.player.step(step, is_evaluation=True).action


def _drawn_from(probabilities: Mapping[int, float], draw: float) -> int:
    thresholds = np.cumsum(list(probabilities.values()))
    return list(probabilities)[np.searchsorted(thresholds, draw * thresholds[-1])]
