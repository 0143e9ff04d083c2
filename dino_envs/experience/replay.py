"""A replay buffer for any named columns of tensors."""

import collections
import functools
from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor

from dino_envs.common.errors import UserError, brief, whole_number
from dino_envs.common.imports import loaded_class
from dino_envs.common.limits import check_memory
from dino_envs.envs.pairing import Transitions
from dino_envs.envs.torch_modes import keeps_tensors
from dino_envs.policies.devices import find_device

MAX_CAPACITY = 2**31


class ReplayBuffer:
    """A replay buffer that keeps the newest rows of any named tuple or dict of tensors.

    `len(buffer)` is the number of rows that it holds.

    Args:
        capacity: The most rows to keep.
        device: The torch device on which to keep the rows. By default it is that of the first rows that are
            added.
    """

    def __init__(self, capacity: int, device: Any = None) -> None:
        self.capacity = whole_number("capacity", capacity, 1, MAX_CAPACITY)
        self.device = None if device is None else find_device(device)
        self.clear()

    def __len__(self) -> int:
        return self._size

    def clear(self) -> None:
        """Remove all rows, and forget the names and shapes of their columns."""
        self._columns: dict[str, Tensor] = {}
        self._form: Any = dict  # what `sample` returns: a dict, the named tuple that was added, or `_rows`
        self._size = 0
        self._next = 0  # where the next row goes

    @keeps_tensors
    def add(self, rows: Any) -> None:
        """Copy rows into the buffer. If it is full, they replace the oldest rows.

        Args:
            rows: A named tuple or a dict of tensors with the same first dimension, such as
                `TrainingGames.transitions()` returns.

        Raises:
            UserError: If the columns differ from the earlier ones in name, shape or dtype, or if the buffer
                would not fit in memory.
        """
        columns = _columns_of(rows)
        if self._columns:
            self._check_fit(columns)
        else:
            self._allocate(columns)
        self._form = dict if isinstance(rows, Mapping) else type(rows)

        count = min(len(next(iter(columns.values()))), self.capacity)
        before_the_end = min(count, self.capacity - self._next)
        for name, column in columns.items():
            newest, stored = column[len(column) - count :], self._columns[name]
            stored[self._next : self._next + before_the_end] = newest[:before_the_end]
            stored[: count - before_the_end] = newest[before_the_end:]
        self._next = (self._next + count) % self.capacity
        self._size = min(self._size + count, self.capacity)

    def _allocate(self, columns: dict[str, Tensor]) -> None:
        device = self.device or next(iter(columns.values())).device
        if device.type == "cpu":
            row_bytes = sum(column.element_size() * column.shape[1:].numel() for column in columns.values())
            check_memory("the replay buffer", self.capacity * row_bytes, "Lower its capacity.")
        self._columns = {
            name: torch.empty((self.capacity, *column.shape[1:]), dtype=column.dtype, device=device)
            for name, column in columns.items()
        }

    def _check_fit(self, columns: dict[str, Tensor]) -> None:
        if columns.keys() != self._columns.keys():
            raise UserError(f"the buffer has the columns {list(self._columns)}, not {list(columns)}")
        for name, column in columns.items():
            stored = self._columns[name]
            if (column.shape[1:], column.dtype) != (stored.shape[1:], stored.dtype):
                raise UserError(
                    f"a row of the buffer's {name} is {stored.dtype} of shape {tuple(stored.shape[1:])}, "
                    f"not {column.dtype} of shape {tuple(column.shape[1:])}"
                )

    def sample(self, size: int, generator: torch.Generator | None = None) -> Any:
        """Draw rows uniformly, with replacement.

        Args:
            size: The number of rows to draw.
            generator: The torch generator to draw from. By default it is torch's global generator.

        Returns:
            A named tuple or a dict, whichever was added, of tensors `(size, ...)`.

        Raises:
            UserError: If the buffer is empty.
        """
        size = whole_number("size", size, 1, MAX_CAPACITY)
        if not self._size:
            raise UserError("the replay buffer is empty: add rows before you sample")
        device = next(iter(self._columns.values())).device
        drawn_on = device if generator is None else generator.device
        ranks = torch.randint(self._size, (size,), generator=generator, device=drawn_on).to(device)
        # Counted from the oldest row, so that a draw does not depend on where the ring happens to start.
        places = (ranks + self._oldest) % self.capacity
        return self._form(**{name: column.index_select(0, places) for name, column in self._columns.items()})

    @property
    def _oldest(self) -> int:
        return (self._next - self._size) % self.capacity

    @keeps_tensors
    def columns(self) -> dict[str, Tensor]:
        """Return all rows, oldest first, as a dict of tensors.

        The tensors are views: until the next `add`, writing into them changes the buffer.
        """
        if self._oldest:
            self._columns = {name: column.roll(-self._oldest, 0) for name, column in self._columns.items()}
            self._next = self._size % self.capacity
        return {name: column[: self._size] for name, column in self._columns.items()}

    @keeps_tensors
    def state_dict(self) -> dict[str, Any]:
        """Return a copy of the rows, oldest first, for `load_state_dict`."""
        oldest, is_full = self._oldest, self._size == self.capacity
        columns = {
            name: column.roll(-oldest, 0) if is_full else column[: self._size].clone()
            for name, column in self._columns.items()
        }
        return {
            "columns": columns,
            "is_dict": self._form is dict,
            "class": [self._form.__module__, self._form.__qualname__],
            "is_on_gpu": any(column.is_cuda for column in columns.values()),
        }

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Replace the buffer's rows with saved ones. If they exceed the capacity, the newest are kept.

        Args:
            state: What `state_dict` returned.

        Raises:
            UserError: If `state` did not come from `state_dict`.
        """
        try:
            columns, is_dict = dict(state["columns"]), state["is_dict"]
        except (KeyError, TypeError, ValueError):
            raise UserError(f"load_state_dict takes what state_dict returned, not {brief(state)}") from None
        loaded = ReplayBuffer(self.capacity)
        loaded.device = self.device or next((each.device for each in self._columns.values()), None)
        if loaded.device is None and state.get("is_on_gpu"):  # a file gives its tensors on the CPU
            loaded.device = find_device("auto")
        if columns:
            loaded.add(columns)
        if not is_dict:
            forms = self._form, loaded_class(*state.get("class", ("", ""))), Transitions
            fitting = (form for form in forms if getattr(form, "_fields", None) == tuple(columns))
            loaded._form = next(fitting, _rows)
        vars(self).update(vars(loaded))


def _columns_of(rows: Any) -> dict[str, Tensor]:
    named = rows._asdict() if hasattr(rows, "_asdict") else rows
    try:
        columns = {name: torch.as_tensor(column).detach() for name, column in named.items()}
        lengths = {name: len(column) for name, column in columns.items()}
    except (AttributeError, TypeError, ValueError, RuntimeError):
        lengths = {}
    if not lengths or not all(isinstance(name, str) for name in lengths):
        raise UserError(f"rows should be a named tuple or a dict of tensors, not {brief(rows)}")
    if len(set(lengths.values())) > 1:
        raise UserError(f"the columns should have the same number of rows, not {lengths}")
    return columns


def _rows(**columns: Tensor) -> Any:
    """Return a named tuple of `columns`, for saved rows whose own class is not imported."""
    return _rows_class(tuple(columns))(**columns)


@functools.cache
def _rows_class(names: tuple[str, ...]) -> type:
    def reduce(rows: Any) -> tuple[Any, ...]:
        """Pickle could not find a class that is made on the spot."""
        return functools.partial(_rows, **rows._asdict()), ()

    return type("Rows", (collections.namedtuple("Rows", names),), {"__reduce__": reduce})
