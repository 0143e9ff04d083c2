"""Stand between an agent and its games: time it, check its moves, and say why it forfeits."""

import contextlib
import time
from collections.abc import Iterator
from typing import Any

import numpy as np

from dino_envs.agents.base import Context, act_function
from dino_envs.agents.lineup import RESIGN
from dino_envs.agents.text import TextAgent
from dino_envs.arena.deadlines import Timed, TimeUp, time_limit


class _Fault(Exception):
    """An agent failed for every row of a call."""


class Referee:
    """An agent that plays what another does, and resigns where that one has no legal answer."""

    def __init__(self, agent: Any, timed: Timed, timeout: float | None) -> None:
        self._act, self._timed, self._timeout = act_function(agent), timed, timeout
        self._speaker = agent if isinstance(agent, TextAgent) else None
        self._hung = False
        self.random_moves = 0
        self.seconds = 0.0
        self.moves = 0
        self.causes: dict[int, str] = {}  # of each forfeit, by the seat's context id

    def act(self, observations: np.ndarray, masks: np.ndarray, context: Context) -> np.ndarray:
        ids, cause = context.id.copy(), "chose an illegal action"
        try:
            answer = self._answer(observations, masks.copy(), context)  # the agent may scribble on all three
            in_range = (answer >= 0) & (answer < masks.shape[1])
            actions = np.where(in_range, answer, 0).astype(np.int64)
            actions[~in_range | (masks[np.arange(len(masks)), actions] == 0)] = RESIGN
        except _Fault as fault:
            actions, cause = np.full(len(masks), RESIGN), str(fault)
        self.causes |= dict.fromkeys(ids[actions == RESIGN].tolist(), cause)
        return actions

    def _answer(self, observations: np.ndarray, masks: np.ndarray, context: Context) -> np.ndarray:
        def call() -> tuple[Any, float]:
            started = time.perf_counter()
            try:
                return np.asarray(self._act(observations, masks, context)), time.perf_counter() - started
            except (Exception, SystemExit) as error:
                return error, 0.0

        try:
            if self._hung:
                raise TimeUp
            if self._speaker is None:
                answer, seconds = self._timed(call, 1)
            else:  # it limits each move itself
                before = self._speaker.random_moves
                with self._speaker.limited(self._timed):
                    answer, seconds = call()
                self.random_moves += self._speaker.random_moves - before
        except TimeUp:
            self._hung = True
            raise _Fault(f"hung: no answer within the timeout of {self._timeout:g} s") from None
        if isinstance(answer, BaseException):
            raise _Fault(f"raised {type(answer).__name__}: {answer}"[:300])
        self.seconds += seconds
        self.moves += len(masks)
        if answer.dtype.kind not in "iu" or answer.shape != (len(masks),):
            raise _Fault(f"returned {answer.dtype} of shape {answer.shape}, not one integer for each row")
        return answer


@contextlib.contextmanager
def refereed(agent: Any, timeout: float | None) -> Iterator[Referee]:
    """Our own agents always finish, and have no time limit."""
    is_ours = type(agent).__module__.startswith("dino_envs.") and not isinstance(agent, TextAgent)
    timeout = None if is_ours else timeout
    with time_limit(timeout) as timed:
        yield Referee(agent, timed, timeout)
