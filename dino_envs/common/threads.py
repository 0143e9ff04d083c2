"""One pool of threads for kernels that release the GIL.

Numba's own `parallel=True` is not fork-safe, resets torch's thread count and slows small batches.
"""

import contextlib
import functools
import os
import queue
import threading
from collections.abc import Callable
from typing import Any

from dino_envs.common.errors import whole_number

MAX_THREADS = 256


class _Call:
    """Whoever holds `taken` first decides: a helper makes the call, or the caller withdraws it."""

    __slots__ = ("arguments", "error", "taken", "work")

    def __init__(self, work: Callable[..., bool], arguments: tuple[Any, ...]) -> None:
        self.work, self.arguments, self.taken = work, arguments, threading.Lock()
        self.error: BaseException | None = None

    def help(self) -> None:
        if self.taken.acquire(blocking=False):
            try:
                self.work(*self.arguments, True)
            except BaseException as error:
                self.error = error
            finally:
                self.taken.release()


class _Pool:
    """Daemon threads. An executor would refuse work once the main thread has ended."""

    def __init__(self) -> None:
        self.calls: queue.SimpleQueue[_Call] = queue.SimpleQueue()
        self.size = 0

    def grow_to(self, size: int) -> None:
        with contextlib.suppress(RuntimeError):  # no more threads can start: the caller does all the work
            while self.size < size:
                threading.Thread(target=self._serve, name="dino-envs", daemon=True).start()
                self.size += 1

    def _serve(self) -> None:
        while True:
            self.calls.get().help()


_pool = _Pool()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.__init__)  # type: ignore[misc]  # a child inherits no threads


@functools.cache
def _granted_cores() -> int:
    try:
        import loky
    except RuntimeError:  # it cannot be imported once the main thread has ended
        return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return loky.cpu_count()  # it heeds the process's affinity and a container's quota


def available_cores() -> int:
    """What this process may use, which OMP_NUM_THREADS can lower."""
    asked = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    return min(_granted_cores(), int(asked)) if asked.isdecimal() and int(asked) else _granted_cores()


def thread_count(threads: int | None) -> int:
    if threads is None:
        return min(available_cores(), MAX_THREADS)
    return whole_number("threads", threads, 1, MAX_THREADS)


def with_helpers(work: Callable[..., bool], helpers: int, *arguments: Any) -> None:
    """Call `work(*arguments, helping)` here and on `helpers` threads, which share the work out themselves.

    If the call here returns True, all is done, and a helper that wakes late will find nothing left.
    """
    if helpers > _pool.size:
        _pool.grow_to(helpers)
    calls = [_Call(work, arguments) for _ in range(min(helpers, _pool.size))]
    for call in calls:
        _pool.calls.put(call)
    if not work(*arguments, False):
        for call in calls:
            call.taken.acquire()
            if call.error is not None:
                raise call.error
