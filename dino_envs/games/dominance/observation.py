"""What a seat sees: a plane for each faction, and a status plane. docs/dominance.md has the table."""

import functools

import numpy as np

from dino_envs.engine.contract import MAX_PLAYERS, RUNNING, State, Symmetries
from dino_envs.engine.jit.arrays import read_four, write_sixteen
from dino_envs.engine.jit.bits import as_int64
from dino_envs.engine.jit.compiling import inline_rule, rule
from dino_envs.games.dominance.cells import load, nothing, pick
from dino_envs.games.dominance.rules import (
    EMPTY,
    FACTIONS,
    MAX_OPENING,
    NO_CELL,
    POINTS,
    SIDES,
    Board,
    end_match,
    open_cells,
    seat_of,
    with_tile,
)

STATUS = FACTIONS  # the last channel
CHANNELS = STATUS + 1
# Rows of the status plane. Only its top left 5 x 5 is used, which every board has.
MOVER_ROW, TILES_ROW, HOLDINGS_ROW, TABLE_ROW, POINTS_ROW = range(5)
LAST_COLUMN = 4  # of MOVER_ROW: the observer is to move; of TABLE_ROW: games left
OPENING_FACTIONS = np.array([0, 0, 0, 1, 1, 2, 3])
_LOW_BITS = 0x01010101
# A row's bits, moved apart so that each cell has one for every channel.
_SPACED_OUT = (((np.arange(2**12)[:, None] >> np.arange(12)) & 1) << CHANNELS * np.arange(12)).sum(axis=1)


def observation_high(size: int) -> np.ndarray:
    high = np.ones((size, size, CHANNELS), np.int8)
    high[TABLE_ROW, LAST_COLUMN, STATUS] = MAX_PLAYERS - 1
    high[POINTS_ROW, :MAX_PLAYERS, STATUS] = POINTS.max() * MAX_PLAYERS
    return high


def state_high(size: int) -> np.ndarray:
    return np.dstack([observation_high(size), np.full((size, size), 2**MAX_OPENING - 1, np.int8)])


@functools.cache
def symmetries(size: int) -> Symmetries:
    grid = np.arange(size * size).reshape(size, size)
    cells = np.array([np.rot90(side, turns).ravel() for side in (grid, grid.T) for turns in range(4)])
    entries = cells[:, :, None] * CHANNELS + np.arange(CHANNELS)
    entries[:, :, STATUS] = entries[0, :, STATUS]
    return Symmetries(entries.reshape(len(cells), -1), cells)


@inline_rule
def observe(state: State, seat: int, out: np.ndarray) -> None:
    # A row at a time and without a branch, since this is most of the cost of a step.
    length = CHANNELS * as_int64(state.width)
    for row in range(state.width):
        entries = 0
        for faction in range(FACTIONS):
            entries |= int(_SPACED_OUT[state.board[faction, row] & 0xFFF]) << faction
        write_sixteen(out, row * length, entries)
        for skip in (min(16, length - 16), length - 16):
            write_sixteen(out, row * length + skip, entries >> skip)
        if length > 48:
            write_sixteen(out, row * length + 32, entries >> 32)
    _write_status(state, seat, out)


@inline_rule
def _write_status(state: State, seat: int, out: np.ndarray) -> None:
    for faction in range(FACTIONS):
        out[HOLDINGS_ROW, faction, STATUS] = seat_of(state, faction) == seat
    if state.status == RUNNING:
        out[MOVER_ROW, state.faction, STATUS] = 1
        out[MOVER_ROW, LAST_COLUMN, STATUS] = state.player == seat
        out[TILES_ROW, state.tiles_left - 1, STATUS] = 1
    out[TABLE_ROW, state.players - 2, STATUS] = 1
    out[TABLE_ROW, LAST_COLUMN, STATUS] = state.games_left
    for offset in range(state.players):
        other = seat + offset
        out[POINTS_ROW, offset, STATUS] = state.points[other - state.players * (other >= state.players)]


@rule
def reveal(state: State, out: np.ndarray) -> None:
    """Seat 0's view, and a plane in which bit `k` marks the cell of the opening's tile `k`."""
    for faction in range(FACTIONS):
        for row in range(state.width):
            for column in range(state.width):
                out[row, column, faction] = (state.board[faction, row] >> column) & 1
    _write_status(state, 0, out)
    for tile in range(state.opening_length):
        bit = int(state.opening_bits[tile])
        out[bit >> 4, bit & 15, CHANNELS] |= 1 << tile


@rule
def restore(state: State, seat: int, observation: np.ndarray) -> None:
    # The observation has the last word, so an agent that was made for another table still plays well.
    for players in range(2, MAX_PLAYERS + 1):
        if observation[TABLE_ROW, players - 2, STATUS]:
            state.players = players
    width = as_int64(state.width)
    for row in range(width):
        # A cell's four entries are read at once, so each faction gathers its bits in a byte of its own.
        empty, first_eight, rest = (1 << width) - 1, 0, 0
        for column in range(min(width, 8)):
            first_eight |= (read_four(observation, CHANNELS * (row * width + column)) & _LOW_BITS) << column
        for column in range(8, width):
            rest |= (read_four(observation, CHANNELS * (row * width + column)) & _LOW_BITS) << (column - 8)
        for faction in range(FACTIONS):
            bits = (first_eight >> 8 * faction) & 0xFF | ((rest >> 8 * faction) & 0xFF) << 8
            state.board[faction, row] = bits
            empty &= ~bits
        state.board[EMPTY, row] = empty
    for faction in range(FACTIONS):
        if observation[HOLDINGS_ROW, faction, STATUS]:
            state.rotation = (SIDES[state.players, faction] - seat) % state.players
        if observation[MOVER_ROW, faction, STATUS]:
            state.faction = faction
    for tiles in range(3):
        if observation[TILES_ROW, tiles, STATUS]:
            state.tiles_left = tiles + 1
    state.player = seat_of(state, state.faction)
    state.games_left = observation[TABLE_ROW, LAST_COLUMN, STATUS] & 3
    state.games = max(state.games, state.games_left + 1)
    for offset in range(state.players):
        state.points[(seat + offset) % state.players] = observation[POINTS_ROW, offset, STATUS]
    state.last_bit = NO_CELL
    if state.tiles_left == 0:
        end_match(state)


@rule
def guess(state: State, seat: int, generator: np.ndarray) -> None:
    """Draw an opening for the games to come, since an observation does not hold the real one."""
    state.opening_length = state.opening
    if state.opening:
        cells = load(state.board, EMPTY)
        none = nothing()
        for faction in range(FACTIONS):
            cells |= load(state.board, faction)
        board: Board = (none, none, none, none, cells)
        for tile in range(state.opening):
            faction = OPENING_FACTIONS[tile]
            bit = pick(open_cells(board, faction), generator)
            state.opening_bits[tile] = bit
            board = with_tile(board, faction, bit)
