"""The numbers that an iteration reports."""

from collections.abc import Mapping
from typing import Any

import torch

from dino_envs.common.errors import UserError, brief

Metrics = dict[str, Any]  # numbers, or tensors of one number


def averaged(rows: list[Metrics]) -> Metrics:
    """The mean of each metric in `rows`, as train/NAME. Tensors are read only now, which spares a GPU."""
    if not isinstance(rows, list | tuple) or not all(isinstance(row, Mapping) for row in rows):
        raise UserError(f"metrics are a list of dicts of numbers, not {brief(rows)}")
    values_by_name: dict[str, list[Any]] = {}
    for row in rows:
        for name, value in row.items():
            values_by_name.setdefault(name, []).append(value)
    return {f"train/{name}": _mean(name, values) for name, values in values_by_name.items()}


def _mean(name: str, values: list[Any]) -> float:
    try:
        numbers = [torch.as_tensor(value).detach().float().reshape(()) for value in values]
    except (TypeError, ValueError, RuntimeError):
        raise UserError(f"the metric {brief(name)} should be one number, not {brief(values[0])}") from None
    device = numbers[0].device
    return torch.stack([number.to(device) for number in numbers]).mean().item()
