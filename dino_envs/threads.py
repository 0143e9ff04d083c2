"""One pool of threads for kernels that release the GIL.

Numba's own `parallel=True` is not fork-safe, resets torch's thread count and slows small batches.
"""

import itertools
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from typing import Any

from dino_envs.errors import whole_number

MAX_THREADS = 256


def _open_pool() -> None:
    global _pool
    _pool = ThreadPoolExecutor(MAX_THREADS, thread_name_prefix="dino-envs")  # threads start on demand


_pool: ThreadPoolExecutor
_open_pool()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_open_pool)  # a child inherits the pool but not its threads


def available_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def thread_count(threads: int | None) -> int:
    if threads is None:
        return min(available_cores(), MAX_THREADS)
    return whole_number("threads", threads, 1, MAX_THREADS)


def over_rows(kernel: Callable[..., Any], rows: int, threads: int, least: int, *arguments: Any) -> list[Any]:
    """Call `kernel(start, stop, *arguments)` on shares of at least `least` rows; return each result."""
    shares = min(threads, rows // least)
    if shares <= 1:
        return [kernel(0, rows, *arguments)]
    first, *rest = itertools.pairwise(rows * share // shares for share in range(shares + 1))
    futures = [_pool.submit(kernel, start, stop, *arguments) for start, stop in rest]
    try:
        return [kernel(*first, *arguments), *(future.result() for future in futures)]
    except BaseException:
        wait(futures)  # nothing may still write to the arrays once the caller has them back
        raise
