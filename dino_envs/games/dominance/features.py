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

# After a plane for each faction's tiles:
OPEN, WINNING, SMOTHERING, ROUND = 4, 5, 6, 7  # ROUND has a plane for each count of pterodactyls, 0 to 4
LINES = np.array([12, 17, 21])  # for each faction, lines through the cell that lack 1, 2, ... tiles
PLANES = 24


@inline_rule
def _count(cells: Cells, direction: int, length: int, plane: int, out: np.ndarray) -> None:
    for index in range(WORDS):
        bits = word(cells, index)
        while bits:
            bit = 64 * index + lowest_bit(bits)
            bits &= bits - 1
            for _ in range(length):
                out[bit >> 4, bit & 15, plane] += 1
                bit += direction


@rule
def _mark(cells: Cells, plane: int, out: np.ndarray) -> None:
    _count(cells, 0, 1, plane, out)


@rule
def features(state: State, out: np.ndarray) -> None:
    board = board_of(state)
    for faction in range(FACTIONS):
        _mark(board[faction], faction, out)
    if state.status == RUNNING:
        _mark(open_cells(board, state.faction), OPEN, out)
        _mark(direct_wins(board, as_int64(state.faction), as_int64(state.tiles_left)), WINNING, out)
    tyrannosaurs = board[TYRANNOSAURS]
    while tyrannosaurs:
        bit = first(tyrannosaurs)
        tyrannosaurs &= ~single(bit)
        out[bit >> 4, bit & 15, SMOTHERING] = count(around(single(bit)) & board[PLANTS])
    whole = board[0] | board[1] | board[2] | board[3] | board[EMPTY]
    _mark(whole, ROUND + min(count(board[PTERODACTYLS]), 4), out)
    for faction in range(PTERODACTYLS):
        length, room = NEEDED_TO_WIN[faction], board[faction] | open_cells(board, faction)
        for direction in DIRECTIONS:
            starts = starts_lacking(board[faction], room, direction, length)
            rest = line_starts(room, direction, length)
            for lacking in range(length):
                exactly = rest & starts[lacking] if lacking < len(starts) else rest
                rest &= ~exactly
                _count(exactly, direction, length, LINES[faction] + lacking, out)
