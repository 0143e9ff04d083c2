"""The features `v1` of Gigantosaurus, for any seats and any die. Saved policies depend on them.

A row for each place that matters tells what lies within its reach, and a last row tells of the table.
A space's reach is how soon a player can land on it, as `reach.py` tabulates.
"""

import numpy as np

from dino_envs.engine.contract import MAX_PLAYERS, FeatureSet, State
from dino_envs.engine.jit.bits import as_int64, count_bits, highest_bit, lowest_bit
from dino_envs.engine.jit.compiling import inline_rule, rule
from dino_envs.games.gigantosaurus.greedy import whole_spaces
from dino_envs.games.gigantosaurus.observation import PHASES, unknown_items
from dino_envs.games.gigantosaurus.reach import DIE_ROWS, FULL, ON_FOOT, PAST_A_BULLY, RIDING, THE_LONG_WAY
from dino_envs.games.gigantosaurus.rules import (
    FACES,
    FOOTPRINTS,
    HOME,
    LARGEST_BOOK,
    SLOTS,
    SPACES,
    STRIDE,
    ahead,
    items_of,
    seen_from,
    tokens_at,
)

ONE = 32  # what stands for 1.0
# Rows. The first five are where the observer may end its move, and SENT_HOME is where a flip may put it.
STAYING, ONWARD, BACK, RIDING_HIM, BESIDE_HIM, SENT_HOME, RIVALS = range(7)
TABLE = RIVALS + MAX_PLAYERS - 1

# Columns of a place. These four have one for every space, counted clockwise from the place:
OWN = 0  # the known items of the place's seat
EXPECTED = OWN + SPACES  # its items that the unseen tokens promise
BLOCKED = EXPECTED + SPACES + 4  # a face-up bully lies there
REACH = BLOCKED + SPACES + 16
# These come in pairs: for the seat's own items, and for the unseen tokens.
OWN_ITEMS, UNSEEN_TOKENS = range(2)
WITHIN_REACH = EXPECTED + SPACES  # their sum, weighed by their reach
WITHIN_CLOSE_REACH = WITHIN_REACH + 2  # and weighed by the square of it
NEAREST = BLOCKED + SPACES  # the largest reach among them
CLOCKWISE_LEAD = NEAREST + 2  # how much more of them lies clockwise than anticlockwise
TOUR = CLOCKWISE_LEAD + 2  # the steps that it takes to pass them all
# Single columns.
IS_TAKEN = TOUR + 2  # the row is in use
IS_RIVAL, RIDES, MEETS_BULLY = range(IS_TAKEN + 1, IS_TAKEN + 4)
HE_IS_HERE, HE_COMES, TO_HIM, TO_HOME = range(MEETS_BULLY + 1, MEETS_BULLY + 5)
LEFT, UNKNOWN = TO_HOME + 1, TO_HOME + 2  # items that the seat lacks, and those of them that nobody has seen
SPACE = REACH + SPACES  # the place's number, which is no multiple of ONE
SHAPE = (TABLE + 1, SPACE + 1)

# Columns of the table's row, all before REACH. Each name is the first of a group.
PHASE = 0
ROLL = PHASE + PHASES
DIE = ROLL + 3
SEATS = DIE + 4
VARIANT = SEATS + 3
ODDS = VARIANT + 2
RIDER = ODDS + 5
OWN_LEFT = RIDER + MAX_PLAYERS
OWN_UNKNOWN = OWN_LEFT + LARGEST_BOOK
LEADER_LEFT = OWN_UNKNOWN + LARGEST_BOOK
SLOT_HERE = LEADER_LEFT + LARGEST_BOOK  # what lies in each slot of the observer's space
SLOT_COLUMNS = 5


@inline_rule
def _capped(number: int) -> int:
    """Within an int8."""
    return max(min(number, 127), -127)


@inline_rule
def _die_row(state: State) -> int:
    """Where the tables of reach have this game's die."""
    ones = twos = threes = 0
    for face in range(FACES):
        ones += state.die[face] == 1
        twos += state.die[face] == 2
        threes += state.die[face] == 3
    return int(DIE_ROWS[ones, twos, threes])


