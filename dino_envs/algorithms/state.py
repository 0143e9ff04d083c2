"""What a checkpoint keeps of an algorithm's attributes, as a tree of plain data and tensors.

A resumed run constructs the algorithm again, and `state_loading.py` then loads this tree into it. So every
object that `__init__` made is noted by its path, such as `self.pool[0]`, and is later filled in place. Only
data, and copies of modules and policies, can be made anew.

In the tree, a number or a string stands for itself. Anything else is a dict whose `KIND` says what it holds.
"""

import base64
import collections
import copy
import copyreg
import dataclasses
import enum
import pathlib
import random
import types
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
import torch
from pydantic import BaseModel
from torch import Tensor, nn
from torch.optim import Optimizer

from dino_envs.algorithms.setup import Setup
from dino_envs.common.errors import UserError
from dino_envs.common.imports import loaded_class
from dino_envs.engine.game import Game
from dino_envs.experience.games import TrainingGames
from dino_envs.experience.replay import ReplayBuffer
from dino_envs.policies.architecture import Architecture
from dino_envs.policies.network_state import network_tensors, unwrapped
from dino_envs.policies.networks.layers import Network
from dino_envs.policies.policy import Policy
from dino_envs.policies.state_trees import UnsavableError

KIND = "~kind"
Node = dict[str, Any]

_SCALARS = (bool, int, float, str, type(None))
CONTAINERS = (dict, list, set, collections.deque)
_STANDARD_CLASSES = (
    *CONTAINERS, tuple, collections.Counter, collections.OrderedDict, collections.defaultdict,
    types.SimpleNamespace,
)  # fmt: skip
DEFAULT_FACTORIES = {kind.__name__: kind for kind in (dict, float, int, list, set)}  # of a new defaultdict


class Codec(NamedTuple):
    kind: Any
    encode: Callable[[Any], Any]
    decode: Callable[[Any], Any]


# The values that never change in place, other than enums and `_SCALARS`.
VALUES = {
    "number": Codec(
        np.number | np.bool_, lambda x: [x.dtype.str, x.item()], lambda x: np.dtype(x[0]).type(x[1])
    ),
    "bytes": Codec(bytes, lambda data: base64.b64encode(data).decode(), base64.b64decode),
    "path": Codec(pathlib.PurePath, str, pathlib.Path),
    "range": Codec(range, lambda steps: [steps.start, steps.stop, steps.step], lambda ends: range(*ends)),
    "size": Codec(torch.Size, list, torch.Size),
    "device": Codec(torch.device, str, torch.device),
    "dtype": Codec(
        torch.dtype,
        lambda x: str(x).removeprefix("torch."),
        lambda x: torch.empty(0, dtype=getattr(torch, x)).dtype,
    ),
    "game": Codec(Game, lambda game: [game.id, game.options], lambda game: Game(game[0], **game[1])),
}
# How to read each kind of random generator's state.
GENERATORS: dict[str, tuple[type, Callable[[Any], Any]]] = {
    "numpy": (np.random.Generator, lambda generator: generator.bit_generator.state),
    "numpy-legacy": (np.random.RandomState, lambda generator: generator.get_state(legacy=False)),
    "python": (random.Random, random.Random.getstate),
    "torch": (torch.Generator, torch.Generator.get_state),
}


def is_node(value: Any) -> bool:
    return isinstance(value, dict) and KIND in value


def has_state_dict(value: Any) -> bool:
    methods = getattr(value, "state_dict", None), getattr(value, "load_state_dict", None)
    return not isinstance(value, type) and all(map(callable, methods))


def _is_immutable(value: Any) -> bool:
    kinds = (enum.Enum, *(codec.kind for codec in VALUES.values()))
    return type(value) in _SCALARS or isinstance(value, kinds)


def attributes_of(algorithm: Any) -> dict[str, Any]:
    """Return the attributes that a checkpoint keeps, with any containers and tensors on the class itself."""
    found: dict[str, Any] = {}
    not_saved: set[str] = set()
    for owner in reversed(type(algorithm).__mro__):
        not_saved.update(vars(owner).get("not_saved", ()))
        for name, value in vars(owner).items():
            is_mutable = isinstance(value, (*CONTAINERS, Tensor, np.ndarray, nn.Module))
            if is_mutable and not name.startswith("__") and name != "not_saved":
                found[name] = value
    return {name: value for name, value in (found | vars(algorithm)).items() if name not in not_saved}


def fields_of(value: Any) -> dict[str, Any] | None:
    """Return an object's attributes, or None if Python itself says that they are not all of its state."""
    if isinstance(value, BaseModel | types.SimpleNamespace):
        return dict(vars(value))
    if dataclasses.is_dataclass(value) and not hasattr(value, "__dict__"):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    try:
        make, arguments, state, *items = value.__reduce_ex__(2)
    except (TypeError, ValueError, RuntimeError):
        return None
    is_plain = make is vars(copyreg)["__newobj__"] and len(arguments) == 1 and not any(items)
    if not is_plain or hasattr(value, "__setstate__"):
        return None
    own, slots = state if isinstance(state, tuple) else (state, None)
    return {**(own or {}), **(slots or {})}


