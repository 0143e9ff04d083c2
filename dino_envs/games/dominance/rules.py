"""The rules of Dominance."""

import numpy as np

from dino_envs.engine.chance import mix
from dino_envs.engine.contract import MAX_PLAYERS, RUNNING, TERMINATED, State, state_dtype
from dino_envs.engine.jit.bits import as_int64
from dino_envs.engine.jit.compiling import inline_rule, rule
from dino_envs.games.dominance.cells import (
    DIRECTIONS,
    ROW,
    WORDS,
    Cells,
    around,
    bit_of,
    count,
    first,
    load,
    mark,
    nothing,
    pick,
    single,
    store,
    word,
)

PLANTS, CERATOPS, TYRANNOSAURS, PTERODACTYLS, EMPTY = range(5)
FACTIONS = 4
FACTION_NAMES = ("plants", "ceratops", "tyrannosaurs", "pterodactyls")
TILES_A_TURN = np.array([3, 2, 1, 1])
NEEDED_TO_WIN = np.array([5, 4, 3, 5])  # in a line, but anywhere for the pterodactyls
POINTS = np.array([2, 2, 3, 4])
MOST_POINTS = 100  # more than any match pays, and within an observation's int8
SMOTHERING_PLANTS = 5
MAX_OPENING = 7
NO_CELL = -1
# The side that holds each faction, by the number of players.
SIDES = np.array([[0, 0, 0, 0], [0, 0, 0, 0], [0, 1, 0, 1], [0, 1, 2, 2], [0, 1, 2, 3]])

Board = tuple[Cells, Cells, Cells, Cells, Cells]  # each faction's tiles, then the empty cells

DTYPE = state_dtype(
    ("width", np.int16),  # the option `size`; a NumPy record has a `size` of its own
    ("games", np.int16),  # in the match
    ("opening", np.int16),  # how many tiles to draw at the start
    ("games_left", np.int16),  # after this one
    ("rotation", np.int16),  # seat s holds side (s + rotation) % players
    ("faction", np.int16),  # that places next
    ("tiles_left", np.int16),  # in this turn
    ("board", np.uint16, (5, ROW)),  # a Board, with one number for each row of each plane
    ("opening_length", np.int16),
    ("opening_bits", np.uint8, MAX_OPENING + 1),  # the cells with which every game of the match starts
    # The rest is history, for pictures and reports.
    ("last_bit", np.int16),  # the cell of the latest tile
    ("winning_bit", np.int16),  # the cell of the tile that won the last game
    ("winning_factions", np.int8, 4),  # by game
    ("won_board", np.uint16, (4, ROW)),  # the tiles at the end of the last game
)


@inline_rule
def board_of(state: State) -> Board:
    planes = state.board
    return load(planes, 0), load(planes, 1), load(planes, 2), load(planes, 3), load(planes, 4)


@inline_rule
def seat_of(state: State, faction: int) -> int:
    """The seat that holds `faction` in this game."""
    seat = SIDES[state.players, faction] - state.rotation
    return seat + state.players if seat < 0 else seat


@inline_rule
def open_cells(board: Board, faction: int) -> Cells:
    """Where `faction` may place."""
    plants, ceratops, tyrannosaurs, pterodactyls, empty = board
    if faction == PLANTS:
        return empty
    if faction == CERATOPS:
        return empty | plants
    if faction == TYRANNOSAURS:
        return empty | ceratops
    return empty & around(plants | ceratops | tyrannosaurs | pterodactyls)


@rule
def smothered(tyrannosaurs: Cells, plants: Cells, needed: int) -> Cells:
    """The tyrannosaurs with at least `needed` adjacent plants."""
    found = nothing()
    if count(plants) >= needed:
        while tyrannosaurs:
            one = single(first(tyrannosaurs))
            tyrannosaurs &= ~one
            if count(around(one) & plants) >= needed:
                found |= one
    return found


@inline_rule
def with_tile(board: Board, faction: int, bit: int) -> Board:
    """The board after `faction` places on `bit`, without what that tile eats or smothers."""
    plants, ceratops, tyrannosaurs, pterodactyls, empty = board
    tile = single(bit)
    empty &= ~tile
    if faction == PLANTS:
        removed = smothered(tyrannosaurs, plants | tile, SMOTHERING_PLANTS)
        return plants | tile, ceratops, tyrannosaurs & ~removed, pterodactyls, empty | removed
    if faction == CERATOPS:
        return plants & ~tile, ceratops | tile, tyrannosaurs, pterodactyls, empty
    if faction == TYRANNOSAURS:
        return plants, ceratops & ~tile, tyrannosaurs | tile, pterodactyls, empty
    return plants, ceratops, tyrannosaurs, pterodactyls | tile, empty


@inline_rule
def line_starts(tiles: Cells, direction: int, length: int) -> Cells:
    """The cells at which `length` tiles in a row start."""
    for _ in range(length - 1):
        tiles &= tiles >> direction
    return tiles


@inline_rule
def has_won(tiles: Cells, faction: int) -> bool:
    if count(tiles) < NEEDED_TO_WIN[faction]:
        return False
    if faction == PTERODACTYLS:
        return True
    starts = nothing()
    for direction in DIRECTIONS:
        starts |= line_starts(tiles, direction, NEEDED_TO_WIN[faction])
    return bool(starts)


@inline_rule
def _place(state: State, bit: int) -> Board:
    board = with_tile(board_of(state), state.faction, bit)
    for plane in range(len(board)):
        store(state.board, plane, board[plane])
    state.last_bit = bit
    return board


