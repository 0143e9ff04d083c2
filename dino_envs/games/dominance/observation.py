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
OPENING_FACTIONS = np.array([0, 0, 0, 1, 1, 2, 3])  # who places each tile of the first round
_LOW_BITS = 0x01010101  # of each of four bytes
_LONGEST_ROW = 12


def _spaced_out_rows() -> np.ndarray:
    """For every possible row of a plane, its bits moved apart so that each cell has one for every channel."""
    columns = np.arange(_LONGEST_ROW)
    bits = (np.arange(2**_LONGEST_ROW)[:, None] >> columns) & 1
    return (bits << (CHANNELS * columns)).sum(axis=1)


_SPACED_OUT = _spaced_out_rows()


def observation_high(size: int) -> np.ndarray:
    high = np.ones((size, size, CHANNELS), np.int8)
    high[TABLE_ROW, LAST_COLUMN, STATUS] = MAX_PLAYERS - 1
    high[POINTS_ROW, :MAX_PLAYERS, STATUS] = POINTS.max() * MAX_PLAYERS
    return high


def state_high(size: int) -> np.ndarray:
    return np.dstack([observation_high(size), np.full((size, size), 2**MAX_OPENING - 1, np.int8)])


@functools.cache
def symmetries(size: int) -> Symmetries:
    """The four turns of the board and of its mirror image. The status plane stays as it is."""
    grid = np.arange(size * size).reshape(size, size)
    turned_grids = []
    for side in (grid, grid.T):
        for turns in range(4):
            turned_grids.append(np.rot90(side, turns).ravel())
    cells = np.array(turned_grids)
    entries = cells[:, :, None] * CHANNELS + np.arange(CHANNELS)
    entries[:, :, STATUS] = entries[0, :, STATUS]
    return Symmetries(entries.reshape(len(cells), -1), cells)


@inline_rule
def observe(state: State, seat: int, out: np.ndarray) -> None:
    # A row at a time and without a branch, since this is most of the cost of a step.
    length = CHANNELS * as_int64(state.width)
    for row in range(state.width):
        entries = 0  # one bit for each of the row's entries
        for faction in range(FACTIONS):
            entries |= int(_SPACED_OUT[state.board[faction, row] & 0xFFF]) << faction
        # A row has 25 to 60 entries, which three or four overlapping writes cover.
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
        other -= state.players * (other >= state.players)  # as %, but without a division
        out[POINTS_ROW, offset, STATUS] = state.points[other]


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


@inline_rule
def _read_cell(observation: np.ndarray, cell: int) -> int:
    """The cell's four entries at once: a byte for each faction, which is 1 if the tile is that faction's."""
    return read_four(observation, CHANNELS * cell) & _LOW_BITS


@inline_rule
def _restore_board(state: State, observation: np.ndarray) -> None:
    width = as_int64(state.width)
    for row in range(width):
        # Each faction gathers its bits in its own byte. That holds eight columns, so the rest go apart.
        first_eight = rest = 0
        for column in range(min(width, 8)):
            first_eight |= _read_cell(observation, row * width + column) << column
        for column in range(8, width):
            rest |= _read_cell(observation, row * width + column) << (column - 8)
        empty = (1 << width) - 1
        for faction in range(FACTIONS):
            low_byte = (first_eight >> (8 * faction)) & 0xFF
            high_byte = (rest >> (8 * faction)) & 0xFF
            tiles = low_byte | (high_byte << 8)
            state.board[faction, row] = tiles
            empty &= ~tiles
        state.board[EMPTY, row] = empty


@rule
def restore(state: State, seat: int, observation: np.ndarray) -> None:
    # The observation overrides the options, so an agent made for another number of players still plays well.
    for players in range(2, MAX_PLAYERS + 1):
        if observation[TABLE_ROW, players - 2, STATUS]:
            state.players = players
    _restore_board(state, observation)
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
    if state.tiles_left == 0:  # nobody is to move
        end_match(state)


@rule
def guess(state: State, seat: int, generator: np.ndarray) -> None:
    """Draw an opening for the games to come, since an observation does not hold the real one."""
    state.opening_length = state.opening
    if state.opening:
        all_cells = load(state.board, EMPTY)
        for faction in range(FACTIONS):
            all_cells |= load(state.board, faction)
        no_tiles = nothing()
        board: Board = (no_tiles, no_tiles, no_tiles, no_tiles, all_cells)
        for tile in range(state.opening):
            faction = OPENING_FACTIONS[tile]
            bit = pick(open_cells(board, faction), generator)
            state.opening_bits[tile] = bit
            board = with_tile(board, faction, bit)
