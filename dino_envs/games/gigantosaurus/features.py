"""The fixed first layer of Gigantosaurus's networks. Saved policies depend on it.

It restates the observation: the ring as seen from each place that matters, and the odds of a flip.
"""

import numpy as np

from dino_envs.engine.contract import MAX_PLAYERS, State
from dino_envs.engine.jit.bits import count_bits
from dino_envs.engine.jit.compiling import inline_rule, rule
from dino_envs.games.gigantosaurus.observation import unknown_items
from dino_envs.games.gigantosaurus.rules import FOOTPRINTS, SPACES, ahead, items_of, tokens_at

ONE = 32  # what stands for 1.0
HERE, ONWARD, BACK, GIANT, RIVAL = range(0, 15, 3)  # three rows for each view
COUNTS = 15  # a row for the observer and one for the next seat: the items that each lacks
ODDS = 19  # what an unseen token may turn out to be
SHAPE = (ODDS + 1, SPACES)


@inline_rule
def _write_view(state: State, seat: int, origin: int, unseen: int, row: int, out: np.ndarray) -> None:
    """Clockwise from `origin`: the seat's known items, those it can expect by flipping, and bullies."""
    own = items_of(state, seat)
    worth_of_a_flip = 2 * ONE * unknown_items(state, seat) / max(count_bits(unseen), 1)
    for offset in range(SPACES):
        here = tokens_at(ahead(origin, offset))
        out[row, offset] = ONE * count_bits(own & here)
        out[row + 1, offset] = min(int(worth_of_a_flip * count_bits(unseen & here)), 127)
        out[row + 2, offset] = ONE * int((state.bullies & here) != 0)


@rule
def features(state: State, out: np.ndarray) -> None:
    space = state.spaces[0]
    unseen = int(state.face_down & ~state.recalled[0])
    _write_view(state, 0, space, unseen, HERE, out)
    if state.phase == FOOTPRINTS:
        _write_view(state, 0, ahead(space, state.roll), unseen, ONWARD, out)
        _write_view(state, 0, ahead(space, -state.roll), unseen, BACK, out)
    _write_view(state, 0, state.giant, unseen, GIANT, out)
    _write_view(state, 1, state.spaces[1], unseen, RIVAL, out)

    unseen_count = max(count_bits(unseen), 1)
    for seat in range(2):  # the observer and the next seat
        lacking = state.book_size - state.points[seat]
        unknown = unknown_items(state, seat)
        for count in range(SPACES // 2):  # each number as that many ones in a row
            out[COUNTS + seat, count] = ONE * int(lacking > count)
            out[COUNTS + seat, SPACES // 2 + count] = ONE * int(unknown > count)
        out[ODDS, seat] = 3 * ONE * unknown // unseen_count
    out[ODDS, MAX_PLAYERS] = 3 * ONE * int(state.unplaced_bullies) // unseen_count
    out[ODDS, MAX_PLAYERS + 1] = 3 * unseen_count
