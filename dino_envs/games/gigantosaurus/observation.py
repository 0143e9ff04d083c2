"""What a seat sees: a row for each space, clockwise from its own. docs/gigantosaurus.md has the table.

Items are told apart only by whose they are, since nothing else about them bears on the game.
"""

import functools

import numpy as np

from dino_envs.engine.contract import MAX_PLAYERS, RUNNING, TERMINATED, TRUNCATED, State, Symmetries
from dino_envs.engine.jit.arrays import write_sixteen
from dino_envs.engine.jit.bits import count_bits, lowest_bit
from dino_envs.engine.jit.compiling import inline_rule, rule
from dino_envs.games.gigantosaurus.rules import (
    ACTIONS,
    ALL_SLOTS,
    BOOKS,
    FACES,
    FLIP,
    FOOTPRINTS,
    HIDE,
    HOME,
    NOBODY,
    SLOTS,
    SPACES,
    ahead,
    draw_tokens,
    items_of,
    known_to,
    seen_from,
)

# Columns of one slot. 0 to 3 are the items of the observer and of the seats after it.
UNOWNED, BULLY, UNKNOWN, HIDDEN = range(4, 8)
SLOT_COLUMNS = 8
# Columns after the slots.
RIVALS = SLOTS * SLOT_COLUMNS  # three of them
GIANT, HOME_COLUMN, TURN, SEATS, RULES = range(RIVALS + 3, RIVALS + 8)
COLUMNS = RULES + 1
# Rows of the last three columns, which hold no spaces.
PHASE_ROWS, ROLL_ROWS, MOVER_ROWS = 0, 6, 9  # of TURN
LEFT_ROWS, RIDER_ROWS, SIZE_ROWS, UNKNOWN_BULLIES_ROW = 0, 4, 8, 11  # of SEATS
DIE_ROWS, ADVANCED_ROW, FORGETS_ROW = 0, 4, 5  # of RULES
PHASES = 6
CLOCK_COLUMNS = 2  # only in `reveal`
_EVEN_SPACES = 0x33333333  # both slots of spaces 0, 2, 4, ...


def _slot_entries(code: int) -> int:
    """A space's first 16 columns as bits. `code` has two bits from each of the planes of `_write_tokens`."""
    entries = 0
    for slot in range(SLOTS):
        one, two, four, in_play = ((code >> (SLOTS * plane + slot)) & 1 for plane in range(4))
        column = SLOT_COLUMNS * slot + one + 2 * two + 4 * four
        entries |= in_play << column
    return entries


_SLOT_ENTRIES = np.array([_slot_entries(code) for code in range(256)], np.uint16)


def observation_high() -> np.ndarray:
    high = np.ones((SPACES, COLUMNS), np.int8)
    high[LEFT_ROWS : LEFT_ROWS + MAX_PLAYERS, SEATS] = 7
    high[UNKNOWN_BULLIES_ROW, SEATS] = 12
    high[DIE_ROWS : DIE_ROWS + 4, RULES] = FACES - 1
    return high


def state_high() -> np.ndarray:
    recalled = np.full((SPACES, SLOTS), 2**MAX_PLAYERS - 1, np.int8)
    return np.hstack([observation_high(), recalled, np.ones((SPACES, CLOCK_COLUMNS), np.int8)])


@functools.cache
def symmetries() -> Symmetries:
    """The two slots can trade places. The ring has no mirror image, as he only goes clockwise."""
    entries = np.arange(SPACES * COLUMNS).reshape(SPACES, COLUMNS)
    swapped = entries.copy()
    swapped[:, :RIVALS] = np.roll(entries[:, :RIVALS], SLOT_COLUMNS, axis=1)
    actions = [*range(FLIP), FLIP + 1, FLIP, HIDE + 1, HIDE]
    return Symmetries(np.array([entries.ravel(), swapped.ravel()]), np.array([range(ACTIONS), actions]))


@inline_rule
def _seat_after(state: State, seat: int, offset: int) -> int:
    """`(seat + offset) % players`, without the cost of a division."""
    return seat + offset - state.players * (seat + offset >= state.players)