def item_path(path: str, index: int, key: Any) -> str:
    return f"{path}[{key!r}]" if type(key) in _SCALARS else f"{path}[{index}]"


def _parts_of(value: Any, path: str) -> dict[str, Any]:
    """Return what `value` holds, by path."""
    if isinstance(value, nn.Module):
        parts = {**dict(value.named_children()), **dict(value.named_parameters(recurse=False))}
        parts |= dict(value.named_buffers(recurse=False))
    elif isinstance(value, Policy):
        parts = {"network": value.network}
    elif isinstance(value, TrainingGames):
        parts = {"opponents": value.live_opponents(), "named_agents": value.named_agents}
        parts |= {f"users_agents[{index}]": agent for index, agent in enumerate(value.users_agents())}
    elif has_state_dict(value) or isinstance(value, Tensor | np.ndarray | Setup | Architecture):
        parts = {}
    elif isinstance(value, dict):
        return {item_path(path, index, key): value[key] for index, key in enumerate(value)}
    elif isinstance(value, list | tuple | collections.deque):
        return {f"{path}[{index}]": item for index, item in enumerate(value)}
    else:
        parts = fields_of(value) or {}
    return {f"{path}.{name}": part for name, part in parts.items()}


def _settings_of(optimizer: Optimizer) -> list[dict[str, Any]]:
    return [
        {key: value for key, value in group.items() if key not in ("params", "param_names")}
        for group in optimizer.param_groups
    ]


def _weight_ids(optimizer: Optimizer) -> list[int]:
    return [id(weight) for group in optimizer.param_groups for weight in group["params"]]


class InitialState:
    """An algorithm's attributes as `__init__` left them.

    Attributes:
        objects: Each object that can change in place, by its path.
        values: Each value that cannot, by its path.
    """

    def __init__(self, algorithm: Any) -> None:
        self.names = list(attributes_of(algorithm))
        self.objects: dict[str, Any] = {"self": algorithm}
        self.values: dict[str, Any] = {}
        self.paths = {id(algorithm): "self"}
        self.optimizers: dict[int, tuple[list[int], list[dict[str, Any]]]] = {}  # its weights and settings
        self._modules = {owner.__module__ for owner in type(algorithm).__mro__[:-1]}
        self._classes = {(kind.__module__, kind.__qualname__): kind for kind in _STANDARD_CLASSES}
        for name, value in attributes_of(algorithm).items():
            self._note(value, f"self.{name}")

    def _note(self, value: Any, path: str) -> None:
        self._classes[type(value).__module__, type(value).__qualname__] = type(value)
        if _is_immutable(value):
            self.values[path] = value
        elif id(value) not in self.paths:
            self.objects[path], self.paths[id(value)] = value, path
            if isinstance(value, Optimizer):
                self.optimizers[id(value)] = _weight_ids(value), copy.deepcopy(_settings_of(value))
            for part_path, part in _parts_of(value, path).items():
                self._note(part, part_path)

    def find_class(self, module: str, name: str) -> Any:
        """Return the class that a checkpoint names, or None if a file may not make objects of it.

        It may be one that `__init__` used, one from the algorithm's own module, a record or an agent of ours.
        """
        if (module, name) in self._classes:
            return self._classes[module, name]
        found = loaded_class(module, name)
        if found is None:
            return None
        is_record = dataclasses.is_dataclass(found) or issubclass(found, tuple | enum.Enum | BaseModel)
        is_ours = module.startswith(("dino_envs.agents.", "dino_envs.policies."))
        return found if is_record or is_ours or module in self._modules else None

    def module_like(self, module: nn.Module) -> str | None:
        """Return the path of a module of the same class and shapes, which can be copied to make this one."""

        def outline(each: nn.Module) -> Any:
            shapes = [getattr(value, "shape", None) for value in each.state_dict().values()]
            return [type(part) for part in unwrapped(each).modules()], shapes

        wanted = outline(module)
        for path, each in self.objects.items():
            if (
                isinstance(each, nn.Module)
                and type(unwrapped(each)) is wanted[0][0]
                and outline(each) == wanted
            ):
                return path
        return None


class _Unsaved(Exception):
    """A part of an attribute cannot be kept. The message says which, and what to do."""


def policy_node(policy: Policy, network: Node) -> Node:
    """Return what is saved of a policy, given what is saved of its network."""
    return {
        KIND: "policy",
        "game": VALUES["game"].encode(policy.game),
        "architecture": policy.architecture.section,
        "value": policy.value.model_dump(mode="json"),
        "bfloat16": policy.bfloat16,
        "network": network,
    }


