"""What the Gymnasium and Stable-Baselines3 views share."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium import spaces

from dino_envs.common.errors import UserError, brief
from dino_envs.engine.game import Game
from dino_envs.envs.spaces import mask_space, observation_space
from dino_envs.solo.batch import SoloBatch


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


class SoloView:
    """What the single-seat environments share. `opponent` reads and swaps who plays the other seats."""

    solo: SoloBatch

    @property
    def variant(self) -> np.ndarray:
        """What each running episode has drawn, as an index into `solo.game.variants`."""
        return self.solo.batch.variant

    @property
    def opponent(self) -> Any:
        return self.solo.opponent

    @opponent.setter
    def opponent(self, opponent: Any) -> None:
        self.solo.swap_opponent(opponent)


def replayable_seed(env: Any, seed: int | None) -> int | None:
    """Return the seed of a reset. For a first one without any, it is Gymnasium's `np_random_seed`."""
    if seed is not None or env.solo.batch.is_reset:
        return seed
    # It reports -1 if the caller has set `np_random` to a generator of their own.
    return env.np_random_seed if env.np_random_seed >= 0 else int(env.np_random.integers(2**62))


def check_settable(name: Any) -> None:
    if name != "opponent":
        raise UserError(
            f"only 'opponent' can be set on running games. To change {brief(name)}, make a new environment."
        )
