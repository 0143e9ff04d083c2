"""What every algorithm is given, and what it has to do."""

import contextlib
import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Annotated, Any, ClassVar

import numpy as np
import torch
from pydantic import AfterValidator, BeforeValidator, Field
from torch import nn

from dino_envs.common.errors import UserError, brief
from dino_envs.common.limits import check_memory
from dino_envs.common.registry import ALGORITHMS
from dino_envs.common.schema import Schema, Weight, listed
from dino_envs.common.trust import may_import
from dino_envs.engine.game import Game
from dino_envs.policies.architecture import Architecture
from dino_envs.policies.devices import find_device, uses_bfloat16
from dino_envs.policies.policy import Outputs, Policy
from dino_envs.policies.tensor_files import Tensors, first_mismatch, numbered, prefixed, under
from dino_envs.policies.values import SELF, SNAPSHOTS, ValueMeaning

Metrics = dict[str, Any]  # numbers, or tensors of one number
MAX_ROLLOUT = 2**23  # steps of all games together


def _weighted(value: Any) -> Any:
    names = [value] if isinstance(value, str) else value
    if isinstance(names, list) and all(isinstance(name, str) for name in names):
        return {name: names.count(name) for name in names}
    return value


def _someone(weights: dict[str, float]) -> dict[str, float]:
    if not any(weights.values()):
        raise ValueError("should give some opponent a weight above 0")
    return weights


# One number, or several that are spread evenly over the run and joined by straight lines.
Schedule = Annotated[list[Weight], Field(min_length=1), BeforeValidator(listed)]
Opponents = Annotated[dict[str, Weight], BeforeValidator(_weighted), AfterValidator(_someone)]


def is_own(opponent: str) -> bool:
    return opponent.lower() in (SELF, SNAPSHOTS)


class DivergedError(UserError):
    def __init__(self) -> None:
        super().__init__("the loss or the network became NaN or infinite. Lower learning_rate.")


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

    def outline_attribute(self, name: str) -> Any:
        return getattr(
            self.architecture.outline(self.game) or self.architecture.build(self.game, 0), name, None
        )

    def by_board(self) -> list["Setup"]:
        """One for each shape of observation, with its variants and its part of `num_envs`."""
        weights = np.cumsum([0, *(variant.weight for variant in self.variants)])
        spare = self.num_envs - len(self.variants)
        bounds = np.round(weights / weights[-1] * spare).astype(int) + np.arange(len(weights))
        boards: dict[tuple[int, ...], list[Variant]] = {}
        for variant, count in zip(self.variants, np.diff(bounds).tolist()):
            boards.setdefault(variant.game.observation_shape, []).append(replace(variant, num_envs=count))
        return [
            replace(
                self,
                game=self.game if shape == self.game.observation_shape else variants[0].game,
                variants=tuple(variants),
                num_envs=sum(variant.num_envs for variant in variants),
            )
            for shape, variants in boards.items()
        ]

    def largest_board(self) -> "Setup":
        """With all the games, for limits on memory."""
        games = (variant.game for variant in self.variants)
        return replace(self, game=max(games, key=lambda game: game.layout.observation_high.size))

    def decision_bytes(self) -> int:
        """What a rollout keeps of one decision."""
        features = self.outline_attribute("feature_set")
        inputs = self.game.layout.observation_high.size + (math.prod(features.shape) if features else 0)
        return inputs + self.game.num_actions + 100

    def check_batch_fits(self, rows: int, key: str) -> None:
        """The network with its gradients and optimiser, and then a training step on `rows` decisions."""
        weights = 16 * self.architecture.weights(self.game)
        check_memory(f"training the network {self.architecture.kind}", weights, "Choose a smaller one.")
        if self.device == "cpu" or not torch.cuda.is_available():
            kept = rows * self.architecture.kept_bytes(self.game)
            check_memory(
                f"a step on {rows:,} decisions", weights + kept, f"Lower {key}, or the network's size."
            )


