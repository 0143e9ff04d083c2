"""`Algorithm`: what every way of training a policy has in common."""

import contextlib
import functools
from collections.abc import Iterator, Mapping
from typing import Any, ClassVar, Self

import numpy as np
import torch
from torch import Tensor, nn

from dino_envs.agents.scripts import RANDOM
from dino_envs.algorithms.metrics import Metrics
from dino_envs.algorithms.setup import Setup, is_own
from dino_envs.algorithms.state import InitialState, state_of
from dino_envs.algorithms.state_loading import load_state
from dino_envs.common.errors import UserError, brief
from dino_envs.common.registry import ALGORITHMS, versioned
from dino_envs.common.schema import Schema
from dino_envs.experience.games import TrainingGames
from dino_envs.experience.opponents import check_opponents_may_import, read_mixture
from dino_envs.experience.tables import Table
from dino_envs.policies.devices import find_device, seed_generators, uses_bfloat16
from dino_envs.policies.heads import value_head
from dino_envs.policies.model import SELF, ValueMeaning
from dino_envs.policies.network_calls import Outputs
from dino_envs.policies.network_state import load_network_tensors, network_tensors
from dino_envs.policies.policy import Policy


class Algorithm:
    """The base class of every training method that runs from a config.

    A subclass implements `iterate`, names its section of the config in `section`, and adds keys to that
    section by extending `Settings`. It then gets run folders, checkpoints, evaluation, sweeps and reports.

    A checkpoint keeps every attribute: data, random generators, anything with a `state_dict`, and the
    containers and plain objects that hold these. Optimisers, schedulers and modules must be made in
    `__init__`, but data, games, and copies of a module or a policy may be added at any time. Anything else,
    such as a function or an open file, is refused by name, unless `not_saved` lists it or your own
    `state_dict` returns it under its name.

    Args:
        settings: The algorithm's own section of the config, as an instance of `Settings`.
        setup: The keys of the config that all algorithms share.

    Attributes:
        section: A class attribute: the key of the algorithm's section in a config.
        Settings: A class attribute: the pydantic model of that section. It must be a subclass of the parent
            class's `Settings`.
        needs: A class attribute: the names of optional modules, besides torch, that must be installed.
        not_saved: A class attribute: the names of attributes that checkpoints should leave out. A subclass's
            names are added to those of its parents.
        settings: The algorithm's own section of the config.
        setup: The keys of the config that all algorithms share.
        policy: The `Policy` that is trained, saved and evaluated.
        device: The torch device of the network.
        steps: The number of decisions that the learner has made so far. `iterate` must increase it.
        generator: A NumPy random generator. It is reseeded from the seed and `steps` before each iteration,
            so a resumed run draws the same numbers as an unbroken one.
        optimizers: The optimisers that `make_optimizers` returned.
    """

    section: ClassVar[str] = "algorithm_settings"
    needs: ClassVar[tuple[str, ...]] = ()
    not_saved: ClassVar[tuple[str, ...]] = ("initial_state", "policies", "_scripted_in_games")

    Settings: ClassVar[Any] = Schema

    @classmethod
    def own_network(cls, settings: Any) -> dict[str, Any] | None:
        """Return the network, for an algorithm that configures it in its own section.

        Args:
            settings: The algorithm's own section of the config.

        Returns:
            A dict in the form of a config's `network` section. The default, `None`, leaves the choice to the
            config.
        """
        return None

    @classmethod
    def check(cls, settings: Any, setup: Setup) -> None:
        """Refuse a config that the algorithm cannot train, before any work starts.

        Args:
            settings: The algorithm's own section of the config.
            setup: The keys of the config that all algorithms share.

        Raises:
            UserError: An override should raise this, with a message that says what to change.
        """

    @classmethod
    def opponents(cls, settings: Any, setup: Setup) -> list[Mapping[str, float]]:
        """Return the training opponents, so that a run can check them before it starts.

        Args:
            settings: The algorithm's own section of the config.
            setup: The keys of the config that all algorithms share.

        Returns:
            For each of `setup.variants`, a dict from opponents' names to weights. The default is self-play.
        """
        return [{SELF: 1.0}] * len(setup.variants)

    @classmethod
    def simulations(cls, settings: Any) -> list[float]:
        """Return how many simulations a search makes for each step of training. A suite's budget counts them.

        Args:
            settings: The algorithm's own section of the config.

        Returns:
            A schedule, as a list of numbers. The default, `[0]`, is for a method that does not search.
        """
        return [0]

    def __init__(self, settings: Any, setup: Setup) -> None:
        self.settings, self.setup = settings, setup
        self.steps = 0
        self.generator = np.random.default_rng([setup.seed, 0])
        self.device = find_device(setup.device)
        self._scripted_in_games: set[bool | None] = set()  # of the opponents that `make_games` was given

        network = setup.architecture.build(setup.game, setup.seed).to(self.device)
        self.policy = Policy(setup.game, setup.architecture, network, self.value_meaning())
        self.policy.bfloat16 = uses_bfloat16(setup.precision, self.device)
        if setup.start is not None:
            _start_from(setup.start, self.policy)
        # By the shape of observations. All share the weights of `policy`.
        games = [board.game for board in setup.by_board()]
        self.policies = {game.observation_shape: self.policy.tied_to(game) for game in games}
        self.optimizers = self.make_optimizers()

    # What a subclass writes

    def iterate(self) -> Metrics:
        """Run one iteration of training: play, learn, and add the number of decisions to `steps`.

        Returns:
            The metrics to log, by their full names, such as `train/loss`. A name without a slash is logged as
            `train/NAME`.
        """
        raise NotImplementedError

    def make_optimizers(self) -> list[torch.optim.Optimizer]:
        """Create the optimisers. `Algorithm.__init__` calls this once the network exists.

        Returns:
            The optimisers that `descend` steps and `set_learning_rate` adjusts. The default is none.
        """
        return []

    def value_meaning(self) -> ValueMeaning:
        """Describe what the network's values are trained to predict.

        Returns:
            A `ValueMeaning`, which is saved in the policy's file. The default is the mover's expected return.
        """
        return ValueMeaning()

    def aids(self) -> dict[str, bool | None]:
        """Declare which aids the training uses, for the policy's budget on the leaderboard.

        Returns:
            A dict with any of three Boolean keys: `hints` (a search used the game's hand-made hints and
            playouts), `shaping` (the reward was more than the outcome) and `scripted_opponents` (the learner
            met ready-made agents other than `random`). A key that is missing or `None` is unknown, and the
            leaderboard shows "?" for it.
        """
        return {}

    # What a subclass uses

    def aids_in_setup(self) -> dict[str, bool | None]:
        """Work out the aids from the game's `reward` option, from `opponents` and from calls of `make_games`.

        Returns:
            A dict that `aids` can return, if the algorithm adds no hints or shaping of its own.
        """
        mixtures = self.opponents(self.settings, self.setup)
        scripted = {_is_scripted(name) for mixture in mixtures for name, weight in mixture.items() if weight}
        scripted |= self._scripted_in_games
        return {
            "hints": False,
            "shaping": any(variant.game.pay_points for variant in self.setup.variants),
            "scripted_opponents": any(scripted) or (None if None in scripted else False),
        }

    @property
    def network(self) -> nn.Module:
        """The torch module that is trained, which is `policy.network`."""
        return self.policy.network

    def make_games(
        self, opponents: Any = SELF, board: Setup | None = None, **arguments: Any
    ) -> TrainingGames:
        """Create `TrainingGames` as the config describes them.

        The games take the config's game, variants, `num_envs`, `symmetries`, `threads` and `games_device`,
        and a seed that no evaluation uses.

        Args:
            opponents: The opponents, in any form that `TrainingGames` accepts. A variant that has opponents
                of its own keeps them.
            board: One element of `setup.by_board()`. It is needed only if the variants have several sizes of
                board, since each size needs games of its own.
            **arguments: Further arguments of `TrainingGames`, such as `transitions=True`.

        Returns:
            The games. Call their `reset` before the first step.

        Raises:
            UserError: If the variants have several sizes of board, and `board` is not given.
        """
        boards = self.setup.by_board() if board is None else [board]
        if len(boards) > 1:
            raise UserError(
                f"{type(self).__name__} plays on one size of board, but 'variants' has several. Give every "
                "variant the same size, or call make_games once for each board of setup.by_board()."
            )
        tables = [Table(each.game, each.num_envs, each.opponents or opponents) for each in boards[0].variants]
        named_agents = arguments.get("named_agents") or {}
        for table in tables:  # their names may well have come from a config
            check_opponents_may_import(table.opponents, table.game, named_agents)
            for choice in read_mixture(table.opponents, named_agents):
                self._scripted_in_games.add(_is_scripted(choice.name, choice.agent))
        from_config = {
            # From 2**32 up, so that training never meets the deals of an everyday seed or of a track.
            "seed": int(self.generator.integers(2**32, 2**63)),
            "symmetries": self.setup.symmetries,
            "device": self._games_device(),
            "threads": self.setup.threads,
            "allow_imports": self.setup.allow_imports,
        }
        return TrainingGames(tables, **from_config | arguments)  # type: ignore[arg-type]

    def _games_device(self) -> str | torch.device:
        """Return the device for the games. On a GPU it is the network's own."""
        return self.device if self.setup.games_device == self.device.type else self.setup.games_device

    def policy_for(self, observation: Any) -> Policy:
        """Return the policy for a batch's size of board, when the variants have several sizes.

        Args:
            observation: Observations, `(N, ...)`. Only their shape is read.

        Returns:
            A `Policy` that shares its weights with `policy`.
        """
        return self.policies[tuple(observation.shape[1:])]

    @contextlib.contextmanager
    def evaluating(self) -> Iterator[None]:
        """Return a context in which the network is in eval mode and computes no gradients."""
        with contextlib.ExitStack() as stack:
            for policy in self.policies.values():
                stack.enter_context(policy.evaluating())
            yield

    def outputs(self, minibatch: Any) -> Outputs:
        """Run the network on a minibatch.

        Args:
            minibatch: Any object with an `observation` tensor, `(B, ...)`, on the network's device. Its
                `features` and `sequences` are used too, if it has them.

        Returns:
            A named tuple with the unmasked `logits`, `(B, A)`, and the `values`, `(B, 4)`.
        """
        policy, features = self.policy_for(minibatch.observation), getattr(minibatch, "features", None)
        sequences = getattr(minibatch, "sequences", None)
        if sequences is None:
            return policy.outputs(minibatch.observation, features)
        return policy.unroll(minibatch.observation, features, *sequences)

    @property
    def progress(self) -> float:
        """The fraction of the run's steps that has been trained, from 0 to 1."""
        return min(self.steps / self.setup.steps, 1.0)

    def scheduled(self, schedule: Any) -> float:
        """Return the current value of a schedule.

        Args:
            schedule: A list of numbers, such as a setting of type `Schedule`. They are spread evenly over the
                run, and interpolated linearly.
        """
        return float(np.interp(self.progress, np.linspace(0, 1, len(schedule)), schedule))

    def set_learning_rate(self) -> float:
        """Set every optimiser's learning rate from the config's schedule, and return that rate."""
        learning_rate = self.scheduled(self.setup.learning_rate)
        for optimizer in self.optimizers:
            for group in optimizer.param_groups:
                group["lr"] = learning_rate
        return learning_rate

    def descend(self, loss: Tensor, max_grad_norm: float) -> None:
        """Take one gradient step: backpropagate the loss, clip the gradient and step every optimiser.

        Args:
            loss: A scalar tensor that requires a gradient.
            max_grad_norm: The norm to which the gradient is clipped.

        Raises:
            UserError: If `loss` is not a scalar tensor that requires a gradient.
        """
        if not isinstance(loss, Tensor) or loss.numel() != 1 or not loss.requires_grad:
            raise UserError(
                f"loss should return one number with a gradient (a scalar tensor), then metrics, "
                f"not {brief(loss)}"
            )
        groups = [group for optimizer in self.optimizers for group in optimizer.param_groups]
        weights = [weight for group in groups for weight in group["params"]]
        for weight in weights:
            weight.grad = None
        loss.backward()
        nn.utils.clip_grad_norm_(weights, max_grad_norm, foreach=self.device.type in ("cpu", "cuda"))
        for optimizer in self.optimizers:
            optimizer.step()

    # What a run calls

    @classmethod
    def started(cls, settings: Any, setup: Setup) -> Self:
        """Internal: construct the algorithm, and note what its `__init__` made."""
        algorithm = cls(settings, setup)
        algorithm.initial_state = InitialState(algorithm)
        return algorithm

    @functools.cached_property
    def initial_state(self) -> InitialState:
        """Internal: the attributes as `__init__` left them. Outside a run, as they were at first use."""
        return InitialState(self)

    def reseed(self) -> None:
        """Internal: reseed the generators from the seed and `steps`, so that a resumed run repeats."""
        self.generator = np.random.default_rng([self.setup.seed, self.steps, 1])
        devices = {self.device, torch.device(self._games_device())}
        seed_generators(int(self.generator.integers(2**62)), devices)

    def state_dict(self) -> dict[str, Any]:
        """Return what a checkpoint keeps, with an entry for each attribute.

        To save an attribute yourself, return `super().state_dict() | {NAME: data}` and extend
        `load_state_dict`. The data may be tensors, arrays, numbers and text, in lists, tuples and dicts.
        """
        return state_of(self, self.initial_state)

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Load a checkpoint into an algorithm that has just been constructed.

        Args:
            state: What `state_dict` returned. The entries that a subclass added or replaced are left to it.

        Raises:
            ValueError: If the state does not fit this algorithm.
        """
        load_state(self, self.initial_state, state)


class MinibatchAlgorithm(Algorithm):
    """An algorithm that learns by minimising `loss` on minibatches."""

    _minibatch: Any = None
    _outputs: Outputs | None = None

    def loss(self, minibatch: Any) -> tuple[Tensor, Metrics]:
        raise NotImplementedError

    def learn_from(self, minibatch: Any, max_grad_norm: float) -> Metrics:
        """Take one gradient step on the `loss` of a minibatch.

        Args:
            minibatch: The minibatch to pass to `loss`.
            max_grad_norm: The norm to which the gradient is clipped.

        Returns:
            The metrics that `loss` returned, with the loss itself under the name `loss`.
        """
        self._minibatch = minibatch
        try:
            loss, metrics = self.loss(minibatch)
        finally:
            self._minibatch = self._outputs = None
        self.descend(loss, max_grad_norm)
        return {"loss": loss.detach(), **metrics}

    def outputs(self, minibatch: Any) -> Outputs:
        """Run the network on a minibatch, with gradients.

        Inside `loss`, repeated calls for the current minibatch share one forward pass.

        Args:
            minibatch: The minibatch that `loss` was given, or another of the same form.

        Returns:
            A named tuple with the unmasked `logits`, `(B, A)`, and the `values`, `(B, 4)`.
        """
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
    """Copy the weights of `source`. A value head that was trained to mean something else starts afresh."""
    head = value_head(policy.network, policy.game) if source.value.kind != policy.value.kind else []
    fresh = [weight.detach().clone() for weight in head]
    load_network_tensors(policy.network, network_tensors(source.network))
    for weight, values in zip(head, fresh):
        weight.data.copy_(values)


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
    """Register a training method, so that a config can choose it with `algorithm: NAME`.

    A registered name needs no `--allow-imports`.

    Args:
        name: A name in lower case, such as `my-idea-v0`. A name without a version means `-v0`.
        algorithm: A subclass of `PPO`, `AlphaZero` or `Algorithm`.

    Raises:
        UserError: If the name is malformed or built in, or if `algorithm` is not such a subclass.
    """
    ALGORITHMS.register(name, checked_algorithm(algorithm, "an algorithm"))


def _is_scripted(name: str, agent: Any = None) -> bool | None:
    """Whether an opponent counts as an aid. An agent object may be a copy of the learner, so is unknown."""
    if is_own(name):
        return False
    return versioned(name) != RANDOM if agent is None else None
