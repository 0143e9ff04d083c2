"""A position of Dominance as one line. docs/analysis.md has the notation."""

import itertools

import numpy as np

from dino_envs.engine.contract import Notation, State
from dino_envs.engine.notation import Fields, require
from dino_envs.games.dominance import rules
from dino_envs.games.dominance.cells import ROW, action_of, around, count, single
from dino_envs.games.dominance.rules import (
    CERATOPS,
    EMPTY,
    FACTION_NAMES,
    FACTIONS,
    PLANTS,
    POINTS,
    PTERODACTYLS,
    SIDES,
    TILES_A_TURN,
    TYRANNOSAURS,
    Board,
)
from dino_envs.games.dominance.text import COLUMNS, LETTERS, action_name, factions_on


def _winners(board: Board) -> list[int]:
    return [faction for faction in range(FACTIONS) if rules.has_won(board[faction], faction)]


def write(state: State) -> str:
    size, game = int(state.width), int(state.games - 1 - state.games_left)
    rows = ("".join((LETTERS + ".")[cell] for cell in row) for row in factions_on(state.board, size))
    winners = _winners(rules.board_of(state))
    faction = winners[0] if winners else state.faction
    # A sampled state has its observer in seat 0, and is written with the seats as the match would have them.
    points = np.roll(state.points[: state.players], state.rotation - game)
    fields = f"turn={FACTION_NAMES[faction]} tiles={max(state.tiles_left, 1)} game={game + 1}"
    line = f"{'/'.join(rows)} {fields} points={','.join(map(str, points))}"
    opening = [
        action_name(state, action_of(int(bit), size)) for bit in state.opening_bits[: state.opening_length]
    ]
    return f"{line} opening={','.join(opening)}" if opening and state.games_left else line


def _read_opening(state: State, cells: list[str]) -> None:
    require(len(cells) <= rules.MAX_OPENING, f"an opening has at most {rules.MAX_OPENING} tiles")
    rules.begin_game(state)
    size = range(state.width)
    bits = {f"{COLUMNS[column]}{row + 1}": ROW * row + column for row in size for column in size}
    for cell in cells:
        is_open = cell in bits and rules.open_cells(rules.board_of(state), state.faction) & single(bits[cell])
        require(is_open, f"in the opening, the {FACTION_NAMES[state.faction]} may not place on {cell!r}")
        rules.extend_opening(state, bits[cell])
    state.last_bit = rules.NO_CELL


def _read_board(state: State, text: str) -> None:
    rows, size = text.upper().split("/"), state.width
    is_square = len(rows) == size and all(len(row) == size for row in rows)
    require(is_square, f"with size={size} the board has {size} rows of {size} cells, joined by /")
    require(set("".join(rows)) <= set(LETTERS + "."), f"a cell is one of {', '.join(LETTERS)}, or . if empty")
    for plane, letter in enumerate(LETTERS + "."):
        state.board[plane, :size] = [
            sum((cell == letter) << at for at, cell in enumerate(row)) for row in rows
        ]


def _check_tiles(state: State, board: Board, has_won: bool) -> None:
    """Each faction has placed a number of tiles that follows from the round, less those that were removed."""
    on_board, mover = [count(tiles) for tiles in board[:EMPTY]], int(state.faction)
    rounds = on_board[PTERODACTYLS] - (has_won and mover == PTERODACTYLS)
    if state.width == 5 and rounds >= 3:  # the board may have been full, with tiles skipped
        return
    placed = [int(TILES_A_TURN[faction]) * (rounds + (faction <= mover)) for faction in range(FACTIONS)]
    placed[mover] -= state.tiles_left - has_won
    removed = [made - there for made, there in zip(placed, on_board)]
    for faction, eater in ((PLANTS, CERATOPS), (CERATOPS, TYRANNOSAURS), (TYRANNOSAURS, PLANTS)):
        name, most = FACTION_NAMES[faction], placed[eater]
        if faction == TYRANNOSAURS:  # only those that five plants can have surrounded since
            most = placed[faction] * (placed[PLANTS] >= rules.SMOTHERING_PLANTS)
        fewest = max(placed[faction] - most, 0)
        require(
            0 <= removed[faction] <= most,
            f"in round {rounds + 1} at that turn there are {fewest} to {placed[faction]} {name}, "
            f"not {on_board[faction]}",
        )
    tiles = board[PLANTS] | board[CERATOPS] | board[TYRANNOSAURS] | board[PTERODACTYLS]
    for bit in (bit for bit in range(ROW * ROW) if board[PTERODACTYLS] >> bit & 1):
        has_neighbour = around(single(bit)) & tiles & ~single(bit)
        require(has_neighbour or removed[TYRANNOSAURS], "a pterodactyl has no tile next to it")
    since_plants = mover == PTERODACTYLS or (mover, state.tiles_left, has_won) in (
        (PLANTS, TILES_A_TURN[PLANTS], False),
        (TYRANNOSAURS, 1, True),
    )
    smothered = rules.smothered(board[TYRANNOSAURS], board[PLANTS], rules.SMOTHERING_PLANTS)
    require(count(smothered) <= since_plants, "a tyrannosaur among five plants would have been removed")


def _read_points(state: State, points: list[int], game: int, winners: list[int]) -> None:
    """Find factions whose wins pay those points."""
    for earlier in itertools.product(range(FACTIONS), repeat=game):
        paid, factions = [0] * state.players, [*earlier, *winners]
        for number, faction in enumerate(factions):
            paid[(SIDES[state.players, faction] - number) % state.players] += POINTS[faction]
        if paid == points:
            state.points[: state.players], state.winning_factions[: len(factions)] = points, factions
            return
    require(False, f"no {game + len(winners)} finished games pay the points {points}")


def read(state: State, line: str) -> None:
    fields = Fields(line, ("turn", "tiles", "game", "points"), ("opening",))
    _read_opening(state, fields.items("opening"))
    _read_board(state, fields.board)
    game, board = fields.number("game", 1, state.games) - 1, rules.board_of(state)
    state.games_left, state.rotation = state.games - 1 - game, game
    state.faction = fields.choice("turn", FACTION_NAMES)
    state.tiles_left = fields.number("tiles", 1, TILES_A_TURN[state.faction])
    state.player = rules.seat_of(state, state.faction)
    winners = _winners(board)
    if winners:
        is_last = winners == [state.faction] and not state.games_left
        require(is_last, f"the {FACTION_NAMES[winners[0]]} have already won this game")
    else:
        require(rules.open_cells(board, state.faction), f"the {FACTION_NAMES[state.faction]} cannot place")
    _check_tiles(state, board, bool(winners))
    _read_points(state, fields.numbers("points", state.players, 0, rules.MOST_POINTS), game, winners)
    if winners:
        state.won_board[:] = state.board[:FACTIONS]
        state.winning_bit = (board[state.faction] & -board[state.faction]).bit_length() - 1
        rules.end_match(state)


NOTATION = Notation(write, read)
