"""The game's picture in a window, above a strip with the news and a button for each move."""

from collections.abc import Mapping, Sequence

from dino_envs.common.terminal import printable
from dino_envs.engine.contract import State
from dino_envs.engine.game import Game
from dino_envs.envs.rendering import draw
from dino_envs.render.canvas import CARD, FAINT, INK, Box, Canvas
from dino_envs.render.window import CLOSED, Event, Window
from dino_envs.watch.screen import BACK, ONWARD, Quit

STRIP = 96
MAX_BUTTONS = 7
SECONDS_A_MOVE = 0.5


class WindowScreen:
    def __init__(self, game: Game) -> None:
        self.game = game
        self.window = Window(f"dino-envs: {game.id}")
        self._news = ""

    def _show(
        self, state: State, note: str = "", moves: Mapping[int, str] | None = None
    ) -> list[tuple[Box, int]]:
        """Return where a click plays each of `moves`."""
        picture, moves = draw(self.game, state), moves or {}
        pixels = picture.pixels()
        height, width = pixels.shape[:2]
        canvas = Canvas(width, height + STRIP)
        canvas.paste(pixels)
        canvas.box((0, height, width, height + STRIP), CARD, radius=0)
        canvas.text((20, height + 22), printable(self._news), 16, FAINT)
        canvas.text((width - 20, height + 22), printable(note), 16, INK, "rm")
        targets = [(box, action) for action, box in picture.targets.items() if action in moves]
        buttons = (
            moves
            if len(moves) <= MAX_BUTTONS
            else {a: name for a, name in moves.items() if a not in picture.targets}
        )
        if len(buttons) < len(moves):
            for (left, top, right, bottom), _ in targets:
                canvas.disc((right - (right - left) / 7, top + (bottom - top) / 7), 3, FAINT)
            canvas.text((20, height + 62), "Click a cell that has a dot.", 16)
        edge, room = 20.0, (width - 40) / sum(len(name) + 4 for name in buttons.values()) if buttons else 0
        for action, name in buttons.items():
            box = edge, height + 44, edge + min(room, 9.5) * (len(name) + 4) - 8, height + 82
            canvas.box(box, "#ffffff", INK, 1.5)
            canvas.text(((box[0] + box[2]) / 2, height + 63), name, min(room * 1.7, 16), INK, "mm")
            targets.append((box, action))
            edge = box[2] + 8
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
            if isinstance(event := self._event(), tuple):
                for (left, top, right, bottom), action in targets:
                    if left <= event[0] <= right and top <= event[1] <= bottom:
                        return action
                self._show(state, f"That is not a legal move. {prompt}", moves)

    def browse(self, state: State, caption: str) -> int:
        self._news = caption
        self._show(state, "Right or click: next. Left: back. Q: quit.")
        while True:
            event = self._event()
            if isinstance(event, tuple) or event in ("right", "space", "return", "left"):
                return BACK if event == "left" else ONWARD

    def finish(self, state: State, news: str) -> None:
        self._news = news
        self._show(state, "Click or press a key to leave.")
        self.window.next_event()

    def close(self) -> None:
        self.window.close()
