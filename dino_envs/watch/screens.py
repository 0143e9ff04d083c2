"""Where a person sees a game and answers: the terminal or a window."""

import importlib.util
import textwrap
from collections.abc import Mapping
from typing import Protocol

from dino_envs.common.errors import UserError
from dino_envs.common.terminal import printable, say
from dino_envs.engine.contract import State
from dino_envs.engine.game import Game
from dino_envs.envs.rendering import has_display, require_picture

BACK, ONWARD = -1, 1


class Quit(Exception):
    """The person has left."""


class Screen(Protocol):
    def tell(self, state: State, news: str) -> None:
        """Report something that has just happened."""

    def ask(self, state: State, moves: Mapping[int, str], prompt: str) -> int:
        """One of the actions in `moves`, however many wrong entries it takes."""

    def browse(self, state: State, caption: str) -> int:
        """Show a position of a replay, and return BACK or ONWARD."""

    def finish(self, state: State, news: str) -> None: ...

    def close(self) -> None: ...


class TerminalScreen:
    def __init__(self, game: Game) -> None:
        self.game = game

    def _read(self, prompt: str, at_the_end: str = "quit") -> str:
        try:
            entry = " ".join(input(printable(prompt)).lower().split())
        except EOFError:
            entry = at_the_end
        if entry in ("q", "quit", "exit"):
            raise Quit
        return entry

    def tell(self, state: State, news: str) -> None:
        say(printable(news))

    def ask(self, state: State, moves: Mapping[int, str], prompt: str) -> int:
        say(f"\n{self.game.describe(state)}")
        if all(" " not in name for name in moves.values()) and len(moves) > 1:
            say(textwrap.fill(f"Legal moves: {' '.join(moves.values())}", 80))
        else:
            say("Legal moves:\n" + "\n".join(f"  {action}: {name}" for action, name in moves.items()))
        while True:
            entry = self._read(f"{prompt} (q to quit)> ")
            exact = [action for action, name in moves.items() if entry in (name.lower(), str(action))]
            begun = [
                action
                for action, name in moves.items()
                if entry and name.lower().startswith(entry) and " " in name
            ]
            if len(exact or begun) == 1:
                return (exact or begun)[0]
            say(f"'{printable(entry)}' is not one of the legal moves. Type a move as it is listed.")

    def browse(self, state: State, caption: str) -> int:
        say(f"\n{printable(caption)}\n{self.game.describe(state)}")
        return BACK if self._read("Enter: next, b: back, q: quit> ", at_the_end="") == "b" else ONWARD

    def finish(self, state: State, news: str) -> None:
        say(f"\n{self.game.describe(state)}\n{printable(news)}")

    def close(self) -> None:
        pass


def open_screen(game: Game, window: bool | None) -> Screen:
    """With `window` None, a window where one can be had."""
    if window is None:
        drawable = game.spec.picture is not None and all(map(importlib.util.find_spec, ("pygame", "PIL")))
        window = drawable and has_display()
    if not window:
        return TerminalScreen(game)
    require_picture(game)
    if not has_display():
        raise UserError("there is no display to open a window on. Use --terminal.")
    from dino_envs.watch.window_screen import WindowScreen

    return WindowScreen(game)
