"""A game's rules over arrays of states, compiled. They work in place and check nothing."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from dino_envs.engine.chance import below
from dino_envs.engine.contract import RUNNING, GameSpec
from dino_envs.engine.jit.arrays import clear
from dino_envs.engine.jit.compiling import kernel
from dino_envs.engine.rules import rules_of


class Kernels(NamedTuple):
    """Callable from Python and from Numba code. docs/own-search.md lists the arguments."""

    deal: Callable[..., None]
    sample: Callable[..., None]
    step: Callable[..., None]
    resolve: Callable[..., None]
    roll: Callable[..., None]
    legal_actions: Callable[..., None]
    observe: Callable[..., None]
    reveal: Callable[..., None]
    key: Callable[..., None]
    public_key: Callable[..., None]
    first_invalid: Callable[..., int]


@functools.cache
def kernels(spec: GameSpec) -> Kernels:
    rules = rules_of(spec)
    start, observe_one, restore, valid = spec.start, spec.observe, rules.restore, rules.valid
    step_one, resolve_one, legal, guess = rules.step, rules.resolve, rules.legal, rules.guess
    reveal_one, key_one, public_key_one = rules.reveal, rules.key, rules.public_key

    def deal(states: np.ndarray, template: np.ndarray, generators: np.ndarray) -> None:
        for row in range(len(states)):
            states[row] = template[min(row, len(template) - 1)]  # one for all rows, or one for each
            start(states[row], generators[row : row + 1])

    def sample(
        states: np.ndarray,
        template: np.ndarray,
        observations: np.ndarray,
        seats: np.ndarray,
        generators: np.ndarray,
    ) -> None:
        for row in range(len(states)):
            states[row] = template[0]
            if restore(states[row], seats[row], observations[row]):
                guess(states[row], seats[row], generators[row : row + 1])

    def step(states: np.ndarray, actions: np.ndarray, pay_points: bool, rewards: np.ndarray) -> None:
        for row in range(len(states)):
            if states[row].status == RUNNING:
                step_one(states[row], actions[row], pay_points, rewards[row])

    def resolve(states: np.ndarray, outcomes: np.ndarray, pay_points: bool, rewards: np.ndarray) -> None:
        for row in range(len(states)):
            if states[row].chance and states[row].status == RUNNING:
                resolve_one(states[row], outcomes[row], pay_points, rewards[row])

    def roll(states: np.ndarray, generators: np.ndarray, pay_points: bool, rewards: np.ndarray) -> None:
        for row in range(len(states)):
            state = states[row]
            while state.chance and state.status == RUNNING:
                resolve_one(state, below(generators[row : row + 1], state.chance), pay_points, rewards[row])

    def legal_actions(states: np.ndarray, masks: np.ndarray) -> None:
        for row in range(len(states)):
            legal(states[row], masks[row])

    def observe(states: np.ndarray, seats: np.ndarray, observations: np.ndarray) -> None:
        clear(observations)
        for row in range(len(states)):
            observe_one(states[row], seats[row], observations[row])

    def reveal(states: np.ndarray, out: np.ndarray) -> None:
        clear(out)
        for row in range(len(states)):
            reveal_one(states[row], out[row])

    def key(states: np.ndarray, keys: np.ndarray) -> None:
        for row in range(len(states)):
            keys[row] = key_one(states[row], states[row : row + 1].view(np.uint8))

    def public_key(states: np.ndarray, spare_observation: np.ndarray, keys: np.ndarray) -> None:
        for row in range(len(states)):
            keys[row] = public_key_one(states[row], spare_observation)

    def first_invalid(states: np.ndarray) -> int:
        for row in range(len(states)):
            if not valid(states[row]):
                return row
        return -1

    functions: tuple[Any, ...] = (
        deal, sample, step, resolve, roll, legal_actions, observe, reveal, key, public_key, first_invalid
    )  # fmt: skip
    return Kernels(*(kernel(function, f"the rules of {spec.id}") for function in functions))
