"""Run a game's compiled functions as plain Python, which checks the bounds that compiled code does not."""

import pickle
import random
import traceback
import warnings
from typing import Any

import numpy as np

from dino_envs.common.errors import UserError
from dino_envs.engine.game import Game

NOT_RUN = object()


def copy_of(states: np.ndarray, row: int) -> Any:
    """Return one state as a record that can be changed without harm."""
    return states[row : row + 1].copy()[0]


def new_generator(seed: int) -> np.ndarray:
    return np.array([seed], np.int64)


def _global_generators() -> bytes:
    return pickle.dumps((np.random.get_state(legacy=True), random.getstate()))


class Interpreter:
    """Calls functions of one game. Leaving its block refuses any draw from Python's or NumPy's generator."""

    def __init__(self, game: Game, what: str) -> None:
        self._game, self._what = game, what

    def __enter__(self) -> "Interpreter":
        self._generators = _global_generators()
        return self

    def __exit__(self, error_type: type | None, *details: object) -> None:
        if error_type is None and _global_generators() != self._generators:
            raise own_randomness_error(self._game, self._what)

    def call(self, name: str, function: Any, *arguments: Any) -> Any:
        """Return the function's result, or `NOT_RUN` if it needs compiled code, as for wider integers."""
        try:
            with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
                return function(*arguments)
        except IndexError as error:
            place = traceback.extract_tb(error.__traceback__)[-1]
            raise UserError(
                f"in {self._game.id}, {name} uses an index that is out of range, in line {place.lineno} of "
                f"{place.name}: {error}. Compiled code checks no bounds, and would corrupt memory there."
            ) from error
        except (ArithmeticError, NotImplementedError):
            return NOT_RUN


def own_randomness_error(game: Game, what: str) -> UserError:
    return UserError(
        f"in {game.id}, {what} draws random numbers of its own, so seeds and replays would not repeat. Draw "
        "with dino_envs.below where a function gets a generator. Elsewhere, set state.chance and write "
        "resolve."
    )
