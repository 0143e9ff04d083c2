"""Load the tree that `state.py` describes into an algorithm that has just been constructed."""

import collections
import random
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from pydantic import BaseModel
from torch import Tensor, nn
from torch.optim import Optimizer

from dino_envs.algorithms.state import (
    DEFAULT_FACTORIES,
    KIND,
    VALUES,
    InitialState,
    Node,
    fields_of,
    has_state_dict,
    is_node,
    item_path,
)
from dino_envs.experience.games import TrainingGames
from dino_envs.experience.replay import ReplayBuffer
from dino_envs.policies.architecture import Architecture
from dino_envs.policies.model import ValueMeaning
from dino_envs.policies.network_state import copy_of_network, load_network_tensors, unwrapped
from dino_envs.policies.policy import Policy

_MOMENTS = ("exp_avg", "exp_avg_sq", "max_exp_avg_sq", "momentum_buffer")


def load_state(algorithm: Any, initial: InitialState, state: Mapping[str, Any]) -> None:
    """Set the attribute of each node in `state`. A ValueError says that one does not fit the algorithm.

    Entries that are not nodes were added by a subclass, and are left to it.
    """
    loader = _Loader(algorithm, initial)
    for name, node in state.items():
        if is_node(node) and node[KIND] == "deleted":
            vars(algorithm).pop(name, None)
        elif is_node(node):
            vars(algorithm)[name] = loader.value(node, f"self.{name}")


def _not_made(path: str) -> ValueError:
    return ValueError(f"it holds {path}, which the algorithm's __init__ has to make")


class _Loader:
    """Rebuilds the objects that a tree of nodes describes.

    Each method is given a node, its path and the object of `__init__` that it came from, if any.
    """

    def __init__(self, algorithm: Any, initial: InitialState) -> None:
        self._initial, self._device, self._own_policy = initial, algorithm.device, algorithm.policy
        self._loaded: dict[str, Any] = {}  # by path, for the aliases that follow
        self._built: dict[str, nn.Module] = {}  # the networks of new policies, by path

    def value(self, node: Any, path: str) -> Any:
        if not is_node(node):
            return node
        match node[KIND]:
            case "scalar":
                return node["value"]
            case "unchanged" if path in self._initial.values:
                return self._initial.values[path]
            case "unchanged":
                return self.value(node["value"], path)
            case "value":
                return VALUES[node["codec"]].decode(node["value"])
            case "enum":
                return self._class(node, path)(self.value(node["value"], ""))
            case "alias":
                return self._loaded[node["of"]]
            case "unsaved":
                raise ValueError(f"it could not keep {node['reason']}")
        origin = self._initial.objects.get(node["origin"])
        self._loaded[path] = getattr(self, f"_load_{node[KIND]}")(node, path, origin)
        return self._loaded[path]

    def _class(self, node: Node, path: str) -> Any:
        found = self._initial.find_class(*node["class"])
        if found is None:
            raise ValueError(f"{path} is of the class {':'.join(node['class'])}, which is not imported")
        return found

    def _place(self, node: Node) -> torch.device:
        return self._device if node["is_with_network"] else torch.device("cpu")

    def _load_fixed(self, node: Node, path: str, origin: Any) -> Any:
        if origin is None:
            raise _not_made(path)
        return origin

    def _load_tensor(self, node: Node, path: str, tensor: Any) -> Tensor:
        saved = node["value"]
        if not isinstance(tensor, Tensor) or not tensor.is_leaf:
            tensor = saved.to(self._place(node))
            tensor = nn.Parameter(tensor, requires_grad=False) if node["is_parameter"] else tensor
        elif (tensor.shape, tensor.dtype) != (saved.shape, saved.dtype):
            tensor.data = saved.to(tensor.device)
        elif not torch.equal(tensor.cpu(), saved.cpu()):  # an expanded constant could not be written to
            tensor.data.copy_(saved)  # in place, since optimisers and views hold it
        _set_gradient(tensor, node["requires_grad"], node["grad"])
        return tensor

    def _load_array(self, node: Node, path: str, array: Any) -> np.ndarray:
        saved = node["value"]
        if not isinstance(array, np.ndarray) or (array.shape, array.dtype) != (saved.shape, saved.dtype):
            return saved
        if not array.flags.writeable:
            return array if np.array_equal(array, saved) else saved
        array[...] = saved
        return array

    def _load_generator(self, node: Node, path: str, generator: Any) -> Any:
        state = node["state"]
        match node["library"]:
            case "numpy":
                kinds = {kind.__name__: kind for kind in np.random.BitGenerator.__subclasses__()}
                generator = generator or np.random.Generator(kinds[state["bit_generator"]]())
                generator.bit_generator.state = state
            case "python":
                generator = generator or random.Random()
                generator.setstate(state)
            case "numpy-legacy":
                generator = generator or np.random.RandomState()
                generator.set_state(state)
            case _:
                generator = generator or torch.Generator(node["device"])
                generator.set_state(state)
        return generator

    def _load_policy(self, node: Node, path: str, policy: Any) -> Policy:
        game, own = VALUES["game"].decode(node["game"]), self._own_policy
        if not isinstance(policy, Policy):
            is_like_own = node["architecture"] == own.architecture.section
            architecture = own.architecture if is_like_own else Architecture.of(node["architecture"], path)
            policy = Policy(game, architecture, architecture.build(game, 0))
            policy.bfloat16 = node["bfloat16"] and own.bfloat16
            self._built[f"{path}.network"] = policy.network
        policy.value = ValueMeaning(**node["value"])
        policy.network = self.value(node["network"], f"{path}.network")
        return policy

    def _load_module(self, node: Node, path: str, module: Any) -> nn.Module:
        if not isinstance(module, nn.Module):
            like = self._initial.objects.get(node["like"])
            if path not in self._built and not isinstance(like, nn.Module):
                raise _not_made(path)
            module = self._built[path] if path in self._built else copy_of_network(like)  # type: ignore[arg-type]
            module.to(self._place(node))
        load_network_tensors(module, node["weights"])
        for weight, requires_grad, grad in zip(module.parameters(), node["requires_grad"], node["grads"]):
            _set_gradient(weight, requires_grad, grad)
        for layer, attributes in zip(unwrapped(module).modules(), node["attributes"]):
            for name, value in attributes.items():
                if isinstance(value, Tensor):
                    value = value.to(getattr(getattr(layer, name, None), "device", self._place(node)))
                setattr(layer, name, value)
        return module

    def _load_optimizer(self, node: Node, path: str, optimizer: Any) -> Optimizer:
        if not isinstance(optimizer, Optimizer):
            raise _not_made(path)
        load_optimizer(optimizer, node["state"], node["changes"])
        return optimizer

    def _load_games(self, node: Node, path: str, games: Any) -> TrainingGames:
        if not isinstance(games, TrainingGames):
            games = TrainingGames.for_state(node["state"], self._place(node))
        opponents = self.value(node["opponents"], f"{path}.opponents")
        games.named_agents = self.value(node["named_agents"], f"{path}.named_agents")
        for saved in filter(None, node.get("users_agents", ())):
            self.value(saved["node"], saved["path"])  # in place
        games.load_state_dict(node["state"], opponents)
        return games

    def _load_buffer(self, node: Node, path: str, buffer: Any) -> ReplayBuffer:
        if not isinstance(buffer, ReplayBuffer):
            buffer = ReplayBuffer(node["capacity"])
        buffer.load_state_dict(node["state"])
        return buffer

    def _load_stateful(self, node: Node, path: str, origin: Any) -> Any:
        if not has_state_dict(origin):
            raise _not_made(path)
        origin.load_state_dict(self.value(node["state"], f"{path}.state_dict()"))
        return origin

    def _load_container(self, node: Node, path: str, container: Any) -> Any:
        kind, saved = self._class(node, path), enumerate(node["items"])
        if issubclass(kind, tuple):  # without running its constructor, since a file has named the class
            return tuple.__new__(kind, [self.value(item, f"{path}[{index}]") for index, item in saved])
        if type(container) is not kind:
            container = _empty_container(kind, node)
        self._loaded[path] = container  # one of its items may refer back to it
        container.clear()
        if isinstance(container, dict):
            for index, item in saved:
                key = self.value(node["keys"][index], f"{path}.keys()[{index}]")
                container[key] = self.value(item, item_path(path, index, key))
        else:
            add = container.add if isinstance(container, set) else container.append
            for index, item in saved:
                add(self.value(item, f"{path}[{index}]"))
        return container

    def _load_object(self, node: Node, path: str, origin: Any) -> Any:
        kind = self._class(node, path)
        if type(origin) is not kind:
            origin = kind.model_construct() if issubclass(kind, BaseModel) else kind.__new__(kind)
        if fields_of(origin) is None:
            raise _not_made(path)
        self._loaded[path] = origin
        for name, part in node["parts"].items():
            object.__setattr__(origin, name, self.value(part, f"{path}.{name}"))
        return origin


