"""Ctrl-C and SIGTERM as a request to stop, so that long work can save first."""

import contextlib
import signal
import threading
from collections.abc import Iterator

SIGNALS = (signal.SIGINT, signal.SIGTERM)
requested = threading.Event()


def _request(number: int, frame: object) -> None:
    if requested.is_set() and number == signal.SIGINT:
        raise KeyboardInterrupt  # a second Ctrl-C cannot wait
    requested.set()


def _request_in_worker(number: int, frame: object) -> None:
    requested.set()  # what a second Ctrl-C means is for the parent to decide


def defer_for_good() -> None:
    """Make the signals only set `requested` from now on, for a worker that may get one between tasks."""
    for number in SIGNALS:
        signal.signal(number, _request_in_worker)


@contextlib.contextmanager
def deferred() -> Iterator[None]:
    """Within this block the signals only set `requested`. Such blocks may be nested."""
    is_deferred = signal.getsignal(signal.SIGTERM) in (_request, _request_in_worker)
    may_set_handlers = threading.current_thread() is threading.main_thread()
    if is_deferred or not may_set_handlers:
        yield
        return
    before = {number: signal.signal(number, _request) for number in SIGNALS}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, signal.SIG_DFL if handler is None else handler)
        requested.clear()
