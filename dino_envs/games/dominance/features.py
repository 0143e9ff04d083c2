"""The fixed first layer of Dominance's networks. Saved policies depend on it."""

import numpy as np

from dino_envs.engine.contract import RUNNING, State
from dino_envs.engine.jit.bits import as_int64, lowest_bit
from dino_envs.engine.jit.compiling import inline_rule, rule
from dino_envs.games.dominance.cells import DIRECTIONS, WORDS, Cells, around, count, first, single, word
from dino_envs.games.dominance.lines import direct_wins, starts_lacking
from dino_envs.games.dominance.rules import (
    EMPTY,
    FACTIONS,
    NEEDED_TO_WIN,
    PLANTS,
    PTERODACTYLS,
    TYRANNOSAURS,
    board_of,
    line_starts,
    open_cells,
)

# The planes. The first four hold each faction's tiles.
OPEN = 4  # where the mover may place
WINNING = 5  # where it starts a win within this turn
SMOTHERING = 6  # on each tyrannosaur, the number of plants next to it
ROUND = 7  # five planes, of which the one for the number of pterodactyls is filled
LINES = np.array([12, 17, 21])  # for each faction, lines through the cell that lack 1, 2, ... tiles
PLANES = 24


@inline_rule
def _add_lines(starts: Cells, direction: int, length: int, plane: int, out: np.ndarray) -> None:
    """Add 1 to every cell of each line that begins at one of `starts`."""
    for index in range(WORDS):
        bits = word(starts, index)
        while bits:
            bit = 64 * index + lowest_bit(bits)
            bits &= bits - 1  # drops the lowest bit
            for _ in range(length):
                out[bit >> 4, bit & 15, plane] += 1
                bit += direction


@rule
def _mark(cells: Cells, plane: int, out: np.ndarray) -> None:
    _add_lines(cells, 0, 1, plane, out)


@rule
def features(state: State, out: np.ndarray) -> None:
    board = board_of(state)
    for faction in range(FACTIONS):
        _mark(board[faction], faction, out)
    if state.status == RUNNING:
        _mark(open_cells(board, state.faction), OPEN, out)
        wins = direct_wins(board, as_int64(state.faction), as_int64(state.tiles_left))
        _mark(wins, WINNING, out)

    tyrannosaurs = board[TYRANNOSAURS]
    while tyrannosaurs:
        bit = first(tyrannosaurs)
        tyrannosaurs &= ~single(bit)
        out[bit >> 4, bit & 15, SMOTHERING] = count(around(single(bit)) & board[PLANTS])

    all_cells = board[0] | board[1] | board[2] | board[3] | board[EMPTY]
    _mark(all_cells, ROUND + min(count(board[PTERODACTYLS]), 4), out)

    for faction in range(PTERODACTYLS):
        length = NEEDED_TO_WIN[faction]
        room = board[faction] | open_cells(board, faction)
        for direction in DIRECTIONS:
            lacking_at_most = starts_lacking(board[faction], room, direction, length)
            uncounted = line_starts(room, direction, length)
            for index in range(length):  # of the lines that lack exactly `index + 1` tiles
                starts = uncounted & lacking_at_most[index] if index < len(lacking_at_most) else uncounted
                uncounted &= ~starts
                _add_lines(starts, direction, length, LINES[faction] + index, out)
