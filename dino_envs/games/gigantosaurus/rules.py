"""The rules of Gigantosaurus.

A set of tokens is an integer with bit `2 * space + slot` for each of them.
"""

import itertools

import numpy as np

from dino_envs.engine.chance import below, mix
from dino_envs.engine.contract import MAX_PLAYERS, RUNNING, TERMINATED, TRUNCATED, State, state_dtype
from dino_envs.engine.jit.arrays import write_eight
from dino_envs.engine.jit.bits import count_bits, nth_bit
from dino_envs.engine.jit.compiling import inline_rule, rule

SPACES, SLOTS, TOKENS, BOOKS, FACES = 16, 2, 28, 4, 6
LARGEST_BOOK = TOKENS // BOOKS
HOME = 0
STRIDE = 3  # how far Gigantosaurus goes
HIS_FOOTPRINT = 0
NOBODY = -1
# Every die that has both kinds of face, with its faces in ascending order.
DICE = [die for die in itertools.combinations_with_replacement(range(4), FACES) if any(die) and not all(die)]
ALL_SLOTS = 2 ** (SPACES * SLOTS) - 1
FIRST_SLOTS = ALL_SLOTS // 3  # every other bit: slot 0 of each space

END_TURN, ROLL, CLOCKWISE, ANTICLOCKWISE, CLIMB_ON, CLIMB_OFF = range(6)
FLIP, HIDE = 6, 8  # plus the slot
ACTIONS = 10

# What the mover may do next. WALKED_UP is a landing from which one may still climb on.
RIDER_CHOOSES, FOOTPRINTS, HE_MOVED, LANDED, WALKED_UP, HIDING = range(6)

DTYPE = state_dtype(
    ("lair", np.int16),
    ("book_size", np.int16),
    ("advanced", np.bool_),
    ("recall", np.bool_),
    ("die", np.int8, FACES),  # in ascending order
    ("max_turns", np.int64),
    ("turns", np.int64),
    ("phase", np.int16),
    ("roll", np.int16),
    ("giant", np.int16),  # the space of Gigantosaurus
    ("rider", np.int16),  # a seat, or NOBODY
    ("spaces", np.int8, MAX_PLAYERS),  # where each seat stands
    ("books", np.int8, MAX_PLAYERS),
    ("face_down", np.int64),
    ("face_up", np.int64),
    ("bullies", np.int64),
    ("unplaced_bullies", np.int16),  # only in a state restored from an observation
    ("items", np.int64, BOOKS),  # those still in play, by book
    ("recalled", np.int64, MAX_PLAYERS),  # hidden items that are still in a seat's observation
)


@inline_rule
def tokens_at(space: int) -> int:
    """Both slots of a space."""
    return 3 << (SLOTS * int(space))


@inline_rule
def items_of(state: State, seat: int) -> int:
    return int(state.items[state.books[seat]])


@inline_rule
def known_to(state: State, seat: int) -> int:
    """The tokens whose faces are in the seat's observation."""
    return int(state.face_up | state.recalled[seat])


@inline_rule
def ahead(space: int, steps: int) -> int:
    """The space that lies `steps` clockwise. So `ahead(a, -b)` is how far clockwise `a` lies from `b`."""
    return (int(space) + int(steps)) & (SPACES - 1)


@inline_rule
def seen_from(space: int, tokens: int) -> int:
    """The tokens with the ring turned so that `space` is space 0."""
    from_there_on = tokens >> (SLOTS * space)
    before_it = tokens << (SLOTS * (SPACES - space))
    return (from_there_on | before_it) & ALL_SLOTS


@inline_rule
def draw_tokens(tokens: int, number: int, generator: np.ndarray) -> int:
    """A random subset of `tokens` of the given size, or all of them if there are too few."""
    drawn = 0
    remaining = count_bits(tokens)
    for taken in range(min(number, remaining)):
        rank = below(generator, remaining - taken)
        drawn |= 1 << nth_bit(tokens & ~drawn, rank)
    return drawn


@inline_rule
def begin_turn(state: State) -> None:
    """The rider may choose whether to roll. For anyone else the state waits for the die."""
    state.phase = RIDER_CHOOSES
    if state.rider != state.player:
        state.chance = FACES