@inline_rule
def _reach_on_foot(unhindered: np.ndarray, die: int, blocked: int, out: np.ndarray) -> None:
    """Write each space's reach by the better of the two ways round. `blocked` is as seen from the place."""
    out[REACH] = unhindered[0] * ONE // FULL
    for direction in (1, -1):
        way = FULL  # what the bullies so far leave of a reach
        for steps in range(1, SPACES):
            offset = ahead(0, direction * steps)
            reach = unhindered[offset] * way * THE_LONG_WAY[steps] * ONE // FULL**3
            out[REACH + offset] = max(out[REACH + offset], reach)
            if blocked & tokens_at(offset):
                way = way * PAST_A_BULLY[die] // FULL


@inline_rule
def _shortest_tour(wanted: int) -> int:
    """The fewest steps from space 0 that pass all the wanted tokens, turning at most once."""
    wanted &= ~tokens_at(0)
    if not wanted:
        return 0
    fewest = highest_bit(wanted) >> 1  # clockwise all the way
    onward = 0  # the steps clockwise; the remaining tokens are passed anticlockwise
    while wanted:
        nearest = lowest_bit(wanted) >> 1
        back = SPACES - nearest
        there_and_back = onward + back + min(onward, back)  # the shorter leg is walked twice
        fewest = min(fewest, there_and_back)
        onward = nearest
        wanted &= ~tokens_at(nearest)
    return fewest


