"""A policy: a network, with the game that it plays and what its values mean."""

import contextlib
import copy
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from dino_envs.common.errors import UserError, brief, described, keywords, require, whole_number
from dino_envs.common.files import PathLike, as_path, check_writable, write_file
from dino_envs.common.replacing import holds_something, move_file_aside
from dino_envs.common.schema import parse
from dino_envs.common.trust import decides_trust
from dino_envs.engine.features import Features
from dino_envs.engine.game import Game
from dino_envs.policies.architecture import Architecture
from dino_envs.policies.champion_training import unstated_facts
from dino_envs.policies.devices import autocast, find_device, torch_threads
from dino_envs.policies.effort import noted_time
from dino_envs.policies.evaluation_mode import in_eval_mode, playing_copy
from dino_envs.policies.export_check import check_export
from dino_envs.policies.exporting import as_onnx
from dino_envs.policies.header import POLICY
from dino_envs.policies.inputs import features_for, network_inputs
from dino_envs.policies.loading import features_version, first_not_finite, read_policy
from dino_envs.policies.locating import find_policy_file
from dino_envs.policies.logits import for_softmax, masked, share_logits
from dino_envs.policies.model import FORBIDDEN, Model, Prediction, check_fits, checked_prediction
from dino_envs.policies.network_calls import Outputs, as_outputs
from dino_envs.policies.network_state import (
    MismatchError,
    load_network_tensors,
    network_tensors,
    share_weights,
)
from dino_envs.policies.networks.layers import Network
from dino_envs.policies.round_trip import LOADING_SEED, check_round_trip
from dino_envs.policies.state_trees import UnsavableError
from dino_envs.policies.tensor_files import Tensors, digest_of, write_tensors
from dino_envs.policies.values import ValueMeaning

__all__ = ["ROW_MULTIPLE", "Outputs", "Policy", "for_softmax", "masked", "share_logits"]

ROW_MULTIPLE = 16  # torch prepares its kernels anew for every batch size that it meets


