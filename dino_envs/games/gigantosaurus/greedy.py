"""`greedy-v0` for Gigantosaurus: walk to known items and unseen tokens, keep off bullies, flip everything."""

import numpy as np

from dino_envs.engine.chance import below
from dino_envs.engine.contract import State
from dino_envs.engine.jit.bits import count_bits, highest_bit, lowest_bit
from dino_envs.engine.jit.compiling import inline_rule
from dino_envs.games.gigantosaurus.rules import (
    ANTICLOCKWISE,
    CLIMB_OFF,
    CLOCKWISE,
    END_TURN,
    FIRST_SLOTS,
    FLIP,
    FOOTPRINTS,
    HE_MOVED,
    HIDING,
    RIDER_CHOOSES,
    ROLL,
    SLOTS,
    SPACES,
    ahead,
    items_of,
    known_to,
    seen_from,
    tokens_at,
)

# What a landing is worth, counted in steps of distance.
OWN_ITEM, UNSEEN_TOKEN, FACE_UP_BULLY = 100, 20, -1000


@inline_rule
def whole_spaces(tokens: int) -> int:
    """The tokens, and the other slot of each."""
    first_slots = (tokens | (tokens >> 1)) & FIRST_SLOTS
    return first_slots * 3  # each bit, and the one above it


@inline_rule
def _distance(space: int, tokens: int) -> int:
    """Steps to the nearest other space that has one of the tokens."""
    seen_from_here = seen_from(space, tokens) & ~tokens_at(0)
    # With a bit added at the far end, the distance to no token at all is a whole round.
    clockwise = lowest_bit(seen_from_here | (1 << (SPACES * SLOTS))) >> 1
    anticlockwise = SPACES - (highest_bit(seen_from_here | 1) >> 1)
    return min(clockwise, anticlockwise)


@inline_rule
def _worth_of_landing(space: int, own: int, unseen: int, blocked: int) -> int:
    here = tokens_at(space)
    if blocked & here:
        return FACE_UP_BULLY
    found_here = OWN_ITEM * count_bits(own & here) + UNSEEN_TOKEN * count_bits(unseen & here)
    return found_here - _distance(space, own | unseen)


@inline_rule
def greedy(state: State, memory: np.ndarray, generator: np.ndarray) -> int:
    return greedy_choice(state, below(generator, 2))


@inline_rule
def greedy_choice(state: State, coin: int) -> int:
    """Greedy's action. The `coin`, 0 or 1, decides between two directions that are equally good.

    It reads only what the mover knows, so playouts can run it on a whole state.
    """
    seat, phase = state.player, state.phase
    space, known = int(state.spaces[seat]), known_to(state, seat)
    if phase == RIDER_CHOOSES:
        return ROLL
    blocked = whole_spaces(int(state.bullies & state.face_up))
    own = items_of(state, seat) & known & ~blocked
    unseen = int(state.face_down) & ~known & ~blocked
    if phase == FOOTPRINTS:
        # All worths are doubled, so that the coin decides nothing but ties.
        onward = 2 * _worth_of_landing(ahead(space, state.roll), own, unseen, blocked) + coin
        back = 2 * _worth_of_landing(ahead(space, -state.roll), own, unseen, blocked)
        staying = -2 * _distance(space, own | unseen)
        if max(onward, back) < staying:
            return END_TURN
        return CLOCKWISE if onward > back else ANTICLOCKWISE
    here = tokens_at(space)
    if phase == HE_MOVED:
        if state.rider == seat and (own | unseen) & here:
            return CLIMB_OFF
        return END_TURN
    wanted = (own & here) or (unseen & here)
    if wanted and phase != HIDING:
        slot = lowest_bit(wanted) & 1
        return FLIP + slot
    return END_TURN
