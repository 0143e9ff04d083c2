"""What the single and the vector Gymnasium views share."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium import spaces

from dino_envs.common.errors import UserError, brief
from dino_envs.engine.game import Game
from dino_envs.envs.spaces import mask_space, observation_space


class ObservationFormat:
    """The tensor alone, or with two `keys` a dict of the tensor and the mask, as many libraries want."""

    def __init__(self, game: Game, keys: Sequence[str] | None) -> None:
        if keys is not None and not (
            isinstance(keys, list | tuple)
            and len(keys) == 2
            and all(isinstance(key, str) for key in keys)
            and keys[0] != keys[1]
        ):
            raise UserError(f"observation_keys takes two names, such as ('obs', 'mask'), not {brief(keys)}")
        self.keys = keys
        tensor = observation_space(game)
        self.space: spaces.Space = (
            spaces.Dict(dict(zip(keys, (tensor, mask_space(game))))) if keys else tensor
        )

    def __call__(self, observation: np.ndarray, mask: np.ndarray) -> Any:
        return dict(zip(self.keys, (observation, mask.copy()))) if self.keys else observation