def _empty_container(kind: Any, node: Node) -> Any:
    if kind is collections.deque:
        return collections.deque(maxlen=node["maxlen"])
    if kind is collections.defaultdict:
        return collections.defaultdict(DEFAULT_FACTORIES[node["factory"]])
    if not issubclass(kind, dict | list | set | collections.deque):
        raise ValueError(f"{kind.__name__} is not a container")
    return kind.__new__(kind)


def _set_gradient(tensor: Tensor, requires_grad: bool, grad: Tensor | None) -> None:
    tensor.requires_grad_(requires_grad)
    tensor.grad = None if grad is None else torch.empty_like(tensor).copy_(grad)


def load_optimizer(optimizer: Optimizer, states: Mapping[int, Any], changes: list[dict[str, Any]]) -> None:
    """Load each weight's state by its number, and the changed settings of each group."""
    weights = [weight for group in optimizer.param_groups for weight in group["params"]]
    for number, state in states.items():
        if not 0 <= number < len(weights) or not _fits(optimizer, state, weights[number]):
            raise ValueError("its optimiser is for other weights")

    groups = optimizer.state_dict()["param_groups"]
    for group, changed in zip(groups, changes):
        group.update(changed)
    optimizer.load_state_dict({"state": dict(states), "param_groups": groups})

    # A fused step trusts that a moment is laid out as its weight is, and a file keeps no strides.
    for weight in weights:
        state = optimizer.state.get(weight, {})
        for key, value in state.items():
            if (
                isinstance(value, Tensor)
                and value.shape == weight.shape
                and value.stride() != weight.stride()
            ):
                state[key] = torch.empty_like(weight, dtype=value.dtype).copy_(value)


def _fits(optimizer: Optimizer, state: Mapping[str, Any], weight: Tensor) -> bool:
    """Check the shapes of one weight's state. A fused step would write beyond one that is too small."""
    if isinstance(optimizer, torch.optim.Adam) and state:
        is_whole = "exp_avg" in state and "exp_avg_sq" in state and state["step"].ndim == 0
        if not is_whole:
            return False
    return all(state[key].shape == weight.shape for key in _MOMENTS if state.get(key) is not None)
