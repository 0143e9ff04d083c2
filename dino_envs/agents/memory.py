"""What an agent keeps from one decision of a seat to its next."""

from typing import Any

import numpy as np

from dino_envs.agents.contexts import Context, checked_context
from dino_envs.common.errors import UserError
from dino_envs.common.limits import check_memory
from dino_envs.engine.game import as_array

LEAST_CAPACITY = 2**15  # ids
IDS_FOR_EACH_ROW = 32


class Memory:
    """Keeps an array for each seat of each episode, so that an agent can remember between its moves.

    The arrays are looked up by `Context.id`, and start as zeros. Those that have long been out of use are
    dropped.

    Args:
        shape: The shape of one seat's array.
        dtype: The arrays' NumPy dtype.
    """

    def __init__(self, shape: int | tuple[int, ...], dtype: Any = np.float32) -> None:
        try:
            self._blank = np.broadcast_to(np.zeros((), dtype), shape)
        except (TypeError, ValueError, SyntaxError) as error:
            raise UserError(f"Memory takes a shape and a NumPy dtype: {error}") from None
        check_memory("one id's array", self._blank.nbytes, "Use a smaller shape.")
        # Nothing says when an episode ends. So when the recent ids fill up, they replace the older ones.
        self._recent: dict[int, np.ndarray] = {}
        self._older: dict[int, np.ndarray] = {}
        self._capacity = LEAST_CAPACITY

    def read(self, context: Context) -> np.ndarray:
        """Return a copy of each row's array.

        Args:
            context: The context that `act` was given, with N rows.

        Returns:
            An array of shape `(N, *shape)`. A row is zero at its seat's first action.
        """
        context = checked_context(context)
        arrays = np.zeros((len(context.id), *self._blank.shape), self._blank.dtype)
        for row, (seat_id, is_first) in enumerate(zip(context.id.tolist(), context.first.tolist())):
            if is_first:
                continue
            if seat_id in self._recent:
                arrays[row] = self._recent[seat_id]
            elif seat_id in self._older:
                arrays[row] = self._older[seat_id]
        return arrays

    def write(self, context: Context, values: Any) -> None:
        """Store each row's array until that seat's next action.

        Args:
            context: The context that `act` was given, with N rows.
            values: The arrays to store, `(N, *shape)`.
        """
        context = checked_context(context)
        values = as_array("values", values)
        shape = (len(context.id), *self._blank.shape)
        if values.dtype.kind not in "biuf" + self._blank.dtype.kind or values.size != np.prod(shape):
            raise UserError(f"values must be numbers of shape {shape}, not {values.dtype} of {values.shape}")
        self._capacity = max(self._capacity, IDS_FOR_EACH_ROW * len(context.id))
        if len(self._recent) > self._capacity:
            self._older = self._recent
            self._recent = {}
        for seat_id, value in zip(context.id.tolist(), values.reshape(shape)):
            self._recent[seat_id] = np.array(value)
