"""Stand between an agent and its games: time it, check its moves, and say why it forfeits."""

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

import numpy as np

from dino_envs.agents.base import act_function, runs_only_our_code
from dino_envs.agents.contexts import Context
from dino_envs.agents.lineup import RESIGN
from dino_envs.agents.mixtures import plain_agents_in
from dino_envs.agents.text import TextAgent

Timed = Callable[[Callable[[], Any], int], Any]  # the call, and how many times the limit it may take
SECONDS_BETWEEN_LOOKS = 0.05


class TimeUp(BaseException):
    """Raised in an agent whose time is up. It is no Exception, so that the agent's handlers let it by."""


@contextlib.contextmanager
def _by_signal(seconds: float) -> Iterator[Timed]:
    """Limit calls on the main thread by a signal, which breaks even into a sleep or a wait."""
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
    """Limit calls where no signal can reach, by making them on a thread that can be left behind."""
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


MAX_CAUSE = 300  # characters


class _Fault(Exception):
    """An agent failed for every row of a call."""


class Referee:
    """An agent that plays what another does, and resigns where that one has no legal answer."""

    def __init__(self, agent: Any, timed: Timed, timeout: float | None) -> None:
        self._act = act_function(agent)
        self._timed = timed
        self._timeout = timeout
        self._text_agents = [each for each in plain_agents_in(agent) if isinstance(each, TextAgent)]
        self._hung = False
        self.random_moves = 0
        self.seconds = 0.0
        self.moves = 0
        self.fault: str | None = None  # the last way in which a whole call failed
        self.causes: dict[int, str] = {}  # of each forfeit, by the seat's context id

    def act(self, observations: np.ndarray, masks: np.ndarray, context: Context) -> np.ndarray:
        ids = context.id.copy()  # the agent may write over anything that it is given
        try:
            answer = self._answer(observations, masks.copy(), context)
            actions = _legal_or_resign(answer, masks)
            cause = "chose an illegal action"
        except _Fault as fault:
            actions = np.full(len(masks), RESIGN)
            self.fault = cause = str(fault)
        for seat_id in ids[actions == RESIGN].tolist():
            self.causes[seat_id] = cause
        return actions

    def _answer(self, observations: np.ndarray, masks: np.ndarray, context: Context) -> np.ndarray:
        def call() -> tuple[Any, float]:
            """The answer and its seconds. An error is returned, since this may run on another thread."""
            started = time.perf_counter()
            try:
                answer = np.asarray(self._act(observations, masks, context))
            except (Exception, SystemExit) as error:
                return error, 0.0
            return answer, time.perf_counter() - started

        try:
            answer, seconds = self._in_time(call)
        except TimeUp:
            self._hung = True
            raise _Fault(f"hung: no answer within the timeout of {self._timeout:g} s") from None
        if isinstance(answer, BaseException):
            raise _Fault(f"raised {type(answer).__name__}: {answer}"[:MAX_CAUSE])
        self.seconds += seconds
        self.moves += len(masks)
        if answer.dtype.kind not in "iu" or answer.shape != (len(masks),):
            raise _Fault(f"returned {answer.dtype} of shape {answer.shape}, not one integer for each row")
        return answer

    def _in_time(self, call: Callable[[], tuple[Any, float]]) -> tuple[Any, float]:
        if self._hung:  # it may still be running, so it is not called again
            raise TimeUp
        if not self._text_agents:
            return self._timed(call, 1)
        random_before = sum(agent.random_moves for agent in self._text_agents)
        with contextlib.ExitStack() as stack:
            for agent in self._text_agents:
                stack.enter_context(agent.limited(self._timed))  # it applies the limit to each of its moves
            outcome = call()
        self.random_moves += sum(agent.random_moves for agent in self._text_agents) - random_before
        return outcome


def _legal_or_resign(answer: np.ndarray, masks: np.ndarray) -> np.ndarray:
    in_range = (answer >= 0) & (answer < masks.shape[1])
    actions = np.where(in_range, answer, 0).astype(np.int64)
    is_allowed = masks[np.arange(len(masks)), actions] != 0
    return np.where(in_range & is_allowed, actions, RESIGN)


@contextlib.contextmanager
def refereed(agent: Any, timeout: float | None) -> Iterator[Referee]:
    """Yield a referee for an agent. Our own agents always finish, and get no time limit."""
    if runs_only_our_code(agent):
        timeout = None
    with time_limit(timeout) as timed:
        yield Referee(agent, timed, timeout)
