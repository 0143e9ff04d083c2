"""A policy: a network, with the game that it plays and what its values mean."""

import contextlib
import copy
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from dino_envs.common.errors import UserError, brief, described, keywords, require, whole_number
from dino_envs.common.files import PathLike, as_path, check_writable
from dino_envs.common.imports import decides_trust
from dino_envs.common.output import write_output
from dino_envs.common.schema import parse
from dino_envs.engine.features import Features
from dino_envs.engine.game import Game
from dino_envs.envs.torch_modes import with_float32_default
from dino_envs.policies.architecture import Architecture
from dino_envs.policies.devices import autocast, find_device
from dino_envs.policies.loading import (
    LOADING_SEED,
    check_round_trip,
    features_version,
    first_not_finite,
    read_policy,
)
from dino_envs.policies.model import (
    FORBIDDEN,
    POLICY,
    Model,
    Prediction,
    ValueMeaning,
    check_fits,
    checked_prediction,
)
from dino_envs.policies.network_calls import (
    Outputs,
    as_outputs,
    features_for,
    in_eval_mode,
    network_inputs,
    playing_copy,
    share_logits,
)
from dino_envs.policies.network_state import (
    MismatchError,
    load_network_tensors,
    network_tensors,
    share_weights,
)
from dino_envs.policies.networks.layers import Network, runs_in_parts
from dino_envs.policies.onnx_export import as_onnx, check_export
from dino_envs.policies.provenance import noted_time, unstated_facts
from dino_envs.policies.run_files import find_policy_file
from dino_envs.policies.state_trees import UnsavableError
from dino_envs.policies.tensor_files import Tensors, digest_of, write_tensors
from dino_envs.policies.threads import call_in_parts, cpu_threads

ROW_MULTIPLE = 16  # torch prepares its kernels anew for every batch size that it meets


