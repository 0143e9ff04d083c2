"""Ask an agent for its moves, and say what went wrong if it gives none."""

import ctypes
import queue
import threading
import time
from typing import Any

import numpy as np

from dino_envs.agents.base import Context, act_function

ILLEGAL = -1


class Fault(Exception):
    """An agent failed for every row of a call."""


class Referee:
    """With a timeout, `act` runs on a thread that can be left behind. Our own agents always finish."""

    def __init__(self, agent: Any, timeout: float | None) -> None:
        self._act = act_function(agent)
        self._timeout = None if type(agent).__module__.startswith("dino_envs.") else timeout
        self._calls: queue.SimpleQueue[Any] = queue.SimpleQueue()
        self._answers: queue.SimpleQueue[Any] = queue.SimpleQueue()
        self._thread: threading.Thread | None = None
        self._hung = False
        self.seconds = 0.0
        self.moves = 0

    def ask(self, observations: np.ndarray, masks: np.ndarray, context: Context) -> np.ndarray:
        """The actions, with ILLEGAL in place of each that the mask forbids."""
        call = (observations, masks.copy(), context)  # the agent may scribble on its mask
        answer, seconds = self._call(call) if self._timeout is None else self._call_on_thread(call)
        if isinstance(answer, BaseException):
            raise Fault(f"raised {type(answer).__name__}: {answer}"[:300])
        self.seconds += seconds
        self.moves += len(masks)
        if answer.dtype.kind not in "iu" or answer.shape != (len(masks),):
            raise Fault(f"returned {answer.dtype} of shape {answer.shape}, not one integer for each row")
        actions = np.where((answer >= 0) & (answer < masks.shape[1]), answer.astype(np.int64), ILLEGAL)
        return np.where(masks[np.arange(len(masks)), actions], actions, ILLEGAL)

    def _call(self, call: tuple[Any, ...]) -> tuple[Any, float]:
        started = time.perf_counter()
        try:
            return np.asarray(self._act(*call)), time.perf_counter() - started
        except (Exception, SystemExit) as error:
            return error, 0.0

    def _serve(self) -> None:
        while (call := self._calls.get()) is not None:
            self._answers.put(self._call(call))

    def _call_on_thread(self, call: tuple[Any, ...]) -> tuple[Any, float]:
        if self._thread is None:
            self._thread = threading.Thread(target=self._serve, daemon=True)
            self._thread.start()
        if not self._hung:
            self._calls.put(call)
            try:
                return self._answers.get(timeout=self._timeout)
            except queue.Empty:
                self._hung = True
                # A loop in Python would otherwise compete for the interpreter to the end.
                thread_id = ctypes.c_ulong(self._thread.ident or 0)
                ctypes.pythonapi.PyThreadState_SetAsyncExc(thread_id, ctypes.py_object(SystemExit))
        raise Fault(f"hung: no answer within the timeout of {self._timeout:g} s")

    def close(self) -> None:
        self._calls.put(None)