def _made_too_late(value: Any, path: str) -> _Unsaved:
    return _Unsaved(
        f"{path}, because this {type(value).__name__} was made after __init__, and a resumed run could not "
        "make it again. Make it in __init__, and change it in place"
    )


def state_of(algorithm: Any, initial: InitialState) -> dict[str, Any]:
    """Return a node for each attribute. One that cannot be kept gets a node that `check_whole` refuses."""
    saver, state = _Saver(algorithm, initial), {}
    for name, value in attributes_of(algorithm).items():
        seen_before = dict(saver.seen)
        try:
            node = saver.node(value, f"self.{name}")
            state[name] = node if is_node(node) else {KIND: "scalar", "value": node}
        except _Unsaved as error:
            saver.seen, state[name] = seen_before, {KIND: "unsaved", "reason": str(error)}
    return state | {name: {KIND: "deleted"} for name in initial.names if name not in state}


def check_whole(algorithm: Any, state: Mapping[str, Any]) -> None:
    """Refuse a state that lacks one of the algorithm's attributes."""
    title = type(algorithm).__name__
    for name in attributes_of(algorithm):
        if name not in state:
            raise UserError(
                f"{title}.state_dict leaves out self.{name}. Add to what super().state_dict() returns."
            )
        if is_node(state[name]) and state[name][KIND] == "unsaved":
            raise UserError(
                f"{title}: a checkpoint cannot keep {state[name]['reason']}. Or save the attribute yourself, "
                f"under the key {name!r} of state_dict. If it never changes, or has no effect on training, "
                f"list {name!r} in not_saved."
            )


