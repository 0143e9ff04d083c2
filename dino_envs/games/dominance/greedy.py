"""`greedy-v0` for Dominance: win now, or else extend the best line and eat into the worst threat."""

import numpy as np

from dino_envs.engine.contract import State
from dino_envs.engine.jit.bits import as_int64
from dino_envs.engine.jit.compiling import rule
from dino_envs.games.dominance.cells import action_of, nothing, pick
from dino_envs.games.dominance.lines import best_lines, prefer, winning_cells
from dino_envs.games.dominance.rules import (
    EMPTY,
    FACTIONS,
    PTERODACTYLS,
    TILES_A_TURN,
    board_of,
    open_cells,
    seat_of,
)


@rule
def greedy(state: State, memory: np.ndarray, generator: np.ndarray) -> int:
    board, faction = board_of(state), as_int64(state.faction)
    wins = winning_cells(board, faction, as_int64(state.tiles_left))
    if wins:
        return action_of(pick(wins, generator), state.width)

    threat, shortfall = nothing(), 99  # tiles that the threat lacks beyond one turn's
    for later in range(1, FACTIONS):
        rival = (faction + later) % FACTIONS
        if rival != PTERODACTYLS and seat_of(state, rival) != state.player:
            cells, lacking = best_lines(board, rival)
            if cells and max(lacking - TILES_A_TURN[rival], 0) < shortfall:
                threat, shortfall = cells, max(lacking - TILES_A_TURN[rival], 0)

    choices = open_cells(board, faction)
    if shortfall == 0:
        choices = prefer(choices, threat)
    if faction != PTERODACTYLS:
        choices = prefer(choices, best_lines(board, faction)[0])
    choices = prefer(prefer(choices, threat), ~board[EMPTY])
    return action_of(pick(choices, generator), state.width)
