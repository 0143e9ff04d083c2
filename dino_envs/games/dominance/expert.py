"""`expert-v0` for Dominance: plan the whole turn against a forecast of the round that follows."""

import numpy as np

from dino_envs.engine.chance import below
from dino_envs.engine.contract import State
from dino_envs.engine.jit.arrays import stack_array
from dino_envs.engine.jit.bits import as_int64
from dino_envs.engine.jit.compiling import inline_rule, rule
from dino_envs.games.dominance.cells import WORDS, Cells, action_of, count, first, nothing, pick, single
from dino_envs.games.dominance.lines import count_lines, lines, on_most_lines, winning_cells
from dino_envs.games.dominance.rules import (
    CERATOPS,
    FACTIONS,
    NEEDED_TO_WIN,
    PLANTS,
    POINTS,
    PTERODACTYLS,
    TILES_A_TURN,
    TYRANNOSAURS,
    Board,
    board_of,
    open_cells,
    seat_of,
    with_tile,
)

WIN = 1_000_000
WORST = -100 * WIN
FIRST_TILES_TRIED = 6  # how many starts of a turn are played out to its end
# The worth of a line that a faction could complete with 1, 2, 3 and 4 tiles.
LINE_WORTH = np.array([[120, 60, 30, 4], [160, 60, 8, 0], [120, 16, 0, 0]])
FORCED_BLOCK = 60  # the worth of making a rival spend a tile on defence
DEFENCE = 2  # how much more rivals' lines weigh for the pterodactyls' player, who wins by waiting

_new_forecasts = stack_array((64 * WORDS,), np.int64)  # by a cell's bit


@rule
def _threats(board: Board, faction: int) -> int:
    """How many lines `faction` could complete in its next turn."""
    # Each faction is named, so that its count compiles to code of its own.
    if faction == PLANTS:
        return count_lines(board, PLANTS)[2]
    if faction == CERATOPS:
        return count_lines(board, CERATOPS)[1]
    return count_lines(board, TYRANNOSAURS)[0]


@rule
def _best_block(board: Board, blocker: int, attacker: int, threats: int) -> tuple[Board, int]:
    """The board after the tile that stops most of the attacker's `threats`, and how many are left."""
    best, fewest = board, threats
    untried, tiles = open_cells(board, blocker), TILES_A_TURN[attacker]
    if blocker == PLANTS and attacker == TYRANNOSAURS:  # a plant may also smother one on another line
        untried &= lines(board, attacker, tiles)
    elif untried:  # a tile stops either all the lines through its cell, or none
        untried = single(first(on_most_lines(board, attacker, tiles, untried)))
    while untried and fewest:
        bit = first(untried)
        untried &= ~single(bit)
        after = with_tile(board, blocker, bit)
        left = _threats(after, attacker)
        if left < fewest:
            best, fewest = after, left
    return best, fewest


@inline_rule
def _worth_of_lines(state: State, board: Board, faction: int, counts: tuple[int, ...]) -> int:
    """What the mover gains by those lines of `faction` that can be completed before the pterodactyls win."""
    rounds_left = NEEDED_TO_WIN[PTERODACTYLS] - count(board[PTERODACTYLS])
    has_had_this_round = faction <= state.faction < PTERODACTYLS
    tiles = (rounds_left - int(has_had_this_round)) * TILES_A_TURN[faction]
    worth = 0
    for index in range(len(counts)):
        worth += LINE_WORTH[faction, index] * counts[index] * (index < tiles)
    if seat_of(state, faction) == state.player:
        return worth * (state.players - 1)
    holds_pterodactyls = seat_of(state, PTERODACTYLS) == state.player
    return -worth * (DEFENCE if holds_pterodactyls else 1)


@inline_rule
def _tiles_spent(spent: int, faction: int) -> int:
    return (spent >> (2 * faction)) & 3


