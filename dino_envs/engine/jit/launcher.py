"""Kernels that are functions of one row, and the launcher that runs them on a pool of threads.

A row function is called as `function(row, *groups)`, where each group is an array, a number or a named tuple
of those. It writes only to its own row, so rows may run in any order. `cuda.py` runs the same functions
on a GPU.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numba
import numpy as np

from dino_envs.common.threads import with_helpers
from dino_envs.engine.jit.arrays import fetch_and_add, load_shared, relax
from dino_envs.engine.jit.compiling import inline_rule, kernel, pasted_rule

RowFunction = Callable[..., None]
RangeFunction = Callable[[int, int, tuple[Any, ...]], None]  # the first row, the row to stop at, the groups

# The counters of one call. One that a thread watches must not share its cache line with a busy one.
_SPACING = 16
_CLAIMED, _FROM_THE_FRONT, _FROM_THE_BACK, _FINISHED = 0, 1, 2, _SPACING
_PATIENCE = 8000  # looks at a counter, which take about 0.2 ms

# How many calls have begun, in all kernels. Helpers that wait awake watch it.
_calls_begun = np.zeros(2 * _SPACING, np.int64)[_SPACING:]


class WholeRange(NamedTuple):
    """In place of a row function, one that takes a range of rows at once, as clearing them does best."""

    function: RangeFunction


class RowKernel:
    """One or more row functions that take the same groups. Each row goes through all of them in turn.

    A thread takes `chunk` rows at a time, and runs each function over the whole chunk before the next, since
    several tight loops are quicker than one that does it all. A further thread joins for every
    `rows_per_thread`. With `helpers_linger`, it stays awake for a moment in case another call follows.

    Numba takes about 5 microseconds to look at the types of a few groups. A kernel with `fixed_types` does
    that only once, so every later call must pass arrays of the same types, ranks and layouts.
    """

    def __init__(
        self,
        label: str,
        *functions: RowFunction | WholeRange,
        chunk: int = 128,
        rows_per_thread: int = 1024,
        helpers_linger: bool = True,
        fixed_types: bool = False,
    ) -> None:
        self.label = label
        self.functions = functions
        self.on_range = functools.reduce(_one_after_the_other, map(_over_a_range, functions))
        self._rows_per_thread = rows_per_thread
        self._is_to_be_specialised = fixed_types and not numba.config.DISABLE_JIT
        self._dispatcher: Any = kernel(_shared_in_chunks(self.on_range, chunk, helpers_linger), label)
        self._shared = self._dispatcher

    def __call__(self, rows: int, *groups: Any, threads: int = 1) -> None:
        """Run rows 0 to `rows - 1`, on NumPy arrays."""
        counters = np.zeros(2 * _SPACING, np.int64)
        if self._is_to_be_specialised:
            self._specialise(_calls_begun, counters, rows, groups, False)
        helpers = min(threads, rows // self._rows_per_thread) - 1
        if helpers > 0:
            with_helpers(self._shared, helpers, _calls_begun, counters, rows, groups)
        else:
            self._shared(_calls_begun, counters, rows, groups, False)

    def _specialise(self, *arguments: Any) -> None:
        self._shared = self._dispatcher.compile(tuple(map(numba.typeof, arguments)))
        self._is_to_be_specialised = False


def _over_a_range(function: RowFunction | WholeRange) -> RangeFunction:
    if isinstance(function, WholeRange):
        return function.function

    @pasted_rule
    def on_range(first: int, stop: int, groups: tuple[Any, ...]) -> None:
        for row in range(first, stop):
            function(row, *groups)

    return on_range


def _one_after_the_other(earlier: RangeFunction, later: RangeFunction) -> RangeFunction:
    @pasted_rule
    def on_range(first: int, stop: int, groups: tuple[Any, ...]) -> None:
        earlier(first, stop, groups)
        later(first, stop, groups)

    return on_range


@inline_rule
def _claim_chunk(counters: np.ndarray, chunks: int, is_helper: bool) -> int:
    """Claim the next chunk of rows, or return -1 at the end.

    Helpers work from the back, so that a game tends to stay in one core's cache.
    """
    if fetch_and_add(counters, _CLAIMED, 1) >= chunks:
        return -1
    if is_helper:
        return chunks - 1 - fetch_and_add(counters, _FROM_THE_BACK, 1)
    return fetch_and_add(counters, _FROM_THE_FRONT, 1)


@inline_rule
def _wait_for_helpers(counters: np.ndarray, chunks: int) -> bool:
    """Awake, since waking a thread takes as long as a thousand moves. Return whether all are done."""
    for _ in range(_PATIENCE):
        if load_shared(counters, _FINISHED) == chunks:
            return True
        relax()
    return False


@inline_rule
def _wait_for_another_call(calls_begun: np.ndarray, this_call: int) -> None:
    for _ in range(_PATIENCE):
        if load_shared(calls_begun, 0) != this_call:
            return
        relax()


def _shared_in_chunks(on_range: RangeFunction, chunk: int, helpers_linger: bool) -> Callable[..., bool]:
    def run_rows(
        calls_begun: np.ndarray, counters: np.ndarray, rows: int, groups: tuple[Any, ...], is_helper: bool
    ) -> bool:
        this_call = load_shared(calls_begun, 0) if is_helper else fetch_and_add(calls_begun, 0, 1) + 1
        chunks = (rows + chunk - 1) // chunk
        while True:
            claimed = _claim_chunk(counters, chunks, is_helper)
            if claimed < 0:
                break
            on_range(chunk * claimed, min(chunk * (claimed + 1), rows), groups)
            fetch_and_add(counters, _FINISHED, 1)
        if not is_helper:
            return _wait_for_helpers(counters, chunks)
        if helpers_linger:
            _wait_for_another_call(calls_begun, this_call)
        return False

    return run_rows
