"""Call a user's agent with a time limit, and with the state of the thread that asked for it."""

import contextlib
import contextvars
import ctypes
import functools
import queue
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any

Timed = Callable[[Callable[[], Any], int], Any]  # the call, and how many times the limit it may take
SECONDS_BETWEEN_LOOKS = 0.05


class TimeUp(BaseException):
    """Not an Exception, so that an agent's own handlers let it through."""


@contextlib.contextmanager
def _by_signal(seconds: float) -> Iterator[Timed]:
    """The call stays on the main thread, and a signal breaks into it, even into a sleep or a wait."""
    deadline, closed, caller = float("inf"), threading.Event(), threading.get_ident()

    def interrupt(number: int, frame: object) -> None:
        if time.monotonic() > deadline:
            raise TimeUp
        if frame is not None and callable(before):  # another agent's limit, which uses the same signal
            before(number, frame)  # type: ignore[arg-type]

    def watch() -> None:
        while not closed.wait(SECONDS_BETWEEN_LOOKS):
            if time.monotonic() > deadline:
                signal.pthread_kill(caller, signal.SIGVTALRM)  # test runners and schedulers use the others

    def timed(call: Callable[[], Any], times: int) -> Any:
        nonlocal deadline
        try:
            deadline = time.monotonic() + seconds * times
            answer = call()
            interrupt(0, None)
            return answer
        finally:
            deadline = float("inf")

    before, watcher = signal.signal(signal.SIGVTALRM, interrupt), threading.Thread(target=watch, daemon=True)
    watcher.start()
    try:
        yield timed
    finally:
        deadline = float("inf")
        closed.set()
        watcher.join()
        signal.signal(signal.SIGVTALRM, signal.SIG_DFL if before is None else before)


def _torch_modes() -> list[Any]:
    """Context managers that give another thread the modes that torch keeps for this one."""
    torch = sys.modules.get("torch")
    if torch is None:
        return []
    grad, inference, device = (
        torch.is_grad_enabled(),
        torch.is_inference_mode_enabled(),
        torch.get_default_device(),
    )
    modes = [lambda: torch.inference_mode(inference), lambda: torch.set_grad_enabled(grad)]
    modes += [lambda: device] * (device.type != "cpu")
    for kind in filter(torch.is_autocast_enabled, ("cpu", "cuda", "mps")):
        modes.append(functools.partial(torch.autocast, kind, torch.get_autocast_dtype(kind)))
    if torch.cuda.is_initialized():
        stream = torch.cuda.current_stream()
        modes += [lambda: torch.cuda.device(stream.device), lambda: torch.cuda.stream(stream)]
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
    """Gives `timed(call, times)`, which raises TimeUp if the call takes longer, and is then spent."""
    if seconds is None:
        return contextlib.nullcontext(lambda call, times: call())
    can_signal = hasattr(signal, "pthread_kill") and threading.current_thread() is threading.main_thread()
    return _by_signal(seconds) if can_signal else _on_thread(seconds)
