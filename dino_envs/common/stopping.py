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
    """For a worker, which may be told to stop between its tasks."""
    for number in SIGNALS:
        signal.signal(number, _request_in_worker)


@contextlib.contextmanager
def deferred() -> Iterator[None]:
    """Inside, the signals only set `requested`. It may be nested."""
    is_deferred = signal.getsignal(signal.SIGTERM) in (_request, _request_in_worker)
    if is_deferred or threading.current_thread() is not threading.main_thread():
        yield
        return
    before = {number: signal.signal(number, _request) for number in SIGNALS}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, signal.SIG_DFL if handler is None else handler)
        requested.clear()
