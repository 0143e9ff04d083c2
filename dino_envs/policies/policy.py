"""A policy: a network, with the game that it plays and what its values mean."""

import contextlib
import copy
import zipfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from dino_envs.common.errors import UserError, brief, keywords, whole_number
from dino_envs.common.files import PathLike, as_path
from dino_envs.common.schema import parse
from dino_envs.common.trust import decides_trust
from dino_envs.engine.contract import MAX_PLAYERS
from dino_envs.engine.features import Features
from dino_envs.engine.game import Game
from dino_envs.engine.registry import canonical_id
from dino_envs.policies.architecture import Architecture
from dino_envs.policies.devices import autocast, find_device, torch_threads
from dino_envs.policies.effort import noted_time
from dino_envs.policies.exporting import export_onnx
from dino_envs.policies.header import POLICY, Header
from dino_envs.policies.inputs import by_seat, features_for, network_inputs
from dino_envs.policies.locating import find_policy_file
from dino_envs.policies.model import Model, Prediction, check_fits, checked_prediction
from dino_envs.policies.networks.layers import Network
from dino_envs.policies.sb3_import import read_sb3_zip
from dino_envs.policies.tensor_files import Tensors, digest_of, first_mismatch, read_tensors, write_tensors
from dino_envs.policies.values import ValueMeaning

FORBIDDEN = -1e8  # added to the logit of an illegal action
VECTOR_WIDTH = 16
ROW_MULTIPLE = 16  # torch prepares its kernels anew for every batch size that it meets


def masked(logits: Tensor, masks: Tensor) -> Tensor:
    """By a sum, which unlike a fill costs nothing on the way back."""
    return torch.add(logits, 1 - masks, alpha=FORBIDDEN)


def for_softmax(logits: Tensor, masks: Tensor) -> Tensor:
    """Masked, and with illegal actions appended if there are so few that torch would not vectorise."""
    missing = VECTOR_WIDTH - logits.shape[1]
    logits = masked(logits, masks)
    return nn.functional.pad(logits, (0, missing), value=FORBIDDEN) if missing > 0 else logits


def share_logits(values: Tensor, players: Tensor) -> Tensor:
    """Values (N, 4) as logits over the seats that are taken."""
    return values.masked_fill(torch.arange(MAX_PLAYERS, device=values.device) >= players[:, None], FORBIDDEN)


class Outputs(NamedTuple):
    logits: Tensor  # (N, A), float32, not masked
    values: Tensor  # (N, 4), float32, by seat from the mover's
    memory: Tensor | None = None


