"""Dominance as a picture."""

import numpy as np

from dino_envs.engine.contract import RUNNING, State
from dino_envs.games.dominance import rules, text
from dino_envs.games.dominance.cells import ROW
from dino_envs.render.canvas import CARD, FAINT, GOLD, INK, LINE, Canvas, Point, mirrored, oval, rounded, star

WIDTH, HEIGHT = 832, 576
BOARD_CORNER, BOARD_SIDE = (36, 70), 492
PANEL = 552  # the left edge of what stands beside the board
GREEN, ORANGE, RED, BLUE, BONE = "#2e8b57", "#dd8a1e", "#b5342c", "#3568b0", "#fffaf0"
TINTS = ("#d9ecd9", "#fae6c4", "#f5d8d2", "#d8e4f5")  # of a cell, by the faction on it
WINNING_TINT = "#ffe58f"


def _leaf(turn: float, length: float) -> list[Point]:
    blade = np.array(rounded(mirrored([(0, 0), (0.1, -0.3), (0.3, -0.65), (0, -1)]))) * length
    spin = np.array([[np.cos(turn), np.sin(turn)], [-np.sin(turn), np.cos(turn)]])
    return [(x, y + 0.75) for x, y in blade @ spin]


_FRONDS = ((-1.05, 1.1), (-0.5, 1.45), (0, 1.7), (0.5, 1.45), (1.05, 1.1))
_HORN = [(0.16, -0.06), (0.38, 0.02), (0.56, -0.72)]
_TEETH = [(0.08, 0.1), *((0.17 + 0.09 * i, 0.08 + 0.2 * (1 - i % 2)) for i in range(8))]
# Each faction's outlines with their colours, from back to front.
FIGURES = (
    [(_leaf(turn, length), GREEN) for turn, length in _FRONDS],
    [
        ([(0.95 * x, 0.8 * y - 0.14) for x, y in rounded(star(11, 0.8))], ORANGE),
        (rounded(mirrored([(0.3, -0.3), (0.55, 0.15), (0.3, 0.65), (0, 1)])), "#a85f0c"),
        (_HORN, BONE),
        ([(-x, y) for x, y in _HORN], BONE),
        ([(-0.11, 0.62), (0.11, 0.62), (0, 0.22)], BONE),
        (oval(0.25, 0.2, 0.06, 0.06), INK),
        (oval(-0.25, 0.2, 0.06, 0.06), INK),
    ],
    [
        (
            rounded([
                (-0.9, 0.85), (-0.9, 0.85), (-0.9, -0.3), (-0.4, -0.85), (0.15, -0.65), (0.95, -0.5),
                (0.95, 0.12), (0.95, 0.12), (-0.2, 0.1), (-0.2, 0.1), (0.75, 0.5), (0.75, 0.5),
                (0.6, 0.78), (-0.15, 0.55), (-0.25, 0.85), (-0.25, 0.85),
            ]),
            RED,
        ),
        (_TEETH, BONE),
        (oval(-0.2, -0.38, 0.13, 0.11), BONE),
        (oval(-0.17, -0.38, 0.06, 0.08), INK),
        (oval(0.68, -0.28, 0.05, 0.04), INK),
    ],
    [
        (
            rounded(mirrored([
                (0, -0.25), (0.15, -0.1), (0.5, -0.55), (0.5, -0.55), (1, 0.25), (1, 0.25), (0.5, 0.05),
                (0.18, 0.35), (0.25, 0.85), (0.25, 0.85), (0, 0.55),
            ])),
            BLUE,
        ),
        (rounded(mirrored([(0, -1), (0.16, -0.45), (0.04, -0.3), (0.13, 0.1), (0, 0.65)])), "#1f477f"),
    ],
)  # fmt: skip


def winning_cells(tiles: np.ndarray, faction: int, last: tuple[int, int]) -> list[tuple[int, int]]:
    """The line through the last tile, or all the pterodactyls."""
    own = {(int(row), int(column)) for row, column in np.argwhere(tiles == faction)}
    if faction == rules.PTERODACTYLS:
        return sorted(own)
    runs = []
    for down, across in ((0, 1), (1, 0), (1, 1), (1, -1)):
        run = [last]
        for sign in (1, -1):
            row, column = last[0] + sign * down, last[1] + sign * across
            while (row, column) in own:
                run.append((row, column))
                row, column = row + sign * down, column + sign * across
        runs.append(sorted(run))
    return max(runs, key=len)


