"""The interface of a screen: the terminal or the window in which a person sees a game and answers."""

from collections.abc import Mapping, Sequence
from typing import Protocol

from dino_envs.engine.contract import State

BACK, ONWARD = -1, 1


class Quit(Exception):
    """The person has left."""


class Screen(Protocol):
    def tell(self, state: State, news: str, details: Sequence[str] = ()) -> None:
        """Report something that has just happened. The `details` are what a picture would show."""

    def ask(self, state: State, moves: Mapping[int, str], prompt: str) -> int:
        """Ask until the person chooses one of `moves`, which has the legal actions' names, and return it."""

    def browse(self, state: State, caption: str) -> int:
        """Show a position of a replay, and return BACK or ONWARD."""

    def finish(self, state: State, news: str) -> None:
        """Show the last position, and how the episode ended."""

    def close(self) -> None: ...
