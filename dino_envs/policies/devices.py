"""Where, and in what precision, torch runs."""

import contextlib
import random
from collections.abc import Collection, Iterator
from typing import Any

import numpy as np
import torch
from llvmlite import binding

from dino_envs.common.errors import UserError, brief


def find_device(name: Any) -> torch.device:
    if isinstance(name, str) and name == "auto":
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    with contextlib.suppress(RuntimeError, AssertionError, TypeError, ImportError, ValueError):
        if isinstance(name, str | torch.device) and torch.device(name).type != "meta":
            return torch.zeros(1, device=name).device
    raise UserError(f"the device {brief(name)} is not available here. Use auto or cpu.")


def has_native_bfloat16(device: torch.device) -> bool:
    """Tell whether bfloat16 is native. Emulated, as on a T4 or with only AVX2, it is many times slower."""
    if device.type == "cuda":
        with torch.cuda.device(device):
            return torch.cuda.is_bf16_supported(including_emulation=False)
    in_hardware = device.type == "cpu" and binding.get_host_cpu_features().get("avx512bf16", False)
    # torch can be told to leave the instructions unused, or be built without them.
    is_used = in_hardware and torch.backends.cpu.get_cpu_capability() == "AVX512"
    return bool(
        is_used and torch.backends.mkldnn.is_available() and torch.ops.mkldnn._is_mkldnn_bf16_supported()
    )


def uses_bfloat16(precision: str, device: torch.device) -> bool:
    return has_native_bfloat16(device) if precision == "auto" else precision == "bfloat16"


def autocast(device: torch.device, bfloat16: bool) -> Any:
    """Return torch's autocast without its cache, which inside another would outlive an optimiser's step."""
    return (
        torch.autocast(device.type, torch.bfloat16, cache_enabled=False)
        if bfloat16
        else contextlib.nullcontext()
    )


def seed_generators(seed: int, devices: Collection[torch.device]) -> None:
    """Seed the global generators of Python, NumPy and torch, on the CPU and on `devices`.

    `torch.manual_seed` would reseed every other GPU's too.
    """
    random.seed(seed)
    np.random.seed(seed % 2**32)
    torch.default_generator.manual_seed(seed)
    for device in devices:
        if device.type == "cuda":
            with torch.cuda.device(device):
                torch.cuda.manual_seed(seed)
        elif device.type not in ("cpu", "meta"):
            torch.get_device_module(device).manual_seed(seed)


@contextlib.contextmanager
def own_generators() -> Iterator[None]:
    """Put the global generators of Python, NumPy and torch back as they were, after the block."""
    gpus = range(torch.cuda.device_count() if torch.cuda.is_initialized() else 0)
    with contextlib.ExitStack() as stack:
        stack.callback(random.setstate, random.getstate())
        stack.callback(np.random.set_state, np.random.get_state())
        stack.enter_context(torch.random.fork_rng(devices=gpus))
        if torch.backends.mps.is_available():
            stack.callback(torch.mps.set_rng_state, torch.mps.get_rng_state())
        yield
