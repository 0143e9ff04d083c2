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
    EMPTY,
    FACTIONS,
    POINTS,
    PTERODACTYLS,
    SIDES,
    TILES_A_TURN,
    Board,
    board_of,
    open_cells,
    seat_of,
    with_tile,
)

MAX_TURNS = 400  # a full 5 x 5 board is eaten for a while, but never this long
UNDECIDED = -1
# The seat of each faction, by the number of players and how often the sides have been exchanged.
SEATS = np.array([[(SIDES[n] - turns) % max(n, 1) for turns in range(2 * MAX_PLAYERS)] for n in range(5)])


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
    _add(weights, wins, state.width, 1000)
    _add(weights, choices & _next_threat(state, board, faction), state.width, 12)
    _add(weights, choices & ~board[EMPTY], state.width, 6)
    if faction != PTERODACTYLS:
        _add(weights, choices & best_lines(board, faction)[0], state.width, 5)
    _add(weights, choices & around(board[0] | board[1] | board[2]), state.width, 2)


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
                choices, threatened = prefer(choices, threat), bool(threat)
            whim = below(generator, 8)
            if whim & 1:
                choices = prefer(choices, ~board[EMPTY])
            if whim:
                choices = prefer(choices, around(board[faction % PTERODACTYLS]))
            board = with_tile(board, faction, pick(choices, generator))
        faction = (faction + 1) % FACTIONS
        tiles = TILES_A_TURN[faction]
    return faction


@rule
def _match_shares(state: State, winner: int, shares: np.ndarray) -> None:
    """Expected shares of the match, if each game after `winner`'s goes to a random faction.

    No move of this game bears on those, so playing them out would only add noise.
    """
    totals = 0  # a byte for each seat
    for seat in range(state.players):
        totals += int(state.points[seat]) << (8 * seat)
    first_unplayed = 0
    if winner != UNDECIDED:
        totals += int(POINTS[winner]) << (8 * int(seat_of(state, winner)))
        first_unplayed = 1
    futures = 1 << (2 * int(state.games_left + 1 - first_unplayed))
    for future in range(futures):
        final = totals
        for game in range(first_unplayed, state.games_left + 1):
            faction = (future >> (2 * (game - first_unplayed))) & 3
            seat = SEATS[state.players, state.rotation + game, faction]
            final += int(POINTS[faction]) << (8 * int(seat))
        most = winners = 0
        for seat in range(MAX_PLAYERS):
            most = max(most, (final >> (8 * seat)) & 255)
        for seat in range(MAX_PLAYERS):
            winners += int((final >> (8 * seat)) & 255 == most)
        share = 1 / (winners * futures)
        for seat in range(state.players):
            shares[seat] += share * int((final >> (8 * seat)) & 255 == most)


@rule
def playout(state: State, generator: np.ndarray, shares: np.ndarray) -> None:
    _match_shares(state, _winning_faction(state, generator), shares)


@rule
def appraise(state: State, generator: np.ndarray, shares: np.ndarray) -> None:
    """The shares at the start of a game."""
    _match_shares(state, UNDECIDED, shares)
