"""A position of Dominance as one line. docs/analysis.md has the notation."""

import itertools

from dino_envs.common.errors import UserError, brief
from dino_envs.engine.contract import RUNNING, Notation, State
from dino_envs.engine.notation import Fields, require
from dino_envs.games.dominance import rules
from dino_envs.games.dominance.cells import ROW, action_of, around, count, first, single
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
from dino_envs.games.dominance.text import CELL_LETTERS, COLUMNS, LETTERS, action_name, factions_on


def _factions_that_won(board: Board) -> list[int]:
    return [faction for faction in range(FACTIONS) if rules.has_won(board[faction], faction)]


def write(state: State) -> str:
    size, players = int(state.width), int(state.players)
    game = int(state.games - 1 - state.games_left)
    rows = []
    for factions in factions_on(state.board, size).tolist():
        rows.append("".join([CELL_LETTERS[faction] for faction in factions]))

    mover = state.faction
    if state.status != RUNNING:  # a sampled state does not know who moved last, but its board shows it
        winners = _factions_that_won(rules.board_of(state))
        mover = winners[0] if winners else mover

    # A sampled state has its observer in seat 0, and is written with the seats as the match would have them.
    shift = int(state.rotation) - game
    points = state.points.tolist()
    points_by_seat = [str(points[(seat - shift) % players]) for seat in range(players)]

    fields = [
        "/".join(rows),
        f"turn={FACTION_NAMES[mover]}",
        f"tiles={max(state.tiles_left, 1)}",
        f"game={game + 1}",
        f"points={','.join(points_by_seat)}",
    ]
    if state.opening_length and state.games_left:
        bits = state.opening_bits[: state.opening_length].tolist()
        cells = [action_name(state, action_of(bit, size)) for bit in bits]
        fields.append(f"opening={','.join(cells)}")
    return " ".join(fields)


def _read_opening(state: State, cells: list[str]) -> None:
    require(len(cells) <= rules.MAX_OPENING, f"an opening has at most {rules.MAX_OPENING} tiles")
    bit_by_name = {}
    for row, column in itertools.product(range(state.width), repeat=2):
        bit_by_name[f"{COLUMNS[column]}{row + 1}"] = ROW * row + column
    rules.begin_game(state)
    for cell in cells:
        open_cells = rules.open_cells(rules.board_of(state), state.faction)
        is_open = cell in bit_by_name and open_cells & single(bit_by_name[cell])
        require(is_open, f"in the opening, the {FACTION_NAMES[state.faction]} may not place on {brief(cell)}")
        rules.extend_opening(state, bit_by_name[cell])
    state.last_bit = rules.NO_CELL


def _read_board(state: State, text: str) -> None:
    rows, size = text.upper().split("/"), int(state.width)
    for letter in "".join(rows):
        if letter not in CELL_LETTERS:
            raise UserError(f"a cell is one of {', '.join(LETTERS)}, or . if empty, not {letter!r}")
    shape = f"with size={size} the board has {size} rows of {size} cells, joined by /"
    require(len(rows) == size, f"{shape}, and this one has {len(rows)}")
    state.board[:] = 0
    for row, letters in enumerate(rows):
        require(len(letters) == size, f"{shape}, and its row {row + 1} has {len(letters)}")
        for column, letter in enumerate(letters):
            state.board[CELL_LETTERS.index(letter), row] |= 1 << column


def _tiles_placed(state: State, rounds: int, has_won: bool) -> list[int]:
    """How many tiles each faction has placed, after `rounds` whole rounds and the part of one since."""
    placed = []
    for faction in range(FACTIONS):
        turns = rounds + 1 if faction <= state.faction else rounds
        placed.append(int(TILES_A_TURN[faction]) * turns)
    placed[state.faction] -= int(state.tiles_left)
    if has_won:  # the winning tile still counts among those left
        placed[state.faction] += 1
    return placed