@inline_rule
def _interleaved(first: int, second: int, parity: int) -> int:
    """For each even space (`parity` 0) or odd space (1), two bits of `first` and then two of `second`."""
    shift = SLOTS * parity
    return ((first >> shift) & _EVEN_SPACES) | (((second >> shift) & _EVEN_SPACES) << SLOTS)


@inline_rule
def _write_tokens(origin: int, ones: int, twos: int, fours: int, in_play: int, out: np.ndarray) -> None:
    """Mark a column for each token. The sets `ones`, `twos` and `fours` spell that column in binary.

    So a space's 16 entries are one look-up in a table and one write, without a branch.
    """
    ones, twos, fours = seen_from(origin, ones), seen_from(origin, twos), seen_from(origin, fours)
    in_play = seen_from(origin, in_play)
    columns = out.shape[1]
    for parity in range(2):  # the even rows, then the odd ones
        low = _interleaved(ones, twos, parity)
        high = _interleaved(fours, in_play, parity)
        for pair in range(SPACES // 2):
            code = ((low >> (4 * pair)) & 15) | (((high >> (4 * pair)) & 15) << 4)
            row = 2 * pair + parity
            write_sixteen(out, row * columns, int(_SLOT_ENTRIES[code]))


@inline_rule
def _write(state: State, seat: int, known: int, out: np.ndarray) -> None:
    """What `seat` would see if it knew the tokens in `known`."""
    origin = int(state.spaces[seat])
    in_play = int(state.face_down | state.face_up)
    # In binary, UNOWNED is 100, BULLY is 101 and UNKNOWN is 110. A seat's item has that seat's offset.
    ones = int(state.bullies) & known
    twos = in_play & ~known
    fours = in_play
    for offset in range(state.players):
        other = _seat_after(state, seat, offset)
        items = items_of(state, other) & known
        ones |= items * (offset & 1)
        twos |= items * (offset >> 1)
        fours &= ~items
        out[LEFT_ROWS + offset, SEATS] = state.book_size - state.points[other]
        out[RIDER_ROWS + offset, SEATS] = state.rider == other
        out[MOVER_ROWS + offset, TURN] = state.player == other and state.status == RUNNING
        if offset:
            out[ahead(state.spaces[other], -origin), RIVALS + offset - 1] = 1
    _write_tokens(origin, ones, twos, fours, in_play, out)

    hidden = int(state.face_down) & known
    while hidden:
        token = lowest_bit(hidden)
        space, slot = token >> 1, token & 1
        out[ahead(space, -origin), SLOT_COLUMNS * slot + HIDDEN] = 1
        hidden &= hidden - 1  # drops the lowest bit

    out[ahead(state.giant, -origin), GIANT] = 1
    out[ahead(HOME, -origin), HOME_COLUMN] = 1
    if state.status == RUNNING:
        out[PHASE_ROWS + state.phase, TURN] = 1
        if state.phase == FOOTPRINTS:
            out[ROLL_ROWS + state.roll - 1, TURN] = 1
    out[SIZE_ROWS + state.players - 2, SEATS] = 1
    out[UNKNOWN_BULLIES_ROW, SEATS] = count_bits(state.bullies & state.face_down)
    for face in range(FACES):
        out[DIE_ROWS + state.die[face], RULES] += 1
    out[ADVANCED_ROW, RULES] = state.advanced
    out[FORGETS_ROW, RULES] = not state.recall


@inline_rule
def observe(state: State, seat: int, out: np.ndarray) -> None:
    _write(state, seat, known_to(state, seat), out)


@rule
def reveal(state: State, out: np.ndarray) -> None:
    """Seat 0's view with every token known, then who recalls each token, and the turns left in binary."""
    _write(state, 0, ALL_SLOTS, out)
    for token in range(SPACES * SLOTS):
        space, slot = token >> 1, token & 1
        row = ahead(space, -state.spaces[0])
        for seat in range(state.players):
            recalls_it = (int(state.recalled[seat]) >> token) & 1
            out[row, COLUMNS + slot] |= recalls_it << seat
    turns_left = state.max_turns - state.turns
    for digit in range(SPACES * CLOCK_COLUMNS):
        out[digit % SPACES, COLUMNS + SLOTS + digit // SPACES] = (turns_left >> digit) & 1


@inline_rule
def _marked_row(observation: np.ndarray, column: int, first: int, rows: int) -> int:
    """Which of `rows` rows is marked, counted from `first`, or -1."""
    marked = -1
    for row in range(rows):
        marked = row if observation[first + row, column] else marked
    return marked


@inline_rule
def _tokens_in(observation: np.ndarray, column: int, origin: int) -> int:
    """The tokens that are marked in one column of a slot, for an observer who stands on `origin`."""
    tokens = 0
    for row in range(SPACES):
        first_slot = observation[row, column] & 1
        second_slot = observation[row, SLOT_COLUMNS + column] & 1
        tokens |= int(first_slot | (second_slot << 1)) << (SLOTS * row)
    return seen_from(ahead(HOME, -origin), tokens)


@inline_rule
def _restore_options(state: State, observation: np.ndarray) -> None:
    """The observation overrides the options, so an agent that was made for others still plays well."""
    state.players = 2 + max(_marked_row(observation, SEATS, SIZE_ROWS, 3), 0)
    state.advanced = observation[ADVANCED_ROW, RULES] != 0
    state.recall = observation[FORGETS_ROW, RULES] == 0
    faces = 0
    for footprints in range(4):
        for _ in range(min(observation[DIE_ROWS + footprints, RULES], FACES - faces)):
            state.die[faces] = footprints
            faces += 1


@rule
def restore(state: State, seat: int, observation: np.ndarray) -> None:
    """Seat `s` gets book `s`, and the last book gets the items that are nobody's.

    Unknown tokens belong to no set until `guess` deals them.
    """
    _restore_options(state, observation)
    origin = ahead(HOME, -_marked_row(observation, HOME_COLUMN, 0, SPACES))
    state.giant = ahead(origin, _marked_row(observation, GIANT, 0, SPACES))
    state.bullies = _tokens_in(observation, BULLY, origin)
    state.items[BOOKS - 1] = _tokens_in(observation, UNOWNED, origin)
    state.rider = NOBODY
    known = state.bullies | state.items[BOOKS - 1]
    hidden = _tokens_in(observation, HIDDEN, origin)
    for offset in range(state.players):
        other = _seat_after(state, seat, offset)
        state.books[other] = other
        state.items[other] = _tokens_in(observation, offset, origin)
        known |= state.items[other]
        state.recalled[other] = hidden
        items_left = observation[LEFT_ROWS + offset, SEATS] & 7
        state.points[other] = state.book_size - items_left
        state.winners |= int(state.points[other] == state.book_size) << other
        distance = _marked_row(observation, RIVALS + offset - 1, 0, SPACES) if offset else 0
        state.spaces[other] = ahead(origin, distance)
        if observation[RIDER_ROWS + offset, SEATS]:
            state.rider = other
        if observation[MOVER_ROWS + offset, TURN]:
            state.player = other
    state.face_up = known & ~hidden
    state.face_down = hidden | _tokens_in(observation, UNKNOWN, origin)
    state.unplaced_bullies = observation[UNKNOWN_BULLIES_ROW, SEATS]
    state.roll = _marked_row(observation, TURN, ROLL_ROWS, 3) + 1
    state.phase = max(_marked_row(observation, TURN, PHASE_ROWS, PHASES), 0)
    if not observation[PHASE_ROWS + state.phase, TURN]:  # no phase is marked once the episode is over
        state.status = TERMINATED if state.winners else TRUNCATED


@inline_rule
def unknown_items(state: State, seat: int) -> int:
    """How many of a seat's items a restored state has no place for."""
    return int(state.book_size - state.points[seat]) - count_bits(items_of(state, seat))


@rule
def guess(state: State, seat: int, generator: np.ndarray) -> None:
    """Deal the unknown tokens: each seat's missing items, then the bullies. The rest are nobody's."""
    undealt = int(state.face_down & ~state.recalled[seat])
    for other in range(state.players):
        drawn = draw_tokens(undealt, unknown_items(state, other), generator)
        state.items[other] |= drawn
        undealt &= ~drawn
    drawn = draw_tokens(undealt, state.unplaced_bullies, generator)
    state.bullies |= drawn
    state.unplaced_bullies = 0
    state.items[BOOKS - 1] |= undealt & ~drawn
