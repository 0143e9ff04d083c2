"""Time a block of work, leaving out Numba's compiling, which depends on its cache and not on the work."""

import contextlib
import threading
import time
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from numba.core import event


@dataclass
class Spent:
    seconds: float = 0.0
    cpu_seconds: float = 0.0  # of all threads of this process


class _Stopwatch(event.Listener):
    """A clock that pauses while any thread holds Numba's lock, to compile a kernel or to load one."""

    def __init__(self) -> None:
        self.spent = Spent()
        self._holders = 0  # the lock is taken again for each function that a kernel calls
        self._guard = threading.Lock()
        self.go_on()

    def go_on(self) -> None:
        self._started = time.monotonic()
        self._cpu_started = time.process_time()

    def pause(self) -> None:
        self.spent.seconds += time.monotonic() - self._started
        self.spent.cpu_seconds += time.process_time() - self._cpu_started

    def on_start(self, _: Any) -> None:
        with self._guard:
            if self._holders == 0:
                self.pause()
            self._holders += 1

    def on_end(self, _: Any) -> None:
        with self._guard:
            self._holders = max(self._holders - 1, 0)  # another thread may have taken it before we began
            if self._holders == 0:
                self.go_on()


@contextlib.contextmanager
def stopwatch() -> Iterator[Spent]:
    """What it yields holds the times once the block has ended."""
    watch = _Stopwatch()
    with event.install_listener("numba:compiler_lock", watch):
        try:
            yield watch.spent
        finally:
            watch.on_start(None)
