"""`random`, and the scripts that a game supplies."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from dino_envs.agents.base import BuiltInAgent, Context, Memory
from dino_envs.common.errors import UserError
from dino_envs.common.registry import short, versioned
from dino_envs.engine.chance import mix, mix_arrays, random_action
from dino_envs.engine.contract import RUNNING, GameSpec
from dino_envs.engine.game import Game
from dino_envs.engine.jit.compiling import kernel
from dino_envs.engine.rules import rules_of


def _choose_at_random(masks: np.ndarray, keys: np.ndarray, actions: np.ndarray) -> None:
    for row in range(len(masks)):
        actions[row] = random_action(masks[row], mix(keys[row], 0))


_random_kernel = kernel(_choose_at_random, "the random agent", release_gil=False)


class RandomAgent(BuiltInAgent):
    """Any legal action."""

    name = "random-v0"

    def choose(
        self, observations: np.ndarray, masks: np.ndarray, keys: np.ndarray, context: Context | None
    ) -> np.ndarray:
        actions = np.empty(len(masks), np.int64)
        _random_kernel(masks, keys, actions)
        return actions


@functools.cache
def _script_kernel(spec: GameSpec, name: str) -> Callable[..., bool]:
    script, restore = spec.all_scripts()[name], rules_of(spec).restore

    def choose(
        blank: np.ndarray,
        spare: np.ndarray,
        observations: np.ndarray,
        masks: np.ndarray,
        generators: np.ndarray,
        memories: np.ndarray,
        actions: np.ndarray,
    ) -> bool:
        """Return whether every observation could occur."""
        for row in range(len(masks)):
            spare[0] = blank[0]
            if not restore(spare[0], 0, observations[row]):
                return False
            action = -1
            if spare[0].status == RUNNING and spare[0].player == 0:
                action = script(spare[0], memories[row], generators[row : row + 1])
            # The caller's mask has the last word: it may be narrower than the rules.
            if not (0 <= action < masks.shape[1] and masks[row, action]):
                action = random_action(masks[row], mix(generators[row], 0))
            actions[row] = action
        return True

    return kernel(choose, f"{short(name)} for {spec.id}")


class ScriptedAgent(BuiltInAgent):
    """One of the game's scripts. It remembers only when it is given a context."""

    def __init__(self, game: Game, seed: int | None, kind: str) -> None:
        self.name = self.kind = versioned(kind)
        if self.kind not in game.spec.all_scripts():
            raise UserError(f"{game.id} has no {short(self.kind)} agent. Use random or mcts:SIMULATIONS.")
        super().__init__(game, seed)
        remembers = game.layout.memory and self.kind != "greedy-v0"
        self._memory = Memory(game.layout.memory, np.int8) if remembers else None

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, kind=versioned(state["kind"]))  # 0.1.0 kept it without its version

    def choose(
        self, observations: np.ndarray, masks: np.ndarray, keys: np.ndarray, context: Context | None
    ) -> np.ndarray:
        game, actions = self.game, np.empty(len(masks), np.int64)
        memory = self._memory
        memories = memory.read(context) if memory and context else np.empty((len(masks), 0), np.int8)
        # A generator counts up from its key, so the consecutive keys of rows without a context would overlap.
        generators = mix_arrays(keys, 0) if context is None else keys.copy()
        choose = _script_kernel(game.spec, self.kind)
        game.check_possible(
            choose(game.blank, game.blank.copy(), observations, masks, generators, memories, actions)
        )
        if memory and context:
            memory.write(context, memories)
        return actions


def greedy(game: Game, seed: int | None) -> ScriptedAgent:
    """A simple script, rated 1,000."""
    return ScriptedAgent(game, seed, "greedy-v0")


def expert(game: Game, seed: int | None) -> ScriptedAgent:
    """A strong script."""
    return ScriptedAgent(game, seed, "expert-v0")