class Policy(Model):
    """Make one with `build` or `load`. It works as an agent, and `network` is a plain torch module."""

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
        """What is known about its training, as its file keeps it. That lapses when the weights change."""
        facts, digest = self._facts
        return facts if facts and digest == self.digest() else {}

    @facts.setter
    def facts(self, facts: dict[str, Any]) -> None:
        self._facts = facts, self.digest()

    @property
    def num_parameters(self) -> int:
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
        """An untrained policy for the game `env_id`, whose options go in `options` or as keywords.

        `network` is a config's section, whose `kind` may also be a class. Its weights are drawn from `seed`,
        or else from torch's generator. Give `value="shares"` if you will train its values as logits of each
        seat's share of the win in self-play: a search calibrates any others.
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
        """Read a saved policy, a run folder, RUN@STEP, or with `env_id` a MaskablePPO .zip.

        It is for the options that it was trained with, unless others are given. A network that the file
        names as module:Name is imported only with `allow_imports`. A damaged file is a `UserError`.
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
        """The same weights for other options. Observations of another shape need a network that fits any."""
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
        """As `for_game`, but it holds the very same weights, so that training either trains both."""
        if game.observation_shape == self.game.observation_shape:
            return self
        other = self.for_game(game)
        share_weights(self.network, other.network)
        return other

    def save(self, path: PathLike) -> None:
        """Write a safetensors file to `path`, which then works as an agent's name and as `start_from`.

        Weights that are not finite, a network that the file would not bring back as it is, or a path that
        cannot be written, are a `UserError`.
        """
        if as_path(path).suffix.lower() in (".zip", ".onnx"):
            raise UserError(f"{path} would be taken for another kind of file: name it .safetensors")
        header = self._header()
        self.check_savable()
        write_tensors(path, self._tensors(), header)

    def check_savable(self) -> None:
        """Raise the `UserError` that `save` would, if a file could not bring this network back."""
        check_round_trip(self.network, self._tensors(), self.architecture, self.game)

    def export(self, path: PathLike) -> None:
        """Write an .onnx file to `path`, which plays as an agent without torch or the code of the network.

        The graph is first compared with the network, on one row and on several. A network that torch
        cannot export, or exports wrongly, is a `UserError`.
        """
        header = self._header()
        require("Exporting to ONNX", "onnx", "onnxscript")
        if as_path(path).suffix.lower() != ".onnx":
            raise UserError(f"an exported policy is known by its suffix: name it .onnx, not {path}")
        check_writable(path)
        try:
            traced, compared = playing_copy(self.network), playing_copy(self.network)
        except Exception as error:
            raise UserError(f"exporting needs a copy of the network: {described(error)}") from error
        content = as_onnx(traced, self.game, header)
        check_export(content, Policy(self.game, self.architecture, compared, self.value))
        if holds_something(as_path(path)) and as_path(path).read_bytes() != content:
            move_file_aside(as_path(path), "a different policy")
        write_file(path, content)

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
        network, weight = self._first_weight
        if network is not self.network:  # finding the weight takes longer than a small layer does
            weight = next(self.network.parameters(), torch.zeros(0))
            self._first_weight = self.network, weight
        return weight.device

    def first_not_finite(self) -> str | None:
        return first_not_finite(self.network)

    def digest(self) -> str:
        return digest_of(self._tensors(), self.architecture.section)

    def tensor(self, array: Any) -> Tensor:
        """The `array` as a tensor on the policy's device."""
        return torch.as_tensor(array, device=self.device)

    def __call__(self, observation: Any) -> tuple[Tensor, Tensor]:
        """Logits (N, A), not masked, and values (N, 4), with gradients, for an array or tensor (N, ...)."""
        if self.memory_size:
            raise UserError("a policy with memory is called as policy.outputs(observation, memory=...)")
        if isinstance(observation, Tensor):
            observation = observation.detach().cpu()
        outputs = self.outputs(self.tensor(self.game.checked_observations(observation)))
        return outputs.logits, outputs.values

    def outputs(
        self, observation: Tensor, features: Tensor | None = None, memory: Tensor | None = None
    ) -> Outputs:
        """As a call, on tensors that are on the policy's device. Pass `features` if you have kept them."""
        if self.feature_set and features is None:
            features = features_for(self.feature_set, observation)
        arguments, named = network_inputs(self.network, observation, features, memory)
        with autocast(observation.device, self.bfloat16):
            returned = self.network(*arguments, **named)
        outputs = as_outputs(returned, observation.shape[0])
        if isinstance(self.network, Network):
            return outputs
        # A user's network may mask actions itself, and 0 times minus infinity is NaN.
        return outputs._replace(logits=outputs.logits.clamp(min=FORBIDDEN))

    def unroll(
        self, observation: Tensor, features: Tensor | None, memory: Tensor, first: Tensor, widths: list[int]
    ) -> Outputs:
        """Run packed sequences: step 0 of the first `widths[0]` of them, then step 1, and so on.

        `memory` is each sequence's at its start, and is wiped wherever `first` is set.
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
        """The mover's expected reward, (N,), whichever kind the values are."""
        if self.value.kind == "return":
            return values[:, 0]
        own_share = share_logits(values, players).softmax(dim=1)[:, 0]
        return (own_share * players - 1) / (players - 1)

    @contextlib.contextmanager
    def evaluating(self) -> Iterator[None]:
        """Inside, the network is in eval mode and keeps no gradients."""
        with in_eval_mode(self.network), torch.no_grad():
            yield

    @contextlib.contextmanager
    def playing(self) -> Iterator[None]:
        # The last bits of a logit depend on the number of threads, and on a caller's autocast.
        with self.evaluating(), torch_threads(1), torch.autocast(self.device.type, enabled=False):
            yield

    def predict(self, observations: np.ndarray, memory: np.ndarray | None = None) -> Prediction:
        """Arrays without gradients for int8 `observations` (N, ...): logits (N, A) and values (N, 4).

        It runs in eval mode. A policy with memory takes its `memory` (N, memory_size), and returns the new
        memory as a third array. A NaN is a `UserError`.
        """
        rows = len(observations)
        if memory is None and rows % ROW_MULTIPLE:
            filler = observations[:1].repeat(-rows % ROW_MULTIPLE, axis=0)
            observations = np.concatenate([observations, filler])
        memory_tensor = None if memory is None else self.tensor(memory)
        # A search sets the mode once, which spares each of its calls a look at every layer.
        with self.evaluating() if self.network.training else torch.no_grad():
            outputs = self.outputs(self.tensor(observations), memory=memory_tensor)
        logits = outputs.logits[:rows].cpu().numpy()
        values = outputs.values[:rows].cpu().numpy()
        next_memory = None if outputs.memory is None else outputs.memory.cpu().numpy()
        return checked_prediction(logits, values, next_memory)
