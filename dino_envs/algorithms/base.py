"""`Algorithm`: what every way of training a policy has in common."""

import contextlib
from collections.abc import Iterator, Mapping
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor, nn

from dino_envs.agents.scripts import RANDOM
from dino_envs.algorithms.attributes import AttributeKeeper
from dino_envs.algorithms.metrics import Metrics, averaged
from dino_envs.algorithms.optimizer_state import load_optimizer_state, optimizer_state, optimizer_state_in
from dino_envs.algorithms.setup import MAX_ROLLOUT, Opponents, Schedule, Setup, Variant, is_own
from dino_envs.algorithms.stored_games import as_arrays, as_tensors, board_key, check_shapes
from dino_envs.algorithms.troubles import DivergedError
from dino_envs.common.errors import UserError, brief
from dino_envs.common.registry import ALGORITHMS, versioned
from dino_envs.common.schema import Schema
from dino_envs.experience.games import TrainingGames
from dino_envs.experience.opponents import check_opponents_may_import
from dino_envs.experience.tables import Table
from dino_envs.policies.devices import find_device, seed_generators, uses_bfloat16
from dino_envs.policies.network_state import load_network_tensors, network_tensors
from dino_envs.policies.policy import Outputs, Policy
from dino_envs.policies.state_trees import flatten_state
from dino_envs.policies.tensor_files import Tensors, prefixed, under
from dino_envs.policies.values import SELF, ValueMeaning

# Subclasses have always imported all of these from here.
__all__ = [
    "MAX_ROLLOUT", "Algorithm", "DivergedError", "Metrics", "Opponents", "Schedule", "Setup", "Variant",
    "as_arrays", "as_tensors", "averaged", "board_key", "check_shapes", "checked_algorithm", "is_own",
    "register_algorithm",
]  # fmt: skip


class Algorithm:
    """A way to train a policy. A subclass writes `iterate`, and adds config keys by extending `Settings`.

    A checkpoint keeps its attributes: whatever has a `state_dict`, tensors, arrays and plain values, in lists
    and dicts too. It warns of any other, unless `not_saved` names it, or you extend `tensors` and `restore`.
    """

    section: ClassVar[str] = "algorithm_settings"  # the key of its section in a config
    needs: ClassVar[tuple[str, ...]] = ()  # optional modules, beyond torch
    not_saved: ClassVar[tuple[str, ...]] = (
        "settings", "setup", "steps", "generator", "device", "policy", "policies", "optimizers",
        "_keeper", "_latest",
    )  # fmt: skip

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
        self._keeper = AttributeKeeper(self)
        self.settings, self.setup = settings, setup
        self.steps = 0
        self.generator = np.random.default_rng([setup.seed, 0])
        self.device = find_device(setup.device)

        network = setup.architecture.build(setup.game, setup.seed).to(self.device)
        self.policy = Policy(setup.game, setup.architecture, network, self.value_meaning())
        self.policy.bfloat16 = uses_bfloat16(setup.precision, self.device)
        if setup.start is not None:
            _start_from(setup.start, self.policy)
        # By the shape of observations. All share the weights of `policy`.
        games = [board.game for board in setup.by_board()]
        self.policies = {game.observation_shape: self.policy.tied_to(game) for game in games}
        self.optimizers = self.make_optimizers()

    def __setattr__(self, name: str, value: Any) -> None:
        keeper = vars(self).get("_keeper")
        super().__setattr__(name, value if keeper is None else keeper.on_assignment(name, value))

    # What a subclass writes

    def iterate(self) -> Metrics:
        """Play, learn, add to `steps`, and return metrics by their full names, such as train/loss."""
        raise NotImplementedError

    def make_optimizers(self) -> list[torch.optim.Optimizer]:
        """The optimisers that `descend` steps, and whose learning rate follows the config's."""
        return []

    def value_meaning(self) -> ValueMeaning:
        """What the network's values are trained to mean, which its policy file keeps."""
        return ValueMeaning()

    def aids(self) -> dict[str, bool | None]:
        """Whether it trains with `hints`, `shaping` and `scripted_opponents`, for its policy's budget.

        What it leaves out is not known, and the leaderboard shows "?" for it.
        """
        return {}

    # What a subclass uses

    def aids_in_setup(self) -> dict[str, bool | None]:
        """`aids`, for an algorithm that has none but the rewards of its games and its `opponents`."""
        mixtures = self.opponents(self.settings, self.setup)
        met = [name for mixture in mixtures for name, weight in mixture.items() if weight]
        return {
            "hints": False,
            "shaping": any(variant.game.pay_points for variant in self.setup.variants),
            "scripted_opponents": any(not is_own(name) and versioned(name) != RANDOM for name in met),
        }

    @property
    def network(self) -> nn.Module:
        return self.policy.network

    def make_games(
        self, opponents: Any = SELF, board: Setup | None = None, **arguments: Any
    ) -> TrainingGames:
        """`TrainingGames` as the config describes them, against `opponents` unless a variant has its own.

        `arguments` go to the constructor. Variants of several sizes of board need games for each `board` of
        `setup.by_board()`: without one they are a `UserError`.
        """
        boards = self.setup.by_board() if board is None else [board]
        if len(boards) > 1:
            raise UserError(f"{type(self).__name__} plays on one size of board: give its variants the same")
        tables = [Table(each.game, each.num_envs, each.opponents or opponents) for each in boards[0].variants]
        for table in tables:  # their names may well have come from a config
            check_opponents_may_import(table.opponents, table.game, arguments.get("named_agents") or {})
        from_config = {
            # From 2**32 up, so that training never meets the deals of an everyday seed or of a track.
            "seed": int(self.generator.integers(2**32, 2**63)),
            "symmetries": self.setup.symmetries,
            "device": self._games_device(),
            "allow_imports": self.setup.allow_imports,
        }
        return TrainingGames(tables, **from_config | arguments)  # type: ignore[arg-type]

    def _games_device(self) -> str | torch.device:
        """On a GPU, they share the network's."""
        return self.device if self.setup.games_device == self.device.type else self.setup.games_device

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
        """The network's `logits` (B, A) and `values` (B, 4) for the `observation` of `minibatch`."""
        policy, features = self.policy_for(minibatch.observation), getattr(minibatch, "features", None)
        sequences = getattr(minibatch, "sequences", None)
        if sequences is None:
            return policy.outputs(minibatch.observation, features)
        return policy.unroll(minibatch.observation, features, *sequences)

    @property
    def progress(self) -> float:
        """The share of the run's steps that is done."""
        return min(self.steps / self.setup.steps, 1.0)

    def scheduled(self, schedule: Any) -> float:
        """The value of a `schedule` now."""
        return float(np.interp(self.progress, np.linspace(0, 1, len(schedule)), schedule))

    def set_learning_rate(self) -> float:
        """Give every optimiser the schedule's rate now, and return it."""
        learning_rate = self.scheduled(self.setup.learning_rate)
        for optimizer in self.optimizers:
            for group in optimizer.param_groups:
                group["lr"] = learning_rate
        return learning_rate

    def descend(self, loss: Tensor, max_grad_norm: float) -> None:
        """One step of every optimiser down `loss`, with the gradient clipped to `max_grad_norm`."""
        if not isinstance(loss, Tensor) or loss.numel() != 1 or not loss.requires_grad:
            raise UserError(f"loss should return one number with a gradient, then metrics, not {brief(loss)}")
        groups = [group for optimizer in self.optimizers for group in optimizer.param_groups]
        weights = [weight for group in groups for weight in group["params"]]
        for weight in weights:
            weight.grad = None
        loss.backward()
        nn.utils.clip_grad_norm_(weights, max_grad_norm, foreach=self.device.type in ("cpu", "cuda"))
        for optimizer in self.optimizers:
            optimizer.step()

    # What a run calls

    def reseed(self) -> None:
        """Each iteration draws from its seed and step alone, so a resumed run goes on as it would have."""
        self._keeper.note_initial_values()
        self.generator = np.random.default_rng([self.setup.seed, self.steps, 1])
        devices = {self.device, torch.device(self._games_device())}
        seed_generators(int(self.generator.integers(2**62)), devices)

    def tensors(self) -> Tensors:
        """All that a checkpoint keeps."""
        tensors = prefixed("network", network_tensors(self.network))
        for index, optimizer in enumerate(self.optimizers):
            tensors |= prefixed(f"optimizer/{index}", flatten_state(optimizer_state(optimizer)))
        return tensors | self._keeper.tensors()

    def restore(self, tensors: Tensors) -> None:
        """Undo `tensors`. A ValueError or KeyError says that they do not fit."""
        load_network_tensors(self.network, under("network", tensors))
        for index, optimizer in enumerate(self.optimizers):
            load_optimizer_state(optimizer, optimizer_state_in(under(f"optimizer/{index}", tensors)))
        self._keeper.restore(tensors)