class _Saver:
    def __init__(self, algorithm: Any, initial: InitialState) -> None:
        self._initial, self._device = initial, algorithm.device
        # The policies for other boards have only the weights of the main one.
        tied = [policy for policy in algorithm.policies.values() if policy is not algorithm.policy]
        self._without_state = {id(each) for each in (algorithm, *tied)}
        self._in_policies: set[int] = set()  # networks, which their policy's architecture can build
        self.seen: dict[int, tuple[str, Any]] = {}  # the path of each object, which is kept alive for its id

    def node(self, value: Any, path: str) -> Any:
        if _is_immutable(value):
            return self._immutable(value, path)
        if id(value) in self.seen:
            return {KIND: "alias", "of": self.seen[id(value)][0]}
        if not isinstance(value, tuple):  # which could not be made before its items
            self.seen[id(value)] = path, value
        origin = None if isinstance(value, tuple) else self._initial.paths.get(id(value))
        try:
            return self._mutable(value, path, is_new=origin is None) | {"origin": origin}
        except UnsavableError as error:
            raise _Unsaved(
                f"{path}, in whose state {error}. Keep only tensors and plain data there"
            ) from None

    def _immutable(self, value: Any, path: str) -> Any:
        """Mark a value that is as `__init__` left it, since it may follow a key that a resume changes."""
        node = self._encoded(value, path)
        if path in self._initial.values:
            first = self._initial.values[path]
            if type(first) is type(value) and self._encoded(first, path) == node:
                return {KIND: "unchanged", "value": node}
        return node

    def _encoded(self, value: Any, path: str) -> Any:
        if isinstance(value, enum.Enum):
            return {KIND: "enum", "class": self._class_of(value, path), "value": self.node(value.value, "")}
        for name, codec in () if type(value) in _SCALARS else VALUES.items():
            if isinstance(value, codec.kind):
                return {KIND: "value", "codec": name, "value": codec.encode(value)}
        return value

    def _class_of(self, value: Any, path: str) -> list[str]:
        name = [type(value).__module__, type(value).__qualname__]
        if self._initial.find_class(*name) is not type(value):
            raise _made_too_late(value, path)
        return name

    def _mutable(self, value: Any, path: str, is_new: bool) -> Node:
        if id(value) in self._without_state or isinstance(value, Setup | Architecture):
            if is_new:
                raise _made_too_late(value, path)
            return {KIND: "fixed"}
        if isinstance(value, Tensor):
            return self._tensor(value)
        if isinstance(value, np.ndarray) and value.dtype.kind in "biufc":
            return {KIND: "array", "value": value}
        for name, (kind, read_state) in GENERATORS.items():
            if isinstance(value, kind):
                device = str(getattr(value, "device", "cpu"))
                return {KIND: "generator", "library": name, "state": read_state(value), "device": device}
        if isinstance(value, Policy):
            return self._policy(value, path)
        if isinstance(value, nn.Module):
            return self._module(value, path, is_new)
        if isinstance(value, Optimizer) and not is_new:
            return self._optimizer(value, path)
        if isinstance(value, TrainingGames):
            return {
                KIND: "games",
                "opponents": self.node(value.live_opponents(), f"{path}.opponents"),
                "named_agents": self.node(value.named_agents, f"{path}.named_agents"),
                "users_agents": [self._if_readable(agent) for agent in value.users_agents()],
                "state": value.state_dict(),
                "is_with_network": value.device == self._device,
            }
        if type(value) is ReplayBuffer:
            return {KIND: "buffer", "capacity": value.capacity, "state": value.state_dict()}
        if has_state_dict(value):
            if is_new:
                raise _made_too_late(value, path)
            return {KIND: "stateful", "state": self.node(value.state_dict(), f"{path}.state_dict()")}
        if isinstance(value, (*CONTAINERS, tuple)):
            return self._container(value, path, is_new)
        if (fields := fields_of(value)) is None:
            raise _Unsaved(
                f"{path}, because a {type(value).__name__} may hold state that cannot be read. Use an object "
                "with state_dict and load_state_dict"
            )
        parts = {name: self.node(part, f"{path}.{name}") for name, part in fields.items()}
        return {KIND: "object", "class": self._class_of(value, path), "parts": parts}

    def _if_readable(self, opponent: Any) -> Any:
        """Describe an opponent that a config names. One that wraps a native library is simply made afresh."""
        path, seen_before = self._initial.paths.get(id(opponent)), dict(self.seen)
        try:
            return path and {"path": path, "node": self.node(opponent, path)}
        except _Unsaved:
            self.seen = seen_before
            return None

    def _tensor(self, tensor: Tensor) -> Node:
        return {
            KIND: "tensor",
            "value": tensor.detach(),
            "is_parameter": isinstance(tensor, nn.Parameter),
            "requires_grad": tensor.requires_grad and tensor.is_leaf,
            "grad": tensor.grad if tensor.is_leaf else None,
            "is_with_network": tensor.device == self._device,
        }

    def _policy(self, policy: Policy, path: str) -> Node:
        self._in_policies.add(id(policy.network))
        return policy_node(policy, self.node(policy.network, f"{path}.network"))

    def _module(self, module: nn.Module, path: str, is_new: bool) -> Node:
        like = self._initial.module_like(module) if is_new else None
        if is_new and like is None and id(module) not in self._in_policies:
            raise _made_too_late(module, path)
        return {
            KIND: "module",
            "like": like,
            "weights": network_tensors(module),
            "requires_grad": [weight.requires_grad for weight in module.parameters()],
            "grads": [weight.grad for weight in module.parameters()],
            "attributes": [_beyond_state_dict(part) for part in unwrapped(module).modules()],
            "is_with_network": all(weight.device == self._device for weight in module.parameters()),
        }

    def _optimizer(self, optimizer: Optimizer, path: str) -> Node:
        """Describe an optimiser's state and settings.

        As with values, only settings that have changed since `__init__` are put back.
        """
        weights, first_settings = self._initial.optimizers[id(optimizer)]
        if _weight_ids(optimizer) != weights:
            raise _Unsaved(
                f"{path}, because its parameters changed after __init__. Give it all of them there"
            )
        changes = [
            {
                key: value
                for key, value in group.items()
                if isinstance(value, Tensor) or value != first.get(key)
            }
            for group, first in zip(_settings_of(optimizer), first_settings)
        ]
        return {KIND: "optimizer", "state": optimizer.state_dict()["state"], "changes": changes}

    def _container(self, value: Any, path: str, is_new: bool) -> Node:
        node = {
            KIND: "container",
            "class": self._class_of(value, path),
            "maxlen": getattr(value, "maxlen", None),
        }
        if is_new and isinstance(value, collections.defaultdict):
            if value.default_factory not in DEFAULT_FACTORIES.values():
                raise _made_too_late(value, path)
            node["factory"] = getattr(value.default_factory, "__name__", None)
        if not isinstance(value, dict):
            return node | {"items": [self.node(item, f"{path}[{index}]") for index, item in enumerate(value)]}
        node["keys"] = [self.node(key, f"{path}.keys()[{index}]") for index, key in enumerate(value)]
        node["items"] = [
            self.node(value[key], item_path(path, index, key)) for index, key in enumerate(value)
        ]
        return node


def _beyond_state_dict(module: nn.Module) -> dict[str, Any]:
    """Return one layer's mode, numbers and tensors that `state_dict` leaves out, such as a dropout's rate."""
    attributes = {name: value for name, value in vars(module).items() if not name.startswith("_")}
    kept = {name: value for name, value in attributes.items() if type(value) in _SCALARS}
    if not isinstance(module, Network):  # whose other tensors are constants
        attributes |= {name: getattr(module, name) for name in module._non_persistent_buffers_set}
        kept |= {name: value.detach() for name, value in attributes.items() if isinstance(value, Tensor)}
    return kept
