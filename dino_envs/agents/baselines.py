"""`random`, and the scripted strategies that a game supplies."""

import functools
from collections.abc import Callable

import numpy as np

from dino_envs.agents.base import BuiltInAgent, Context, Memory
from dino_envs.common.errors import UserError
from dino_envs.engine.chance import mix
from dino_envs.engine.contract import RUNNING, GameSpec
from dino_envs.engine.game import Game
from dino_envs.engine.jit.arrays import random_action
from dino_envs.engine.jit.compiling import kernel


def _choose_at_random(masks: np.ndarray, keys: np.ndarray, actions: np.ndarray) -> None:
    for row in range(len(masks)):
        actions[row] = random_action(masks[row], mix(keys[row], 0))


_random_kernel = kernel(_choose_at_random, "the random agent", release_gil=False)


class RandomAgent(BuiltInAgent):
    name = "random-v0"

    def choose(
        self, observations: np.ndarray, masks: np.ndarray, keys: np.ndarray, context: Context | None
    ) -> np.ndarray:
        actions = np.empty(len(masks), np.int64)
        _random_kernel(masks, keys, actions)
        return actions


@functools.cache
def _strategy_kernel(spec: GameSpec, kind: str) -> Callable[..., None]:
    strategy, restore = getattr(spec, kind), spec.restore

    def choose(
        blank: np.ndarray,
        spare: np.ndarray,
        observations: np.ndarray,
        masks: np.ndarray,
        generators: np.ndarray,
        memories: np.ndarray,
        actions: np.ndarray,
    ) -> None:
        for row in range(len(masks)):
            spare[0] = blank[0]
            restore(spare[0], 0, observations[row])
            action = -1
            if spare[0].status == RUNNING and spare[0].player == 0:
                action = strategy(spare[0], memories[row], generators[row : row + 1])
            # The caller's mask has the last word: it may be narrower than the rules.
            if not (0 <= action < masks.shape[1] and masks[row, action]):
                action = random_action(masks[row], mix(generators[row], 0))
            actions[row] = action

    return kernel(choose, f"{kind} for {spec.id}")


class ScriptedAgent(BuiltInAgent):
    """`greedy` or `expert`. The expert remembers only when it is given a context."""

    def __init__(self, game: Game, seed: int | None, kind: str) -> None:
        if getattr(game.spec, kind) is None:
            raise UserError(f"{game.id} has no {kind} agent. Use random or mcts:SIMULATIONS.")
        super().__init__(game, seed)
        self.kind = kind
        self.name = f"{kind}-v0"
        self._memory = (
            Memory(game.layout.memory, np.int8) if kind == "expert" and game.layout.memory else None
        )

    def choose(
        self, observations: np.ndarray, masks: np.ndarray, keys: np.ndarray, context: Context | None
    ) -> np.ndarray:
        memories = (
            self._memory.read(context) if self._memory and context else np.empty((len(masks), 0), np.int8)
        )
        actions = np.empty(len(masks), np.int64)
        choose = _strategy_kernel(self.game.spec, self.kind)
        spare = np.empty(1, self.game.spec.dtype)
        choose(self.game.blank, spare, observations, masks, keys.copy(), memories, actions)
        if self._memory and context:
            self._memory.write(context, memories)
        return actions