@inline_rule
def _write_tokens(tokens: int, worth: int, kind: int, out: np.ndarray) -> None:
    """Write the columns for OWN_ITEMS or UNSEEN_TOKENS. `tokens` is as seen from the place."""
    total_reach = total_squared_reach = largest_reach = lead = 0
    out[TOUR + kind] = _capped(_shortest_tour(tokens) * ONE // 8)
    while tokens:
        offset = lowest_bit(tokens) >> 1
        tokens &= tokens - 1  # drops the lowest bit
        reach = int(out[REACH + offset])
        out[OWN + kind * SPACES + offset] += worth  # in OWN or in EXPECTED
        total_reach += reach
        total_squared_reach += reach * reach
        largest_reach = max(largest_reach, reach)
        lies_clockwise = 0 < offset < SPACES // 2
        lies_anticlockwise = offset > SPACES // 2
        lead += reach * (int(lies_clockwise) - int(lies_anticlockwise))
    out[WITHIN_REACH + kind] = _capped(total_reach * worth // ONE)
    out[WITHIN_CLOSE_REACH + kind] = _capped(2 * total_squared_reach * worth // ONE**2)
    out[NEAREST + kind] = 2 * largest_reach
    out[CLOCKWISE_LEAD + kind] = _capped(lead * worth // ONE)


@rule
def _write_place(
    state: State, seat: int, space: int, rides: bool, lands: bool, die: int, out: np.ndarray
) -> None:
    """Write the row for `seat` on `space`. Only one that `lands` there meets a face-up bully."""
    blocked = whole_spaces(int(state.bullies & state.face_up))
    unseen = int(state.face_down & ~state.recalled[0])
    if lands and blocked & tokens_at(space):
        space = HOME
        out[MEETS_BULLY] = ONE

    blocked = seen_from(space, blocked)
    if rides:
        for offset in range(SPACES):
            out[REACH + offset] = RIDING[state.players - 2, die, offset] * ONE // FULL
    else:
        unhindered = ON_FOOT[state.players - 2, die, ahead(state.giant, -space)]
        _reach_on_foot(unhindered, die, blocked, out)
    for offset in range(SPACES):
        if blocked & tokens_at(offset):
            out[BLOCKED + offset] = ONE
            out[REACH + offset] = 1

    unknown = unknown_items(state, seat)
    worth_of_a_flip = 2 * ONE * unknown // max(count_bits(unseen), 1)
    worth_of_a_flip = min(max(worth_of_a_flip, 0), 63)  # so that two on one space fit an int8
    worth_flipping = seen_from(space, unseen) if worth_of_a_flip else 0
    _write_tokens(seen_from(space, items_of(state, seat)), ONE, OWN_ITEMS, out)
    _write_tokens(worth_flipping, worth_of_a_flip, UNSEEN_TOKENS, out)

    he_is_behind = ahead(space, -state.giant)  # by so many spaces
    out[IS_TAKEN] = ONE
    out[IS_RIVAL] = ONE * int(seat != 0)
    out[RIDES] = ONE * int(rides)
    out[HE_IS_HERE] = ONE * int(he_is_behind == 0)
    out[HE_COMES] = ONE * int(0 < he_is_behind <= STRIDE)
    out[TO_HIM] = he_is_behind * ONE // SPACES
    out[TO_HOME] = min(space, SPACES - space) * ONE // 8
    out[LEFT] = (state.book_size - state.points[seat]) * ONE // 4
    out[UNKNOWN] = _capped(unknown * ONE // 4)
    out[SPACE] = space


@rule
def _write_table(state: State, out: np.ndarray) -> None:
    unseen = int(state.face_down & ~state.recalled[0])
    out[PHASE + state.phase] = ONE
    if state.phase == FOOTPRINTS:
        out[ROLL + state.roll - 1] = ONE
    for face in range(FACES):
        out[DIE + state.die[face]] += ONE // 3
    out[SEATS + state.players - 2] = ONE
    out[VARIANT] = ONE * int(state.advanced)
    out[VARIANT + 1] = ONE * int(not state.recall)
    if state.rider >= 0:
        out[RIDER + state.rider] = ONE

    rivals_items = rivals_unknown = 0
    leader_lacks = LARGEST_BOOK
    for seat in range(1, state.players):
        rivals_items |= items_of(state, seat)
        rivals_unknown += unknown_items(state, seat)
        leader_lacks = min(leader_lacks, state.book_size - state.points[seat])

    # The odds that an unseen token is the observer's, a rival's or a bully, and then two counts.
    unseen_count, bullies = count_bits(unseen), as_int64(state.unplaced_bullies)
    for column, count in enumerate((unknown_items(state, 0), rivals_unknown, bullies)):
        out[ODDS + column] = _capped(3 * ONE * count // max(unseen_count, 1))
    out[ODDS + 3] = 3 * unseen_count
    out[ODDS + 4] = 6 * bullies

    for count in range(LARGEST_BOOK):  # each number as that many ones in a row
        out[OWN_LEFT + count] = ONE * int(state.book_size - state.points[0] > count)
        out[OWN_UNKNOWN + count] = ONE * int(unknown_items(state, 0) > count)
        out[LEADER_LEFT + count] = ONE * int(leader_lacks > count)

    token_sets = items_of(state, 0), rivals_items, unseen, int(state.face_up), int(state.face_down)
    for slot in range(SLOTS):
        token = SLOTS * state.spaces[0] + slot
        for column, tokens in enumerate(token_sets):
            out[SLOT_HERE + SLOT_COLUMNS * slot + column] = ONE * ((tokens >> token) & 1)


@rule
def write(state: State, out: np.ndarray) -> None:
    die, here, giant = _die_row(state), as_int64(state.spaces[0]), as_int64(state.giant)
    for row in range(RIVALS + state.players - 1):
        seat = max(row - RIVALS + 1, 0)  # the observer has all the rows before RIVALS
        if row == STAYING:
            space = here
        elif row in (ONWARD, BACK):
            if state.phase != FOOTPRINTS:
                continue
            space = ahead(here, state.roll if row == ONWARD else -state.roll)
        elif row in (RIDING_HIM, BESIDE_HIM):
            space = giant
        elif row == SENT_HOME:
            space = HOME
        else:
            space = as_int64(state.spaces[seat])
        is_as_it_stands = row == STAYING or row >= RIVALS
        rides = row == RIDING_HIM or (is_as_it_stands and state.rider == seat)
        lands = row in (ONWARD, BACK, BESIDE_HIM)
        _write_place(state, seat, space, rides, lands, die, out[row])
    _write_table(state, out[TABLE])


FEATURES = FeatureSet(write, lambda options: SHAPE, ONE)
