"""What a policy's values mean, and how a search reads them as shares of the win."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Literal

import numpy as np

from dino_envs.common.schema import AnyCase, Fraction, Schema
from dino_envs.engine.contract import MAX_PLAYERS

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
    """(N, 4): whether each seat is taken."""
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
