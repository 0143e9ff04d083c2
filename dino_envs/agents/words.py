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
    name = game.spec.action_name or (lambda state, action: f"action {action}")
    return {action: name(state, action) for action in np.flatnonzero(mask).tolist()}


def listing(moves: Mapping[int, str]) -> str:
    if all(" " not in name for name in moves.values()) and len(moves) > 1:
        return textwrap.fill(f"Legal moves: {' '.join(moves.values())}", 80)
    return "Legal moves:\n" + "\n".join(f"  {action}: {name}" for action, name in moves.items())