class Policy(Model):
    """A network together with the game that it plays.

    Make a policy with `Policy.build` or `Policy.load`. It can be passed wherever an agent is expected, and
    `policy(observation)` returns its logits and values for a training loop of your own.

    Attributes:
        network: The network, which is a plain torch module.
        game: The game that the policy plays, with its options.
        architecture: The network's `kind` and `arguments`, from which it is rebuilt on loading.
        value: A `ValueMeaning` that says what the network's values predict.
        feature_set: The game's fixed features that the network takes, or `None`.
        memory_size: The size of the network's memory for one seat, or 0 if it has none.
        bfloat16: Whether the network runs under bfloat16 autocast. A run sets this from its `precision`.
    """

    def __init__(
        self, game: Game, architecture: Architecture, network: nn.Module, value: ValueMeaning | None = None
    ) -> None:
        self.game = game
        self.architecture = architecture
        self.network = network
        self.value = value or ValueMeaning()
        self.feature_set: Features | None = getattr(network, "feature_set", None)
        self.memory_size = getattr(network, "memory_size", 0)
        self.bfloat16 = False
        # A network, and the weight that tells its device.
        self._first_weight: tuple[nn.Module | None, Tensor] = None, torch.zeros(0)
        # The facts, and the digest of the weights for which they hold.
        self._facts: tuple[dict[str, Any], str] = {}, ""

    @property
    def facts(self) -> dict[str, Any]:
        """What is known about the policy's training, such as `total_steps`, as a dict.

        The policy's file keeps these facts. The dict is empty once the weights have changed.
        """
        facts, digest = self._facts
        return facts if facts and digest == self.digest() else {}

    @facts.setter
    def facts(self, facts: dict[str, Any]) -> None:
        self._facts = facts, self.digest()

    @property
    def num_parameters(self) -> int:
        """The number of parameters in the network."""
        return sum(weight.numel() for weight in self.network.parameters())

    def __repr__(self) -> str:
        return f"<policy for {self.game.id} with the network {self.architecture.section}>"

    @classmethod
    @decides_trust
    def build(
        cls,
        env_id: str,
        network: Any = None,
        *,
        seed: int | None = None,
        value: str = "return",
        device: str = "cpu",
        allow_imports: bool = True,
        options: Mapping[str, Any] | None = None,
        **more_options: Any,
    ) -> "Policy":
        """Create an untrained policy.

        Args:
            env_id: The game's id, such as `dominance-v0`.
            network: A dict like a config's `network` section, or only its `kind`. The kind is a name or a
                torch module's class. The default is `mlp`.
            seed: The seed of the initial weights. By default they are drawn from torch's global generator.
            value: What you will train the values to predict. `return` is the mover's expected return, which a
                search first calibrates. `shares` is the logits of each seat's share of the win in self-play.
            device: The torch device for the network, or `auto` for CUDA if it is available.
            allow_imports: Whether a kind that is written as `module:Name` may be imported.
            options: The game's options, as a dict.
            **more_options: The game's options, as keywords.

        Raises:
            UserError: If an argument is invalid, or the network cannot be built for this game.
        """
        game = Game(env_id, **keywords("options", options) | more_options)
        architecture = Architecture.of(network, "Policy.build")
        meaning = parse(ValueMeaning, {"kind": value}, "Policy.build", "value.")
        seed = None if seed is None else whole_number("seed", seed, 0, 2**64 - 1)
        network = architecture.build(game, seed)
        network.to(find_device(device))
        return cls(game, architecture, network, meaning)

    @classmethod
    @decides_trust
    def load(
        cls,
        path: PathLike,
        env_id: str | None = None,
        *,
        device: str = "cpu",
        allow_imports: bool = False,
        options: Mapping[str, Any] | None = None,
        **more_options: Any,
    ) -> "Policy":
        """Load a saved policy.

        Args:
            path: A policy's `.safetensors` file, a run folder, `RUN@STEP` for a policy that a run kept, or a
                MaskablePPO `.zip`.
            env_id: The game's id. It is needed only for a `.zip`, which does not name its game.
            device: The torch device for the network, or `auto` for CUDA if it is available.
            allow_imports: Whether a network that the file names as `module:Name` may be imported.
            options: Game options, as a dict, that replace those that the policy was trained with.
            **more_options: The same, as keywords.

        Raises:
            UserError: If the file is missing or damaged, does not fit the game, or needs an import that is
                not allowed.
        """
        file = find_policy_file(str(as_path(path)))
        if file is None:
            raise UserError(f"there is no saved policy or run folder {brief(str(path), 200)}")
        saved = read_policy(file, env_id, keywords("options", options) | more_options)
        saved.network.to(find_device(device))
        policy = cls(saved.game, saved.architecture, saved.network, saved.value)
        digest = policy.digest()
        policy._facts = noted_time(file, digest) | saved.training | unstated_facts(digest), digest
        return policy

    def for_game(self, game: Game, source: object = "the policy") -> "Policy":
        """Return a policy with the same weights for other options of the same game.

        If the observations keep their shape, the two policies share one network. Otherwise the weights are
        copied, which needs a network that fits any board, such as `lines`.

        Args:
            game: The game with the other options, from `dino_envs.game`.
            source: What an error message calls this policy.

        Raises:
            UserError: If the weights do not fit `game`.
        """
        trained_on = self.game.id, self.game.options, self.game.observation_shape
        if game.id != self.game.id:
            check_fits(source, *trained_on, game)
        if game.observation_shape == self.game.observation_shape:
            other = copy.copy(self)
            other.game = game
            return other
        network = self.architecture.build(game, LOADING_SEED)
        try:
            load_network_tensors(network, self._tensors())
        except MismatchError:
            check_fits(source, *trained_on, game)  # it raises, and names the options that matter
        network.to(self.device)
        other = Policy(game, self.architecture, network, self.value)
        other.bfloat16 = self.bfloat16
        other._facts = self._facts
        return other

    def tied_to(self, game: Game) -> "Policy":
        """Internal: like `for_game`, but always share the weights, so that training either trains both."""
        if game.observation_shape == self.game.observation_shape:
            return self
        other = self.for_game(game)
        share_weights(self.network, other.network)
        return other

    def save(self, path: PathLike) -> None:
        """Save the policy as a safetensors file, which then works as an agent's name and as `start_from`.

        Args:
            path: The file to write, usually ending in `.safetensors`. It must not end in `.zip` or `.onnx`.

        Raises:
            UserError: If a weight is NaN or infinite, if loading the file would not give the same network, or
                if the path cannot be written.
        """
        if as_path(path).suffix.lower() in (".zip", ".onnx"):
            raise UserError(f"{path} would be taken for another kind of file: name it .safetensors")
        self.check_savable()
        self.write(path)

    def write(self, path: PathLike) -> None:
        """Internal: save without `check_savable`, which a run calls only at its start and at its end."""
        write_tensors(path, self._tensors(), self._header())

    @with_float32_default
    def check_savable(self) -> None:
        """Check that saving and loading would give the same network, without writing a file.

        Raises:
            UserError: If `save` would refuse the network for that reason.
        """
        check_round_trip(self.network, self._tensors(), self.architecture, self.game)

    @with_float32_default
    def export(self, path: PathLike) -> None:
        """Export the policy to ONNX. The file plays as an agent without torch or the network's code.

        The exported graph is first compared with the network, on one observation and on several. A different
        file that is already at `path` is moved aside.

        Args:
            path: The file to write, which must end in `.onnx`.

        Raises:
            UserError: If torch cannot export the network, or the graph gives other outputs than the network.
        """
        header = self._header()
        require("Exporting to ONNX", "onnx", "onnxscript")
        if as_path(path).suffix.lower() != ".onnx":
            raise UserError(f"an exported policy is recognised by its suffix: name it .onnx, not {path}")
        check_writable(path)
        try:
            traced, compared = playing_copy(self.network), playing_copy(self.network)
        except Exception as error:
            raise UserError(
                f"exporting needs a copy of the network, but copying it failed: {described(error)}"
            ) from error
        content = as_onnx(traced, self.game, header)
        check_export(content, Policy(self.game, self.architecture, compared, self.value))
        write_output(path, content)

    def _tensors(self) -> Tensors:
        try:
            return network_tensors(self.network)
        except UnsavableError as error:
            raise UserError(
                f"the state of the network {self.architecture.kind} cannot be saved: {error}. It may hold "
                "tensors, arrays, numbers and text, in dicts, lists and tuples."
            ) from None

    def _header(self) -> dict[str, Any]:
        if broken := self.first_not_finite():
            raise UserError(f"the policy is not saved, because {broken} holds weights that are not finite")
        return POLICY.stamped(
            env=self.game.id,
            options=self.game.parsed_options.model_dump(mode="json"),
            observation_shape=self.game.observation_shape,
            network=self.architecture.section,
            features=features_version(self.feature_set),
            value=self.value.model_dump(mode="json"),
            training=self.facts,
            parameters=self.num_parameters,
        )

    @property
    def device(self) -> torch.device:
        """The torch device that holds the network's weights."""
        network, weight = self._first_weight
        if network is not self.network:  # finding the weight takes longer than a small layer does
            weight = next(self.network.parameters(), torch.zeros(0))
            self._first_weight = self.network, weight
        return weight.device

    def first_not_finite(self) -> str | None:
        """Internal: return the name of a weight that is NaN or infinite, if there is one."""
        return first_not_finite(self.network)

    def digest(self) -> str:
        """Return a SHA-256 digest, in hexadecimal, of the network's settings and current weights."""
        return digest_of(self._tensors(), self.architecture.section)

    def tensor(self, array: Any) -> Tensor:
        """Convert data to a tensor on the policy's device.

        Args:
            array: A NumPy array, a tensor, or anything else that `torch.as_tensor` accepts.
        """
        return torch.as_tensor(array, device=self.device)

    def __call__(self, observation: Any) -> tuple[Tensor, Tensor]:
        """Run the network on observations, with gradients.

        Args:
            observation: An array or a tensor of observations, `(N, ...)`, on any device.

        Returns:
            The unmasked logits, `(N, A)`, and the values, `(N, 4)`, starting with the mover's.

        Raises:
            UserError: If the observations do not fit the game, or if the network has memory. Use `outputs`
                for such a network.
        """
        if self.memory_size:
            raise UserError("a policy with memory is called as policy.outputs(observation, memory=...)")
        if isinstance(observation, Tensor):
            observation = observation.detach().cpu()
        outputs = self.outputs(self.tensor(self.game.checked_observations(observation)))
        return outputs.logits, outputs.values

    @with_float32_default
    def outputs(
        self, observation: Tensor, features: Tensor | None = None, memory: Tensor | None = None
    ) -> Outputs:
        """Run the network on tensors that are already on its device, without checking them.

        Args:
            observation: The observations, `(N, ...)` int8.
            features: The game's fixed features of those observations, if you have kept them. Otherwise they
                are computed on the CPU, for a network that takes them.
            memory: For a network with memory, the mover's memory, `(N, memory_size)` float32. Pass zeros at a
                seat's first decision.

        Returns:
            A named tuple of float32 tensors, with gradients: the unmasked `logits`, `(N, A)`; the `values`,
            `(N, 4)`, starting with the mover's; and the new `memory`, or `None`.
        """
        if self.feature_set and features is None:
            features = features_for(self.feature_set, observation)
        arguments, named = network_inputs(self.network, observation, features, memory)
        with autocast(observation.device, self.bfloat16):
            if runs_in_parts(type(self.network)):
                return as_outputs(call_in_parts(self.network, arguments, named), observation.shape[0])
            outputs = as_outputs(self.network(*arguments, **named), observation.shape[0])
        # A user's network may mask actions itself, and 0 times minus infinity is NaN.
        return outputs._replace(logits=outputs.logits.clamp(min=FORBIDDEN))

    @with_float32_default
    def unroll(
        self, observation: Tensor, features: Tensor | None, memory: Tensor, first: Tensor, widths: list[int]
    ) -> Outputs:
        """Run a network with memory over packed sequences of decisions.

        The sequences are sorted longest first. The B rows hold step 0 of every sequence, then step 1 of those
        that have one, and so on.

        Args:
            observation: The packed observations, `(B, ...)` int8.
            features: Their fixed features, or `None` if the network takes none.
            memory: Each sequence's memory before its first step, `(widths[0], memory_size)`.
            first: Whether each row is a seat's first decision of an episode, `(B,)` bool. The memory is reset
                to zeros there.
            widths: The number of sequences that are present at each step. The numbers add up to B.

        Returns:
            A named tuple with the unmasked `logits`, `(B, A)`, and the `values`, `(B, 4)`.
        """
        # Ours have a quicker way, which would skip the `forward` of a subclass.
        if isinstance(self.network, Network) and "unroll" in vars(type(self.network)):
            with autocast(observation.device, self.bfloat16):
                returned = self.network.unroll(observation, features, memory, first, widths)  # type: ignore[operator]
            return as_outputs(returned, observation.shape[0])
        logits, values = [], []
        start = 0
        for width in widths:
            rows = slice(start, start + width)
            remembered = memory[:width] * ~first[rows, None]
            step = self.outputs(observation[rows], None if features is None else features[rows], remembered)
            assert step.memory is not None
            memory = step.memory
            logits.append(step.logits)
            values.append(step.values)
            start += width
        return Outputs(torch.cat(logits), torch.cat(values))

    def own_return(self, values: Tensor, players: Tensor) -> Tensor:
        """Convert the network's values to the mover's expected return, whichever `value.kind` they have.

        Args:
            values: The values that the network returned, `(N, 4)`.
            players: The number of players in each row, `(N,)`.

        Returns:
            The mover's expected return, `(N,)`.
        """
        if self.value.kind == "return":
            return values[:, 0]
        own_share = share_logits(values, players).softmax(dim=1)[:, 0]
        return (own_share * players - 1) / (players - 1)

    @contextlib.contextmanager
    def evaluating(self) -> Iterator[None]:
        """Return a context in which the network is in eval mode and computes no gradients."""
        with in_eval_mode(self.network), torch.no_grad():
            yield

    @contextlib.contextmanager
    def playing(self) -> Iterator[None]:
        """Internal: like `evaluating`, but on one thread and outside any autocast, so that logits repeat."""
        # The last bits of a logit depend on the number of threads, and on a caller's autocast.
        with self.evaluating(), cpu_threads(1), torch.autocast(self.device.type, enabled=False):
            yield

    def predict(self, observations: np.ndarray, memory: np.ndarray | None = None) -> Prediction:
        """Run the network on NumPy arrays, in eval mode and without gradients.

        Args:
            observations: The observations, `(N, ...)` int8.
            memory: For a network with memory, the mover's memory, `(N, memory_size)` float32.

        Returns:
            A named tuple of float32 arrays: the unmasked `logits`, `(N, A)`; the `values`, `(N, 4)`, starting
            with the mover's; and the new `memory`, or `None`.

        Raises:
            UserError: If a logit or a value is NaN or plus infinity.
        """
        rows = len(observations)
        if memory is None and rows % ROW_MULTIPLE:
            filler = observations[:1].repeat(-rows % ROW_MULTIPLE, axis=0)
            observations = np.concatenate([observations, filler])
        memory_tensor = None if memory is None else self.tensor(memory)
        # A search sets the mode once, which spares each of its calls a look at every layer.
        with self.evaluating() if self.network.training else torch.no_grad():
            outputs = self.outputs(self.tensor(observations), memory=memory_tensor)
        # Contiguous, since a search would be compiled once more for each other layout.
        logits = outputs.logits[:rows].contiguous().cpu().numpy()
        values = outputs.values[:rows].contiguous().cpu().numpy()
        next_memory = None if outputs.memory is None else outputs.memory.cpu().numpy()
        return checked_prediction(logits, values, next_memory)
