"""Stand between an agent and its games: time it, check its moves, and say why it forfeits."""

import contextlib
import time
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from dino_envs.agents.base import act_function, runs_only_our_code
from dino_envs.agents.contexts import Context
from dino_envs.agents.lineup import RESIGN
from dino_envs.agents.mixtures import plain_agents_in
from dino_envs.agents.text import TextAgent
from dino_envs.arena.deadlines import Timed, TimeUp, time_limit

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
        self.causes: dict[int, str] = {}  # of each forfeit, by the seat's context id

    def act(self, observations: np.ndarray, masks: np.ndarray, context: Context) -> np.ndarray:
        ids = context.id.copy()  # the agent may write over anything that it is given
        try:
            answer = self._answer(observations, masks.copy(), context)
            actions = _legal_or_resign(answer, masks)
            cause = "chose an illegal action"
        except _Fault as fault:
            actions = np.full(len(masks), RESIGN)
            cause = str(fault)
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
    """Our own agents always finish, and have no time limit."""
    if runs_only_our_code(agent):
        timeout = None
    with time_limit(timeout) as timed:
        yield Referee(agent, timed, timeout)
