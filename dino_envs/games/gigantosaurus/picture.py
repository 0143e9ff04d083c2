"""Gigantosaurus as a picture. It shows only what every player can see."""

import math

from dino_envs.engine.contract import RUNNING, State
from dino_envs.games.gigantosaurus import rules, text
from dino_envs.render.canvas import (
    CARD,
    FAINT,
    GOLD,
    INK,
    LINE,
    Box,
    Canvas,
    Point,
    mirrored,
    oval,
    rounded,
    star,
)

WIDTH, HEIGHT = 896, 672
CENTRE, RADIUS = (328, 356), 240  # of the ring
SPACE_RADIUS, TOKEN_RADIUS = 42, 17
PANEL = 660  # the left edge of what stands beside the ring
WHITE, MOSS, STONE = "#ffffff", "#3f8a4f", "#8d9791"
SEAT_COLOURS = ("#2f6fb7", "#d9741a", "#9450a8", "#12908e")
SEAT_SYMBOLS = (
    star(5, 0.48),
    [(0, -1), (0.8, 0), (0, 1), (-0.8, 0)],
    [(0, -0.95), (0.92, 0.7), (-0.92, 0.7)],
    [(-0.7, -0.7), (0.7, -0.7), (0.7, 0.7), (-0.7, 0.7)],
)
_PLATES = ((-0.55, 0.02), (-0.36, -0.1), (-0.16, -0.2), (0.04, -0.3))
# Figures are outlines with their colours, from back to front.
GIANT = [
    *(([(x - 0.09, y + 0.1), (x - 0.04, y - 0.1), (x + 0.09, y + 0.06)], "#28633a") for x, y in _PLATES),
    ([(-0.25, 0.3), (0, 0.3), (-0.16, 0.76), (-0.04, 0.85), (-0.32, 0.85)], "#28633a"),
    (
        rounded([
            (-1, 0.2), (-1, 0.2), (-0.5, 0.02), (0.1, -0.3), (0.25, -0.78), (0.6, -0.8), (1, -0.68),
            (1, -0.42), (1, -0.42), (0.6, -0.42), (0.6, -0.42), (0.92, -0.28), (0.8, -0.18), (0.48, -0.22),
            (0.42, 0.25), (0.2, 0.45), (0.16, 0.74), (0.36, 0.85), (0.36, 0.85), (0, 0.85), (0, 0.85),
            (-0.08, 0.45), (-0.5, 0.38),
        ]),
        MOSS,
    ),
    ([(0.38, -0.04), (0.62, 0.02), (0.6, 0.14), (0.36, 0.08)], MOSS),
    (oval(0.55, -0.62, 0.05, 0.05), WHITE),
]  # fmt: skip
_EYE = [(0.12, -0.08), (0.62, -0.42), (0.52, 0.02)]
BULLY = [
    (star(12, 0.82), "#b5342c"),
    (_EYE, WHITE),
    ([(-x, y) for x, y in _EYE], WHITE),
    (mirrored([(0.5, 0.28), (0.33, 0.6), (0.17, 0.36), (0, 0.62)]), WHITE),
]
HUT = [
    ([(0, -1), (1.1, 0), (0.75, 0), (0.75, 0.85), (-0.75, 0.85), (-0.75, 0), (-1.1, 0)], "#b59b6a"),
    (oval(0, 0.55, 0.25, 0.4), CARD),
]
FOOTPRINT = rounded(
    mirrored([(0, -1), (0.2, -0.45), (0.16, 0.05), (0.8, -0.6), (0.8, -0.6), (0.5, 0.45), (0.15, 0.95)])
)


def _on_ring(space: float, radius: float = RADIUS) -> Point:
    turn = math.tau * space / rules.SPACES
    return CENTRE[0] + radius * math.sin(turn), CENTRE[1] - radius * math.cos(turn)


def _square_around(centre: Point, radius: float) -> Box:
    x, y = centre
    return x - radius, y - radius, x + radius, y + radius


def _draw_token(canvas: Canvas, token: text.Token, at: Point, radius: float = TOKEN_RADIUS) -> None:
    if token.bully:
        canvas.figure(BULLY, at, radius + 1)
        return
    colour = STONE if token.owner is None else SEAT_COLOURS[token.owner]
    canvas.disc(at, radius, WHITE if token.face_up else "#56665e", colour if token.known else None)
    if token.known:
        symbol = oval(0, 0, 0.55, 0.7) if token.owner is None else SEAT_SYMBOLS[token.owner]
        canvas.figure([(symbol, colour if token.face_up else LINE)], at, radius * 0.68)
    else:
        canvas.text(at, "?", radius, LINE, "mm")


def _draw_pawn(canvas: Canvas, state: State, seat: int, at: Point) -> None:
    moving = state.status == RUNNING and state.player == seat
    canvas.disc(at, 14, SEAT_COLOURS[seat], INK if moving else WHITE, 2.5 if moving else 1.5)
    canvas.text(at, str(seat), 19, WHITE, "mm")