class Algorithm:
    """A way to train a policy. A subclass adds config keys by extending `Settings`.

    A checkpoint keeps every attribute that is a torch module, an optimiser or a tensor. For anything else,
    extend `tensors` and `restore`.
    """

    section: ClassVar[str] = "algorithm_settings"  # the key of its section in a config
    needs: ClassVar[tuple[str, ...]] = ()  # optional modules, beyond torch

    Settings: ClassVar[Any] = Schema

    @classmethod
    def own_network(cls, settings: Any) -> dict[str, Any] | None:
        """The `network` section, if the algorithm's settings decide it."""
        return None

    @classmethod
    def check(cls, settings: Any, setup: Setup) -> None:
        """Raise a `UserError` for what it cannot do, before any work starts."""

    @classmethod
    def opponents(cls, settings: Any, setup: Setup) -> list[Mapping[str, float]]:
        """For each variant, whom it plays against, with their weights."""
        return [{SELF: 1.0}] * len(setup.variants)

    def __init__(self, settings: Any, setup: Setup) -> None:
        self.settings, self.setup = settings, setup
        self.steps = 0
        self.generator = np.random.default_rng([setup.seed, 0])
        self.device = find_device(setup.device)
        network = setup.architecture.build(setup.game, setup.seed).to(self.device)
        self.policy = Policy(setup.game, setup.architecture, network, self.value_meaning())
        self.policy.bfloat16 = uses_bfloat16(setup.precision, self.device)
        if setup.start is not None:
            self._start_from(setup.start)
        # By the shape of observations. All share the weights of `policy`.
        self.policies = {
            each.game.observation_shape: self.policy.tied_to(each.game) for each in setup.by_board()
        }
        self.optimizers = self.make_optimizers()
        self._latest: tuple[torch.Tensor, Outputs] | None = None

    @property
    def network(self) -> nn.Module:
        return self.policy.network

    def policy_for(self, observation: Any) -> Policy:
        """The policy for the board of a batch of observations."""
        return self.policies[tuple(observation.shape[1:])]

    @contextlib.contextmanager
    def evaluating(self) -> Iterator[None]:
        """Without dropout or gradients, on every board."""
        with contextlib.ExitStack() as stack:
            for policy in self.policies.values():
                stack.enter_context(policy.evaluating())
            yield

    def outputs(self, minibatch: Any) -> Outputs:
        """The network's `logits` (B, A) and `values` (B, 4) now. Asking twice costs no second pass."""
        if self._latest is None or self._latest[0] is not minibatch.observation:
            policy, inputs = (
                self.policy_for(minibatch.observation),
                (minibatch.observation, minibatch.features),
            )
            sequences = getattr(minibatch, "sequences", None)
            outputs = policy.outputs(*inputs) if sequences is None else policy.unroll(*inputs, *sequences)
            self._latest = minibatch.observation, outputs
        return self._latest[1]

    def value_meaning(self) -> ValueMeaning:
        """What the network's values are trained to mean, which its policy file keeps."""
        return ValueMeaning()

    def make_optimizers(self) -> list[torch.optim.Optimizer]:
        """The optimisers that `descend` steps, and whose learning rate follows the config's."""
        return []

    def _start_from(self, source: Policy) -> None:
        """A value head that was trained to mean something else starts afresh."""
        weights = source.network.state_dict()
        if source.value.kind != self.policy.value.kind:
            weights = {
                name: weights[name] for name in weights if not name.startswith(("value_head", "value_net"))
            }
        self.network.load_state_dict(weights, strict=False)

    def reseed(self) -> None:
        """Each iteration draws from its seed and step alone, so a resumed run goes on as it would have."""
        self.generator = np.random.default_rng([self.setup.seed, self.steps, 1])
        torch.manual_seed(int(self.generator.integers(2**62)))

    @property
    def progress(self) -> float:
        """The share of the run's steps that is done."""
        return min(self.steps / self.setup.steps, 1.0)

    def scheduled(self, schedule: Any) -> float:
        """The value of a schedule now."""
        return float(np.interp(self.progress, np.linspace(0, 1, len(schedule)), schedule))

    def set_learning_rate(self) -> float:
        """Give every optimiser the schedule's rate now, and return it."""
        learning_rate = self.scheduled(self.setup.learning_rate)
        for optimizer in self.optimizers:
            for group in optimizer.param_groups:
                group["lr"] = learning_rate
        return learning_rate

    def iterate(self) -> Metrics:
        """Play, learn, add to `steps`, and return metrics by their full names, such as train/loss."""
        raise NotImplementedError

    def descend(self, loss: torch.Tensor, max_grad_norm: float) -> None:
        """One step of every optimiser."""
        if not isinstance(loss, torch.Tensor) or loss.numel() != 1 or not loss.requires_grad:
            raise UserError(f"loss should return one number with a gradient, then metrics, not {brief(loss)}")
        groups = (group for optimizer in self.optimizers for group in optimizer.param_groups)
        weights = [weight for group in groups for weight in group["params"]]
        for weight in weights:
            weight.grad = None
        loss.backward()
        nn.utils.clip_grad_norm_(weights, max_grad_norm, foreach=self.device.type != "mps")
        for optimizer in self.optimizers:
            optimizer.step()

    def _kept(self) -> dict[str, Any]:
        kinds = nn.Module | torch.optim.Optimizer | torch.Tensor
        attributes = {
            f"attribute/{name}": each for name, each in vars(self).items() if isinstance(each, kinds)
        }
        optimizers = {f"optimizer/{index}": each for index, each in enumerate(self.optimizers)}
        return {"network": self.network, **optimizers, **attributes}

    def tensors(self) -> Tensors:
        """All that a checkpoint keeps."""
        tensors: Tensors = {}
        for name, kept in self._kept().items():
            if isinstance(kept, torch.optim.Optimizer):
                for number, state in kept.state_dict()["state"].items():
                    held = {key: torch.as_tensor(value) for key, value in state.items() if value is not None}
                    tensors |= prefixed(f"{name}/{number}", held)
            else:
                tensors |= prefixed(name, kept.state_dict()) if isinstance(kept, nn.Module) else {name: kept}
        return tensors

    def restore(self, tensors: Tensors) -> None:
        """Undo `tensors`. A ValueError or KeyError says that they do not fit."""
        for name, kept in self._kept().items():
            if isinstance(kept, torch.optim.Optimizer):
                _restore_optimizer(kept, numbered(name, tensors))
            elif isinstance(kept, nn.Module):
                check_shapes(under(name, tensors), kept.state_dict())
                kept.load_state_dict(under(name, tensors))
            else:
                kept.data = tensors[name].to(kept.device)  # in place, since an optimiser may hold it


