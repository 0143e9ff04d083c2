"""What an agent needs of a policy, whatever runs its network. Nothing here imports torch."""

import contextlib
from typing import Any, NamedTuple

import numpy as np

from dino_envs.common.errors import UserError
from dino_envs.engine.features import Features
from dino_envs.engine.game import Game
from dino_envs.policies.values import ValueMeaning

FORBIDDEN = -1e8  # added to the logit of an illegal action


class Prediction(NamedTuple):
    """A network's outputs for N observations, as NumPy arrays.

    Attributes:
        logits: The actions' logits, not masked, `(N, A)` float32.
        values: The values by seat, starting with the mover's, `(N, 4)` float32. If the network returns only
            the mover's value, the other columns are zeros.
        memory: The memory after this decision, `(N, memory_size)`, or `None` for a network without memory.
    """

    logits: np.ndarray
    values: np.ndarray
    memory: np.ndarray | None = None


class NotFiniteError(UserError):
    def __init__(self) -> None:
        super().__init__("the network's output is NaN or infinite")


def checked_prediction(
    logits: np.ndarray, values: np.ndarray, memory: np.ndarray | None = None
) -> Prediction:
    """A logit may be minus infinity, where a network masks an action itself."""
    for output in (logits, values):
        if not output.max(initial=0) < np.inf:  # a NaN anywhere makes the maximum NaN, which is not less
            raise NotFiniteError
    return Prediction(logits, values, memory)


class Model:
    """A `Policy`, which torch runs, or an `OnnxPolicy`."""

    game: Game
    value: ValueMeaning
    feature_set: Features | None = None
    memory_size: int = 0

    @property
    def facts(self) -> dict[str, Any]:
        """What is known about its training, such as its `total_steps`."""
        return {}

    @property
    def num_parameters(self) -> int | None:
        return None

    def predict(self, observations: np.ndarray, memory: np.ndarray | None = None) -> Prediction:
        raise NotImplementedError

    def first_not_finite(self) -> str | None:
        """The name of a weight that is NaN or infinite, if there is one."""
        return None

    def digest(self) -> str:
        """A SHA-256 of the network and its weights as they are now."""
        raise NotImplementedError

    def playing(self) -> contextlib.AbstractContextManager[Any]:
        """Inside, predictions are the same whatever the number of threads."""
        return contextlib.nullcontext()

    def for_game(self, game: Game, source: object = "the policy") -> "Model":
        """The same weights for other options. If they do not fit, the error calls the policy `source`."""
        raise NotImplementedError


def check_fits(
    source: object, env_id: str, options: dict[str, Any], shape: tuple[int, ...], game: Game
) -> None:
    """Refuse `game` for a policy that was trained on `env_id` with `options`, and reads that `shape`."""
    if env_id != game.id:
        raise UserError(f"{source} is a policy for {env_id}, and does not fit {game.id}")
    if shape == game.observation_shape:
        return
    culprits = []
    for key, value in options.items():
        as_trained = Game(game.id, **game.variants[0] | {key: value})
        if as_trained.observation_shape != game.observation_shape:
            culprits.append(f"{key}={value}")
    raise UserError(
        f"{source} does not fit these options: it reads observations of shape {shape}, "
        f"not {game.observation_shape}. It was trained with {', '.join(culprits)}."
    )
