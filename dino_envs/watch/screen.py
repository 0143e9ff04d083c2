"""Where a person sees a game and answers: the interface of a screen, and the terminal as one."""

from collections.abc import Mapping, Sequence
from typing import Protocol

from dino_envs.agents.words import listing, words_of
from dino_envs.common.terminal import printable, say
from dino_envs.engine.contract import State
from dino_envs.engine.game import Game

BACK, ONWARD = -1, 1


class Quit(Exception):
    """The person has left."""


class Screen(Protocol):
    def tell(self, state: State, news: str, details: Sequence[str] = ()) -> None:
        """Report something that has just happened. The `details` are what a picture would show."""

    def ask(self, state: State, moves: Mapping[int, str], prompt: str) -> int:
        """Ask until the person chooses one of `moves`, which has the legal actions' names, and return it."""

    def browse(self, state: State, news: str, details: Sequence[str]) -> int:
        """Show a position of a replay, and return BACK or ONWARD."""

    def finish(self, state: State, news: str) -> None:
        """Show the last position, and how the episode ended."""

    def close(self) -> None: ...


COMMANDS = "Type a listed move, the start of one, or its number. Type help to see this again, or q to quit."


def _actions_meant_by(entry: str, moves: Mapping[int, str]) -> list[int]:
    """The actions that have `entry` as their name or number, or else those whose name starts with it."""
    exact = [action for action, name in moves.items() if entry in (name.lower(), str(action))]
    if exact or not entry:
        return exact
    # A name of one word must be typed whole: a1 is a cell of its own, and not the start of a10.
    return [action for action, name in moves.items() if " " in name and name.lower().startswith(entry)]


class TerminalScreen:
    def __init__(self, game: Game) -> None:
        self.game = game

    def _read(self, prompt: str, at_the_end: str = "quit") -> str:
        """One entry in lower case. Once the input has run out, it is `at_the_end`."""
        try:
            entry = " ".join(input(printable(prompt)).lower().split())
        except EOFError:
            entry = at_the_end
        if entry in ("q", "quit", "exit"):
            raise Quit
        return entry

    def tell(self, state: State, news: str, details: Sequence[str] = ()) -> None:
        say("\n  ".join(map(printable, [news, *details])))

    def ask(self, state: State, moves: Mapping[int, str], prompt: str) -> int:
        question = f"\n{self.game.describe(state)}\n{listing(moves)}"
        say(question)
        while True:
            entry = self._read(f"{prompt} (help for the rules, q to quit)> ")
            if entry in ("help", "?", "rules"):
                say(f"\n{words_of(self.game).rules(state)}\n\n{COMMANDS}\n{question}")
                continue
            actions = _actions_meant_by(entry, moves)
            if len(actions) == 1:
                return actions[0]
            say(f"'{printable(entry)}' is not one of the legal moves. Type a move as it is listed.")

    def browse(self, state: State, news: str, details: Sequence[str]) -> int:
        say(f"\n{self.game.describe(state)}")
        self.tell(state, news, details)
        entry = self._read("Enter: next, b: back, q: quit> ", at_the_end="")
        return BACK if entry == "b" else ONWARD

    def finish(self, state: State, news: str) -> None:
        say(f"\n{self.game.describe(state)}\n{printable(news)}")

    def close(self) -> None:
        pass
