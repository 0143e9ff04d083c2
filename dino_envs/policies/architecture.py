"""A config's `network` section: which class, with which arguments."""

import contextlib
import copy
import inspect
import json
from dataclasses import dataclass, field
from typing import Any

import torch
from pydantic import BaseModel
from torch import Tensor, nn

from dino_envs.common.errors import UserError, brief, described, keywords, suggestion
from dino_envs.common.limits import check_memory
from dino_envs.common.registry import NETWORKS
from dino_envs.common.schema import as_flag, as_number, parse
from dino_envs.engine.contract import MAX_PLAYERS
from dino_envs.engine.game import Game
from dino_envs.policies.inputs import network_inputs, supply_features

DEFAULT_KIND = "mlp"
_PROBE_ROWS = 3


def register_network(name: str, network: type[nn.Module]) -> None:
    """Let `kind: NAME` build `network(game, **the section's other keys)`, with no --allow-imports.

    A `name` that is built in, or a `network` that is no subclass of torch.nn.Module, is a `UserError`.
    """
    NETWORKS.register(name, _checked_class(network, name))


def _checked_class(found: Any, kind: object) -> type[nn.Module]:
    if not (isinstance(found, type) and issubclass(found, nn.Module)):
        raise UserError(f"the network {kind} should be a subclass of torch.nn.Module, not {brief(found)}")
    return found


def _as_meant(value: Any, parameter: inspect.Parameter) -> Any:
    """YAML's "3", 1e3 and yes, as the kind that a parameter's default or annotation shows."""
    for kind in (bool, int, float):
        if type(parameter.default) is kind or parameter.annotation in (kind, kind.__name__):
            value = as_flag(value) if kind is bool else as_number(value)
            return int(value) if kind is int and isinstance(value, float) and value.is_integer() else value
    return value


def _is_json(value: Any) -> bool:
    try:
        return bool(json.loads(json.dumps(value, allow_nan=False)) == value)
    except (TypeError, ValueError):
        return False


def _free_arguments(network: type[nn.Module], given: dict[str, Any], source: str) -> dict[str, Any]:
    """With the defaults written out, so that a saved policy outlives a change to them."""
    parameters = list(inspect.signature(network).parameters.values())[1:]  # after the game
    named = {
        each.name: each for each in parameters if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)
    }
    if not any(each.kind is each.VAR_KEYWORD for each in parameters):
        for key in given.keys() - named.keys():
            raise UserError(
                f"{source}: unknown key {brief('network.' + key)}. {suggestion(key, ['kind', *named])}"
            )
    for key in named.keys() - given.keys():
        if named[key].default is inspect.Parameter.empty:
            raise UserError(f"{source}: the key 'network.{key}' is required.")
    try:
        given = json.loads(json.dumps(given, allow_nan=False, default=lambda number: number.tolist()))
    except (TypeError, ValueError, AttributeError):
        raise UserError(
            f"{source}: a network's arguments are saved, so they must be JSON: {brief(given)}"
        ) from None
    defaults = {key: each.default for key, each in named.items() if _is_json(each.default)}
    return defaults | {
        key: _as_meant(value, named[key]) if key in named else value for key, value in given.items()
    }


def _call_on_zeros(network: nn.Module, game: Game, rows: int) -> Any:
    feature_set, memory_size = getattr(network, "feature_set", None), getattr(network, "memory_size", 0)
    observation = torch.zeros(rows, *game.observation_shape, dtype=torch.int8)
    features = torch.zeros(rows, *feature_set.shape, dtype=torch.int8) if feature_set else None
    arguments, named = network_inputs(
        network, observation, features, torch.zeros(rows, memory_size) if memory_size else None
    )
    return network(*arguments, **named)


