"""Any `state_dict` as named tensors, so that safetensors can hold it and nothing is pickled.

A state may nest dicts, lists and tuples, with tensors, arrays, numbers and text at the ends. Each tensor is
named by its path. Unless the state is a flat dict of tensors, one more tensor holds the rest as JSON.
"""

import collections
import json
from collections.abc import Iterable, Mapping
from typing import Any, cast

import numpy as np
import torch

from dino_envs.policies.tensor_files import DTYPES

STRUCTURE = "~structure"  # the name of the tensor that holds the JSON
_MOST_LONG_NAMES = 10_000  # further tensors are numbered, since a file's list of names has a limit
_SEQUENCES: dict[str, type] = {"list": list, "tuple": tuple, "set": set}


class UnsavableError(TypeError):
    """A state holds something that only a pickle could keep."""

    def __init__(self, path: str, what: str) -> None:
        super().__init__(f"{path or 'it'} is a {what}")


def flatten_state(state: Any) -> dict[str, torch.Tensor]:
    """The tensors share their memory with `state`. Raises `UnsavableError`."""
    if isinstance(state, Mapping) and all(map(_is_named_tensor, state.items())):
        return dict(state)
    tensors: dict[str, torch.Tensor] = {}
    structure = json.dumps(_describe(state, "", tensors))
    tensors[STRUCTURE] = torch.frombuffer(bytearray(structure.encode()), dtype=torch.uint8)
    return tensors


def unflatten_state(tensors: Mapping[str, torch.Tensor]) -> Any:
    """Undo `flatten_state`. A ValueError or KeyError says that the tensors are damaged."""
    if STRUCTURE not in tensors:
        return dict(tensors)
    structure = json.loads(tensors[STRUCTURE].cpu().numpy().tobytes())
    try:
        return _rebuild(structure, tensors)
    except (TypeError, AttributeError, RecursionError) as error:
        raise ValueError(f"the structure of a saved state is damaged ({error})") from None


def _is_named_tensor(item: tuple[Any, Any]) -> bool:
    name, value = item
    return isinstance(name, str) and isinstance(value, torch.Tensor) and value.layout == torch.strided


def _add_tensor(tensor: torch.Tensor, path: str, tensors: dict[str, torch.Tensor]) -> str:
    if tensor.layout != torch.strided or tensor.dtype not in DTYPES:
        raise UnsavableError(path, f"{tensor.dtype} tensor of layout {tensor.layout}")
    name = (path or "value") if len(tensors) < _MOST_LONG_NAMES else f"~{len(tensors)}"
    while name in tensors:  # as for the keys 1 and "1"
        name += "+"
    tensors[name] = tensor
    return name


def _describe(value: Any, path: str, tensors: dict[str, torch.Tensor]) -> dict[str, Any]:
    """The JSON that stands for `value`. Its tensors are added to `tensors`."""

    def describe_part(key: Any, part: Any) -> dict[str, Any]:
        return _describe(part, f"{path}/{key}" if path else str(key), tensors)

    if isinstance(value, torch.Tensor):
        return {"tensor": _add_tensor(value, path, tensors)}
    if isinstance(value, np.ndarray | np.generic) and value.dtype.kind in "biufc":
        tensor = torch.from_numpy(np.require(value, requirements=["C", "W"]))
        kind = "array" if isinstance(value, np.ndarray) else "scalar"
        return {kind: _add_tensor(tensor, path, tensors)}
    if value is None or isinstance(value, bool | int | float | str):
        return {"value": value}
    if isinstance(value, Mapping):
        return {"dict": [[describe_part(key, key), describe_part(key, value[key])] for key in value]}
    if isinstance(value, collections.deque):
        return {"deque": [describe_part(*item) for item in enumerate(value)], "maxlen": value.maxlen}
    for kind, sequence in _SEQUENCES.items():
        if type(value) is sequence:  # not a named tuple, which would come back as a plain one
            items: list[Any] = list(cast(Iterable[Any], value))
            return {kind: [describe_part(*item) for item in enumerate(items)]}
    raise UnsavableError(path, type(value).__name__)


def _rebuild(node: dict[str, Any], tensors: Mapping[str, torch.Tensor]) -> Any:
    kind, content = next(iter(node.items()))
    match kind:
        case "value":
            return content
        case "tensor":
            return tensors[content]
        case "array":
            return tensors[content].cpu().numpy()
        case "scalar":
            return tensors[content].cpu().numpy()[()]
        case "dict":
            return {_rebuild(key, tensors): _rebuild(value, tensors) for key, value in content}
        case "deque":
            return collections.deque((_rebuild(item, tensors) for item in content), node["maxlen"])
    return _SEQUENCES[kind](_rebuild(item, tensors) for item in content)
