"""A policy apart from its network: the meaning of its values, its file's header, and what agents need of it.

Nothing here imports torch.
"""

import contextlib
import json
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple

import numpy as np

from dino_envs.common.errors import UserError
from dino_envs.common.formats import Content, Format
from dino_envs.common.schema import AnyCase, Fraction, Schema, Whole
from dino_envs.engine.contract import MAX_PLAYERS
from dino_envs.engine.features import Features
from dino_envs.engine.game import Game

SELF, SNAPSHOTS = "self", "snapshots"  # as opponents: the policy itself, now and earlier
# From values (N, 4) and the number of players (N,) to shares (N, 4), all by seat from the mover's.
Reading = Callable[[np.ndarray, np.ndarray], np.ndarray]


class ValueMeaning(Schema):
    """What a network's values were trained to predict, which decides how a search reads them.

    A search uses the values as they are only if they are undiscounted shares of the win in self-play. It
    first calibrates any other values.

    Attributes:
        kind: With `return`, the first value is the mover's expected return. With `shares`, the values are
            logits of each seat's share of the win.
        against: The names of the training opponents. It is empty if they are unknown.
        reward: The reward in training: `outcome`, `shaped` or `points`. It is `None` if unknown.
        gamma: The discount factor in training. It is `None` if unknown.
    """

    kind: Annotated[Literal["return", "shares"], AnyCase] = "return"
    against: tuple[str, ...] = ()
    reward: Literal["outcome", "shaped", "points"] | None = None
    gamma: Fraction | None = None

    @property
    def is_share_in_self_play(self) -> bool:
        return self.kind == "shares" and set(self.against) <= {SELF, SNAPSHOTS} and self.gamma in (None, 1)


def _seated(players: np.ndarray) -> np.ndarray:
    """Return whether each seat is taken, (N, 4)."""
    return np.arange(MAX_PLAYERS) < players[:, None]


# For each number of players, what to add to the seats' logits so that the empty ones get no share.
_ABSENT = np.where(_seated(np.arange(MAX_PLAYERS + 1)), 0, -np.inf).astype(np.float32)


def _rest_split_evenly(own: np.ndarray, players: np.ndarray) -> np.ndarray:
    shares = ((1 - own) / (players - 1))[:, None] * _seated(players)
    shares[:, 0] = own
    return shares.astype(np.float32)


def softmax_shares(values: np.ndarray, players: np.ndarray) -> np.ndarray:
    logits = values + _ABSENT[players]
    odds = np.exp(logits - np.maximum.reduce(logits, axis=1, keepdims=True))
    return (odds / np.add.reduce(odds, axis=1, keepdims=True)).astype(np.float32, copy=False)


def outcome_shares(values: np.ndarray, players: np.ndarray) -> np.ndarray:
    """The inverse of the outcome reward."""
    own_share = (values[:, 0] * (players - 1) + 1) / players
    return _rest_split_evenly(np.clip(own_share, 0, 1), players)


def stated_reading(meaning: ValueMeaning) -> Reading:
    return softmax_shares if meaning.kind == "shares" else outcome_shares


@dataclass(frozen=True)
class Calibration:
    """The mover's odds are exp(slope * value + offset) times those of each other seat."""

    slope: float
    offset: float

    def __call__(self, values: np.ndarray, players: np.ndarray) -> np.ndarray:
        log_odds = np.clip(self.slope * values[:, 0] + self.offset, -30, 30)
        own_share = 1 / (1 + (players - 1) * np.exp(-log_odds))
        return _rest_split_evenly(own_share, players)


HEADER_KEY = "dino-envs"  # in the metadata of a safetensors or ONNX file
UNSTATED_FEATURES = "unstated"  # in place of their version


def _from_format_1(old: Content) -> Content:
    """Format 1 had only our own networks, so it named no features. Of the values it gave only the kind."""
    training = {key: old[key] for key in ("steps", "seed") if key in old}
    return old | {"features": UNSTATED_FEATURES, "value": {"kind": old["values"]}, "training": training}


POLICY = Format("policy", upgrades=(_from_format_1,))


class Header(Schema):
    model_config = {"extra": "ignore"}
    env: str
    options: dict[str, Any]
    observation_shape: tuple[Whole, ...]
    network: dict[str, Any]
    features: str | None  # their version
    value: ValueMeaning
    training: dict[str, Any]
    parameters: Whole | None = None


def file_header(path: Path) -> dict[str, Any]:
    """The JSON in one of our safetensors files, read without its tensors. It is empty for another's file."""
    import safetensors

    try:
        with safetensors.safe_open(path, "np") as file:
            header = json.loads((file.metadata() or {}).get(HEADER_KEY, "{}"))
    except (safetensors.SafetensorError, OSError, ValueError) as error:
        raise UserError(f"{path} is damaged: {error}") from None
    return header if isinstance(header, dict) else {}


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
    """Check a network's outputs. A logit may be minus infinity, where the network masks an action."""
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
        """Return a context in which predictions are the same whatever the number of threads."""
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