@inline_rule
def _next_tile(state: State, board: Board) -> None:
    """Move on to the next tile that has a legal cell."""
    state.tiles_left -= 1
    while state.tiles_left == 0 or not open_cells(board, state.faction):
        state.faction = (state.faction + 1) % FACTIONS
        state.tiles_left = TILES_A_TURN[state.faction]
    state.player = seat_of(state, state.faction)


@rule
def _place_opening_tile(state: State, bit: int) -> None:
    _next_tile(state, _place(state, bit))


@rule
def begin_game(state: State) -> None:
    """Empty the board, and play the opening on it."""
    for plane in range(FACTIONS):
        store(state.board, plane, nothing())
    for row in range(state.width):
        state.board[EMPTY, row] = (1 << state.width) - 1
    state.faction = PLANTS
    state.tiles_left = TILES_A_TURN[PLANTS]
    state.player = seat_of(state, PLANTS)
    state.last_bit = NO_CELL
    for tile in range(state.opening_length):
        _place_opening_tile(state, as_int64(state.opening_bits[tile]))


@rule
def extend_opening(state: State, bit: int) -> None:
    state.opening_bits[state.opening_length] = bit
    state.opening_length += 1
    _place_opening_tile(state, bit)


@rule
def start(state: State, generator: np.ndarray) -> None:
    state.games_left = state.games - 1
    begin_game(state)
    for _ in range(state.opening):
        choices = open_cells(board_of(state), state.faction)
        extend_opening(state, pick(choices, generator))


@rule
def end_match(state: State) -> None:
    state.status = TERMINATED
    most = 0
    for seat in range(state.players):
        most = max(most, state.points[seat])
    for seat in range(state.players):
        state.winners |= int(state.points[seat] == most) << seat


@rule
def _end_game(state: State) -> None:
    state.points[state.player] += POINTS[state.faction]
    game = state.games - 1 - state.games_left
    state.winning_factions[game] = state.faction
    state.winning_bit = state.last_bit
    for plane in range(FACTIONS):
        store(state.won_board, plane, load(state.board, plane))
    if state.games_left == 0:
        end_match(state)
    else:
        state.games_left -= 1
        state.rotation = (state.rotation + 1) % state.players
        begin_game(state)


@inline_rule
def play(state: State, action: int) -> None:
    board = _place(state, bit_of(action, state.width))
    if has_won(load(state.board, state.faction), state.faction):
        _end_game(state)
    else:
        _next_tile(state, board)


@inline_rule
def legal(state: State, mask: np.ndarray) -> None:
    mark(open_cells(board_of(state), state.faction), state.width, mask)


@inline_rule
def _is_on_board(state: State, bit: int) -> bool:
    column = bit & (ROW - 1)
    return 0 <= bit < ROW * state.width and column < state.width


@rule
def _board_is_valid(state: State) -> bool:
    """Each cell holds one thing, and nothing lies beyond the edge."""
    for row in range(ROW):
        cells = (1 << int(state.width)) - 1 if row < state.width else 0
        covered = total = 0  # the union and the sum of the planes are equal only if no two overlap
        for plane in range(EMPTY + 1):
            covered |= int(state.board[plane, row])
            total += int(state.board[plane, row])
        for plane in range(FACTIONS):
            covered |= int(state.won_board[plane, row])
        if covered != cells or total != cells:
            return False
    return True


@rule
def valid(state: State) -> bool:
    in_range = 0 <= state.faction < FACTIONS
    in_range &= 0 <= state.rotation < state.players
    in_range &= state.chance == 0
    in_range &= 0 <= state.games_left < state.games
    in_range &= 0 <= state.opening_length <= MAX_OPENING
    in_range &= state.last_bit == NO_CELL or _is_on_board(state, state.last_bit)
    in_range &= _is_on_board(state, state.winning_bit)
    for seat in range(MAX_PLAYERS):
        in_range &= 0 <= state.points[seat] <= MOST_POINTS
    for game in range(MAX_PLAYERS):
        in_range &= 0 <= state.winning_factions[game] < FACTIONS
    for tile in range(MAX_OPENING):
        in_range &= _is_on_board(state, as_int64(state.opening_bits[tile]))
    if not in_range or not _board_is_valid(state):
        return False
    if state.status != RUNNING:
        return 0 <= state.tiles_left <= TILES_A_TURN[state.faction]
    for faction in range(FACTIONS):
        if has_won(load(state.board, faction), faction):
            return False
    has_a_move = bool(open_cells(board_of(state), state.faction))
    return has_a_move and 1 <= state.tiles_left <= TILES_A_TURN[state.faction]


@inline_rule
def stage(state: State) -> int:
    """Each game of a match is a stage, beyond which a search does not look."""
    return state.games_left


@rule
def public_key(state: State) -> int:
    numbers = 0  # two bits for each of these, and five for each seat's points
    for number in (state.status, state.games_left, state.rotation, state.faction, state.tiles_left):
        numbers = 4 * numbers + int(number)
    for seat in range(state.players):
        numbers = 32 * numbers + int(state.points[seat])
    board_hash = 0
    for plane in range(FACTIONS):
        for index in range(WORDS):
            board_hash ^= mix(word(load(state.board, plane), index), WORDS * plane + index)
    return mix(board_hash, numbers)


@rule
def key(state: State) -> int:
    total = public_key(state)
    if state.games_left:  # in the last game, the opening no longer matters
        for tile in range(state.opening_length):
            total = mix(total, state.opening_bits[tile])
    return total
