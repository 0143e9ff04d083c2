"""The features `v1` of Gigantosaurus, for any seats and any die. Saved policies depend on them.

A row for each place that matters tells what lies within its reach, and a last row tells of the table.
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

# Columns of a place. OWN, EXPECTED, BLOCKED and REACH each have one for every space, clockwise from it.
OWN, EXPECTED = 0, SPACES  # its seat's known items, and those that the unseen tokens promise
WITHIN_REACH = 2 * SPACES  # those two weighed by their reach, and then by its square
BLOCKED = WITHIN_REACH + 4
NEAREST, CLOCKWISE_LEAD, TOUR = (BLOCKED + SPACES + 2 * pair for pair in range(3))  # own, then unseen
IS_TAKEN, IS_RIVAL, RIDES, MEETS_BULLY, HE_IS_HERE, HE_COMES, TO_HIM, TO_HOME, LEFT, UNKNOWN = range(
    TOUR + 2, TOUR + 12
)
REACH = UNKNOWN + 1
SPACE = REACH + SPACES  # its number, which is no multiple of ONE
SHAPE = (TABLE + 1, SPACE + 1)

# Columns of the table's row, all before REACH.
PHASE, ROLL, DIE, SEATS, VARIANT, ODDS = 0, PHASES, PHASES + 3, PHASES + 7, PHASES + 10, PHASES + 12
RIDER = ODDS + 5
OWN_LEFT, OWN_UNKNOWN, LEADER_LEFT = (RIDER + MAX_PLAYERS + LARGEST_BOOK * scale for scale in range(3))
SLOT_HERE, SLOT_COLUMNS = LEADER_LEFT + LARGEST_BOOK, 5


@inline_rule
def _capped(number: int) -> int:
    return max(min(number, 127), -127)


@inline_rule
def _die_row(state: State) -> int:
    ones = twos = threes = 0
    for face in range(FACES):
        ones += state.die[face] == 1
        twos += state.die[face] == 2
        threes += state.die[face] == 3
    return int(DIE_ROWS[ones, twos, threes])


@inline_rule
def _reach_on_foot(unhindered: np.ndarray, die: int, blocked: int, out: np.ndarray) -> None:
    """By the better of the two ways round. `blocked` is as seen from the place."""
    out[REACH] = unhindered[0] * ONE // FULL
    for direction in (1, -1):
        way = FULL
        for steps in range(1, SPACES):
            offset = ahead(0, direction * steps)
            reach = unhindered[offset] * way * THE_LONG_WAY[steps] * ONE // FULL**3
            out[REACH + offset] = max(out[REACH + offset], reach)
            if blocked & tokens_at(offset):
                way = way * PAST_A_BULLY[die] // FULL


@inline_rule
def _tour(wanted: int) -> int:
    """The fewest steps from space 0 that pass all the wanted tokens, turning at most once."""
    wanted &= ~tokens_at(0)
    if not wanted:
        return 0
    fewest, onward = highest_bit(wanted) >> 1, 0
    while wanted:
        nearest = lowest_bit(wanted) >> 1
        back = SPACES - nearest
        fewest, onward = min(fewest, onward + back + min(onward, back)), nearest
        wanted &= ~tokens_at(nearest)
    return fewest


@inline_rule
def _weigh(tokens: int, worth: int, kind: int, out: np.ndarray) -> None:
    """Own items (0) or unseen tokens (1), as seen from the place."""
    near = very_near = nearest = lead = 0
    out[TOUR + kind] = _capped(_tour(tokens) * ONE // 8)
    while tokens:
        offset = lowest_bit(tokens) >> 1
        tokens &= tokens - 1
        reach = int(out[REACH + offset])
        out[OWN + kind * SPACES + offset] += worth
        near, very_near, nearest = near + reach, very_near + reach * reach, max(nearest, reach)
        lead += reach * (int(0 < offset < SPACES // 2) - int(offset > SPACES // 2))
    out[WITHIN_REACH + kind] = _capped(near * worth // ONE)
    out[WITHIN_REACH + 2 + kind] = _capped(2 * very_near * worth // ONE**2)
    out[NEAREST + kind], out[CLOCKWISE_LEAD + kind] = 2 * nearest, _capped(lead * worth // ONE)


@rule
def _place(state: State, seat: int, space: int, rides: bool, lands: bool, die: int, out: np.ndarray) -> None:
    blocked, unseen = (
        whole_spaces(int(state.bullies & state.face_up)),
        int(state.face_down & ~state.recalled[0]),
    )
    if lands and blocked & tokens_at(space):
        space, out[MEETS_BULLY] = HOME, ONE
    unknown = unknown_items(state, seat)
    worth = min(max(2 * ONE * unknown // max(count_bits(unseen), 1), 0), 63)
    blocked = seen_from(space, blocked)
    if rides:
        for offset in range(SPACES):
            out[REACH + offset] = RIDING[state.players - 2, die, offset] * ONE // FULL
    else:
        _reach_on_foot(ON_FOOT[state.players - 2, die, ahead(state.giant, -space)], die, blocked, out)
    for offset in range(SPACES):
        if blocked & tokens_at(offset):
            out[BLOCKED + offset], out[REACH + offset] = ONE, 1
    _weigh(seen_from(space, items_of(state, seat)), ONE, 0, out)
    _weigh(seen_from(space, unseen) if worth else 0, worth, 1, out)
    behind = ahead(space, -state.giant)
    out[IS_TAKEN], out[IS_RIVAL], out[RIDES] = ONE, ONE * int(seat != 0), ONE * int(rides)
    out[HE_IS_HERE], out[HE_COMES] = ONE * int(behind == 0), ONE * int(0 < behind <= STRIDE)
    out[TO_HIM], out[TO_HOME] = behind * ONE // SPACES, min(space, SPACES - space) * ONE // 8
    out[LEFT], out[UNKNOWN] = (state.book_size - state.points[seat]) * ONE // 4, _capped(unknown * ONE // 4)
    out[SPACE] = space


@rule
def _table(state: State, out: np.ndarray) -> None:
    unseen = int(state.face_down & ~state.recalled[0])
    out[PHASE + state.phase] = ONE
    if state.phase == FOOTPRINTS:
        out[ROLL + state.roll - 1] = ONE
    for face in range(FACES):
        out[DIE + state.die[face]] += ONE // 3
    out[SEATS + state.players - 2] = ONE
    out[VARIANT], out[VARIANT + 1] = ONE * int(state.advanced), ONE * int(not state.recall)
    if state.rider >= 0:
        out[RIDER + state.rider] = ONE
    rivals_items, rivals_unknown, leader = 0, 0, LARGEST_BOOK
    for seat in range(1, state.players):
        rivals_items |= items_of(state, seat)
        rivals_unknown += unknown_items(state, seat)
        leader = min(leader, state.book_size - state.points[seat])
    tokens, bullies = count_bits(unseen), as_int64(state.unplaced_bullies)
    for column, count in enumerate((unknown_items(state, 0), rivals_unknown, bullies)):
        out[ODDS + column] = _capped(3 * ONE * count // max(tokens, 1))
    out[ODDS + 3], out[ODDS + 4] = 3 * tokens, 6 * bullies
    for count in range(LARGEST_BOOK):
        out[OWN_LEFT + count] = ONE * int(state.book_size - state.points[0] > count)
        out[OWN_UNKNOWN + count] = ONE * int(unknown_items(state, 0) > count)
        out[LEADER_LEFT + count] = ONE * int(leader > count)
    kinds = items_of(state, 0), rivals_items, unseen, int(state.face_up), int(state.face_down)
    for slot in range(SLOTS):
        for column, kind in enumerate(kinds):
            out[SLOT_HERE + SLOT_COLUMNS * slot + column] = ONE * (
                kind >> (SLOTS * state.spaces[0] + slot) & 1
            )


@rule
def write(state: State, out: np.ndarray) -> None:
    die, here, giant = _die_row(state), as_int64(state.spaces[0]), as_int64(state.giant)
    for row in range(RIVALS + state.players - 1):
        seat, space = max(row - RIVALS + 1, 0), here
        if row in (ONWARD, BACK):
            if state.phase != FOOTPRINTS:
                continue
            space = ahead(here, state.roll if row == ONWARD else -state.roll)
        elif row != STAYING:
            space = giant if row < SENT_HOME else HOME if row == SENT_HOME else as_int64(state.spaces[seat])
        rides = row == RIDING_HIM or ((row == STAYING or row >= RIVALS) and state.rider == seat)
        _place(state, seat, space, rides, row in (ONWARD, BACK, BESIDE_HIM), die, out[row])
    _table(state, out[TABLE])


FEATURES = FeatureSet(write, lambda options: SHAPE, ONE)
