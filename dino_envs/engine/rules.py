"""A game's functions on one state, with defaults for those that it leaves out."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from dino_envs.engine.chance import below, mix, random_action
from dino_envs.engine.contract import (
    MAX_PLAYERS,
    RUNNING,
    TERMINATED,
    TRUNCATED,
    Action,
    GameSpec,
    Generator,
    Mask,
    Observation,
    Seat,
    Shares,
    State,
    WriteArray,
)
from dino_envs.engine.jit.arrays import clear
from dino_envs.engine.jit.bits import count_bits
from dino_envs.engine.jit.compiling import inline_rule, rule

MAX_PLAYOUT_STEPS = 10_000


Paid: TypeAlias = Callable[[State, int, bool, np.ndarray], None]  # choice, pay_points, rewards to add to
# The last array of each of these is spare room, since compiled code allocates nothing.
Hash: TypeAlias = Callable[[State, np.ndarray], int]
Hints: TypeAlias = Callable[[State, np.ndarray, Mask], None]
Playout: TypeAlias = Callable[[State, Generator, Shares, Mask], None]


class Rules(NamedTuple):
    step: Paid  # may leave a roll pending
    resolve: Paid
    advance: Callable[[State, Action, Generator], None]  # play and roll, for searches
    legal: WriteArray  # zeroes the mask first
    guess: Callable[[State, Seat, Generator], None]
    reveal: WriteArray
    key: Hash  # the array holds the state's bytes
    public_key: Hash
    hints: Hints
    playout: Playout
    stage: Callable[[State], int]
    appraise: Playout
    valid: Callable[[State], bool]
    restore: Callable[[State, Seat, Observation], bool]  # returns whether the state is valid


@rule
def win_share(state: State, seat: int) -> float:
    """An ended episode's win, split evenly among its winners, or among all if there are none."""
    if state.status != TERMINATED or state.winners == 0:
        return 1 / state.players
    return ((state.winners >> seat) & 1) / count_bits(state.winners)


@rule
def outcome_reward(share: float, players: int) -> float:
    # A GPU fuses the product and the difference, and without the test would miss 0 for a three-way tie.
    is_no_tie = share * players != 1
    return is_no_tie * (share * players - 1) / (players - 1)


@rule
def _hash_bytes(array: np.ndarray) -> int:
    key = 0
    for byte in array.flat:
        key = mix(key, byte)
    return key


def _paid(change: Callable[[State, int], None]) -> Paid:
    """Wrap `change(state, choice)`, so that it adds what it earns each seat to `rewards`."""

    @inline_rule
    def paid(state: State, choice: int, pay_points: bool, rewards: np.ndarray) -> None:
        if pay_points:
            for seat in range(state.players):
                rewards[seat] -= state.points[seat]
        change(state, choice)
        if pay_points:
            for seat in range(state.players):
                rewards[seat] += state.points[seat]
        elif state.status == TERMINATED:
            for seat in range(state.players):
                rewards[seat] += outcome_reward(win_share(state, seat), state.players)

    return paid


@rule
def _no_chance(state: State, outcome: int) -> None:
    state.chance = 0


@rule
def _nothing_hidden(state: State, seat: int, generator: np.ndarray) -> None:
    pass


@rule
def _one_stage(state: State) -> int:
    return 0


@rule
def _always_valid(state: State) -> bool:
    return True


@functools.cache
def rules_of(spec: GameSpec) -> Rules:
    play, mark_legal, observe = spec.play, spec.legal, spec.observe
    resolve, own_fields_valid, undo_observe = (
        spec.resolve or _no_chance,
        spec.valid or _always_valid,
        spec.restore,
    )

    @rule
    def valid(state: State) -> bool:
        seats_exist = 2 <= state.players <= MAX_PLAYERS and 0 <= state.player < state.players
        if not (seats_exist and RUNNING <= state.status <= TRUNCATED and state.chance >= 0):
            return False
        return 0 <= state.winners < 1 << state.players and own_fields_valid(state)

    @inline_rule
    def restore(state: State, seat: int, observation: np.ndarray) -> bool:
        undo_observe(state, seat, observation)
        return valid(state)

    @inline_rule
    def legal(state: State, mask: np.ndarray) -> None:
        clear(mask)
        if state.status == RUNNING and state.chance == 0:
            mark_legal(state, mask)

    @inline_rule
    def advance(state: State, action: int, generator: np.ndarray) -> None:
        play(state, action)
        while state.chance and state.status == RUNNING:
            resolve(state, below(generator, state.chance))

    @rule
    def reveal(state: State, out: np.ndarray) -> None:
        observe(state, 0, out)

    return Rules(
        step=_paid(play),
        resolve=_paid(resolve),
        advance=advance,
        legal=legal,
        guess=spec.guess or _nothing_hidden,
        reveal=spec.reveal or reveal,
        key=_key(spec.key),
        public_key=_public_key(spec.public_key, observe),
        hints=_hints(spec.hints, legal),
        playout=_playout(spec.playout, legal, advance),
        stage=spec.stage or _one_stage,
        appraise=_playout(spec.appraise or spec.playout, legal, advance),
        valid=valid,
        restore=restore,
    )


def _key(own: Any) -> Hash:
    def given(state: State, raw: np.ndarray) -> int:
        return own(state)

    def from_bytes(state: State, raw: np.ndarray) -> int:
        return _hash_bytes(raw)

    return inline_rule(given if own else from_bytes)


def _public_key(own: Any, observe: Any) -> Hash:
    def given(state: State, observation: np.ndarray) -> int:
        return own(state)

    def from_observation(state: State, observation: np.ndarray) -> int:
        clear(observation)
        observe(state, state.player, observation)
        return mix(_hash_bytes(observation), state.player)

    return inline_rule(given if own else from_observation)


def _hints(own: Any, legal: Any) -> Hints:
    def given(state: State, weights: np.ndarray, mask: np.ndarray) -> None:
        clear(weights)
        own(state, weights)

    def uniform(state: State, weights: np.ndarray, mask: np.ndarray) -> None:
        legal(state, mask)
        for action in range(len(mask)):
            weights[action] = mask[action]

    return inline_rule(given if own else uniform)


def _playout(own: Any, legal: Any, advance: Any) -> Playout:
    def given(state: State, generator: np.ndarray, shares: np.ndarray, mask: np.ndarray) -> None:
        clear(shares)
        own(state, generator, shares)

    def uniform(state: State, generator: np.ndarray, shares: np.ndarray, mask: np.ndarray) -> None:
        for _ in range(MAX_PLAYOUT_STEPS):
            if state.status != RUNNING:
                break
            legal(state, mask)
            generator[0] += 1
            advance(state, random_action(mask, mix(0, generator[0])), generator)
        for seat in range(state.players):
            shares[seat] = win_share(state, seat)

    return inline_rule(given if own else uniform)