def _draw_board(canvas: Canvas, state: State, corner: Point, side: float, won: bool) -> None:
    """The position, or with `won` the last finished game."""
    size = int(state.width)
    pitch = side / size  # from one cell to the next
    tiles = text.factions_on(state.won_board if won else state.board, size)
    last = divmod(int(state.winning_bit if won else state.last_bit), ROW)
    winners = winning_cells(tiles, tiles[last], last) if won else []

    def centre(row: int, column: int) -> Point:
        return corner[0] + (column + 0.5) * pitch, corner[1] + (row + 0.5) * pitch

    if winners and tiles[last] != rules.PTERODACTYLS:
        canvas.line(centre(*winners[0]), centre(*winners[-1]), GOLD, pitch * 0.4)
    for (row, column), faction in np.ndenumerate(tiles):
        x, y = centre(row, column)
        half = pitch * 0.46
        box = x - half, y - half, x + half, y + half
        if (row, column) in winners:
            canvas.box(box, WINNING_TINT, INK if (row, column) == last else GOLD, pitch / 18, pitch / 8)
        else:
            outline = INK if (row, column) == last else None
            canvas.box(box, CARD if faction < 0 else TINTS[faction], outline, pitch / 22, pitch / 8)
        if faction >= 0:
            canvas.figure(FIGURES[faction], (x, y), pitch * 0.38)
        if not won:
            canvas.targets[row * size + column] = box


def _draw_seat(canvas: Canvas, state: State, seat: int, top: float) -> None:
    if state.status == RUNNING:
        outline = INK if state.player == seat else LINE
    else:
        outline = GOLD if (state.winners >> seat) & 1 else LINE
    canvas.box((PANEL, top, WIDTH - 20, top + 58), "#ffffff", outline)
    canvas.text((PANEL + 14, top + 19), f"player_{seat}", 18)
    canvas.text((PANEL + 14, top + 41), f"{state.points[seat]} points", 15, FAINT)
    for place, faction in enumerate(reversed(text.factions_of(state, seat))):
        x = WIDTH - 56 - 62 * place
        canvas.figure(FIGURES[faction], (x, top + 23), 16)
        # A dot for each tile of the faction's turn, which is filled while that tile is still to be placed.
        is_placing = state.status == RUNNING and state.faction == faction
        tiles = rules.TILES_A_TURN[faction]
        for tile in range(tiles):
            centre = x + 12 * (tile - (tiles - 1) / 2), top + 47
            if is_placing and tile < state.tiles_left:
                canvas.disc(centre, 4, INK, INK, 1)
            else:
                canvas.disc(centre, 4, None, LINE, 1)


def draw(state: State) -> Canvas:
    canvas, size = Canvas(WIDTH, HEIGHT), int(state.width)
    canvas.panel = PANEL - 12
    canvas.text((BOARD_CORNER[0] + 3, 24), text.headline(state), 21)
    canvas.text((WIDTH - 22, 24), f"Game {state.games - state.games_left} of {state.games}", 17, FAINT, "rm")
    for index in range(size):
        along = (index + 0.5) * BOARD_SIDE / size
        canvas.text((BOARD_CORNER[0] + along, BOARD_CORNER[1] - 13), text.COLUMNS[index], 20, INK, "mm")
        canvas.text((BOARD_CORNER[0] - 5, BOARD_CORNER[1] + along), str(index + 1), 20, INK, "rm")
    played = text.games_played(state)
    is_played_out = state.status != RUNNING and played == state.games
    is_won = is_played_out or text.is_between_games(state)
    _draw_board(canvas, state, BOARD_CORNER, BOARD_SIDE, won=is_won)

    top = BOARD_CORNER[1] + 3
    for seat in range(state.players):
        _draw_seat(canvas, state, seat, top)
        top += 66
    for game in range(played):
        faction = state.winning_factions[game]
        result = f"Game {game + 1}: {rules.FACTION_NAMES[faction]}, +{rules.POINTS[faction]}"
        canvas.text((PANEL + 2, top + 8), result, 15, FAINT)
        top += 20
    if played and not is_won:  # the previous game, in the room that is left
        side = min(BOARD_CORNER[1] + BOARD_SIDE - top - 4, WIDTH - 20 - PANEL)
        _draw_board(canvas, state, (PANEL, top + 4), side, won=True)
    return canvas
