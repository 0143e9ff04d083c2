"""The schema of a training config. docs/training.md explains each key."""

from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from dino_envs.common.schema import AnyCase, Flag, Number, Schema, Whole
from dino_envs.engine.registry import canonical_id

SELF, SNAPSHOTS = "self", "snapshots"


def _listed(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


def _weighted(value: Any) -> Any:
    names = [value] if isinstance(value, str) else value
    if isinstance(names, list) and all(isinstance(name, str) for name in names):
        return {name: names.count(name) for name in names}
    return value


def _someone(weights: dict[str, float]) -> dict[str, float]:
    if not any(weights.values()):
        raise ValueError("should give some opponent a weight above 0")
    return weights


def _empty_if_none(value: Any) -> Any:
    return {} if value is None else value


Count = Annotated[Whole, Field(ge=1, le=10**12)]
Seed = Annotated[Whole, Field(ge=0, lt=2**32)]
Fraction = Annotated[Number, Field(ge=0, le=1)]
Positive = Annotated[Number, Field(gt=0)]
Weight = Annotated[Number, Field(ge=0)]
# One number, or several that are spread evenly over the run and joined by straight lines.
Schedule = Annotated[list[Weight], Field(min_length=1), BeforeValidator(_listed)]
Opponents = Annotated[dict[str, Weight], BeforeValidator(_weighted), AfterValidator(_someone)]
Section = BeforeValidator(_empty_if_none)


def scheduled(schedule: list[float], progress: float) -> float:
    return float(np.interp(progress, np.linspace(0, 1, len(schedule)), schedule))


class NetworkConfig(Schema):
    kind: Annotated[Literal["mlp", "conv"], AnyCase] = "mlp"
    width: Annotated[Whole, Field(ge=1, le=4096)] | None = None
    depth: Annotated[Whole, Field(ge=1, le=40)] = 2
    features: Flag = True
    memory: Annotated[Whole, Field(ge=0, le=4096)] = 0

    @property
    def units(self) -> int:
        return self.width or (256 if self.kind == "mlp" else 32)

    @model_validator(mode="after")
    def _memory_needs_an_mlp(self) -> Self:
        if self.memory and self.kind != "mlp":
            raise ValueError("memory needs kind: mlp")
        return self


class Variant(Schema):
    options: Annotated[dict[str, Any], Section] = {}
    weight: Positive = 1.0
    opponents: Opponents | None = None


class PpoConfig(Schema):
    opponents: Opponents = {"greedy": 1.0}
    rollout_steps: Annotated[Whole, Field(ge=16, le=100_000)] = 64
    batch_size: Annotated[Count, Field(ge=2)] = 1024
    epochs: Annotated[Whole, Field(ge=1, le=1000)] = 2
    gamma: Fraction = 1.0
    gae_lambda: Fraction = 0.9
    clip_range: Positive = 0.2
    entropy: Schedule = [0.01]
    value_weight: Weight = 0.5
    max_grad_norm: Positive = 0.5
    shaping: Schedule = [0.0]
    snapshot_every: Count = 500_000
    max_snapshots: Annotated[Whole, Field(ge=1, le=1000)] = 10


class AlphaZeroConfig(Schema):
    simulations: Annotated[
        list[Annotated[Whole, Field(ge=2, le=2000)]], Field(min_length=1), BeforeValidator(_listed)
    ] = [16]
    candidates: Annotated[Whole, Field(ge=2, le=256)] = 8
    rollout_steps: Annotated[Whole, Field(ge=2, le=10_000)] = 24
    guidance: Fraction = 1.0
    guidance_until: Annotated[Fraction, Field(gt=0)] = 0.1
    td_lambda: Fraction = 0.8
    buffer_size: Annotated[Whole, Field(ge=1, le=10**7)] = 100_000
    batch_size: Annotated[Count, Field(le=10**6)] = 256
    reuse: Annotated[Positive, Field(le=1000)] = 2.0
    value_weight: Weight = 1.0
    weight_decay: Weight = 0.01
    optimizer: Annotated[Literal["adam", "muon"], AnyCase] = "muon"


class EvaluationConfig(Schema):
    opponents: Annotated[list[str], BeforeValidator(_listed)] | None = None
    every: Count | None = None
    episodes: Annotated[Whole, Field(ge=1, le=10**6)] = 200
    final_episodes: Annotated[Whole, Field(ge=0, le=10**6)] = 1000


class Config(Schema):
    format: Literal[1] = 1
    env: Annotated[str, AfterValidator(canonical_id)]
    options: Annotated[dict[str, Any], Section] = {}
    variants: list[Variant] = []
    algorithm: Annotated[Literal["ppo", "alphazero"], AnyCase] = "ppo"
    steps: Count = 1_000_000
    seed: Seed = 0
    num_envs: Annotated[Whole, Field(ge=1, le=65_536)] = 256
    learning_rate: Schedule = [1e-3, 0.0]
    start_from: str | None = None
    symmetries: Flag = False
    network: Annotated[NetworkConfig, Section] = NetworkConfig()
    ppo: Annotated[PpoConfig, Section] = PpoConfig()
    alphazero: Annotated[AlphaZeroConfig, Section] = AlphaZeroConfig()
    evaluation: Annotated[EvaluationConfig, Section] = EvaluationConfig()
    device: Annotated[str, AnyCase] = "auto"
    precision: Annotated[Literal["auto", "float32", "bfloat16"], AnyCase] = "auto"
    threads: Annotated[Whole, Field(ge=1, le=256)] | None = None
    checkpoint_seconds: Weight = 60.0
    seeds: list[Seed] = []
    grid: Annotated[dict[str, Annotated[list[Any], Field(min_length=1)]], Section] = {}

    @model_validator(mode="after")
    def _parts_fit_together(self) -> Self:
        unused = "alphazero" if self.algorithm == "ppo" else "ppo"
        if getattr(self, unused) != type(getattr(self, unused))():
            raise ValueError(f"the section '{unused}' has no effect with algorithm: {self.algorithm}")
        if self.algorithm == "alphazero" and self.network.memory:
            raise ValueError("'network.memory' needs algorithm: ppo")
        if not any(self.learning_rate):
            raise ValueError("'learning_rate' should be greater than 0")
        if self.algorithm == "alphazero" and any(variant.opponents for variant in self.variants):
            raise ValueError("a variant's 'opponents' need algorithm: ppo")
        if len(set(self.seeds)) < len(self.seeds):
            raise ValueError("'seeds' lists a seed twice")
        if len(self.variants) > self.num_envs:
            raise ValueError("'num_envs' should be at least the number of variants")
        return self

    @property
    def opponent_mixes(self) -> list[dict[str, float]]:
        """PPO's opponents with their weights, for each variant."""
        return [variant.opponents or self.ppo.opponents for variant in self.variants or [Variant()]]

    @property
    def is_sweep(self) -> bool:
        return bool(self.seeds or self.grid)