class Policy(Model):
    """Make one with `build` or `load`. It works as an agent, and `network` is a plain torch module."""

    def __init__(
        self, game: Game, architecture: Architecture, network: nn.Module, value: ValueMeaning | None = None
    ) -> None:
        self.game, self.architecture, self.network = game, architecture, network
        self.value = value or ValueMeaning()
        self.feature_set: Features | None = getattr(network, "feature_set", None)
        self.memory_size = getattr(network, "memory_size", 0)
        self.bfloat16 = False
        self._first_weight: tuple[nn.Module | None, Tensor] = None, torch.zeros(0)
        self._facts: tuple[dict[str, Any], str] = {}, ""

    @property
    def facts(self) -> dict[str, Any]:
        """About its training, as its file keeps them. They lapse when the weights change."""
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
        return cls(game, architecture, architecture.build(game, seed).to(find_device(device)), meaning)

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
        file, options = find_policy_file(str(as_path(path))), keywords("options", options) | more_options
        if file is None:
            raise UserError(f"there is no saved policy or run folder {brief(str(path), 200)}")
        if file.suffix.lower() == ".onnx":
            raise UserError(f"{file} can play, but not be trained: give the policy that it was exported from")
        if file.suffix.lower() == ".zip" or (file.suffix != ".safetensors" and zipfile.is_zipfile(file)):
            if env_id is None:
                raise UserError(f"{file} does not say which game it plays: give the environment's id")
            game = Game(env_id, **options)
            section, weights = read_sb3_zip(file, game)
            return cls._of_weights(file, game, Architecture.of(section, str(file)), weights, device)
        weights, content = read_tensors(file, POLICY)
        header = parse(Header, content, f"{file} is damaged")
        env_id = canonical_id(header.env if env_id is None else env_id)
        game = Game(env_id, **(header.options if env_id == header.env else {}) | options)
        trained_on = header.env, header.options, header.observation_shape
        if env_id != header.env:
            check_fits(file, *trained_on, game)
        architecture = Architecture.of(header.network, str(file))
        try:
            policy = cls._of_weights(file, game, architecture, weights, device)
        except UserError:
            check_fits(file, *trained_on, game)  # the likelier cause
            raise
        if header.features not in (policy._features_version, "unstated"):
            now = policy._features_version
            raise UserError(
                f"{file} was trained on the features {header.features}, but its network asks for {now}"
            )
        policy.value, policy.facts = header.value, noted_time(file, policy.digest()) | header.training
        return policy

    @classmethod
    def _of_weights(
        cls, file: Path, game: Game, architecture: Architecture, weights: Tensors, device: str
    ) -> "Policy":
        def check_against(network: nn.Module | None) -> None:
            if network is not None and (mismatch := first_mismatch(weights, network.state_dict())):
                raise UserError(
                    f"{file} is damaged, or its network has changed since it was saved: {mismatch}"
                )

        check_against(architecture.outline(game))  # before any memory is taken on the file's word
        network = architecture.build(game, seed=0)
        check_against(network)
        network.load_state_dict(weights)
        policy = cls(game, architecture, network.to(find_device(device)))
        if broken := policy.first_not_finite():
            raise UserError(f"{file} holds weights that are not finite, in {broken}: its training diverged")
        return policy

    def for_game(self, game: Game, source: object = "the policy") -> "Policy":
        """The same weights for other options. Observations of another shape need a network that fits any."""
        if game.id == self.game.id and game.observation_shape == self.game.observation_shape:
            other = copy.copy(self)
            other.game = game
            return other
        weights = self.network.state_dict()
        network = self.architecture.build(game, seed=0) if game.id == self.game.id else None
        if network is None or first_mismatch(weights, network.state_dict()):
            check_fits(source, self.game.id, self.game.options, self.game.observation_shape, game)
        assert network is not None
        network.load_state_dict(weights)
        other = Policy(game, self.architecture, network.to(self.device), self.value)
        other.bfloat16, other._facts = self.bfloat16, self._facts
        return other

    def tied_to(self, game: Game) -> "Policy":
        """As `for_game`, but it holds the very same weights, so that training either trains both."""
        if game.observation_shape == self.game.observation_shape:
            return self
        other = self.for_game(game)
        for name, weight in self.network.state_dict(keep_vars=True).items():
            owner, _, attribute = name.rpartition(".")
            setattr(other.network.get_submodule(owner), attribute, weight)
        return other

    def save(self, path: PathLike) -> None:
        """Write a safetensors file to `path`, which then works as an agent's name and as `start_from`.

        Weights that are not finite, or a path that cannot be written, are a `UserError`.
        """
        if as_path(path).suffix.lower() in (".zip", ".onnx"):
            raise UserError(f"{path} would be taken for another kind of file: name it .safetensors")
        write_tensors(path, self.network.state_dict(), self._header())

    def export(self, path: PathLike) -> None:
        """Write an .onnx file to `path`, which plays as an agent without torch or the code of the network.

        A network that torch cannot export is a `UserError`.
        """
        export_onnx(self.network, self.game, self._header(), path)

    def _header(self) -> dict[str, Any]:
        if broken := self.first_not_finite():
            raise UserError(f"the policy is not saved, because {broken} holds weights that are not finite")
        return POLICY.stamped(
            env=self.game.id,
            options=self.game.parsed_options.model_dump(mode="json"),
            observation_shape=self.game.observation_shape,
            network=self.architecture.section,
            features=self._features_version,
            value=self.value.model_dump(mode="json"),
            training=self.facts,
            parameters=self.num_parameters,
        )

    @property
    def _features_version(self) -> str | None:
        return self.feature_set.version if self.feature_set else None

    @property
    def device(self) -> torch.device:
        if self._first_weight[0] is not self.network:  # finding it takes longer than a small layer does
            self._first_weight = self.network, next(self.network.parameters(), torch.zeros(0))
        return self._first_weight[1].device

    def first_not_finite(self) -> str | None:
        # A buffer may hold an infinity, as an attention mask does.
        weights = (name for name, weight in self.network.named_parameters() if not weight.isfinite().all())
        buffers = (name for name, buffer in self.network.named_buffers() if buffer.isnan().any())
        return next(weights, None) or next(buffers, None)

    def digest(self) -> str:
        return digest_of(self.network.state_dict(), self.architecture.section)

    def tensor(self, array: Any) -> Tensor:
        """The `array` as a tensor on the policy's device."""
        return torch.as_tensor(array, device=self.device)

    def __call__(self, observation: Any) -> tuple[Tensor, Tensor]:
        """Logits (N, A), not masked, and values (N, 4), with gradients, for an array or tensor (N, ...)."""
        if self.memory_size:
            raise UserError("a policy with memory is called as policy.outputs(observation, memory=...)")
        array = observation.detach().cpu() if isinstance(observation, Tensor) else observation
        return self.outputs(self.tensor(self.game.checked_observations(array)))[:2]

    def outputs(
        self, observation: Tensor, features: Tensor | None = None, memory: Tensor | None = None
    ) -> Outputs:
        """As a call, on tensors that are on the policy's device. Pass `features` if you have kept them."""
        if self.feature_set and features is None:
            features = features_for(self.feature_set, observation)
        arguments, named = network_inputs(self.network, observation, features, memory)
        with autocast(observation.device, self.bfloat16):
            logits, values, *after = self.network(*arguments, **named)
        if not isinstance(self.network, Network):  # it may mask actions itself, and 0 times infinity is NaN
            logits = logits.clamp(min=FORBIDDEN)
        return Outputs(logits.float(), by_seat(values.float()), after[0].float() if after else None)

    def unroll(
        self, observation: Tensor, features: Tensor | None, memory: Tensor, first: Tensor, widths: list[int]
    ) -> Outputs:
        """Run packed sequences: step 0 of the first `widths[0]` of them, then step 1, and so on.

        `memory` is each sequence's at its start, and is wiped wherever `first` is set.
        """
        if "unroll" in vars(type(self.network)):  # a quicker way of its own
            with autocast(observation.device, self.bfloat16):
                logits, values = self.network.unroll(observation, features, memory, first, widths)  # type: ignore[operator]
            return Outputs(logits.float(), by_seat(values.float()))
        steps: list[Any] = []
        parts: Any = [None] * len(widths) if features is None else features.split(widths)
        for seen, extra, wipe in zip(observation.split(widths), parts, first.split(widths)):
            steps.append(self.outputs(seen, extra, memory[: len(seen)] * ~wipe[:, None]))
            memory = steps[-1].memory
        return Outputs(torch.cat([step.logits for step in steps]), torch.cat([step.values for step in steps]))

    def own_return(self, values: Tensor, players: Tensor) -> Tensor:
        """The mover's expected reward, (N,), whichever kind the values are."""
        if self.value.kind == "return":
            return values[:, 0]
        return (share_logits(values, players).softmax(dim=1)[:, 0] * players - 1) / (players - 1)

    @contextlib.contextmanager
    def evaluating(self) -> Iterator[None]:
        """Without dropout or gradients."""
        training = [module for module in self.network.modules() if module.training]
        try:
            for module in training:
                module.training = False
            with torch.no_grad():
                yield
        finally:
            for module in training:
                module.training = True

    @contextlib.contextmanager
    def playing(self) -> Iterator[None]:
        # The last bits of a logit depend on the number of threads, and on a caller's autocast.
        with self.evaluating(), torch_threads(1), torch.autocast(self.device.type, enabled=False):
            yield

    @torch.no_grad()
    def predict(self, observations: np.ndarray, memory: np.ndarray | None = None) -> Prediction:
        """Arrays without gradients for int8 `observations` (N, ...): logits (N, A) and values (N, 4).

        A policy with memory takes its `memory` (N, memory_size), and gives the next third. A NaN is a
        `UserError`.
        """
        rows = len(observations)
        if memory is None and rows % ROW_MULTIPLE:
            filler = observations[:1].repeat(-rows % ROW_MULTIPLE, axis=0)
            observations = np.concatenate([observations, filler])
        outputs = self.outputs(
            self.tensor(observations), None, None if memory is None else self.tensor(memory)
        )
        logits, values = outputs.logits[:rows].cpu().numpy(), outputs.values[:rows].cpu().numpy()
        return checked_prediction(
            logits, values, None if outputs.memory is None else outputs.memory.cpu().numpy()
        )