def _draw_space(canvas: Canvas, state: State, space: int) -> None:
    x, y = _on_ring(space)
    if space == state.giant:
        canvas.disc((x, y), SPACE_RADIUS, "#dcecd6", MOSS)
    else:
        canvas.disc((x, y), SPACE_RADIUS, CARD, LINE)
    canvas.text((x, y - 27), str(space), 20, INK, "mm")
    if space == rules.HOME:
        canvas.figure(HUT, (x, y + 4), 19)
    elif space == state.lair:
        canvas.figure([(FOOTPRINT, LINE)], (x, y + 4), 19)
    for slot in range(rules.SLOTS):
        token = text.token_at(state, space, slot)
        if token is None:
            continue
        token_x = x - 19 + 38 * slot
        _draw_token(canvas, token, (token_x, y + 4))
        if space == state.spaces[state.player]:
            action = (rules.HIDE if token.face_up else rules.FLIP) + slot
            canvas.targets[action] = _square_around((token_x, y + 4), TOKEN_RADIUS)
    on_foot = [seat for seat in range(state.players) if state.spaces[seat] == space and state.rider != seat]
    for place, seat in enumerate(on_foot):  # side by side, outside the ring
        sideways = 0.245 * (place - (len(on_foot) - 1) / 2)
        _draw_pawn(canvas, state, seat, _on_ring(space + sideways, RADIUS + 54))


def _draw_die(canvas: Canvas, state: State) -> None:
    if state.phase == rules.RIDER_CHOOSES or state.status != RUNNING:
        return
    x, y = CENTRE
    canvas.box(_square_around(CENTRE, 40), WHITE, INK, 2, 14)
    if state.roll == rules.HIS_FOOTPRINT:
        canvas.figure([(FOOTPRINT, MOSS)], CENTRE, 29)
    for step in range(state.roll):
        shift = 22 * (step - (state.roll - 1) / 2)
        canvas.figure([(FOOTPRINT, SEAT_COLOURS[state.player])], (x + shift, y - shift), 13)
    if state.phase == rules.FOOTPRINTS:
        for action, steps in ((rules.CLOCKWISE, state.roll), (rules.ANTICLOCKWISE, -state.roll)):
            goal = _on_ring(rules.ahead(state.spaces[state.player], steps))
            canvas.disc(goal, SPACE_RADIUS + 1, None, GOLD, 3.5)
            canvas.targets[action] = _square_around(goal, SPACE_RADIUS)


def _draw_book(canvas: Canvas, state: State, seat: int, top: float) -> None:
    if (state.winners >> seat) & 1:
        outline = GOLD
    elif state.status == RUNNING and state.player == seat:
        outline = INK
    else:
        outline = LINE
    canvas.box((PANEL, top, WIDTH - 16, top + 84), WHITE, outline)
    _draw_pawn(canvas, state, seat, (PANEL + 26, top + 25))
    canvas.text((PANEL + 48, top + 25), f"player_{seat}", 18)
    canvas.text((WIDTH - 30, top + 25), f"{state.points[seat]} of {state.book_size}", 16, FAINT, "rm")
    for item in range(state.book_size):
        colour = SEAT_COLOURS[seat] if item < state.points[seat] else LINE
        canvas.figure([(SEAT_SYMBOLS[seat], colour)], (PANEL + 26 + 28 * item, top + 61), 12)


def _draw_legend(canvas: Canvas, state: State) -> None:
    legend = [
        (text.Token(face_up=False, known=False), "face down"),
        (text.Token(face_up=True, known=True, owner=0), "an item of player_0"),
    ]
    if state.advanced:
        legend.append((text.Token(face_up=False, known=True, owner=0), "the same, hidden again"))
    legend.append((text.Token(face_up=True, known=True), "nobody's item"))
    legend.append((text.Token(face_up=True, known=True, bully=True), "a bully"))
    for line, (token, words) in enumerate(legend):
        y = HEIGHT - 4 - 32 * (len(legend) - line)
        _draw_token(canvas, token, (PANEL + 16, y), 12)
        canvas.text((PANEL + 38, y), words, 15, FAINT)


def draw(state: State) -> Canvas:
    canvas = Canvas(WIDTH, HEIGHT)
    canvas.panel = PANEL - 8
    canvas.text((20, 24), text.headline(state), 21)
    canvas.text((WIDTH - 18, 24), f"Turn {text.turn_number(state)}", 17, FAINT, "rm")
    canvas.disc(CENTRE, RADIUS + 5, None, LINE, 10)
    for space in range(rules.SPACES):
        _draw_space(canvas, state, space)
    x, y = _on_ring(state.giant, RADIUS - 98)
    canvas.figure(GIANT, (x, y), 50)
    if state.rider != rules.NOBODY:
        _draw_pawn(canvas, state, state.rider, (x - 12, y - 22))
    _draw_die(canvas, state)
    for seat in range(state.players):
        _draw_book(canvas, state, seat, 64 + 94 * seat)
    _draw_legend(canvas, state)
    return canvas
