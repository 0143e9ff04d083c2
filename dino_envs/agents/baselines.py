"""`random`, and the scripts that a game supplies."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from dino_envs.agents.base import BuiltInAgent, Context, Memory
from dino_envs.common.errors import UserError
from dino_envs.common.registry import short, versioned
from dino_envs.common.threads import thread_count, with_helpers
from dino_envs.engine.chance import mix, mix_arrays, random_action
from dino_envs.engine.contract import RUNNING, GameSpec
from dino_envs.engine.game import Game
from dino_envs.engine.jit.compiling import inline_rule, kernel, rule
from dino_envs.engine.jit.sharing import all_done, begin, calls_begun, chunk_done, new_counters, next_chunk
from dino_envs.engine.rules import rules_of

CHUNK, ROWS_WORTH_A_THREAD = 256, 1024
IMPOSSIBLE = -1  # in place of an action: the observation could not occur


def _choose_at_random(
    calls: np.ndarray,
    counters: np.ndarray,
    masks: np.ndarray,
    keys: np.ndarray,
    actions: np.ndarray,
    helping: bool,
) -> bool:
    this_call, chunks = begin(calls, helping), (len(masks) + CHUNK - 1) // CHUNK
    chunk = next_chunk(counters, chunks, helping)
    while chunk >= 0:
        for row in range(CHUNK * chunk, min(CHUNK * (chunk + 1), len(masks))):
            actions[row] = random_action(masks[row], mix(keys[row], 0))
        chunk_done(counters)
        chunk = next_chunk(counters, chunks, helping)
    return all_done(calls, this_call, counters, chunks, helping)


_random_kernel = kernel(_choose_at_random, "the random agent")


class RandomAgent(BuiltInAgent):
    """Any legal action."""

    name = "random-v0"
    is_untrained = True
    threads = 1  # for one that was pickled without it

    def __init__(self, game: Game, seed: int | None, threads: int | None = None) -> None:
        super().__init__(game, seed)
        self.threads = thread_count(threads)

    def choose(
        self, observations: np.ndarray, masks: np.ndarray, keys: np.ndarray, context: Context | None
    ) -> np.ndarray:
        actions = np.empty(len(masks), np.int64)
        helpers = min(self.threads, len(masks) // ROWS_WORTH_A_THREAD) - 1
        with_helpers(_random_kernel, helpers, calls_begun, new_counters(), masks, keys, actions)
        return actions


@functools.cache
def script_choice(spec: GameSpec, name: str) -> Callable[..., int]:
    """The rule by which the script, or `random`, chooses in one row. A `trusted` observation is our own."""

    @inline_rule
    def at_random(
        template: Any,
        spare: Any,
        observation: Any,
        mask: np.ndarray,
        memory: Any,
        generator: np.ndarray,
        trusted: bool,
    ) -> int:
        return random_action(mask, mix(generator[0], 0))

    if name == RandomAgent.name:
        return at_random
    script, restore, valid = spec.all_scripts()[name], spec.restore, rules_of(spec).valid

    @rule
    def by_script(
        template: Any,
        spare: Any,
        observation: Any,
        mask: np.ndarray,
        memory: Any,
        generator: np.ndarray,
        trusted: bool,
    ) -> int:
        spare[0] = template[0]
        restore(spare[0], 0, observation)
        if not (trusted or valid(spare[0])):
            return IMPOSSIBLE
        action = -1
        if spare[0].status == RUNNING and spare[0].player == 0:
            action = script(spare[0], memory, generator)
        # The caller's mask has the last word: it may be narrower than the rules.
        if 0 <= action < len(mask) and mask[action]:
            return action
        return random_action(mask, mix(generator[0], 0))

    return by_script


@functools.cache
def _script_kernel(spec: GameSpec, name: str) -> Callable[..., bool]:
    choose_one = script_choice(spec, name)

    def choose(
        template: np.ndarray,
        spare: np.ndarray,
        observations: np.ndarray,
        masks: np.ndarray,
        generators: np.ndarray,
        memories: np.ndarray,
        actions: np.ndarray,
    ) -> bool:
        """Return whether every observation could occur."""
        for row in range(len(masks)):
            generator = generators[row : row + 1]
            actions[row] = choose_one(
                template, spare, observations[row], masks[row], memories[row], generator, np.bool_(False)
            )
            if actions[row] == IMPOSSIBLE:
                return False
        return True

    return kernel(choose, f"{short(name)} for {spec.id}")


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
            choose(game.template, game.template.copy(), observations, masks, generators, memories, actions)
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
