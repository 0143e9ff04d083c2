"""`random`, and the scripts that a game supplies."""

import numpy as np

from dino_envs.agents.base import BuiltInAgent
from dino_envs.agents.contexts import Context
from dino_envs.agents.memory import Memory
from dino_envs.agents.scripts import IMPOSSIBLE, RANDOM, Questions, random_kernel, script_kernel
from dino_envs.common.errors import UserError
from dino_envs.common.registry import short, versioned
from dino_envs.common.threads import thread_count
from dino_envs.engine.chance import mix_arrays
from dino_envs.engine.game import Game


class RandomAgent(BuiltInAgent):
    """Any legal action."""

    name = RANDOM
    is_untrained = True

    def __init__(self, game: Game, seed: int | None, threads: int | None = None) -> None:
        super().__init__(game, seed)
        self.threads = thread_count(threads)

    def choose(
        self, observations: np.ndarray, masks: np.ndarray, keys: np.ndarray, context: Context | None
    ) -> np.ndarray:
        actions = np.empty(len(masks), np.int64)
        random_kernel(len(masks), masks, keys, actions, threads=self.threads)
        return actions


class ScriptedAgent(BuiltInAgent):
    """One of the game's scripts. It remembers only when it is given a context."""

    is_untrained = True

    def __init__(self, game: Game, seed: int | None, kind: str) -> None:
        self.name = self.kind = versioned(kind)
        if self.kind not in game.spec.all_scripts():
            raise UserError(f"{game.id} has no {short(self.kind)} agent. Use random or mcts:SIMULATIONS.")
        super().__init__(game, seed)
        remembers = game.layout.memory and self.kind != "greedy-v0"
        self._memory = Memory(game.layout.memory, np.int8) if remembers else None

    def choose(
        self, observations: np.ndarray, masks: np.ndarray, keys: np.ndarray, context: Context | None
    ) -> np.ndarray:
        if context is None:
            # A generator counts up from its key, so the consecutive keys of these rows would overlap.
            keys = mix_arrays(keys, 0)
        if self._memory is not None and context is not None:
            memories = self._memory.read(context)
        else:
            memories = np.empty((len(masks), 0), np.int8)

        actions = np.empty(len(masks), np.int64)
        questions = Questions(observations, masks, memories, keys)
        script_kernel(self.game.spec, self.kind)(len(masks), self.game.template, questions, actions)
        self.game.check_possible(IMPOSSIBLE not in actions)

        if self._memory is not None and context is not None:
            self._memory.write(context, memories)
        return actions


def greedy(game: Game, seed: int | None) -> ScriptedAgent:
    """A simple script, rated 1,000."""
    return ScriptedAgent(game, seed, "greedy-v0")


def expert(game: Game, seed: int | None) -> ScriptedAgent:
    """A strong script."""
    return ScriptedAgent(game, seed, "expert-v0")
