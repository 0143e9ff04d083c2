"""Save and load any torch module through its own `state_dict` and `load_state_dict`.

Names leave out what `torch.compile` and data parallelism add to them, so a state that was saved with such
a wrapper loads without it, and the other way round.
"""

import collections
import copy
from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn

from dino_envs.policies.state_trees import flatten_state, unflatten_state
from dino_envs.policies.tensor_files import Tensors

_COMPILED_CHILD = "_orig_mod"  # where torch.compile keeps the module that it wraps
_EXTRA_STATE = "_extra_state"  # torch's name for what `get_extra_state` returns


class MismatchError(ValueError):
    """Saved tensors do not fit a module. The message names the first that does not."""


def network_tensors(module: nn.Module) -> Tensors:
    """The module's whole state. As in `state_dict`, the tensors share their memory with the module.

    Extra state that only a pickle could keep is an `UnsavableError`.
    """
    state = {}
    for name, value in module.state_dict().items():
        if isinstance(value, Tensor) and value.layout != torch.strided:
            value = value.to_dense()  # safetensors holds no sparse tensors
        state[plain_name(module, name)] = value
    return flatten_state(state)


def load_network_tensors(module: nn.Module, tensors: Mapping[str, Tensor]) -> None:
    """Copy what `network_tensors` gave into `module`, which keeps its devices, ties and memory formats.

    Tensors that do not fit are a `MismatchError`, after which the module may hold some of them.
    """
    current = module.state_dict()
    state: Any = collections.OrderedDict()
    # Without the versions of its parts, a module would take the state for one of its oldest version.
    state._metadata = getattr(current, "_metadata", None)
    for name, value in _state_for(module, tensors).items():
        if _is_extra_state(name):
            value = copy.deepcopy(value)  # the module may keep the very object, and change it
        elif isinstance(current.get(name), Tensor) and current[name].layout != torch.strided:
            value = value.to_sparse(layout=current[name].layout)
        state[name] = value
    try:
        module.load_state_dict(state)
    except Exception as error:  # a module's own hooks may raise anything
        raise MismatchError(_first_misfit(module, state, current) or str(error)) from error


def first_misfit(module: nn.Module, tensors: Mapping[str, Tensor]) -> str | None:
    """The first name or shape in which `tensors` differ from the module's state. It loads nothing."""
    try:
        return _first_misfit(module, _state_for(module, tensors), module.state_dict())
    except MismatchError as error:
        return str(error)


def share_weights(source: nn.Module, target: nn.Module) -> None:
    """Give `target` the very parameters and saved buffers of `source`, whose names it must have."""
    for name, value in source.state_dict(keep_vars=True).items():
        if not _is_extra_state(name):
            owner, _, attribute = _wrapped_name(target, plain_name(source, name)).rpartition(".")
            setattr(target.get_submodule(owner), attribute, value)


def copy_of_network(module: nn.Module) -> nn.Module:
    """A deep copy, without any wrappers."""
    # Pruning and the older weight norm keep computed tensors as attributes, which deepcopy refuses.
    already_copied = {}
    for part in module.modules():
        for value in vars(part).values():
            if isinstance(value, Tensor) and not value.is_leaf:
                already_copied[id(value)] = value.detach().clone()
    return copy.deepcopy(unwrapped(module), already_copied)


def unwrapped(module: nn.Module) -> nn.Module:
    """The module inside any `torch.compile`, `DataParallel` or `DistributedDataParallel`."""
    while child := _wrapped_child(module):
        module = module.get_submodule(child)
    return module


def plain_name(module: nn.Module, name: str) -> str:
    """The name that an entry of the module's state would have without any wrappers."""
    kept: list[str] = []
    owner: nn.Module | None = module
    for part in name.split("."):
        if owner is not None and part == _wrapped_child(owner):
            owner = _child(owner, part)
        elif part != _COMPILED_CHILD:
            kept.append(part)
            owner = None if owner is None else _child(unwrapped(owner), part)
    return ".".join(kept)


def _wrapped_name(module: nn.Module, name: str) -> str:
    """Undo `plain_name`."""
    parts: list[str] = []
    owner: nn.Module | None = module
    for part in name.split("."):
        while owner is not None and (child := _wrapped_child(owner)):
            parts.append(child)
            owner = _child(owner, child)
        parts.append(part)
        owner = None if owner is None else _child(owner, part)
    return ".".join(parts)


def _wrapped_child(module: nn.Module) -> str | None:
    """Return the attribute that holds the real module, if `module` only wraps another."""
    if isinstance(module, nn.DataParallel | nn.parallel.DistributedDataParallel):
        return "module"
    # By its child, since importing the compiler to test for its class would take seconds.
    return None if _child(module, _COMPILED_CHILD) is None else _COMPILED_CHILD


def _child(module: nn.Module, name: str) -> nn.Module | None:
    """Return a submodule by name, without `getattr`, which would run a property of that name."""
    children = module._modules
    return children[name] if name in children else None  # noqa: SIM401  (a script module's have no `get`)


def _is_extra_state(name: str) -> bool:
    return name.rpartition(".")[2] == _EXTRA_STATE


def _state_for(module: nn.Module, tensors: Mapping[str, Tensor]) -> dict[str, Any]:
    """The saved state, under the names that the module has now."""
    try:
        state = unflatten_state(tensors)
    except (ValueError, KeyError) as error:
        raise MismatchError(f"its extra state is damaged ({error})") from None
    if not isinstance(state, dict) or not all(isinstance(name, str) for name in state):
        raise MismatchError("it is not the state of a module")
    return {_wrapped_name(module, plain_name(module, name)): value for name, value in state.items()}


def _first_misfit(module: nn.Module, found: Mapping[str, Any], expected: Mapping[str, Any]) -> str | None:
    for name in sorted(found.keys() | expected.keys()):
        shown = plain_name(module, name)
        if name not in found:
            return f"{shown} is missing"
        if name not in expected:
            return f"{shown} is not expected"
        if _is_extra_state(name) or nn.parameter.is_lazy(expected[name]):
            continue
        found_shape, expected_shape = (getattr(state[name], "shape", ()) for state in (found, expected))
        if found_shape != expected_shape:
            return f"{shown} has shape {tuple(found_shape)}, not {tuple(expected_shape)}"
    return None
