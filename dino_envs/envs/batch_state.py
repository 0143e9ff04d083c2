"""Games in progress with their dice: the state that both environments keep."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from dino_envs.common.errors import UserError, brief
from dino_envs.engine.game import Game
from dino_envs.engine.jit.arrays import BLOCK
from dino_envs.envs.kernels import EPISODE, LUCK_COLUMNS, SCRIPTED, env_kernels


@dataclass
class BatchState:
    """Also what `Batch.get_state` returns. It can be copied and pickled."""

    game: Game
    states: np.ndarray
    luck: np.ndarray
    legal_bits: np.ndarray  # the masks once more, packed, since a user may change those that were returned
    seed: int  # a key
    script: np.ndarray = field(default_factory=lambda: np.zeros(0, np.int64))  # a set-up's rolls

    @classmethod
    def dealt(cls, game: Game, seed: int, episodes: np.ndarray, options: Any = None) -> "BatchState":
        if options is not None and not isinstance(options, Mapping):
            raise UserError(f"reset's options must be a dict, not {brief(options)}")
        luck = np.zeros((len(episodes), LUCK_COLUMNS), np.int64)
        luck[:, EPISODE] = episodes
        legal_bits = np.zeros((len(episodes), -(-game.num_actions // BLOCK)), np.int64)
        live = cls(game, np.zeros(len(episodes), game.spec.dtype), luck, legal_bits, seed)
        live.deal(np.arange(len(episodes)))
        if options and options.get("setup") is not None:
            live._arrange(options["setup"])
        return live

    def deal(self, rows: np.ndarray) -> None:
        env_kernels(self.game.spec).deal(self.states, self.luck, self.game.blank, self.seed, rows)

    def _arrange(self, setup: Any) -> None:
        if self.game.spec.arrange is None:
            raise UserError(f"{self.game.id} takes no setup")
        for state in self.states:
            outcomes = self.game.spec.arrange(self.game.parsed_options, state, setup)
        self.script = np.array(outcomes, np.int64)
        self.luck[:, SCRIPTED] = len(outcomes)

    def show(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The movers' observations and masks."""
        game = self.game
        observations = np.empty((len(rows), *game.observation_shape), np.int8)
        masks = np.empty((len(rows), game.num_actions), np.int8)
        spare = np.zeros(game.players, np.float32)
        env_kernels(game.spec).show(
            self.states, self.luck, self.legal_bits, self.script, rows, spare, observations, masks
        )
        return observations, masks

    def copy(self) -> "BatchState":
        return BatchState(
            self.game, self.states.copy(), self.luck.copy(), self.legal_bits.copy(), self.seed, self.script
        )
