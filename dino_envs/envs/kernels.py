"""The compiled steps behind both environments: rules, dice, restarts and outputs."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from dino_envs.engine.chance import DEAL_STREAM, DICE_STREAM, VARIANT_STREAM, mix, scale
from dino_envs.engine.contract import RUNNING, TERMINATED, TRUNCATED, GameSpec, State
from dino_envs.engine.jit.arrays import BLOCK, clear, fetch_and_add, packed
from dino_envs.engine.jit.bits import as_int64
from dino_envs.engine.jit.compiling import inline_rule, kernel, rule
from dino_envs.engine.jit.sharing import WRITTEN, all_done, begin, chunk_done, next_chunk
from dino_envs.engine.rules import rules_of

# Columns of `luck`, the int64 row that lives beside each state, out of reach of any search.
EPISODE, GENERATOR, DRAWS, SCRIPTED = range(4)
LUCK_COLUMNS = 4
ALL_LEGAL, BAD_ROWS = -1, -2
CHUNK = 128  # rows that a thread takes at a time


class EnvKernels(NamedTuple):
    deal: Callable[..., None]
    show: Callable[..., None]
    step: Callable[..., bool]
    restart: Callable[..., None]
    step_one: Callable[..., int]


@inline_rule
def _forfeit(state: State, rewards: np.ndarray) -> None:
    state.status = TERMINATED
    state.winners = ((1 << state.players) - 1) ^ (1 << state.player)
    for seat in range(state.players):
        rewards[seat] = -1 if seat == state.player else 1 / (state.players - 1)


@inline_rule
def _is_legal(legal_bits: np.ndarray, action: int) -> bool:
    block = action // BLOCK if action >= BLOCK else 0
    return (legal_bits[block] >> (action - BLOCK * block)) & 1 == 1


@inline_rule
def _drawn_variant(thresholds: np.ndarray, seed: int, episode: int) -> int:
    """As `Draws.of_episodes`."""
    key, low, high = mix(mix(seed, VARIANT_STREAM), episode), 0, len(thresholds) - 1
    while low < high:
        middle = (low + high) // 2
        low, high = (low, middle) if key < thresholds[middle] else (middle + 1, high)
    return low


def _first_illegal(
    legal_bits: np.ndarray, rows: np.ndarray, actions: np.ndarray, limit: int, masked: bool
) -> int:
    """The first action that is outside the space, or with `masked` is not legal. Ended rows take any."""
    for index in range(len(rows)):
        if not (rows[index - 1] if index else -1) < rows[index] < len(legal_bits):
            return BAD_ROWS
        bits, action = legal_bits[rows[index]], actions[index]
        if not (0 <= action < limit and (not masked or _is_legal(bits, action))):
            for block in bits:
                if block:
                    return index
    return ALL_LEGAL


first_illegal = kernel(_first_illegal, "the check of actions", release_gil=False)


@functools.cache
def _roller(spec: GameSpec) -> Callable[..., None]:
    resolve = rules_of(spec).resolve

    @inline_rule
    def roll(state: State, luck: np.ndarray, script: np.ndarray, points: bool, rewards: np.ndarray) -> None:
        while state.chance and state.status == RUNNING:
            draw = luck[DRAWS]
            luck[DRAWS] += 1
            if draw < luck[SCRIPTED]:
                outcome = script[draw] % state.chance
            else:
                outcome = scale(mix(luck[GENERATOR], draw), state.chance)
            resolve(state, outcome, points, rewards)

    return roll


@functools.cache
def row_rules(spec: GameSpec) -> tuple[Callable[..., None], Callable[..., None]]:
    """For one running game of a batch: play an action, or forfeit; and write the mover's view."""
    roll, play, legal, observe = _roller(spec), rules_of(spec).step, rules_of(spec).legal, spec.observe

    @inline_rule
    def move(
        state: State,
        luck: np.ndarray,
        bits: np.ndarray,
        script: np.ndarray,
        action: int,
        points: bool,
        rewards: np.ndarray,
    ) -> None:
        if _is_legal(bits, action):
            play(state, action, points, rewards)
            roll(state, luck, script, points, rewards)
        else:
            _forfeit(state, rewards)

    @inline_rule
    def show(state: State, bits: np.ndarray, observation: np.ndarray, mask: np.ndarray) -> None:
        clear(observation)
        observe(state, as_int64(state.player), observation)
        legal(state, mask)
        for block in range(len(bits)):
            bits[block] = packed(mask, BLOCK * block)

    return move, show


