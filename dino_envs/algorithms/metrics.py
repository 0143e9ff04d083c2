"""The numbers that an iteration reports."""

from collections.abc import Mapping
from typing import Any

import torch

from dino_envs.common.errors import UserError, brief

Metrics = dict[str, Any]
"""The type of a dict of metrics by name. Each value is a number or a scalar tensor."""


def averaged(rows: list[Metrics]) -> Metrics:
    """Average the metrics of several gradient steps.

    Tensors are read only here, so a GPU need not be waited for after each step.

    Args:
        rows: One dict of metrics for each step. The values are numbers or scalar tensors.

    Returns:
        The mean of each metric as a float, under the name `train/NAME`.

    Raises:
        UserError: If `rows` is not a list of dicts, or a metric is not a single number.
    """
    if not isinstance(rows, list | tuple) or not all(isinstance(row, Mapping) for row in rows):
        raise UserError(f"metrics should be a list of dicts of numbers, not {brief(rows)}")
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
