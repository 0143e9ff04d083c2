"""Dominance's advice to tree search.

Uniform playouts mislead here: nobody completes a line, so the pterodactyls nearly always win.
"""

import numpy as np

from dino_envs.engine.chance import below
from dino_envs.engine.contract import MAX_PLAYERS, State
from dino_envs.engine.jit.bits import as_int64
from dino_envs.engine.jit.compiling import inline_rule, rule
from dino_envs.games.dominance.cells import Cells, action_of, around, first, nothing, pick, single
from dino_envs.games.dominance.lines import best_lines, direct_wins, lines, prefer, winning_cells
from dino_envs.games.dominance.rules import (
    CERATOPS,
    EMPTY,
    FACTIONS,
    PLANTS,
    POINTS,
    PTERODACTYLS,
    SIDES,
    TILES_A_TURN,
    TYRANNOSAURS,
    Board,
    board_of,
    open_cells,
    seat_of,
    with_tile,
)

MAX_TURNS = 400  # a full 5 x 5 board is eaten for a while, but never this long
UNDECIDED = -1
# How much more a search should try a cell, on top of the 1 that every legal cell gets.
FOR_WINNING, FOR_BLOCKING, FOR_EATING, FOR_EXTENDING, FOR_STAYING_CLOSE = 1000, 12, 6, 5, 2


def _seats() -> np.ndarray:
    """The seat of each faction, by the number of players and how often the sides have been exchanged."""
    seats = np.zeros((MAX_PLAYERS + 1, 2 * MAX_PLAYERS, FACTIONS), np.int64)
    for players in range(2, MAX_PLAYERS + 1):
        for exchanges in range(2 * MAX_PLAYERS):
            seats[players, exchanges] = (SIDES[players] - exchanges) % players
    return seats


SEATS = _seats()


@inline_rule
def _next_threat(state: State, board: Board, faction: int) -> Cells:
    """The lines with which the next rival in turn order would win."""
    for later in range(1, FACTIONS):
        rival = (faction + later) % FACTIONS
        if rival != PTERODACTYLS and SIDES[state.players, rival] != SIDES[state.players, faction]:
            cells = lines(board, rival, TILES_A_TURN[rival])
            if cells:
                return cells
    return nothing()


@inline_rule
def _add(weights: np.ndarray, cells: Cells, size: int, weight: float) -> None:
    while cells:
        bit = first(cells)
        cells &= ~single(bit)
        weights[action_of(bit, size)] += weight


@rule
def hints(state: State, weights: np.ndarray) -> None:
    board, faction = board_of(state), as_int64(state.faction)
    wins = winning_cells(board, faction, as_int64(state.tiles_left))
    # In a match, a win may be worth passing up for one that scores more.
    if wins and (state.games == 1 or faction == PTERODACTYLS):
        weights[action_of(first(wins), state.width)] = 1
        return
    choices = open_cells(board, faction)
    _add(weights, choices, state.width, 1)
    _add(weights, wins, state.width, FOR_WINNING)
    _add(weights, choices & _next_threat(state, board, faction), state.width, FOR_BLOCKING)
    _add(weights, choices & ~board[EMPTY], state.width, FOR_EATING)
    if faction != PTERODACTYLS:
        own_lines, _ = best_lines(board, faction)
        _add(weights, choices & own_lines, state.width, FOR_EXTENDING)
    line_tiles = board[PLANTS] | board[CERATOPS] | board[TYRANNOSAURS]
    _add(weights, choices & around(line_tiles), state.width, FOR_STAYING_CLOSE)


@rule
def _winning_faction(state: State, generator: np.ndarray) -> int:
    """Play the game out: take any win within the turn, block the next one, eat, and stay close."""
    board, faction, tiles = board_of(state), as_int64(state.faction), as_int64(state.tiles_left)
    for _ in range(MAX_TURNS):
        if direct_wins(board, faction, tiles):
            break
        threatened = True
        for _ in range(tiles):
            choices = open_cells(board, faction)
            if not choices:
                break
            if threatened:
                threat = _next_threat(state, board, faction)
                choices = prefer(choices, threat)
                threatened = bool(threat)
            draw = below(generator, 8)
            if draw & 1:  # half of the time, eat
                choices = prefer(choices, ~board[EMPTY])
            if draw:  # seven times in eight, stay by one's own tiles, or as a pterodactyl by the plants
                choices = prefer(choices, around(board[faction % PTERODACTYLS]))
            board = with_tile(board, faction, pick(choices, generator))
        faction = (faction + 1) % FACTIONS
        tiles = TILES_A_TURN[faction]
    return faction


@inline_rule
def _points_of(totals: int, seat: int) -> int:
    """`totals` has a byte for each seat, which spares an array."""
    return (totals >> (8 * seat)) & 255


@rule
def _match_shares(state: State, winner: int, shares: np.ndarray) -> None:
    """Expected shares of the match, if each game after `winner`'s goes to a random faction.

    No move of this game bears on those, so playing them out would only add noise.
    """
    totals = 0
    for seat in range(state.players):
        totals += int(state.points[seat]) << (8 * seat)
    first_unplayed = 0
    if winner != UNDECIDED:
        totals += int(POINTS[winner]) << (8 * int(seat_of(state, winner)))
        first_unplayed = 1
    unplayed = int(state.games_left + 1 - first_unplayed)
    futures = 1 << (2 * unplayed)
    for future in range(futures):  # two bits for each unplayed game: the faction that wins it
        final = totals
        for game in range(first_unplayed, state.games_left + 1):
            faction = (future >> (2 * (game - first_unplayed))) & 3
            seat = SEATS[state.players, state.rotation + game, faction]
            final += int(POINTS[faction]) << (8 * int(seat))
        most = winners = 0
        for seat in range(MAX_PLAYERS):
            most = max(most, _points_of(final, seat))
        for seat in range(MAX_PLAYERS):
            winners += int(_points_of(final, seat) == most)
        share = 1 / (winners * futures)
        for seat in range(state.players):
            shares[seat] += share * int(_points_of(final, seat) == most)


@rule
def playout(state: State, generator: np.ndarray, shares: np.ndarray) -> None:
    _match_shares(state, _winning_faction(state, generator), shares)


@rule
def appraise(state: State, generator: np.ndarray, shares: np.ndarray) -> None:
    """The shares at the start of a game."""
    _match_shares(state, UNDECIDED, shares)