class MinibatchAlgorithm(Algorithm):
    """One that learns by `loss` on minibatches. Inside `learn_from`, `outputs` runs the network only once."""

    not_saved: ClassVar[tuple[str, ...]] = ("_minibatch", "_outputs")
    _minibatch: Any = None
    _outputs: Outputs | None = None

    def loss(self, minibatch: Any) -> tuple[Tensor, Metrics]:
        raise NotImplementedError

    def learn_from(self, minibatch: Any, max_grad_norm: float) -> Metrics:
        """One step down the loss of `minibatch`. Return the loss's metrics, and the loss among them."""
        self._minibatch = minibatch
        try:
            loss, metrics = self.loss(minibatch)
        finally:
            self._minibatch = self._outputs = None
        self.descend(loss, max_grad_norm)
        return {"loss": loss.detach(), **metrics}

    def outputs(self, minibatch: Any) -> Outputs:
        """The network's `logits` (B, A) and `values` (B, 4) for `minibatch`, with their gradients."""
        names = ("observation", "features", "sequences")
        is_current = self._minibatch is not None and all(
            getattr(minibatch, name, None) is getattr(self._minibatch, name, None) for name in names
        )
        if not (is_current and torch.is_grad_enabled()):
            return super().outputs(minibatch)
        if self._outputs is None:
            self._outputs = super().outputs(minibatch)
        return self._outputs

    def descend(self, loss: Tensor, max_grad_norm: float) -> None:
        super().descend(loss, max_grad_norm)
        self._outputs = None  # they were of the weights before this step


def _start_from(source: Policy, policy: Policy) -> None:
    """A value head that was trained to mean something else starts afresh."""
    weights = network_tensors(source.network)
    if source.value.kind != policy.value.kind:
        for name, fresh in network_tensors(policy.network).items():
            if name.startswith(("value_head", "value_net")):
                weights[name] = fresh
    load_network_tensors(policy.network, weights)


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