@dataclass(frozen=True)
class Architecture:
    kind: str  # a registered name, or module:Name
    arguments: dict[str, Any]
    network: type[nn.Module] = field(compare=False)

    @classmethod
    def of(cls, section: Any, source: str) -> "Architecture":
        try:
            given = keywords("the section", {"kind": section} if isinstance(section, str | type) else section)
            kind = NETWORKS.name_of(given.pop("kind", DEFAULT_KIND))
            network = _checked_class(NETWORKS.find(kind), kind)
        except UserError as error:
            raise UserError(f"{source}: 'network': {error}") from None
        schema = vars(network).get("Settings")  # not one that it inherits, since its arguments may differ
        if isinstance(schema, type) and issubclass(schema, BaseModel):
            return cls(
                kind, parse(schema, given, source, "network.", typed=True).model_dump(mode="json"), network
            )
        return cls(kind, _free_arguments(network, given, source), network)

    @property
    def section(self) -> dict[str, Any]:
        return {"kind": self.kind, **self.arguments}

    def _construct(self, game: Game) -> nn.Module:
        return self.network(copy.copy(game), **copy.deepcopy(self.arguments))

    def outline(self, game: Game) -> nn.Module | None:
        """The network with shapes but no memory behind them, if it can be built so."""
        with contextlib.suppress(Exception), torch.random.fork_rng(devices=[]), torch.device("meta"):
            outline = self._construct(game)
            return None if any(map(nn.parameter.is_lazy, outline.parameters())) else outline
        return None

    def weights(self, game: Game) -> int:
        outline = self.outline(game)
        return sum(weight.numel() for weight in outline.parameters()) if outline else 0

    def kept_bytes(self, game: Game) -> int:
        """What a training step keeps of each decision for its gradients."""
        network, kept = self.build(game, seed=0).eval(), {}

        def note(tensor: Tensor) -> Tensor:
            kept[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage().nbytes()
            return tensor

        with torch.enable_grad(), torch.autograd.graph.saved_tensors_hooks(note, lambda tensor: tensor):
            _call_on_zeros(network, game, _PROBE_ROWS)
        for weight in network.parameters():
            kept.pop(weight.untyped_storage().data_ptr(), None)
        return sum(kept.values()) // _PROBE_ROWS

    def build(self, game: Game, seed: int | None = None) -> nn.Module:
        """With a `seed`, torch's own generator is left as it was."""
        check_memory(f"the network {self.kind}", 4 * self.weights(game), "Choose a smaller one.")
        with torch.random.fork_rng(devices=[], enabled=seed is not None), torch.inference_mode(False):
            if seed is not None:
                torch.default_generator.manual_seed(seed)
            try:
                network = self._construct(game)
            except UserError:
                raise
            except Exception as error:
                raise UserError(f"the network {self.kind} cannot be built: {described(error)}") from error
            if not self.network.__module__.startswith("dino_envs."):
                self._probe(network, game)
        supply_features(network)
        return network

    def _probe(self, network: nn.Module, game: Game) -> None:
        """One call, which also gives lazy layers their shapes."""
        memory_size = getattr(network, "memory_size", 0)
        try:
            with torch.no_grad():
                outputs = _call_on_zeros(network.eval(), game, _PROBE_ROWS)
        except Exception as error:
            raise UserError(
                f"the network {self.kind} fails on observations of shape "
                f"{(_PROBE_ROWS, *game.observation_shape)}: {described(error)}"
            ) from error
        network.train()
        outputs = outputs if isinstance(outputs, tuple | list) else [outputs]
        shapes = [tuple(each.shape) if isinstance(each, Tensor) else type(each).__name__ for each in outputs]
        logits, rest = (_PROBE_ROWS, game.num_actions), [(_PROBE_ROWS, memory_size)] * bool(memory_size)
        if shapes not in ([logits, (_PROBE_ROWS,), *rest], [logits, (_PROBE_ROWS, MAX_PLAYERS), *rest]):
            raise UserError(
                f"the network {self.kind} should return logits (N, {game.num_actions}) and values (N,) or "
                f"(N, {MAX_PLAYERS}){', then its memory' * bool(rest)}. "
                f"With N = {_PROBE_ROWS} it gave {shapes}."
            )
