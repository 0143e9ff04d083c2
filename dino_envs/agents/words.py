"""Any game in words, with plain defaults for one that brings none."""

import textwrap
from collections.abc import Mapping

import numpy as np

from dino_envs.engine.contract import State, Words
from dino_envs.engine.game import Game


def words_of(game: Game) -> Words:
    return game.spec.words or Words(
        rules=lambda state: f"The game is {game.id}, which does not give its rules in words.",
        view=game.describe,
        changes=lambda before, after: [],
        narrate=lambda before, action, after: [game.action_name(before, action)],
    )


def moves_by_name(game: Game, state: State, mask: np.ndarray) -> dict[int, str]:
    """The name of each action that `mask` allows."""
    actions = np.flatnonzero(mask).tolist()
    if game.spec.action_name is None:
        return {action: f"action {action}" for action in actions}
    return {action: game.spec.action_name(state, action) for action in actions}


def lists_numbers(moves: Mapping[int, str]) -> bool:
    """Whether `listing` shows each move's number. Names of one word, such as cells, go without."""
    return len(moves) <= 1 or any(" " in name for name in moves.values())


def listing(moves: Mapping[int, str]) -> str:
    if lists_numbers(moves):
        return "Legal moves:\n" + "\n".join(f"  {action}: {name}" for action, name in moves.items())
    return textwrap.fill(f"Legal moves: {' '.join(moves.values())}", 80)