@rule
def start(state: State, generator: np.ndarray) -> None:
    undealt = ALL_SLOTS & ~tokens_at(HOME) & ~tokens_at(state.lair)
    state.face_down = undealt
    for book in range(BOOKS):
        state.items[book] = draw_tokens(undealt, state.book_size, generator)
        undealt &= ~int(state.items[book])
    state.bullies = undealt
    undealt_books = 2**BOOKS - 1
    for seat in range(state.players):
        book = nth_bit(undealt_books, below(generator, BOOKS - seat))
        state.books[seat] = book
        undealt_books &= ~(1 << book)
    state.giant = state.lair
    state.rider = NOBODY
    begin_turn(state)


@inline_rule
def _remove(state: State, tokens: int) -> None:
    """Take face-up bullies, or face-up items of the mover's, off the board."""
    state.face_up &= ~tokens
    state.bullies &= ~tokens
    state.items[state.books[state.player]] &= ~tokens


@inline_rule
def resolve(state: State, face: int) -> None:
    state.chance = 0
    state.roll = state.die[face]
    if state.roll != HIS_FOOTPRINT:
        state.phase = FOOTPRINTS
        return
    state.phase = HE_MOVED
    state.giant = ahead(state.giant, STRIDE)
    if state.rider != NOBODY:
        state.spaces[state.rider] = state.giant
    _remove(state, state.face_up & state.bullies & tokens_at(state.giant))


@inline_rule
def _slots_of(tokens: int, space: int) -> int:
    """Two bits: which of the space's slots hold one of `tokens`."""
    return (int(tokens) >> (SLOTS * space)) & 3


@inline_rule
def legal_actions(state: State) -> int:
    """One bit for each action."""
    space, phase = int(state.spaces[state.player]), state.phase
    riding = state.rider == state.player
    actions = 1 << END_TURN
    if phase == RIDER_CHOOSES:
        actions |= 1 << ROLL
    elif phase == FOOTPRINTS:
        actions |= (1 << CLOCKWISE) | (1 << ANTICLOCKWISE)
        if riding:
            actions |= 1 << CLIMB_OFF
        else:
            actions |= int(space == state.giant) << CLIMB_ON
    elif phase == HE_MOVED:
        he_entered_it = ahead(state.giant, -space) < STRIDE
        if riding:
            actions |= 1 << CLIMB_OFF
        else:
            actions |= int(he_entered_it) << CLIMB_ON
    elif phase != HIDING:  # a landing
        actions |= _slots_of(state.face_down, space) << FLIP
        actions |= int(phase == WALKED_UP) << CLIMB_ON
    if state.advanced and not riding:
        actions |= _slots_of(state.face_up & ~state.bullies, space) << HIDE
    return actions


@inline_rule
def _meet(state: State, tokens: int) -> bool:
    """Meet face-up tokens on landing or flipping. Return whether the turn goes on."""
    if tokens & state.bullies:
        state.spaces[state.player] = HOME
        return False
    own = tokens & items_of(state, state.player)
    _remove(state, own)
    state.points[state.player] += count_bits(own)
    if state.points[state.player] >= state.book_size:
        state.status = TERMINATED
        state.winners = 1 << state.player
    return True


@inline_rule
def _land(state: State, space: int, phase: int) -> bool:
    """Put the mover down on `space`. Return whether the turn goes on."""
    if state.rider == state.player:
        state.rider = NOBODY
    state.spaces[state.player] = space
    state.phase = phase
    return _meet(state, int(state.face_up) & tokens_at(space))


@inline_rule
def _walk(state: State, steps: int) -> bool:
    space = ahead(state.spaces[state.player], steps)
    return _land(state, space, WALKED_UP if space == state.giant else LANDED)


@inline_rule
def _climb_on(state: State) -> None:
    state.spaces[state.player] = state.giant
    state.rider = state.player


@inline_rule
def _turn_over(state: State, slot: int) -> int:
    """Turn over a token on the mover's space, and return it."""
    token = 1 << (SLOTS * int(state.spaces[state.player]) + slot)
    state.face_down ^= token
    state.face_up ^= token
    return token


