"""Call a user's agent with a time limit, and with the state of the thread that asked for it."""

import contextlib
import contextvars
import ctypes
import functools
import math
import queue
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from types import FrameType
from typing import Any

Timed = Callable[[Callable[[], Any], int], Any]  # the call, and how many times the limit it may take
SECONDS_BETWEEN_LOOKS = 0.05


class TimeUp(BaseException):
    """Not an Exception, so that an agent's own handlers let it through."""


@contextlib.contextmanager
def _by_signal(seconds: float) -> Iterator[Timed]:
    """The call stays on the main thread, and a signal breaks into it, even into a sleep or a wait."""
    deadline = math.inf
    closed = threading.Event()
    caller = threading.get_ident()

    def on_signal(number: int, frame: FrameType | None) -> None:
        if time.monotonic() > deadline:
            raise TimeUp
        if callable(earlier_handler):  # another agent's limit, which uses the same signal
            earlier_handler(number, frame)

    def watch() -> None:
        while not closed.wait(SECONDS_BETWEEN_LOOKS):
            if time.monotonic() > deadline:
                signal.pthread_kill(caller, signal.SIGVTALRM)  # test runners and schedulers use the others

    def timed(call: Callable[[], Any], times: int) -> Any:
        nonlocal deadline
        try:
            deadline = time.monotonic() + seconds * times
            answer = call()
            if time.monotonic() > deadline:  # it ran over before the watcher looked
                raise TimeUp
            return answer
        finally:
            deadline = math.inf

    earlier_handler = signal.signal(signal.SIGVTALRM, on_signal)
    watcher = threading.Thread(target=watch, daemon=True)
    watcher.start()
    try:
        yield timed
    finally:
        deadline = math.inf
        closed.set()
        watcher.join()
        signal.signal(signal.SIGVTALRM, signal.SIG_DFL if earlier_handler is None else earlier_handler)


def _torch_modes() -> list[Any]:
    """Makers of context managers that give another thread the modes that torch keeps for this one."""
    torch = sys.modules.get("torch")
    if torch is None:
        return []
    modes: list[Any] = [
        functools.partial(torch.inference_mode, torch.is_inference_mode_enabled()),
        functools.partial(torch.set_grad_enabled, torch.is_grad_enabled()),
    ]
    default_device = torch.get_default_device()
    if default_device.type != "cpu":
        modes.append(functools.partial(torch.device, default_device))
    for device_type in ("cpu", "cuda", "mps"):
        if torch.is_autocast_enabled(device_type):
            modes.append(
                functools.partial(torch.autocast, device_type, torch.get_autocast_dtype(device_type))
            )
    if torch.cuda.is_initialized():
        stream = torch.cuda.current_stream()
        modes.append(functools.partial(torch.cuda.device, stream.device))
        modes.append(functools.partial(torch.cuda.stream, stream))
    return modes


@contextlib.contextmanager
def _on_thread(seconds: float) -> Iterator[Timed]:
    """Where no signal can reach, the call goes to a thread that can be left behind."""
    calls: queue.SimpleQueue[Any] = queue.SimpleQueue()
    answers: queue.SimpleQueue[Any] = queue.SimpleQueue()
    modes = _torch_modes()

    def serve() -> None:
        with contextlib.ExitStack() as stack:
            for mode in modes:
                stack.enter_context(mode())
            while (call := calls.get()) is not None:
                answers.put(call())

    def timed(call: Callable[[], Any], times: int) -> Any:
        calls.put(call)
        try:
            return answers.get(timeout=min(seconds * times, threading.TIMEOUT_MAX))
        except queue.Empty:
            # A loop in Python would otherwise compete for the interpreter to the end.
            thread_id = ctypes.c_ulong(server.ident or 0)
            ctypes.pythonapi.PyThreadState_SetAsyncExc(thread_id, ctypes.py_object(SystemExit))
            raise TimeUp from None

    server = threading.Thread(target=contextvars.copy_context().run, args=(serve,), daemon=True)
    server.start()
    try:
        yield timed
    finally:
        calls.put(None)


def time_limit(seconds: float | None) -> contextlib.AbstractContextManager[Timed]:
    """Gives `timed(call, times)`, which raises TimeUp if the call takes longer. Do not use it after that."""
    if seconds is None:
        return contextlib.nullcontext(lambda call, times: call())
    can_signal = hasattr(signal, "pthread_kill") and threading.current_thread() is threading.main_thread()
    return _by_signal(seconds) if can_signal else _on_thread(seconds)
