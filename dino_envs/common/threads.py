"""One pool of threads for kernels that release the GIL.

Numba's own `parallel=True` is not fork-safe, resets torch's thread count and slows small batches.
"""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from dino_envs.common.errors import whole_number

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


def with_helpers(work: Callable[..., bool], helpers: int, *arguments: Any) -> None:
    """Call `work(*arguments, helping)` here and on `helpers` threads, which share the work out themselves.

    If the call here returns True, all is done, and a helper that wakes late will find nothing left.
    """
    futures = [_pool.submit(work, *arguments, True) for _ in range(helpers)]
    if not work(*arguments, False):
        for future in futures:
            future.cancel() or future.result()
