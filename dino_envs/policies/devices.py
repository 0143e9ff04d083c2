"""Where, and in what precision, torch runs."""

import contextlib
import ctypes
import platform
from collections.abc import Iterator
from typing import Any

import torch
from llvmlite import binding

from dino_envs.common.errors import UserError, brief


def find_device(name: str) -> torch.device:
    if name == "auto":
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    try:
        return torch.zeros(1, device=name).device
    except (RuntimeError, AssertionError, TypeError, ImportError):
        raise UserError(f"the device {brief(name)} is not available here. Use auto or cpu.") from None


def uses_bfloat16(precision: str, device: torch.device) -> bool:
    """`auto` takes bfloat16 only where the hardware has it: elsewhere it is many times slower."""
    if precision != "auto":
        return precision == "bfloat16"
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported()
    return device.type == "cpu" and binding.get_host_cpu_features().get("avx512bf16", False)


def autocast(device: torch.device, bfloat16: bool) -> Any:
    return torch.autocast(device.type, torch.bfloat16) if bfloat16 else contextlib.nullcontext()


@contextlib.contextmanager
def torch_threads(threads: int) -> Iterator[None]:
    before = torch.get_num_threads()
    torch.set_num_threads(threads)
    try:
        yield
    finally:
        torch.set_num_threads(before)


def keep_freed_memory() -> None:
    """glibc gives each large tensor back to the system, and faulting it in again slows small networks."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_threshold = -1, -3
        ctypes.CDLL(None).mallopt(mmap_threshold, 32 * 2**20)
        ctypes.CDLL(None).mallopt(trim_threshold, 512 * 2**20)
