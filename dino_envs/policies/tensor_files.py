"""Tensors with a JSON header, as safetensors."""

import hashlib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import safetensors
import torch

from dino_envs.common.errors import UserError
from dino_envs.common.files import PathLike, atomic_file
from dino_envs.common.formats import Format
from dino_envs.policies.model import HEADER_KEY

Tensors = dict[str, torch.Tensor]
# The types that safetensors has, with its names for them.
DTYPES = {
    torch.bool: "BOOL", torch.bfloat16: "BF16", torch.complex64: "C64",
    torch.float16: "F16", torch.float32: "F32", torch.float64: "F64",
    torch.int8: "I8", torch.int16: "I16", torch.int32: "I32", torch.int64: "I64",
    torch.uint8: "U8", torch.uint16: "U16", torch.uint32: "U32", torch.uint64: "U64",
}  # fmt: skip


def prefixed(prefix: str, named: Mapping[str, Any]) -> dict[str, Any]:
    """Each name as `prefix/name`."""
    return {f"{prefix}/{name}": value for name, value in named.items()}


def under(prefix: str, named: Mapping[str, Any]) -> dict[str, Any]:
    """Undo `prefixed`, and leave out all other names."""
    start = f"{prefix}/"
    return {name.removeprefix(start): value for name, value in named.items() if name.startswith(start)}


def digest_of(tensors: Mapping[str, torch.Tensor], facts: Any = None) -> str:
    """A SHA-256 of the tensors' names, types, shapes and values, and of `facts`, which must be JSON."""
    digest = hashlib.sha256(json.dumps(facts, sort_keys=True).encode())
    for name, tensor in sorted(tensors.items()):
        digest.update(f"{name} {tensor.dtype} {tuple(tensor.shape)}".encode())
        digest.update(_bytes_of(tensor))
    return digest.hexdigest()


def _bytes_of(tensor: torch.Tensor) -> memoryview:
    """Return the tensor's entries in row order. A contiguous tensor on the CPU is not copied."""
    flat = tensor.detach().cpu().reshape(-1)
    if flat.stride(0) != 1:  # `contiguous` would leave any stride on a tensor of one element, or of none
        flat = torch.empty(len(flat), dtype=flat.dtype).copy_(flat)
    return flat.view(torch.uint8).numpy().data


def write_tensors(path: PathLike, tensors: Mapping[str, torch.Tensor], header: dict[str, Any]) -> None:
    """Write a safetensors file, one tensor at a time.

    The library's writers either hold two more copies of everything, or go through a file of their own that
    only its owner may read.
    """
    names = sorted(tensors, key=lambda name: (-tensors[name].element_size(), name))  # so that each is aligned
    index: dict[str, Any] = {"__metadata__": {HEADER_KEY: json.dumps(header)}}
    start = 0
    for name in names:
        tensor = tensors[name]
        index[name] = {
            "dtype": DTYPES[tensor.dtype],
            "shape": tensor.shape,
            "data_offsets": [start, start + tensor.nbytes],
        }
        start += tensor.nbytes
    text = json.dumps(index, separators=(",", ":")).encode()
    text += b" " * (-len(text) % 8)
    with atomic_file(path) as file:
        file.write(len(text).to_bytes(8, "little") + text)
        for name in names:
            file.write(_bytes_of(tensors[name]))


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
