"""Put back what `capturing.py` described: into the object that is there, or else into a new one."""

import collections
import copy
import dataclasses
import sys
import types
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from dino_envs.agents.base import BuiltInAgent
from dino_envs.agents.policy import PolicyAgent
from dino_envs.algorithms.capturing import Node, fields_of, has_state_dict
from dino_envs.algorithms.optimizer_state import load_optimizer_state
from dino_envs.experience.replay import ReplayBuffer
from dino_envs.policies.network_state import MismatchError, copy_of_network, load_network_tensors
from dino_envs.policies.policy import Policy


class CannotMakeError(Exception):
    """An object is not there, and only the user's own code knows how to make one."""


class Restorer:
    """For the attributes of one algorithm, in the order in which they were captured."""

    def __init__(self, policy: Policy) -> None:
        self._policy = policy
        self._restored: dict[str, Any] = {"policy": policy, "network": policy.network}  # by path

    def restore(self, node: Node, existing: Any, path: str) -> Any:
        """The value that belongs at `path`. Where it can be, that is `existing`, changed in place."""
        value = self._restore(node, existing, path)
        self._restored[path] = value
        return value

    def _restore(self, node: Node, existing: Any, path: str) -> Any:
        match node["kind"]:
            case "plain":
                return node["value"]
            case "constant":
                return _needed(existing, existing is not None)
            case "alias":
                return _needed(self._restored.get(node["of"]), node["of"] in self._restored)
            case "tensor":
                return self._tensor(node, existing)
            case "array":
                return _array(node["value"], existing)
            case "generator":
                return _generator(node["state"], existing)
            case "module":
                return self._module(node, existing)
            case "optimizer":
                load_optimizer_state(
                    _needed(existing, isinstance(existing, torch.optim.Optimizer)), node["state"]
                )
                return existing
            case "policy":
                return self._policy_of(node, existing, path)
            case "agent":
                return self._agent(node, existing, path)
            case "stateful":
                return _stateful(node, existing)
            case "record":
                return self._record(node, existing, path)
            case "dict":
                return self._dict(node["parts"], existing, path)
        return self._sequence(node, existing, path)

    def _tensor(self, node: Node, existing: Any) -> Tensor:
        saved = node["value"]
        if isinstance(existing, Tensor) and existing.is_leaf:
            if (existing.shape, existing.dtype) == (saved.shape, saved.dtype) and existing.requires_grad:
                existing.data.copy_(saved)  # it keeps its layout, which an optimiser relies on
            else:
                existing.data = saved.to(existing.device)
            return existing
        saved = saved.to(self._policy.device) if node["is_with_network"] else saved
        if node["is_parameter"]:
            return nn.Parameter(saved, node["requires_grad"])
        return saved.requires_grad_(node["requires_grad"])

    def _module(self, node: Node, existing: Any) -> nn.Module:
        if isinstance(existing, nn.Module) and existing is not self._policy.network:
            load_network_tensors(existing, node["state"])
            return existing
        module = copy_of_network(_needed(self._policy.network, node["is_like_network"]))
        try:
            load_network_tensors(module, node["state"])
        except MismatchError:  # of the same class, but of another size
            raise CannotMakeError from None
        for weight, requires_grad in zip(module.parameters(), node["requires_grad"]):
            weight.requires_grad_(requires_grad)
        module.train(node["is_training"])
        return module

    def _policy_of(self, node: Node, existing: Any, path: str) -> Policy:
        is_there = isinstance(existing, Policy) and existing is not self._policy
        policy = existing if is_there else copy.copy(self._policy)
        policy.network = self.restore(node["network"], policy.network, f"{path}.network")
        return policy

    def _agent(self, node: Node, existing: Any, path: str) -> BuiltInAgent:
        if node["policy"] is not None:
            policy = self.restore(node["policy"], getattr(existing, "policy", None), f"{path}.policy")
            if not isinstance(existing, PolicyAgent) or existing.policy is not policy:
                existing = PolicyAgent(policy, **node["settings"])
        agent = _needed(existing, isinstance(existing, BuiltInAgent))
        agent._key, agent._decisions = node["draws"]
        return agent

    def _record(self, node: Node, existing: Any, path: str) -> Any:
        old_parts = fields_of(existing)
        kind = type(existing) if old_parts is not None else _loaded_record_class(*node["class"])
        parts = {
            name: self.restore(part, (old_parts or {}).get(name), f"{path}.{name}")
            for name, part in node["parts"].items()
        }
        # None of the class's own code is run, since a file has named it.
        if issubclass(kind, tuple):
            return tuple.__new__(kind, parts.values())
        record = existing
        if old_parts is None:
            record = kind() if kind is types.SimpleNamespace else object.__new__(kind)
        for name, part in parts.items():
            object.__setattr__(record, name, part)
        return record

    def _dict(self, saved: dict[Any, Node], existing: Any, path: str) -> dict[Any, Any]:
        container = existing if isinstance(existing, dict) else {}
        parts = {
            key: self.restore(part, container.get(key), f"{path}[{key!r}]") for key, part in saved.items()
        }
        container.clear()
        container.update(parts)
        return container

    def _sequence(self, node: Node, existing: Any, path: str) -> Any:
        old_items = list(existing) if isinstance(existing, list | tuple | collections.deque) else []
        items, used = [], set()
        for index, part in enumerate(node["parts"]):
            old = old_items[index] if index < len(old_items) else None
            if id(old) in used:  # one object stood in several places, and has since been replaced in some
                old = None
            used.add(id(old))
            items.append(self.restore(part, old, f"{path}[{index}]"))
        if node["kind"] == "tuple":
            return tuple(items)
        if not isinstance(existing, list | collections.deque):
            existing = [] if node["kind"] == "list" else collections.deque(maxlen=node["maxlen"])
        existing.clear()
        existing.extend(items)
        return existing


def _needed(value: Any, is_there: bool) -> Any:
    if not is_there:
        raise CannotMakeError
    return value


def _array(saved: np.ndarray, existing: Any) -> np.ndarray:
    is_alike = isinstance(existing, np.ndarray) and (existing.shape, existing.dtype) == (
        saved.shape,
        saved.dtype,
    )
    if not is_alike or not existing.flags.writeable:
        return saved
    existing[...] = saved
    return existing


def _generator(state: Any, existing: Any) -> Any:
    if isinstance(state, Tensor):
        _needed(existing, isinstance(existing, torch.Generator)).set_state(state)
    elif isinstance(state, dict):
        _needed(existing, isinstance(existing, np.random.Generator)).bit_generator.state = state
    else:
        _needed(existing, hasattr(existing, "setstate")).setstate(state)
    return existing


def _stateful(node: Node, existing: Any) -> Any:
    if not has_state_dict(existing):
        existing = ReplayBuffer(_needed(node["buffer_capacity"], node["buffer_capacity"] is not None))
    existing.load_state_dict(node["state"])
    return existing


def _loaded_record_class(module: str, name: str) -> Any:
    """Looked for only in modules that are already imported."""
    found: Any = sys.modules.get(module)
    for part in name.split("."):
        found = None if found is None else vars(found).get(part)
    is_class = isinstance(found, type)
    is_named_tuple = is_class and issubclass(found, tuple) and hasattr(found, "_fields")
    is_record = (
        is_named_tuple or found is types.SimpleNamespace or (is_class and dataclasses.is_dataclass(found))
    )
    return _needed(found, is_record)
