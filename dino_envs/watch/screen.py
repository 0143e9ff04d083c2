"""What a place where a person sees a game has to offer."""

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
        """One of the actions in `moves`, however many wrong entries it takes."""

    def browse(self, state: State, caption: str) -> int:
        """Show a position of a replay, and return BACK or ONWARD."""

    def finish(self, state: State, news: str) -> None: ...

    def close(self) -> None: ...
