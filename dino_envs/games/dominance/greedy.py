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

NO_THREAT = 99  # a shortfall larger than any line's


@rule
def greedy(state: State, memory: np.ndarray, generator: np.ndarray) -> int:
    board, faction = board_of(state), as_int64(state.faction)
    wins = winning_cells(board, faction, as_int64(state.tiles_left))
    if wins:
        return action_of(pick(wins, generator), state.width)

    # The worst threat is the rival's line that lacks the fewest tiles beyond those of one turn.
    threat, least_shortfall = nothing(), NO_THREAT
    for later in range(1, FACTIONS):
        rival = (faction + later) % FACTIONS
        if rival != PTERODACTYLS and seat_of(state, rival) != state.player:
            cells, lacking = best_lines(board, rival)
            shortfall = max(lacking - TILES_A_TURN[rival], 0)
            if cells and shortfall < least_shortfall:
                threat, least_shortfall = cells, shortfall

    # Each wish narrows the choices, so the first counts most.
    choices = open_cells(board, faction)
    if least_shortfall == 0:  # the rival would win in its next turn
        choices = prefer(choices, threat)
    if faction != PTERODACTYLS:
        own_lines, _ = best_lines(board, faction)
        choices = prefer(choices, own_lines)
    choices = prefer(choices, threat)
    choices = prefer(choices, ~board[EMPTY])  # to eat a tile
    return action_of(pick(choices, generator), state.width)
