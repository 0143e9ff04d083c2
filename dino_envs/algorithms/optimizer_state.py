"""An optimiser's state in a checkpoint."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor
from torch.optim import Optimizer

from dino_envs.policies.state_trees import STRUCTURE, unflatten_state
from dino_envs.policies.tensor_files import Tensors, under

_CHANGES = "changed settings"  # beside the weights' numbers
_MOMENTS = ("exp_avg", "exp_avg_sq", "max_exp_avg_sq", "momentum_buffer")


def optimizer_state(optimizer: Optimizer) -> dict[Any, Any]:
    """Each weight's state by its number, and the settings that have changed since it was made.

    The other settings are left out, so that a resumed run heeds a new learning rate in its config.
    """
    changes = []
    for group in optimizer.param_groups:
        changed = {}
        for key, value in group.items():
            default = optimizer.defaults.get(key)
            if key not in ("params", "param_names") and (isinstance(value, Tensor) or value != default):
                changed[key] = value
        changes.append(changed)
    return {**optimizer.state_dict()["state"], _CHANGES: changes}


def optimizer_state_in(tensors: Tensors) -> dict[Any, Any]:
    """Undo the flattening of `optimizer_state`. Up to format 2, only the weights' tensors were kept."""
    if STRUCTURE in tensors:
        return unflatten_state(tensors)
    numbers = {name.partition("/")[0] for name in tensors}
    return {int(number): under(number, tensors) for number in numbers}


def load_optimizer_state(optimizer: Optimizer, saved: Mapping[Any, Any]) -> None:
    """A ValueError says that it is for other weights."""
    weights = [weight for group in optimizer.param_groups for weight in group["params"]]
    states = {number: dict(state) for number, state in saved.items() if number != _CHANGES}
    for number, state in states.items():
        if not 0 <= number < len(weights) or not _fits(optimizer, state, weights[number]):
            raise ValueError("its optimiser is for other weights")

    groups = optimizer.state_dict()["param_groups"]
    for group, changes in zip(groups, saved.get(_CHANGES, [])):
        group.update(changes)
    optimizer.load_state_dict({"state": states, "param_groups": groups})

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
    """A fused step also trusts the shapes of its state, and would write beyond one that is too small."""
    if isinstance(optimizer, torch.optim.Adam) and state:
        is_whole = "exp_avg" in state and "exp_avg_sq" in state and state["step"].ndim == 0
        if not is_whole:
            return False
    return all(state[key].shape == weight.shape for key in _MOMENTS if state.get(key) is not None)