def _check_tiles(state: State, board: Board, has_won: bool) -> None:
    """Each faction has placed a number of tiles that follows from the round, less those that were removed."""
    on_board = [count(tiles) for tiles in board[:EMPTY]]
    rounds = on_board[PTERODACTYLS]  # one ends each round, and none is ever removed
    if has_won and state.faction == PTERODACTYLS:
        rounds -= 1
    if state.width == 5 and rounds >= 3:  # the board may have been full, with tiles skipped
        return

    placed = _tiles_placed(state, rounds, has_won)
    can_smother = placed[PLANTS] >= rules.SMOTHERING_PLANTS
    most_removed = {
        PLANTS: placed[CERATOPS],
        CERATOPS: placed[TYRANNOSAURS],
        TYRANNOSAURS: placed[TYRANNOSAURS] if can_smother else 0,
    }
    for faction, removed in most_removed.items():
        fewest, most = max(placed[faction] - removed, 0), placed[faction]
        require(
            fewest <= on_board[faction] <= most,
            f"in round {rounds + 1} at that turn the board must have {fewest} to {most} "
            f"{FACTION_NAMES[faction]}, not {on_board[faction]}",
        )
    if on_board[TYRANNOSAURS] == placed[TYRANNOSAURS]:  # only smothering empties a cell
        _check_pterodactyls(board)
    _check_smothering(state, board, has_won)


def _check_pterodactyls(board: Board) -> None:
    tiles = board[PLANTS] | board[CERATOPS] | board[TYRANNOSAURS] | board[PTERODACTYLS]
    unchecked = board[PTERODACTYLS]
    while unchecked:
        pterodactyl = single(first(unchecked))
        unchecked &= ~pterodactyl
        require(around(pterodactyl) & tiles & ~pterodactyl, "a pterodactyl has no tile next to it")


def _check_smothering(state: State, board: Board, has_won: bool) -> None:
    """A tyrannosaur can stand among five plants only if it was placed after the last plant."""
    if state.faction == PLANTS:
        one_is_newer = state.tiles_left == TILES_A_TURN[PLANTS] and not has_won
    elif state.faction == TYRANNOSAURS:
        one_is_newer = has_won
    else:
        one_is_newer = state.faction == PTERODACTYLS
    surrounded = count(rules.smothered(board[TYRANNOSAURS], board[PLANTS], rules.SMOTHERING_PLANTS))
    require(surrounded <= int(one_is_newer), "a tyrannosaur among five plants would have been removed")


def _read_points(state: State, points: list[int], game: int, winners: list[int]) -> None:
    """Find winners of the earlier games that pay those points. `winners` has this game's, if it is over."""
    for earlier_winners in itertools.product(range(FACTIONS), repeat=game):
        factions = [*earlier_winners, *winners]
        paid = [0] * state.players
        for number, faction in enumerate(factions):
            seat = (SIDES[state.players, faction] - number) % state.players
            paid[seat] += POINTS[faction]
        if paid == points:
            state.points[: state.players] = points
            state.winning_factions[: len(factions)] = factions
            return
    raise UserError(
        f"the points are impossible: no {game + len(winners)} finished games pay the points {points}"
    )


def read(state: State, line: str) -> None:
    fields = Fields(line, ("turn", "tiles", "game", "points"), ("opening",))
    _read_opening(state, fields.items("opening"))
    _read_board(state, fields.board)
    game = fields.number("game", 1, state.games) - 1
    state.games_left = state.games - 1 - game
    state.rotation = game
    state.faction = fields.choice("turn", FACTION_NAMES)
    state.tiles_left = fields.number("tiles", 1, TILES_A_TURN[state.faction])
    state.player = rules.seat_of(state, state.faction)

    board = rules.board_of(state)
    winners = _factions_that_won(board)
    if winners:
        ends_the_match = winners == [state.faction] and not state.games_left
        require(ends_the_match, f"the {FACTION_NAMES[winners[0]]} have already won this game")
    else:
        require(rules.open_cells(board, state.faction), f"the {FACTION_NAMES[state.faction]} cannot place")
    _check_tiles(state, board, bool(winners))
    points = fields.numbers("points", state.players, 0, rules.MOST_POINTS)
    _read_points(state, points, game, winners)
    if winners:
        state.won_board[:] = state.board[:FACTIONS]
        state.winning_bit = first(board[state.faction])
        rules.end_match(state)


NOTATION = Notation(write, read)