def check_shapes(found: Tensors, expected: Tensors) -> None:
    if mismatch := first_mismatch(found, expected):
        raise ValueError(mismatch)


def _restore_optimizer(optimizer: torch.optim.Optimizer, states: dict[int, Tensors]) -> None:
    """A fused step trusts the shapes of its state, and would write beyond one that is too small."""
    weights = [weight for group in optimizer.param_groups for weight in group["params"]]
    for number, state in states.items():
        moments = [state[key] for key in ("exp_avg", "exp_avg_sq", "momentum_buffer") if key in state]
        is_whole = not isinstance(optimizer, torch.optim.Adam) or (
            len(moments) == 2 and state["step"].ndim == 0
        )
        if (
            not 0 <= number < len(weights)
            or not is_whole
            or any(m.shape != weights[number].shape for m in moments)
        ):
            raise ValueError("its optimiser is for other weights")
    optimizer.load_state_dict({**optimizer.state_dict(), "state": states})


def averaged(rows: list[Metrics]) -> Metrics:
    """The mean of each metric as train/NAME. Tensors are read only now, so that a GPU need not wait."""
    means = {}
    for name in dict.fromkeys(name for row in rows for name in row):
        values = [row[name] for row in rows if name in row]
        try:
            numbers = [torch.as_tensor(value).detach().float().reshape(()) for value in values]
        except (TypeError, ValueError, RuntimeError):
            raise UserError(
                f"the metric {brief(name)} should be one number, not {brief(values[0])}"
            ) from None
        means[f"train/{name}"] = (
            torch.stack([number.to(numbers[0].device) for number in numbers]).mean().item()
        )
    return means


def as_tensors(arrays: Mapping[str, np.ndarray]) -> Tensors:
    return {name: torch.from_numpy(np.ascontiguousarray(array)) for name, array in arrays.items()}


def as_arrays(tensors: Tensors) -> dict[str, np.ndarray]:
    return {name: tensor.numpy() for name, tensor in tensors.items()}


def board_key(name: str, index: int) -> str:
    """Where a checkpoint keeps one board's arrays."""
    return f"{name}-{index}" if index else name


def checked_algorithm(found: Any, name: object) -> type[Algorithm]:
    if not (isinstance(found, type) and issubclass(found, Algorithm)):
        raise UserError(
            f"{name} should be a subclass of dino_envs.PPO, AlphaZero or Algorithm, not {brief(found)}"
        )
    for parent in found.__mro__[1:]:
        if issubclass(parent, Algorithm) and not issubclass(found.Settings, parent.Settings):
            raise UserError(f"{found.__name__}.Settings should be a subclass of {parent.__name__}.Settings")
    return found


def register_algorithm(name: str, algorithm: type[Algorithm]) -> None:
    """Let a config train with `algorithm`, a subclass of `PPO`, `AlphaZero` or `Algorithm`, by `name`.

    Any other class, or a name that is built in, is a `UserError`.
    """
    ALGORITHMS.register(name, checked_algorithm(algorithm, "an algorithm"))
