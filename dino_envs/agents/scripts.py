"""How `random` and a game's scripts choose a move, one row at a time.

A script gets only its seat's observation and a random key, whether it is asked through `act` or plays inside
a kernel that steps the games. So it plays the same either way.
"""

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from dino_envs.common.registry import short
from dino_envs.engine.chance import mix, random_action
from dino_envs.engine.contract import RUNNING, GameSpec
from dino_envs.engine.jit.arrays import stack_array
from dino_envs.engine.jit.compiling import inline_rule, rule
from dino_envs.engine.jit.launcher import RowKernel
from dino_envs.engine.rules import rules_of

RANDOM = "random-v0"
IMPOSSIBLE = -1  # in place of an action: the observation could not occur

# From a template, an observation, a mask, the seat's memory, a key, and whether the observation is our own.
Choice = Callable[..., int]


class Questions(NamedTuple):
    """A row for each decision."""

    observations: np.ndarray
    masks: np.ndarray
    memories: np.ndarray
    keys: np.ndarray


@inline_rule
def _choose_at_random(
    template: np.ndarray,
    observation: np.ndarray,
    mask: np.ndarray,
    memory: np.ndarray,
    key: int,
    is_trusted: bool,
) -> int:
    return random_action(mask, mix(key, 0))


@functools.cache
def script_choice(spec: GameSpec, name: str) -> Choice:
    """The rule by which that script, or `random`, chooses."""
    if name == RANDOM:
        return _choose_at_random
    script, restore, valid = spec.all_scripts()[name], spec.restore, rules_of(spec).valid
    new_states, new_generator = stack_array((1,), spec.dtype), stack_array((1,), np.int64)

    @rule
    def choose_by_script(
        template: np.ndarray,
        observation: np.ndarray,
        mask: np.ndarray,
        memory: np.ndarray,
        key: int,
        is_trusted: bool,
    ) -> int:
        states, generator = new_states(), new_generator()
        states[0], generator[0] = template[0], key
        state = states[0]
        restore(state, 0, observation)
        if not (is_trusted or valid(state)):
            return IMPOSSIBLE
        action = -1
        if state.status == RUNNING and state.player == 0:
            action = script(state, memory, generator)
        # The caller's mask has the last word: it may be narrower than the rules.
        if 0 <= action < len(mask) and mask[action]:
            return action
        return random_action(mask, mix(generator[0], 0))

    return choose_by_script


@inline_rule
def _random_row(row: int, masks: np.ndarray, keys: np.ndarray, actions: np.ndarray) -> None:
    actions[row] = random_action(masks[row], mix(keys[row], 0))


random_kernel = RowKernel("the random agent", _random_row, chunk=256)


@functools.cache
def script_kernel(spec: GameSpec, name: str) -> RowKernel:
    choose = script_choice(spec, name)

    @inline_rule
    def choose_row(row: int, template: np.ndarray, asked: Questions, actions: np.ndarray) -> None:
        actions[row] = choose(
            template,
            asked.observations[row],
            asked.masks[row],
            asked.memories[row],
            asked.keys[row],
            np.bool_(False),
        )

    return RowKernel(f"{short(name)} for {spec.id}", choose_row)
