"""`expert-v0` for Gigantosaurus: plan routes over the die's odds, weigh flips, ride, hide and remember.

Values are in items, discounted for each turn that passes.
"""

import numpy as np

from dino_envs.engine.contract import State
from dino_envs.engine.jit.arrays import clear, stack_array
from dino_envs.engine.jit.bits import count_bits, lowest_bit
from dino_envs.engine.jit.compiling import inline_rule, rule
from dino_envs.games.gigantosaurus.observation import unknown_items
from dino_envs.games.gigantosaurus.rules import (
    ANTICLOCKWISE,
    BOOKS,
    CLIMB_OFF,
    CLIMB_ON,
    CLOCKWISE,
    END_TURN,
    FACES,
    FLIP,
    HIDE,
    HIS_FOOTPRINT,
    HOME,
    RIDER_CHOOSES,
    ROLL,
    SLOTS,
    SPACES,
    STRIDE,
    ahead,
    items_of,
    legal_actions,
    tokens_at,
)

MEMORY = SPACES * SLOTS  # for each slot, 1 + the book of the item last seen there
DISCOUNT = 0.9
SWEEPS = 6
LEAK = 0.3  # the cost of showing a rival one of its items
CLUE = 0.15  # the worth of any flip, which narrows the search
ONWARD = 0.55  # how much of a space's prospects outlast taking what lies on it
# Rows of the plan: the worth of landing, of standing before a roll, of riding, and of flipping.
LANDING, STANDING, RIDING, PRIZE = range(4)


@rule
def _remember(state: State, memory: np.ndarray) -> None:
    for token in range(MEMORY):
        for book in range(BOOKS):
            if (state.items[book] >> token) & 1:
                memory[token] = book + 1
        if memory[token] and (state.face_down >> token) & 1:
            state.items[(memory[token] - 1) & (BOOKS - 1)] |= 1 << token
            state.recalled[state.player] |= 1 << token


@rule
def _flip_odds(state: State, unseen: int) -> tuple[float, float]:
    """The worth of flipping an unseen token, bullies aside, and the chance of a bully."""
    tokens = max(count_bits(unseen), 1)
    own = unknown_items(state, state.player)
    rivals = -own
    for seat in range(state.players):
        rivals += unknown_items(state, seat)
    worth = (own - LEAK * rivals / (state.players - 1)) / tokens + CLUE * (own > 0)
    return worth, state.unplaced_bullies / tokens


@inline_rule
def _after_roll(plan: np.ndarray, space: int, roll: int, staying: float) -> float:
    return max(staying, plan[LANDING, ahead(space, roll)], plan[LANDING, ahead(space, -roll)])


@rule
def _rolling_rider(state: State, plan: np.ndarray, space: int) -> float:
    total = 0.0
    for face in range(FACES):
        roll = state.die[face]
        there = ahead(space, STRIDE) if roll == HIS_FOOTPRINT else space
        total += _after_roll(plan, there, roll, max(plan[RIDING, there], plan[LANDING, there]))
    return total / FACES


@rule
def _plan_routes(state: State, plan: np.ndarray, his_odds: float) -> None:
    """Value iteration over the ring."""
    blocked = state.bullies & state.face_up
    for _ in range(SWEEPS):
        for space in range(SPACES):
            if blocked & tokens_at(space):
                plan[LANDING, space] = plan[STANDING, HOME]
            elif plan[PRIZE, space] > 0:
                # A prize is won only once, so a route that comes back must not count it in full.
                plan[LANDING, space] = max(
                    plan[PRIZE, space] + ONWARD * plan[STANDING, space], plan[STANDING, space]
                )
            else:
                plan[LANDING, space] = plan[STANDING, space]
        for space in range(SPACES):
            total = 0.0
            for face in range(FACES):
                staying = plan[STANDING, space]
                if state.die[face] != HIS_FOOTPRINT:
                    staying = _after_roll(plan, space, state.die[face], staying)
                total += staying
            plan[STANDING, space] = DISCOUNT * total / FACES
        for space in range(SPACES):
            # Each rival's roll may carry the rider on before its next turn.
            total, odds = 0.0, 1.0
            for _ in range(state.players - 1):
                odds *= 1 - his_odds
            for strides in range(state.players):
                total += odds * _rolling_rider(state, plan, ahead(space, STRIDE * strides))
                odds *= (state.players - 1 - strides) / (strides + 1) * his_odds / (1 - his_odds)
            plan[RIDING, space] = DISCOUNT * total


@rule
def _choose(state: State, plan: np.ndarray) -> int:
    seat, actions = state.player, legal_actions(state)
    space, own = int(state.spaces[seat]), items_of(state, seat)
    unseen = int(state.face_down & ~state.recalled[seat])
    flip_worth, bully_odds = _flip_odds(state, unseen)
    his_odds = 0.0
    for face in range(FACES):
        his_odds += (state.die[face] == HIS_FOOTPRINT) / FACES

    flippable = ((actions >> FLIP) & 3) << (SLOTS * space)
    if flippable & own:
        return FLIP + (lowest_bit(flippable & own) & 1)
    for other in range(SPACES):
        here = tokens_at(other) & ~flippable
        plan[PRIZE, other] = count_bits(own & here) + max(flip_worth, 0.0) * count_bits(unseen & here)
    _plan_routes(state, plan, his_odds)
    if flippable & unseen and flip_worth > bully_odds * (plan[STANDING, space] - plan[STANDING, HOME]):
        return FLIP + (lowest_bit(flippable & unseen) & 1)

    choice, best = END_TURN, plan[RIDING if state.rider == seat else STANDING, space]
    if state.phase == RIDER_CHOOSES:
        return ROLL if _rolling_rider(state, plan, space) >= best else END_TURN
    for action, row, there in (
        (CLOCKWISE, LANDING, ahead(space, state.roll)),
        (ANTICLOCKWISE, LANDING, ahead(space, -state.roll)),
        (CLIMB_OFF, LANDING, ahead(space, 0)),
        (CLIMB_ON, RIDING, ahead(state.giant, 0)),
    ):
        if (actions >> action) & 1 and plan[row, there] > best:
            choice, best = action, plan[row, there]
    if choice == END_TURN:
        hideable = ((actions >> HIDE) & 3) << (SLOTS * space)
        for rival in range(state.players):
            if rival != seat and hideable & items_of(state, rival):
                return HIDE + (lowest_bit(hideable & items_of(state, rival)) & 1)
    return choice


_new_plan = stack_array((4, SPACES), np.float64)


@rule
def expert(state: State, memory: np.ndarray, generator: np.ndarray) -> int:
    if len(memory):
        _remember(state, memory)
    if legal_actions(state) == 1 << END_TURN:
        return END_TURN
    plan = _new_plan()
    clear(plan)
    return _choose(state, plan)
