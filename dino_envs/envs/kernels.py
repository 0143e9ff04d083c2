"""The compiled steps behind both environments: rules, dice, restarts and outputs."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from dino_envs.games.chance import DEAL_STREAM, DICE_STREAM, mix, scale
from dino_envs.games.compiling import inline_rule, kernel, rule
from dino_envs.games.contract import RUNNING, TERMINATED, TRUNCATED, GameSpec, State
from dino_envs.games.engine import clear, engine

# Columns of `luck`, the int64 row that lives beside each state, out of reach of any search.
EPISODE, GENERATOR, DRAWS, SCRIPTED = range(4)
LUCK_COLUMNS = 4
ALL_LEGAL, BAD_ROWS = -1, -2


class EnvKernels(NamedTuple):
    deal: Callable[..., None]
    show: Callable[..., None]
    first_illegal: Callable[..., int]
    step: Callable[..., tuple[int, int]]
    step_one: Callable[..., int]


@inline_rule
def _forfeit(state: State, rewards: np.ndarray) -> None:
    state.status = TERMINATED
    state.winners = ((1 << state.players) - 1) ^ (1 << state.player)
    for seat in range(state.players):
        rewards[seat] = -1 if seat == state.player else 1 / (state.players - 1)


@functools.cache
def env_kernels(spec: GameSpec) -> EnvKernels:
    rules = engine(spec)
    start, observe = spec.start, spec.observe
    play, resolve, legal, allows = rules.step, rules.resolve, rules.legal, rules.allows

    @rule
    def deal_one(state: State, luck: np.ndarray, seed: int) -> None:
        luck[GENERATOR] = mix(mix(seed, DEAL_STREAM), luck[EPISODE])
        start(state, luck[GENERATOR:])
        luck[GENERATOR] = mix(mix(seed, DICE_STREAM), luck[EPISODE])
        luck[DRAWS] = luck[SCRIPTED] = 0

    @inline_rule
    def roll(state: State, luck: np.ndarray, script: np.ndarray, points: bool, rewards: np.ndarray) -> None:
        while state.chance and state.status == RUNNING:
            draw = luck[DRAWS]
            luck[DRAWS] += 1
            outcome = (
                script[draw] if draw < luck[SCRIPTED] else scale(mix(luck[GENERATOR], draw), state.chance)
            )
            resolve(state, outcome, points, rewards)

    @rule
    def move(
        state: State,
        luck: np.ndarray,
        script: np.ndarray,
        action: int,
        points: bool,
        rewards: np.ndarray,
        spare_mask: np.ndarray,
    ) -> None:
        if allows(state, action, spare_mask):
            play(state, action, points, rewards)
            roll(state, luck, script, points, rewards)
        else:
            _forfeit(state, rewards)

    @rule
    def write(state: State, observation: np.ndarray, mask: np.ndarray) -> None:
        clear(observation)
        observe(state, np.int64(state.player), observation)
        legal(state, mask)

    def deal(states: np.ndarray, luck: np.ndarray, blank: np.ndarray, seed: int, rows: np.ndarray) -> None:
        for row in rows:
            states[row] = blank[0]
            deal_one(states[row], luck[row], seed)

    def show(
        states: np.ndarray,
        luck: np.ndarray,
        script: np.ndarray,
        rows: np.ndarray,
        spare_rewards: np.ndarray,
        observations: np.ndarray,
        masks: np.ndarray,
    ) -> None:
        """Make any first roll, and write the movers' views."""
        for index, row in enumerate(rows):
            roll(states[row], luck[row], script, False, spare_rewards)
            write(states[row], observations[index], masks[index])

    def first_illegal(
        states: np.ndarray, rows: np.ndarray, actions: np.ndarray, use_masks: bool, spare_mask: np.ndarray
    ) -> int:
        for index in range(len(rows)):
            if not (rows[index - 1] if index else -1) < rows[index] < len(states):
                return BAD_ROWS
            state, action = states[rows[index]], actions[index]
            if state.status == RUNNING and not (
                0 <= action < len(spare_mask) and (not use_masks or allows(state, action, spare_mask))
            ):
                return index
        return ALL_LEGAL

    def step(
        first: int,
        stop: int,
        rows: np.ndarray,
        states: np.ndarray,
        luck: np.ndarray,
        script: np.ndarray,
        blank: np.ndarray,
        seed: int,
        points: bool,
        autoreset: bool,
        actions: np.ndarray,
        observations: np.ndarray,
        masks: np.ndarray,
        numbers: np.ndarray,
        rewards: np.ndarray,
        endings: np.ndarray,
        finals: np.ndarray,
    ) -> tuple[int, int]:
        """Step `rows[first:stop]`. Outputs are indexed as `rows` is; `finals` fills up from `first`."""
        ended = first
        for index in range(first, stop):
            row = rows[index]
            state = states[row]
            running = state.status == RUNNING
            if running:
                move(state, luck[row], script, actions[index], points, rewards[index], masks[index])
            if running and state.status != RUNNING:
                endings[0, index] = state.status == TERMINATED
                endings[1, index] = state.status == TRUNCATED
                finals[ended] = state
                ended += 1
                if autoreset:
                    states[row] = blank[0]
                    luck[row, EPISODE] += len(states)
                    deal_one(state, luck[row], seed)
                    roll(state, luck[row], script, False, rewards[index])
            write(state, observations[index], masks[index])
            numbers[0, index] = state.player
            numbers[1, index] = luck[row, EPISODE]
        return first, ended

    def step_one(
        states: np.ndarray,
        luck: np.ndarray,
        script: np.ndarray,
        action: int,
        points: bool,
        rewards: np.ndarray,
        observation: np.ndarray,
        mask: np.ndarray,
    ) -> int:
        """Return the seat to move, plus 4 times the status, plus 16 if anything was paid."""
        state = states[0]
        clear(rewards)
        move(state, luck[0], script, action, points, rewards, mask)
        write(state, observation, mask)
        paid = False
        for reward in rewards:
            paid |= reward != 0
        return state.player + 4 * state.status + 16 * paid

    functions = (deal, show, first_illegal, step, step_one)
    return EnvKernels(*(kernel(function, f"the rules of {spec.id}") for function in functions))
