"""Run kernels on torch tensors. Only this file tells the CPU from a GPU."""

import copy
import functools
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import numpy as np
import torch
from torch import Tensor

from dino_envs.common.errors import UserError, brief, require
from dino_envs.engine.game import Game, integers
from dino_envs.engine.jit.launcher import RowKernel
from dino_envs.envs.kernels import Games

Group = TypeVar("Group")


def games_device(name: Any) -> torch.device:
    """The device on which games are to be stepped, once it is known that they can be."""
    try:
        device = torch.device(name) if isinstance(name, str | torch.device) else None
    except RuntimeError:
        device = None
    if device is None or device.type not in ("cpu", "cuda"):
        raise UserError(f"the games' device must be cpu, cuda or cuda:N, not {brief(name)}")
    if device.type == "cpu":
        return torch.device("cpu")
    if (device.index or 0) >= torch.cuda.device_count():
        raise UserError(f"the device {brief(str(name))} is not available here. Use cpu.")
    require("Stepping games on a GPU", "numba_cuda")
    return torch.device("cuda", torch.cuda.current_device() if device.index is None else device.index)


@dataclass(frozen=True)
class Records:
    """States in a tensor. Since torch has no records, each is a row of bytes."""

    bytes: Tensor  # (N, dtype.itemsize) uint8
    dtype: np.dtype

    @classmethod
    def of(cls, states: np.ndarray, device: torch.device) -> "Records":
        rows = np.ascontiguousarray(states).view(np.uint8).reshape(len(states), states.dtype.itemsize)
        return cls(torch.tensor(rows, device=device), states.dtype)

    @classmethod
    def empty(cls, rows: int, dtype: np.dtype, device: torch.device) -> "Records":
        return cls(torch.empty((rows, dtype.itemsize), dtype=torch.uint8, device=device), dtype)

    def __deepcopy__(self, copied: dict[int, Any]) -> "Records":
        """Copy the records with the very same dtype, since Numba remembers every one that it meets."""
        return Records(copy.deepcopy(self.bytes, copied), self.dtype)

    def numpy(self) -> np.ndarray:
        """A copy on the host."""
        return host_copy(self.bytes).reshape(-1).view(self.dtype)


class Resident(Generic[Group]):
    """A group of tensors that are changed only in place, so that its kernel view is made just once."""

    def __init__(self, tensors: Group) -> None:
        self.tensors = tensors

    def __reduce__(self) -> tuple[Any, ...]:
        return Resident, (self.tensors,)  # a copy of the view would no longer share the tensors' memory

    @functools.cached_property
    def view(self) -> Any:
        return kernel_view(self.tensors)


def games_on(device: torch.device, games: Games) -> Games:
    """A copy of NumPy's `games` as tensors."""
    return Games(
        *(
            Records.of(array, device) if array.dtype.names else torch.tensor(array, device=device)
            for array in games
        )
    )


@functools.lru_cache(maxsize=64)
def template_on(game: Game, device: torch.device) -> Resident[Any]:
    """Return `game.template` on a device. It is cached, since copying it to a GPU would wait."""
    return Resident(Records.of(game.template, device))


def host_copy(tensor: Tensor) -> np.ndarray:
    return tensor.to("cpu", copy=True).numpy()


def kernel_view(value: Any) -> Any:
    """What a kernel takes in place of a tensor, or of a group of them. It shares their memory."""
    if isinstance(value, Tensor):
        return value.numpy() if value.is_cpu else _cuda().device_array(value)
    if isinstance(value, Resident):
        return value.view
    if isinstance(value, Records):
        return kernel_view(value.bytes.view(-1)).view(value.dtype)
    if isinstance(value, tuple):
        return type(value)(*map(kernel_view, value))
    return value


def _cuda() -> Any:
    from dino_envs.engine.jit import cuda  # only now, since it needs the extra

    return cuda


def launch(kernel: RowKernel, device: torch.device, rows: int, *groups: Any, threads: int = 1) -> None:
    """Run `kernel` on contiguous tensors. On a GPU it joins torch's stream, and nothing waits for it."""
    if rows == 0:
        return
    if device.type == "cpu":
        kernel(rows, *map(kernel_view, groups), threads=threads)
        return
    with torch.cuda.device(device):
        stream = torch.cuda.current_stream().cuda_stream
        _cuda().launch_on_stream(kernel, stream, rows, tuple(map(kernel_view, groups)))


class Mailbox:
    """A few values that the device sends to the host. Neither side ever waits for the other."""

    def __init__(self, source: Tensor) -> None:
        self.source = source
        self._copy = torch.zeros(source.shape, dtype=source.dtype, pin_memory=source.is_cuda)

    def send(self) -> None:
        self._copy.copy_(self.source, non_blocking=True)

    def arrived(self) -> list[Any]:
        """Return what has reached the host: on the CPU the last that was sent, and on a GPU maybe older."""
        return self._copy.tolist()

    def fetch(self) -> list[Any]:
        """The values now. On a GPU this waits."""
        self._copy.copy_(self.source)
        return self.arrived()


def integer_tensor(what: str, values: Any, rows: int, device: torch.device) -> Tensor:
    """One int64 for each row, on `device`. A tensor's values are not read."""
    if not isinstance(values, Tensor):
        return torch.tensor(integers(what, values, rows), device=device)
    if values.dtype == torch.bool or values.is_floating_point() or values.is_complex():
        raise UserError(f"{what} must be integers, not {values.dtype}")
    if values.shape != (rows,):
        raise UserError(f"{what} must have shape ({rows},), not {tuple(values.shape)}")
    return values.to(device, torch.int64).contiguous()
