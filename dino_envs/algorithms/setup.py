"""What a config gives every algorithm, and the types of key that their sections share."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Annotated, Any

import numpy as np
import torch
from pydantic import BeforeValidator, Field

from dino_envs.agents.names import as_name
from dino_envs.agents.opponents import parse_opponents
from dino_envs.common.errors import UserError, brief
from dino_envs.common.imports import may_import
from dino_envs.common.limits import check_memory
from dino_envs.common.schema import Weight, as_number, listed
from dino_envs.engine.game import Game
from dino_envs.policies.architecture import Architecture
from dino_envs.policies.model import SELF, SNAPSHOTS
from dino_envs.policies.policy import Policy

MAX_ROLLOUT = 2**23  # steps of all games together


def _as_weights(value: Any) -> Any:
    """Read a config's opponents as a dict from names to weights."""
    if isinstance(value, Mapping):  # its weights may still be text, as in "0.5"
        value = {name: as_number(weight) for name, weight in value.items()}
    weights: dict[Any, float] = {}
    for name, weight in parse_opponents(value):
        if not isinstance(name := as_name(name), str):
            raise ValueError(f"should name agents, not {brief(name)}")
        name = name.lower() if is_own(name) else name
        weights[name] = weights.get(name, 0) + weight
    return weights


Schedule = Annotated[list[Weight], Field(min_length=1), BeforeValidator(listed)]
"""The type of a setting that changes during a run, for use in an algorithm's `Settings`.

A config gives one number, or a list of numbers that are spread evenly over the run and interpolated linearly.
The setting is always read as a list, and `Algorithm.scheduled` returns its current value.
"""

Opponents = Annotated[dict[str, Weight], BeforeValidator(_as_weights)]
"""The type of a setting that lists training opponents, for use in an algorithm's `Settings`.

A config gives one name, a list of names, or names with weights. The setting is always read as a dict from
names to weights, which `Algorithm.make_games` accepts.
"""


def mean_of(schedule: list[float], progress: float = 1.0) -> float:
    """Return a schedule's mean over a run, from its start up to `progress`."""
    moments = np.linspace(0, progress, 1001)
    return float(np.interp(moments, np.linspace(0, 1, len(schedule)), schedule).mean())


def is_own(opponent: str) -> bool:
    """Whether the name stands for the policy that is being trained, now or earlier."""
    return opponent.lower() in (SELF, SNAPSHOTS)


@dataclass(frozen=True)
class Variant:
    """One set of game options that a run trains on.

    Attributes:
        game: The game with those options.
        weight: The variant's share of the run's `num_envs`, relative to the other variants' weights.
        opponents: The variant's own opponents with their weights, or `None` for the algorithm's.
        num_envs: The number of games that play this variant. It is 0 until `Setup.by_board` sets it.
    """

    game: Game
    weight: float = 1.0
    opponents: Mapping[str, float] | None = None
    num_envs: int = 0


@dataclass(frozen=True)
class Setup:
    """The keys of a config that all algorithms share. An algorithm has them as `self.setup`.

    Attributes:
        game: The game, with the config's `options`.
        variants: The sets of options to train on. There is at least one, and each has a `game`, a `weight`
            and its own `opponents` or `None`.
        architecture: The network's class and arguments. `architecture.build(game)` makes a new network.
        steps: The number of the learner's decisions to train for.
        seed: The training seed.
        num_envs: The number of games that are played at once.
        learning_rate: The learning rate's schedule, as a list of numbers.
        symmetries: Whether to train under random symmetries of the game.
        device: The config's `device`, which may be `auto`. `Algorithm.device` is the device that was chosen.
        precision: `auto`, `float32` or `bfloat16`.
        threads: The number of CPU threads to use.
        start: The policy whose weights the network starts with, or `None`.
        games_device: Where the games are stepped: `cpu` or `cuda`.
    """

    game: Game
    variants: tuple[Variant, ...]
    architecture: Architecture
    steps: int
    seed: int
    num_envs: int
    learning_rate: list[float]
    symmetries: bool
    device: str
    precision: str
    threads: int
    start: Policy | None = None
    games_device: str = "cpu"

    @property
    def allow_imports(self) -> bool:
        """Whether this run may import code that its files name. Pass it on when you load a policy."""
        return may_import()

    def outline(self) -> torch.nn.Module:
        """Internal: build the network for inspection, without allocating its weights if possible."""
        outline = self.architecture.outline(self.game)
        return self.architecture.build(self.game, 0) if outline is None else outline

    def by_board(self) -> list["Setup"]:
        """Split the setup by size of board, since observations of different shapes cannot share a batch.

        Returns:
            One `Setup` for each shape of observation, with the variants of that shape and their part of
            `num_envs`.
        """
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
        """Share the rows among the variants: one for each, and the rest by weight."""
        weights = np.cumsum([0, *(variant.weight for variant in self.variants)])
        spare_rows = self.num_envs - len(self.variants)
        ends = np.round(weights / weights[-1] * spare_rows).astype(int)
        return (np.diff(ends) + 1).tolist()

    def largest_game(self) -> Game:
        """Internal: return the variant's game whose observations are largest."""
        return max((each.game for each in self.variants), key=lambda game: game.layout.observation_high.size)

    def check_minibatch_fits(self, rows: int, key: str) -> None:
        """Internal: refuse a step on `rows` decisions that exceeds the host's memory."""
        if self.device == "cpu" or not torch.cuda.is_available():
            needed = rows * self.architecture.activation_bytes(self.largest_game())
            check_memory(f"a step on {rows:,} decisions", needed, f"Lower {key}, or the network's size.")

    def check_rollout_fits(self, steps: int, key: str, copies: int) -> None:
        """Internal: refuse a rollout that exceeds the memory. `key` sets its `steps` in each game."""
        if self.num_envs * steps > MAX_ROLLOUT:
            raise UserError(f"'num_envs' times {key!r} should be at most {MAX_ROLLOUT:,}")
        game = self.largest_game()
        decision = (
            game.layout.observation_high.size + math.prod(game.layout.feature_shape) + game.num_actions + 100
        )
        check_memory("a rollout", copies * self.num_envs * steps * decision, f"Lower num_envs or {key}.")