@inline_rule
def _flip(state: State, slot: int) -> bool:
    token = _turn_over(state, slot)
    for seat in range(state.players):
        state.recalled[seat] &= ~token
    return _meet(state, token)


@inline_rule
def _hide(state: State, slot: int) -> None:
    token = _turn_over(state, slot)
    for seat in range(state.players):
        state.recalled[seat] |= token
    state.phase = HIDING


@inline_rule
def _act(state: State, action: int) -> bool:
    """Return whether the turn goes on."""
    if action == END_TURN:
        return False
    if action in (CLOCKWISE, ANTICLOCKWISE):
        steps = int(state.roll) if action == CLOCKWISE else -int(state.roll)
        return _walk(state, steps)
    if action == CLIMB_ON:
        _climb_on(state)
        return False
    if action == CLIMB_OFF:
        return _land(state, int(state.giant), LANDED)
    if action in (FLIP, FLIP + 1):
        return _flip(state, action - FLIP)
    _hide(state, action - HIDE)
    return True


@inline_rule
def play(state: State, action: int) -> None:
    if not state.recall:
        state.recalled[state.player] = 0
    if action == ROLL:
        state.chance = FACES
        return
    goes_on = _act(state, int(action))
    if state.status != RUNNING:
        return
    if goes_on and legal_actions(state) != 1 << END_TURN:  # the mover still has a choice
        return
    state.turns += 1
    if state.turns >= state.max_turns:
        state.status = TRUNCATED
        return
    state.player = state.player + 1 if state.player + 1 < state.players else 0
    begin_turn(state)


@inline_rule
def legal(state: State, mask: np.ndarray) -> None:
    actions = legal_actions(state)
    # The first eight actions and the last eight, which overlap.
    write_eight(mask, 0, actions)
    write_eight(mask, ACTIONS - 8, actions >> (ACTIONS - 8))


@rule
def valid(state: State) -> bool:
    in_range = RIDER_CHOOSES <= state.phase <= HIDING
    lowest_roll = int(state.phase == FOOTPRINTS)
    in_range &= lowest_roll <= state.roll <= 3
    in_range &= 0 <= state.giant < SPACES
    in_range &= NOBODY <= state.rider < state.players
    in_range &= state.chance == 0 or state.chance == FACES
    in_range &= 0 <= state.turns <= state.max_turns
    in_range &= 0 <= state.unplaced_bullies <= TOKENS
    tokens = int(state.face_down | state.face_up | state.bullies)
    for seat in range(MAX_PLAYERS):
        in_range &= 0 <= state.spaces[seat] < SPACES
        in_range &= 0 <= state.books[seat] < BOOKS
        # An agent that was made for other bullies restores a seat's points from another size of book.
        in_range &= state.book_size - LARGEST_BOOK <= state.points[seat] <= state.book_size
        tokens |= int(state.items[seat] | state.recalled[seat])
    both_ways_up = state.face_down & state.face_up
    return in_range and 0 <= tokens <= ALL_SLOTS and not both_ways_up


@inline_rule
def _key_of(state: State, visible: int) -> int:
    """A hash of the state, in which only the `visible` tokens show their faces."""
    roll = state.roll if state.phase == FOOTPRINTS else 0
    numbers = 0  # all the small fields side by side, a few bits for each
    for number in (state.status, state.chance, state.player, state.phase, state.giant):
        numbers = 16 * numbers + int(number)
    numbers = 64 * numbers + 8 * int(roll) + int(state.rider) + 1
    for seat in range(state.players):
        numbers = 128 * numbers + 8 * int(state.spaces[seat]) + int(state.points[seat])
    total = mix(numbers, 0) ^ mix(state.face_down, 1) ^ mix(state.face_up, 2)
    total ^= mix(visible, 3) ^ mix(state.bullies & visible, 4)
    for seat in range(state.players):
        total ^= mix(items_of(state, seat) & visible, 5 + seat)
    return total


@rule
def public_key(state: State) -> int:
    return _key_of(state, known_to(state, state.player))


@rule
def key(state: State) -> int:
    total = _key_of(state, ALL_SLOTS)
    for seat in range(state.players):
        total = mix(total, state.recalled[seat])
    return total
