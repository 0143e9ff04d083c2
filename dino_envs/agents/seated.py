"""A batch in which agents hold some seats, so that the caller sees only its own decisions."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from dino_envs.agents.base import BuiltInAgent
from dino_envs.agents.lineup import CALLER, Lineup
from dino_envs.common.errors import UserError
from dino_envs.engine.chance import SEAT_STREAM, mix_arrays
from dino_envs.engine.contract import RUNNING, TRUNCATED
from dino_envs.envs.batch import Batch, Timestep
from dino_envs.envs.batch_state import BatchState
from dino_envs.envs.kernels import EPISODE

MAX_EMPTY_EPISODES = 100
Seating = Callable[[np.ndarray], np.ndarray]  # from each episode's random key to its row of `Lineup.seats`


class SeatedStep(NamedTuple):
    """What happened from the caller's actions until its next decisions."""

    rewards: np.ndarray  # (N, players)
    terminated: np.ndarray
    truncated: np.ndarray
    ended: np.ndarray  # the numbers of the rows that ended
    final_states: np.ndarray  # one for each of `ended`, as is the next
    final_seats: np.ndarray


class SeatedBatch:
    """`observation`, `action_mask` and `player` show the decisions that wait. A step replaces them."""

    def __init__(self, batch: Batch, agents: Sequence[Any], seating: Seating) -> None:
        assert not batch.autoreset
        self.batch, self.game, self.agents, self.seating = batch, batch.game, list(agents), seating
        self.rows = np.arange(batch.num_envs)
        self.moves = 0  # of all seats, so far

    def reset(self, seed: int | None = None, options: Any = None) -> None:
        t = self.batch.reset(seed, options)
        self._take_seats(t)
        self._begin(self.rows, t)

    def _take_seats(self, t: Timestep) -> None:
        self.lineup = Lineup(self.agents, self.seating(self.episode_keys(self.rows)), self.batch.live.seed)
        self.observation, self.action_mask, self.player = t.observation, t.action_mask, t.player
        self._owed = np.zeros(self.lineup.seats.shape, np.float32)

    def episode_keys(self, rows: np.ndarray) -> np.ndarray:
        """A random key for the episode in each of `rows`."""
        live = self.batch.live
        return mix_arrays(mix_arrays(live.seed, SEAT_STREAM), live.luck[rows, EPISODE])

    def swap(self, agents: Sequence[Any], seating: Seating) -> None:
        """Seat other agents, in the running episodes too. The caller must keep its seats."""
        self.agents, self.seating = list(agents), seating
        if hasattr(self, "lineup"):
            contexts = self.lineup.contexts
            self.lineup = Lineup(self.agents, seating(self.episode_keys(self.rows)), self.batch.live.seed)
            self.lineup.contexts = contexts

    def running(self) -> np.ndarray:
        return self.batch.live.states["status"] == RUNNING

    def truncate(self, rows: np.ndarray) -> None:
        self.batch.live.states["status"][rows] = TRUNCATED
        self.batch.live.legal_bits[rows] = self.action_mask[rows] = 0

    def step(self, actions: Any, restart: bool = True) -> SeatedStep:
        """Rows that have ended and are not yet restarted ignore their actions."""
        t = self.batch.step(actions)
        self.moves += len(self.rows)
        self.observation, self.action_mask, self.player = t.observation, t.action_mask, t.player
        self._owed += t.rewards
        terminated, truncated = t.terminated.copy(), t.truncated.copy()
        t.terminated |= ~self.running()  # so that no agent is asked about those rows
        self._play_agents(self.rows, t, terminated, truncated)
        rewards, self._owed = self._owed, np.zeros_like(self._owed)
        ended = np.flatnonzero(terminated | truncated)
        step = SeatedStep(
            rewards,
            terminated,
            truncated,
            ended,
            self.batch.live.states.take(ended),
            self.lineup.seats[ended],
        )
        if restart:
            self.restart(ended)
        return step

    def restart(self, rows: np.ndarray) -> None:
        """Move `rows` on to their next episodes. It writes into the arrays that show the decisions."""
        if len(rows):
            self._begin(rows, self.batch.restart_rows(rows))

    def _begin(self, rows: np.ndarray, t: Timestep) -> None:
        """Seat the players of fresh episodes, and play up to the caller's first move."""
        for _ in range(MAX_EMPTY_EPISODES):
            self.lineup.seats[rows] = self.seating(self.episode_keys(rows))
            self._show(rows, t)
            self._owed[rows] = 0
            over = np.zeros(len(self.rows), bool)
            self._play_agents(rows, t, over, over)
            rows = np.flatnonzero(over)  # ended before the caller had a move: deal again
            if not len(rows):
                return
            t = self.batch.restart_rows(rows)
        raise UserError(
            "episodes keep ending before the learner's seat has a move: raise max_turns, or change seat"
        )

    def _show(self, rows: np.ndarray, t: Timestep) -> None:
        self.observation[rows], self.action_mask[rows], self.player[rows] = (
            t.observation,
            t.action_mask,
            t.player,
        )

    def _play_agents(
        self, rows: np.ndarray, t: Timestep, terminated: np.ndarray, truncated: np.ndarray
    ) -> None:
        for moved, _, after in self.lineup.play(self.batch, rows, t):
            self.moves += len(moved)
            self._show(moved, after)
            self._owed[moved] += after.rewards
            terminated[moved[after.terminated]] = truncated[moved[after.truncated]] = True

    def shared_rows(self) -> np.ndarray:
        """The rows in which the caller holds every seat."""
        return np.flatnonzero((self.lineup.seats == CALLER).all(axis=1))

    def _remembering(self) -> dict[str, Any]:
        ours = {index: agent for index, agent in enumerate(self.agents) if isinstance(agent, BuiltInAgent)}
        return {f"memory/{index}": agent.memory for index, agent in ours.items() if agent.memory is not None}

    def arrays(self) -> dict[str, np.ndarray]:
        """All that decides how the games go on, for a checkpoint. A user's agent keeps its own counsel."""
        contexts = self.lineup.contexts
        memories = {name: memory.read(contexts.current()) for name, memory in self._remembering().items()}
        return self.batch.live.arrays() | contexts.arrays() | memories | {"owed": self._owed}

    def resume(self, saved: BatchState, owed: np.ndarray) -> None:
        """Go on from positions in which the caller is to move."""
        self._take_seats(self.batch.set_state(saved))
        self._owed[:] = owed

    def restore(self, arrays: Mapping[str, np.ndarray]) -> None:
        self.resume(self.batch.live.with_arrays(arrays), arrays["owed"])
        self.lineup.contexts.restore(arrays)
        for name, memory in self._remembering().items():
            memory.write(self.lineup.contexts.current(), arrays[name])
