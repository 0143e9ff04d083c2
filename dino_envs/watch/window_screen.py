"""The game's picture in a window, above a strip with the news and a button for each move."""

from collections.abc import Mapping, Sequence

from dino_envs.common.terminal import printable
from dino_envs.engine.contract import State
from dino_envs.engine.game import Game
from dino_envs.envs.rendering import draw
from dino_envs.render.canvas import CARD, FAINT, INK, Box, Canvas
from dino_envs.render.window import CLOSED, Event, Window
from dino_envs.watch.screen import BACK, ONWARD, Quit

STRIP = 96  # its height
MAX_BUTTONS = 7  # with more moves, only those that have no place in the picture get one
SECONDS_A_MOVE = 0.5
Targets = list[tuple[Box, int]]  # where a click plays which action


def _draw_buttons(canvas: Canvas, buttons: Mapping[int, str], width: int, strip_top: int) -> Targets:
    """Side by side, and with smaller letters if they would not fit."""
    if not buttons:
        return []
    padding = 4  # in letters
    room_a_letter = (width - 40) / sum(len(name) + padding for name in buttons.values())
    letter_width = min(room_a_letter, 9.5)
    font_size = min(room_a_letter * 1.7, 16)
    targets: Targets = []
    left = 20.0
    for action, name in buttons.items():
        right = left + letter_width * (len(name) + padding) - 8
        box = left, strip_top + 44, right, strip_top + 82
        canvas.box(box, "#ffffff", INK, 1.5)
        canvas.text(((left + right) / 2, strip_top + 63), name, font_size, INK, "mm")
        targets.append((box, action))
        left = right + 8
    return targets


class WindowScreen:
    def __init__(self, game: Game) -> None:
        self.game = game
        self.window = Window(f"dino-envs: {game.id}")
        self._news = ""

    def _show(self, state: State, note: str = "", moves: Mapping[int, str] | None = None) -> Targets:
        """Draw the state with the news and a `note`, and return where a click plays each of `moves`."""
        moves = moves or {}
        picture = draw(self.game, state)
        pixels = picture.pixels()
        height, width = pixels.shape[:2]
        canvas = Canvas(width, height + STRIP)
        canvas.paste(pixels)
        canvas.box((0, height, width, height + STRIP), CARD, radius=0)
        canvas.text((20, height + 22), printable(self._news), 16, FAINT)
        canvas.text((width - 20, height + 22), printable(note), 16, INK, "rm")
        targets = [(box, action) for action, box in picture.targets.items() if action in moves]
        buttons = dict(moves)
        if len(moves) > MAX_BUTTONS:
            buttons = {action: name for action, name in moves.items() if action not in picture.targets}
        if len(buttons) < len(moves):
            for (left, top, right, bottom), _ in targets:
                canvas.disc((right - (right - left) / 7, top + (bottom - top) / 7), 3, FAINT)
            canvas.text((20, height + 62), "Click a cell that has a dot.", 16)
        targets += _draw_buttons(canvas, buttons, width, height)
        self.window.show(canvas.pixels())
        return targets

    def _event(self) -> Event:
        event = self.window.next_event()
        if event is None or event in (CLOSED, "q", "escape"):
            raise Quit
        return event

    def tell(self, state: State, news: str, details: Sequence[str] = ()) -> None:
        self._news = news
        self._show(state)
        self.window.pause(SECONDS_A_MOVE)
        if self.window.closed:
            raise Quit

    def ask(self, state: State, moves: Mapping[int, str], prompt: str) -> int:
        targets = self._show(state, prompt, moves)
        while True:
            event = self._event()
            if isinstance(event, str):  # a key
                continue
            x, y = event
            for (left, top, right, bottom), action in targets:
                if left <= x <= right and top <= y <= bottom:
                    return action
            self._show(state, f"That is not a legal move. {prompt}", moves)

    def browse(self, state: State, news: str, details: Sequence[str]) -> int:
        self._news = news
        self._show(state, "Right or click: next. Left: back. Q: quit.")
        while True:
            event = self._event()
            if event == "left":
                return BACK
            is_click = isinstance(event, tuple)
            if is_click or event in ("right", "space", "return"):
                return ONWARD

    def finish(self, state: State, news: str) -> None:
        self._news = news
        self._show(state, "Click or press a key to leave.")
        self.window.next_event()

    def close(self) -> None:
        self.window.close()
