"""What a config gives every algorithm, and the types of key that their sections share."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Annotated, Any

import numpy as np
import torch
from pydantic import AfterValidator, BeforeValidator, Field

from dino_envs.common.limits import check_memory
from dino_envs.common.schema import Weight, listed
from dino_envs.common.trust import may_import
from dino_envs.engine.game import Game
from dino_envs.policies.architecture import Architecture
from dino_envs.policies.policy import Policy
from dino_envs.policies.values import SELF, SNAPSHOTS

MAX_ROLLOUT = 2**23  # steps of all games together


def _as_weights(value: Any) -> Any:
    """One name, or a list of names, stands for equal weights."""
    names = [value] if isinstance(value, str) else value
    if isinstance(names, list) and all(isinstance(name, str) for name in names):
        return {name: names.count(name) for name in names}
    return value


def _not_all_zero(weights: dict[str, float]) -> dict[str, float]:
    if not any(weights.values()):
        raise ValueError("should give some opponent a weight above 0")
    return weights


# One number, or several that are spread evenly over the run and joined by straight lines.
Schedule = Annotated[list[Weight], Field(min_length=1), BeforeValidator(listed)]
# A name, a list of names, or names with weights.
Opponents = Annotated[dict[str, Weight], BeforeValidator(_as_weights), AfterValidator(_not_all_zero)]


def is_own(opponent: str) -> bool:
    """Whether the name stands for the policy that is being trained, now or earlier."""
    return opponent.lower() in (SELF, SNAPSHOTS)


@dataclass(frozen=True)
class Variant:
    """One of the tables that share a run's games."""

    game: Game
    weight: float = 1.0
    opponents: Mapping[str, float] | None = None
    num_envs: int = 0  # set by `Setup.by_board`


@dataclass(frozen=True)
class Setup:
    """The keys of a config that every algorithm needs, resolved."""

    game: Game
    variants: tuple[Variant, ...]  # at least one
    architecture: Architecture
    steps: int
    seed: int
    num_envs: int
    learning_rate: list[float]
    symmetries: bool
    device: str
    precision: str
    threads: int
    start: Policy | None = None  # whose weights the network starts with
    games_device: str = "cpu"  # where the games are stepped: cpu or cuda

    @property
    def allow_imports(self) -> bool:
        """Whether this run may import what its files name. Pass it on when you load a policy."""
        return may_import()

    def outline(self) -> torch.nn.Module:
        """The network, without its weights if it can be built so."""
        outline = self.architecture.outline(self.game)
        return self.architecture.build(self.game, 0) if outline is None else outline

    def outline_attribute(self, name: str) -> Any:
        return getattr(self.outline(), name, None)

    def by_board(self) -> list["Setup"]:
        """One for each shape of observation, with its variants and its part of `num_envs`."""
        boards: dict[tuple[int, ...], list[Variant]] = {}
        for variant, rows in zip(self.variants, self._rows_of_each_variant()):
            boards.setdefault(variant.game.observation_shape, []).append(replace(variant, num_envs=rows))
        setups = []
        for shape, variants in boards.items():
            game = self.game if shape == self.game.observation_shape else variants[0].game
            rows = sum(variant.num_envs for variant in variants)
            setups.append(replace(self, game=game, variants=tuple(variants), num_envs=rows))
        return setups

    def _rows_of_each_variant(self) -> list[int]:
        """Each gets one row, and the rest are shared out by weight."""
        weights = np.cumsum([0, *(variant.weight for variant in self.variants)])
        spare_rows = self.num_envs - len(self.variants)
        ends = np.round(weights / weights[-1] * spare_rows).astype(int)
        return (np.diff(ends) + 1).tolist()

    def largest_board(self) -> "Setup":
        """With all the games, for limits on memory."""
        games = (variant.game for variant in self.variants)
        return replace(self, game=max(games, key=lambda game: game.layout.observation_high.size))

    def decision_bytes(self) -> int:
        """What a rollout keeps of one decision."""
        features = self.outline_attribute("feature_set")
        feature_bytes = math.prod(features.shape) if features else 0
        return self.game.layout.observation_high.size + feature_bytes + self.game.num_actions + 100

    def check_batch_fits(self, rows: int, key: str) -> None:
        """The network with its gradients and optimiser, and then a training step on `rows` decisions."""
        weights = 16 * self.architecture.weights(self.game)
        check_memory(f"training the network {self.architecture.kind}", weights, "Choose a smaller one.")
        if self.device == "cpu" or not torch.cuda.is_available():
            activations = rows * self.architecture.kept_bytes(self.game)
            mend = f"Lower {key}, or the network's size."
            check_memory(f"a step on {rows:,} decisions", weights + activations, mend)