@functools.cache
def env_kernels(spec: GameSpec) -> EnvKernels:
    rules = rules_of(spec)
    start, observe, mark_legal = spec.start, spec.observe, spec.legal
    play, legal, roll, move = rules.step, rules.legal, _roller(spec), row_rules(spec)[0]

    @rule
    def deal_one(state: State, luck: np.ndarray, seed: int) -> None:
        luck[GENERATOR] = mix(mix(seed, DEAL_STREAM), luck[EPISODE])
        start(state, luck[GENERATOR:])
        luck[GENERATOR] = mix(mix(seed, DICE_STREAM), luck[EPISODE])
        luck[DRAWS] = luck[SCRIPTED] = 0

    @rule
    def next_episode(
        states: np.ndarray,
        luck: np.ndarray,
        row: int,
        script: np.ndarray,
        templates: np.ndarray,
        thresholds: np.ndarray,
        seed: int,
        rewards: np.ndarray,
    ) -> None:
        luck[row, EPISODE] += len(states)
        states[row] = templates[_drawn_variant(thresholds, seed, luck[row, EPISODE])]
        deal_one(states[row], luck[row], seed)
        roll(states[row], luck[row], script, False, rewards)

    @rule
    def write_rows(
        states: np.ndarray,
        legal_bits: np.ndarray,
        rows: np.ndarray,
        observations: np.ndarray,
        masks: np.ndarray,
    ) -> None:
        """Three tight loops are quicker than one that does it all."""
        clear(observations)
        clear(masks)
        for index in range(len(rows)):
            state = states[rows[index]]
            observe(state, as_int64(state.player), observations[index])
        for index in range(len(rows)):
            if states[rows[index]].status == RUNNING:
                mark_legal(states[rows[index]], masks[index])
        for index in range(len(rows)):
            for block in range(legal_bits.shape[1]):
                legal_bits[rows[index], block] = packed(masks[index], BLOCK * block)

    def deal(
        states: np.ndarray,
        luck: np.ndarray,
        templates: np.ndarray,
        thresholds: np.ndarray,
        seed: int,
        rows: np.ndarray,
    ) -> None:
        for row in rows:
            states[row] = templates[_drawn_variant(thresholds, seed, luck[row, EPISODE])]
            deal_one(states[row], luck[row], seed)

    def show(
        states: np.ndarray,
        luck: np.ndarray,
        legal_bits: np.ndarray,
        script: np.ndarray,
        rows: np.ndarray,
        spare_rewards: np.ndarray,
        observations: np.ndarray,
        masks: np.ndarray,
    ) -> None:
        """Make any first roll, and write the movers' views."""
        for row in rows:
            roll(states[row], luck[row], script, False, spare_rewards)
        write_rows(states, legal_bits, rows, observations, masks)

    def step(
        calls: np.ndarray,
        counters: np.ndarray,
        rows: np.ndarray,
        states: np.ndarray,
        luck: np.ndarray,
        legal_bits: np.ndarray,
        script: np.ndarray,
        points: bool,
        templates: np.ndarray,
        thresholds: np.ndarray,
        seed: int,
        autoreset: bool,
        actions: np.ndarray,
        observations: np.ndarray,
        masks: np.ndarray,
        numbers: np.ndarray,
        rewards: np.ndarray,
        endings: np.ndarray,
        finals: np.ndarray,
        places: np.ndarray,
        helping: bool,
    ) -> bool:
        """Step `rows`, and return whether all are done. Outputs but `finals` are indexed as `rows` is."""
        this_call, chunks = begin(calls, helping), (len(rows) + CHUNK - 1) // CHUNK
        chunk = next_chunk(counters, chunks, helping)
        while chunk >= 0:
            first, stop = CHUNK * chunk, min(CHUNK * (chunk + 1), len(rows))
            clear(rewards[first:stop])
            for index in range(first, stop):
                row = rows[index]
                state = states[row]
                is_running = state.status == RUNNING
                if is_running:
                    move(state, luck[row], legal_bits[row], script, actions[index], points, rewards[index])
                endings[0, index] = is_running and state.status == TERMINATED
                endings[1, index] = is_running and state.status == TRUNCATED
                if is_running and state.status != RUNNING:
                    # Packed, since a page that is touched has to be cleared, and few episodes end.
                    places[index] = fetch_and_add(counters, WRITTEN, 1)
                    finals[places[index]] = state
                    if autoreset:
                        next_episode(states, luck, row, script, templates, thresholds, seed, rewards[index])
                numbers[0, index], numbers[1, index] = state.player, luck[row, EPISODE]
            write_rows(states, legal_bits, rows[first:stop], observations[first:stop], masks[first:stop])
            chunk_done(counters)
            chunk = next_chunk(counters, chunks, helping)
        return all_done(calls, this_call, counters, chunks, helping)

    def restart(
        rows: np.ndarray,
        states: np.ndarray,
        luck: np.ndarray,
        legal_bits: np.ndarray,
        script: np.ndarray,
        templates: np.ndarray,
        thresholds: np.ndarray,
        seed: int,
        observations: np.ndarray,
        masks: np.ndarray,
        players: np.ndarray,
        episodes: np.ndarray,
        rewards: np.ndarray,
        terminated: np.ndarray,
        truncated: np.ndarray,
    ) -> None:
        """Start the next episode in `rows`. Outputs are indexed by row."""
        for index in range(len(rows)):
            row = rows[index]
            next_episode(states, luck, row, script, templates, thresholds, seed, rewards[row])
            write_rows(
                states, legal_bits, rows[index : index + 1], observations[row : row + 1], masks[row : row + 1]
            )
            clear(rewards[row])
            players[row], episodes[row] = states[row].player, luck[row, EPISODE]
            terminated[row] = truncated[row] = False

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
        if mask[action]:
            play(state, action, points, rewards)
            roll(state, luck[0], script, points, rewards)
        else:
            _forfeit(state, rewards)
        clear(observation)
        observe(state, as_int64(state.player), observation)
        legal(state, mask)
        paid = False
        for reward in rewards:
            paid |= reward != 0
        return state.player + 4 * state.status + 16 * paid

    functions: tuple[Any, ...] = (deal, show, step, restart, step_one)
    return EnvKernels(*(kernel(function, f"the rules of {spec.id}") for function in functions))
