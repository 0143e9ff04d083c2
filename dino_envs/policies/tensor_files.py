"""Tensors with a JSON header, as safetensors."""

import hashlib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import safetensors
import safetensors.torch
import torch

from dino_envs.common.errors import UserError
from dino_envs.common.files import PathLike, write_file
from dino_envs.common.formats import Format
from dino_envs.policies.header import HEADER_KEY

Tensors = dict[str, torch.Tensor]


def prefixed(prefix: str, named: Mapping[str, Any]) -> dict[str, Any]:
    """Each name as `prefix/name`."""
    return {f"{prefix}/{name}": value for name, value in named.items()}


def under(prefix: str, named: Mapping[str, Any]) -> dict[str, Any]:
    """Undo `prefixed`, and leave out all other names."""
    start = f"{prefix}/"
    return {name.removeprefix(start): value for name, value in named.items() if name.startswith(start)}


def numbered(prefix: str, tensors: Tensors) -> dict[int, Tensors]:
    """The groups `prefix/0`, `prefix/1`, ..."""
    inside = under(prefix, tensors)
    numbers = sorted({int(name.partition("/")[0]) for name in inside})
    return {number: under(str(number), inside) for number in numbers}


def digest_of(tensors: Mapping[str, torch.Tensor], facts: Any = None) -> str:
    """A SHA-256 of the tensors' names, types, shapes and values, and of `facts`, which must be JSON."""
    digest = hashlib.sha256(json.dumps(facts, sort_keys=True).encode())
    for name, tensor in sorted(tensors.items()):
        digest.update(f"{name} {tensor.dtype} {tuple(tensor.shape)}".encode())
        digest.update(_bytes_of(tensor))
    return digest.hexdigest()


def _bytes_of(tensor: torch.Tensor) -> memoryview:
    flat = tensor.detach().cpu().resolve_conj().resolve_neg().reshape(-1)
    if flat.stride(0) != 1:  # `contiguous` would leave any stride on a tensor of one element, or of none
        flat = torch.empty(len(flat), dtype=flat.dtype).copy_(flat)
    return flat.view(torch.uint8).numpy().data


def first_mismatch(found: Mapping[str, torch.Tensor], expected: Mapping[str, torch.Tensor]) -> str | None:
    for name in sorted(found.keys() | expected.keys()):
        if name not in found or name not in expected:
            return f"{name} is {'missing' if name in expected else 'not expected'}"
        if found[name].shape != expected[name].shape:
            return f"{name} has shape {tuple(found[name].shape)}, not {tuple(expected[name].shape)}"
    return None


def write_tensors(path: PathLike, tensors: Mapping[str, torch.Tensor], header: dict[str, Any]) -> None:
    copies = {name: _packed_copy(tensor) for name, tensor in tensors.items()}
    write_file(path, safetensors.torch.save(copies, {HEADER_KEY: json.dumps(header)}))


def _packed_copy(tensor: torch.Tensor) -> torch.Tensor:
    """safetensors refuses tensors that share memory, as tied weights do, or that are not in row order."""
    return torch.empty(tensor.shape, dtype=tensor.dtype, device="cpu").copy_(tensor.detach())


def read_tensors(path: Path, kind: Format) -> tuple[Tensors, dict[str, Any]]:
    try:
        with safetensors.safe_open(path, "pt") as file:
            header = kind.opened(json.loads((file.metadata() or {}).get(HEADER_KEY, "null")), path)
            names = file.keys()
            return {name: file.get_tensor(name).clone() for name in names}, header
    except UserError:
        raise
    except (safetensors.SafetensorError, OSError, ValueError, RuntimeError) as error:
        raise UserError(f"{path} is damaged, or is not a dino-envs {kind.kind}: {error}") from None
