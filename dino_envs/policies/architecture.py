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
from dino_envs.engine.game import Game
from dino_envs.envs.torch_modes import keeps_tensors, with_float32_default
from dino_envs.policies.network_calls import TRIAL_ROWS, check_outputs, trial_call

_OPEN_ENDED = (inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD)


def checked_arguments(network: type, given: dict[str, Any], source: str) -> dict[str, Any]:
    """Check a network's arguments and add their defaults, so that a saved policy outlives new defaults."""
    parameters = list(inspect.signature(network).parameters.values())[1:]  # after the game
    named = {each.name: each for each in parameters if each.kind not in _OPEN_ENDED}
    takes_any_key = any(each.kind is each.VAR_KEYWORD for each in parameters)
    for key in given:
        if key not in named and not takes_any_key:
            hint = suggestion(key, ["kind", *named])
            raise UserError(f"{source}: unknown key {brief('network.' + key)}. {hint}")

    arguments = {}
    for key, parameter in named.items():
        if key not in given and parameter.default is parameter.empty:
            raise UserError(f"{source}: the key 'network.{key}' is required.")
        if _is_json(parameter.default):
            arguments[key] = parameter.default
    for key, value in _as_json(given, source).items():
        arguments[key] = _as_meant(value, named[key]) if key in named else value
    return arguments


def _is_json(value: Any) -> bool:
    try:
        return bool(json.loads(json.dumps(value, allow_nan=False)) == value)
    except (TypeError, ValueError):
        return False


def _as_json(given: dict[str, Any], source: str) -> dict[str, Any]:
    """Return arguments as they will be read back from a file, with NumPy's numbers as Python's."""
    try:
        return json.loads(json.dumps(given, allow_nan=False, default=lambda number: number.tolist()))
    except (TypeError, ValueError, AttributeError):
        raise UserError(
            f"{source}: a network's arguments are saved, so they must be JSON: {brief(given)}"
        ) from None


def _as_meant(value: Any, parameter: inspect.Parameter) -> Any:
    """Read YAML's "3", 1e3 and yes as the type that the parameter's default or annotation shows."""

    def wants(kind: type) -> bool:
        return type(parameter.default) is kind or parameter.annotation in (kind, kind.__name__)

    if wants(bool):
        return as_flag(value)
    if wants(int):
        number = as_number(value)
        return int(number) if isinstance(number, float) and number.is_integer() else number
    if wants(float):
        return as_number(value)
    return value


DEFAULT_KIND = "mlp"


def register_network(name: str, network: type[nn.Module]) -> None:
    """Register a network, so that a config can choose it with `network: {kind: NAME}`.

    A registered name needs no `--allow-imports`.

    Args:
        name: A name in lower case, such as `my-idea-v0`. A name without a version means `-v0`.
        network: A subclass of `torch.nn.Module`. Its constructor is given the game, and then the other keys
            of the `network` section as keyword arguments.

    Raises:
        UserError: If the name is malformed or built in, or if `network` is not such a subclass.
    """
    NETWORKS.register(name, _checked_class(network, name))


def _checked_class(found: Any, kind: object) -> type[nn.Module]:
    if not (isinstance(found, type) and issubclass(found, nn.Module)):
        raise UserError(f"the network {kind} should be a subclass of torch.nn.Module, not {brief(found)}")
    return found


@dataclass(frozen=True)
class Architecture:
    """All that it takes to build a network again, for any game."""

    kind: str  # a registered name, or module:Name
    arguments: dict[str, Any]
    network: type[nn.Module] = field(compare=False)

    @classmethod
    def of(cls, section: Any, source: str) -> "Architecture":
        """Read a config's `network` section, or its `kind` alone. Errors begin with `source`."""
        if isinstance(section, str | type):
            section = {"kind": section}
        try:
            given = keywords("the section", section)
            kind = NETWORKS.name_of(given.pop("kind", DEFAULT_KIND))
            network = _checked_class(NETWORKS.find(kind), kind)
        except UserError as error:
            raise UserError(f"{source}: 'network': {error}") from None
        schema = vars(network).get("Settings")  # not one that it inherits, since its arguments may differ
        if isinstance(schema, type) and issubclass(schema, BaseModel):
            arguments = parse(schema, given, source, "network.", typed=True).model_dump(mode="json")
        else:
            arguments = checked_arguments(network, given, source)
        return cls(kind, arguments, network)

    @property
    def section(self) -> dict[str, Any]:
        return {"kind": self.kind, **self.arguments}

    def _construct(self, game: Game) -> nn.Module:
        """Call the constructor with copies of the arguments, since a user's may change them."""
        return self.network(copy.copy(game), **copy.deepcopy(self.arguments))

    def outline(self, game: Game) -> nn.Module | None:
        """The network with shapes but no memory behind them, if it can be built so."""
        with contextlib.suppress(Exception), torch.random.fork_rng(devices=[]), torch.device("meta"):
            outline = self._construct(game)
            if not any(nn.parameter.is_lazy(weight) for weight in outline.parameters()):
                return outline
        return None

    def weights(self, game: Game) -> int:
        """The number of parameters, or 0 if only building the network would tell."""
        outline = self.outline(game)
        return 0 if outline is None else sum(weight.numel() for weight in outline.parameters())

    @with_float32_default
    @keeps_tensors
    def activation_bytes(self, game: Game) -> int:
        """Measure the memory that a training step keeps of each decision for its gradients."""
        network = self.build(game, seed=0).eval()
        bytes_by_address: dict[int, int] = {}

        def note(tensor: Tensor) -> Tensor:
            if tensor.layout == torch.strided:
                bytes_by_address[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage().nbytes()
            return tensor

        with torch.enable_grad(), torch.autograd.graph.saved_tensors_hooks(note, lambda tensor: tensor):
            trial_call(network, game)
        for weight in network.parameters():  # which a layer may also keep as a view
            bytes_by_address.pop(weight.untyped_storage().data_ptr(), None)
        return sum(bytes_by_address.values()) // TRIAL_ROWS

    @with_float32_default
    def build(self, game: Game, seed: int | None = None) -> nn.Module:
        """Build the network for a game. With a `seed`, torch's own generator is left as it was."""
        # Training keeps a gradient and two moments beside each weight.
        check_memory(f"training the network {self.kind}", 16 * self.weights(game), "Choose a smaller one.")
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
                check_outputs(network, game, self.kind)
        return network