@rule
def _forecast(state: State, board: Board) -> int:
    """The mover's prospects once its turn is over, if everyone blocks what they can, in turn order."""
    plants, ceratops = count_lines(board, PLANTS), count_lines(board, CERATOPS)
    tyrannosaurs = count_lines(board, TYRANNOSAURS)
    value = _worth_of_lines(state, board, PLANTS, plants)
    value += _worth_of_lines(state, board, CERATOPS, ceratops)
    value += _worth_of_lines(state, board, TYRANNOSAURS, tyrannosaurs)
    threats_before_any_block = plants[2], ceratops[1], tyrannosaurs[0]
    spent = 0  # two bits a faction: its tiles that have gone on blocking
    for later in range(1, FACTIONS + 1):
        attacker = (state.faction + later) % FACTIONS
        sign = 1 if seat_of(state, attacker) == state.player else -1
        if attacker == PTERODACTYLS:
            threats = int(count(board[PTERODACTYLS]) + 1 >= NEEDED_TO_WIN[PTERODACTYLS])
        else:
            threats = _threats(board, attacker) if spent else threats_before_any_block[attacker]
            for earlier in range(later - 1, 0, -1):
                blocker = (state.faction + earlier) % FACTIONS
                if seat_of(state, blocker) == seat_of(state, attacker):
                    continue
                while threats and _tiles_spent(spent, blocker) < TILES_A_TURN[blocker]:
                    board, threats = _best_block(board, blocker, attacker, threats)
                    spent += 1 << (2 * blocker)
                    value += sign * FORCED_BLOCK
        if threats:
            # Sooner is surer, and a loss with fewer threats is nearer to being saved.
            for_speed = WIN * (10 - later)
            for_threats = WIN // 20 * threats
            for_points = WIN // 100 * POINTS[attacker]
            return value + sign * (for_speed + for_threats + for_points)
    return value


@rule
def _forecast_each_tile(state: State, board: Board, forecasts: np.ndarray) -> None:
    """Write the forecast after a tile on each cell that is open to the mover."""
    faction = as_int64(state.faction)
    untried = open_cells(board, faction)
    while untried:
        bit = first(untried)
        untried &= ~single(bit)
        forecasts[bit] = _forecast(state, with_tile(board, faction, bit))


@rule
def _best_tile(forecasts: np.ndarray, untried: Cells, generator: np.ndarray) -> tuple[int, int]:
    """The cell with the best forecast, drawn evenly among equals, and its value. Without a cell it is -1."""
    best_bit, best, ties = -1, WORST, 0
    while untried:
        bit = first(untried)
        untried &= ~single(bit)
        if forecasts[bit] > best:
            best, ties = forecasts[bit], 0
        if forecasts[bit] == best:
            ties += 1
            if below(generator, ties) == 0:
                best_bit = bit
    return best_bit, best


@rule
def expert(state: State, memory: np.ndarray, generator: np.ndarray) -> int:
    board, faction = board_of(state), as_int64(state.faction)
    wins = winning_cells(board, faction, as_int64(state.tiles_left))
    if wins:
        return action_of(pick(wins, generator), state.width)

    # Try the best few first tiles, and finish the turn after each with the best tile at every step.
    of_first_tile, of_next_tile = _new_forecasts(), _new_forecasts()
    _forecast_each_tile(state, board, of_first_tile)
    choice, best, tried = 0, WORST, nothing()
    first_tiles = FIRST_TILES_TRIED if state.tiles_left > 1 else 1
    for _ in range(first_tiles):
        bit, value = _best_tile(of_first_tile, open_cells(board, faction) & ~tried, generator)
        if bit < 0:
            break
        tried |= single(bit)
        after = with_tile(board, faction, bit)
        for _ in range(state.tiles_left - 1):
            if open_cells(after, faction):
                _forecast_each_tile(state, after, of_next_tile)
                next_bit, value = _best_tile(of_next_tile, open_cells(after, faction), generator)
                after = with_tile(after, faction, next_bit)
        if value > best:
            choice, best = bit, value
    return action_of(choice, state.width)
