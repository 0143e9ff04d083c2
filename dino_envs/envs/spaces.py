"""A game's Gymnasium spaces, and the check of a single action."""

import operator
from typing import Any

import numpy as np
from gymnasium import spaces

from dino_envs.common.errors import UserError, brief
from dino_envs.engine.game import Game

ILLEGAL_MODES = ("raise", "forfeit")


def box(high: np.ndarray) -> spaces.Box:
    return spaces.Box(np.zeros(high.shape, np.int8), high.astype(np.int8), dtype=np.int8)


def observation_space(game: Game) -> spaces.Box:
    return box(game.layout.observation_high)


def mask_space(game: Game) -> spaces.Box:
    return box(np.ones(game.num_actions))


def masked_observation_space(game: Game) -> spaces.Dict:
    return spaces.Dict(observation=observation_space(game), action_mask=mask_space(game))


def action_space(game: Game) -> spaces.Discrete:
    return spaces.Discrete(game.num_actions)


def is_boolean(value: Any) -> bool:
    """Python's, NumPy's or torch's, all of which some versions take for an index."""
    return type(value) is not int and (
        isinstance(value, bool)
        or (not isinstance(value, np.integer) and "bool" in str(getattr(value, "dtype", "")))
    )


def checked_action(action: Any, actions: int) -> int:
    try:
        number = operator.index(action)
    except TypeError:
        number = -1
    if not 0 <= number < actions or is_boolean(action):
        raise UserError(f"an action must be an integer from 0 to {actions - 1}, not {brief(action)}")
    return number
