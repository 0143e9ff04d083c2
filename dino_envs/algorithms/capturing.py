"""Describe an algorithm's attribute as a tree that a checkpoint can hold. `restoring.py` puts it back.

Each node is a dict whose "kind" says what it stands for.
"""

import collections
import dataclasses
import enum
import random
import types
from pathlib import PurePath
from typing import Any

import numpy as np
import torch
from pydantic import BaseModel
from torch import Tensor, nn

from dino_envs.agents.base import BuiltInAgent
from dino_envs.agents.policy import PolicyAgent
from dino_envs.algorithms.optimizer_state import optimizer_state
from dino_envs.algorithms.setup import Setup
from dino_envs.engine.features import Features
from dino_envs.engine.game import Game
from dino_envs.experience.replay import ReplayBuffer
from dino_envs.policies.network_state import network_tensors, unwrapped
from dino_envs.policies.policy import Policy

Node = dict[str, Any]
MAX_NODES = 20_000  # of one attribute: a file names every tensor, and its list of names has a limit

_SCALARS = (bool, int, float, str, type(None), np.number, np.bool_)
_CONSTANTS = (
    BaseModel, Features, Game, PurePath, Setup, bytes, enum.Enum, np.dtype, range, torch.device, torch.dtype,
    type, types.BuiltinFunctionType, types.FunctionType, types.MethodType, types.ModuleType,
)  # fmt: skip


class TooManyPartsError(Exception):
    pass


def is_plain(value: Any) -> bool:
    """Numbers and text, alone or in the built-in containers."""
    if type(value) is dict:
        return all(map(is_plain, value)) and all(map(is_plain, value.values()))
    if type(value) in (list, tuple, set, collections.deque):
        return all(map(is_plain, value))
    return isinstance(value, _SCALARS) and not isinstance(value, enum.Enum)


def has_state_dict(value: Any) -> bool:
    methods = getattr(value, "state_dict", None), getattr(value, "load_state_dict", None)
    return not isinstance(value, type) and all(map(callable, methods))


def fields_of(value: Any) -> dict[str, Any] | None:
    """Of a named tuple, a dataclass or a namespace."""
    if isinstance(value, tuple) and hasattr(value, "_fields"):
        return dict(zip(value._fields, value))
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name, None) for field in dataclasses.fields(value)}
    return dict(vars(value)) if type(value) is types.SimpleNamespace else None


class Capturer:
    """For the attributes of one algorithm. `left_out` names whatever had state that it could not keep."""

    def __init__(self, policy: Policy) -> None:
        self.left_out: list[str] = []
        self._policy = policy
        self._paths = {id(policy): "policy", id(policy.network): "network"}  # of objects that were seen
        self._nodes = 0

    def attribute(self, name: str, value: Any) -> Node:
        self._nodes = 0
        return self._node(value, name)

    def _node(self, value: Any, path: str) -> Node:
        self._nodes += 1
        if self._nodes > MAX_NODES:
            raise TooManyPartsError
        if is_plain(value):
            return {"kind": "plain", "value": value}
        if isinstance(value, _CONSTANTS):
            return {"kind": "constant"}
        if isinstance(value, Tensor):
            return self._tensor(value)
        if isinstance(value, np.ndarray) and value.dtype.kind in "biufc":
            return {"kind": "array", "value": value}
        if has_state_dict(value) or isinstance(value, Policy | BuiltInAgent):
            if id(value) in self._paths:
                return {"kind": "alias", "of": self._paths[id(value)]}
            self._paths[id(value)] = path
            return self._stateful(value, path)
        node = _generator(value) or self._container(value, path)
        if node is None:
            self.left_out.append(f"{path} ({type(value).__name__})")
        return node or {"kind": "constant"}

    def _tensor(self, tensor: Tensor) -> Node:
        return {
            "kind": "tensor",
            "value": tensor.detach(),
            "is_parameter": isinstance(tensor, nn.Parameter),
            "requires_grad": tensor.requires_grad and tensor.is_leaf,
            "is_with_network": tensor.device == self._policy.device,
        }

    def _stateful(self, value: Any, path: str) -> Node:
        if isinstance(value, nn.Module):
            return {
                "kind": "module",
                "state": network_tensors(value),
                "is_like_network": type(unwrapped(value)) is type(unwrapped(self._policy.network)),
                "is_training": value.training,
                "requires_grad": [weight.requires_grad for weight in value.parameters()],
            }
        if isinstance(value, torch.optim.Optimizer):
            return {"kind": "optimizer", "state": optimizer_state(value)}
        if isinstance(value, Policy):
            return {"kind": "policy", "network": self._node(value.network, f"{path}.network")}
        if isinstance(value, BuiltInAgent):
            return self._agent(value, path)
        capacity = value.capacity if type(value) is ReplayBuffer else None
        return {"kind": "stateful", "state": value.state_dict(), "buffer_capacity": capacity}

    def _agent(self, agent: BuiltInAgent, path: str) -> Node:
        if agent.memory is not None:
            self.left_out.append(f"{path}.memory (Memory)")
        node: Node = {"kind": "agent", "draws": [agent._key, agent._decisions], "policy": None}
        if isinstance(agent, PolicyAgent) and isinstance(agent.policy, Policy):
            node["policy"] = self._node(agent.policy, f"{path}.policy")
            node["settings"] = {"simulations": agent.simulations, "temperature": agent.temperature}
        return node

    def _container(self, value: Any, path: str) -> Node | None:
        fields = fields_of(value)
        if fields is not None:
            parts = {name: self._node(part, f"{path}.{name}") for name, part in fields.items()}
            return {
                "kind": "record",
                "class": [type(value).__module__, type(value).__qualname__],
                "parts": parts,
            }
        if isinstance(value, dict) and all(map(is_plain, value)):
            return {
                "kind": "dict",
                "parts": {key: self._node(value[key], f"{path}[{key!r}]") for key in value},
            }
        if type(value) in (list, tuple, collections.deque):
            items = [self._node(item, f"{path}[{index}]") for index, item in enumerate(value)]
            return {"kind": type(value).__name__, "parts": items, "maxlen": getattr(value, "maxlen", None)}
        return None


def _generator(value: Any) -> Node | None:
    if isinstance(value, np.random.Generator):
        return {"kind": "generator", "state": value.bit_generator.state}
    if isinstance(value, torch.Generator):
        return {"kind": "generator", "state": value.get_state()}
    if type(value) is random.Random:
        return {"kind": "generator", "state": value.getstate()}
    return None
