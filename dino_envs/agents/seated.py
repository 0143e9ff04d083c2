"""A batch in which agents hold some seats, so that the caller sees only its own decisions."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from dino_envs.agents.base import BuiltInAgent
from dino_envs.agents.lineup import Lineup
from dino_envs.common.errors import UserError
from dino_envs.engine.chance import SEAT_STREAM, mix_arrays
from dino_envs.engine.contract import TRUNCATED
from dino_envs.envs.batch import Batch, Timestep
from dino_envs.envs.batch_state import BatchState

MAX_EMPTY_EPISODES = 100
# From each episode's random key and number of players to its row of `Lineup.seats`.
Seating = Callable[[np.ndarray, np.ndarray], np.ndarray]


class SeatedStep(NamedTuple):
    """What happened from the caller's actions until its next decisions."""

    rewards: np.ndarray  # (N, players)
    terminated: np.ndarray
    truncated: np.ndarray
    ended: np.ndarray  # the numbers of the rows that ended
    final_states: np.ndarray  # one for each of `ended`, as is the next
    final_seats: np.ndarray


class SeatedBatch:
    """`now` shows the decisions that wait, with the rewards since their deal. A step replaces its arrays."""

    def __init__(self, batch: Batch, agents: Sequence[Any], seating: Seating) -> None:
        assert not batch.autoreset
        self.batch, self.game, self.agents, self.seating = batch, batch.game, list(agents), seating
        self.rows = batch.rows
        self._steps = 0

    @property
    def moves(self) -> int:
        """Of all seats, so far."""
        return self._steps * len(self.rows) + sum(self.lineup.moves_made)

    def reset(self, seed: int | None = None, options: Any = None) -> None:
        self._take_seats(self.batch.reset(seed, options))
        self._begin(self.rows)

    def _take_seats(self, t: Timestep) -> None:
        self.now, self._seat_key = t, mix_arrays(self.batch.live.seed, SEAT_STREAM)
        self.lineup = Lineup(self.agents, self._seats(self.rows), self.batch.live.seed)

    def episode_keys(self, rows: np.ndarray) -> np.ndarray:
        """A random key for the episode in each of `rows`."""
        return mix_arrays(self._seat_key, self.now.episode[rows])

    def _seats(self, rows: np.ndarray) -> np.ndarray:
        return self.seating(self.episode_keys(rows), self.batch.live.states["players"][rows])

    def swap(self, agents: Sequence[Any], seating: Seating) -> None:
        """Seat other agents, in the running episodes too. The caller must keep its seats."""
        self.agents, self.seating = list(agents), seating
        if hasattr(self, "lineup"):
            contexts = self.lineup.contexts
            self.lineup = Lineup(self.agents, self._seats(self.rows), self.batch.live.seed)
            self.lineup.contexts = contexts

    def truncate(self, rows: np.ndarray) -> None:
        self.batch.live.states["status"][rows] = TRUNCATED
        self.batch.live.legal_bits[rows] = self.now.action_mask[rows] = 0

    def step(self, actions: Any, restart: bool = True) -> SeatedStep:
        """Rows that have ended and are not yet restarted ignore their actions."""
        t = self.lineup.step(self.batch, actions)
        self._steps += 1
        rewards, terminated, truncated = t.rewards + self.now.rewards, t.terminated, t.truncated
        t.terminated, t.truncated = np.zeros((2, len(self.rows)), bool)
        t.rewards[:] = 0
        self.now, ended = t, (terminated | truncated).nonzero()[0]
        final_states, final_seats = self.batch.live.states.take(ended), self.lineup.seats.take(ended, axis=0)
        if restart:
            self.restart(ended)
        return SeatedStep(rewards, terminated, truncated, ended, final_states, final_seats)

    def restart(self, rows: np.ndarray) -> None:
        """Move `rows`, in ascending order, on to their next episodes. It writes into the arrays of `now`."""
        if len(rows):
            self.batch.restart_into(self.now, rows)
            self._begin(rows)

    def _begin(self, rows: np.ndarray) -> None:
        """Seat the players of fresh episodes, and play up to the caller's first move."""
        now = self.now
        for _ in range(MAX_EMPTY_EPISODES):
            self.lineup.seats[rows] = self._seats(rows)
            self.lineup.play(self.batch, now, rows)
            rows = now.done.nonzero()[0]  # ended before the caller had a move: deal again
            if not len(rows):
                return
            self.batch.restart_into(now, rows)
        raise UserError(
            "episodes keep ending before the learner's seat has a move: raise max_turns, or change seat"
        )

    def _remembering(self) -> dict[str, Any]:
        ours = {index: agent for index, agent in enumerate(self.agents) if isinstance(agent, BuiltInAgent)}
        return {f"memory/{index}": agent.memory for index, agent in ours.items() if agent.memory is not None}

    def arrays(self) -> dict[str, np.ndarray]:
        """All that decides how the games go on, for a checkpoint. A user's agent keeps its own counsel."""
        contexts = self.lineup.contexts
        memories = {name: memory.read(contexts.current()) for name, memory in self._remembering().items()}
        return self.batch.live.arrays() | contexts.arrays() | memories | {"owed": self.now.rewards}

    def resume(self, saved: BatchState, owed: np.ndarray) -> None:
        """Go on from positions in which the caller is to move."""
        self._take_seats(self.batch.set_state(saved))
        self.now.rewards[:] = owed

    def restore(self, arrays: Mapping[str, np.ndarray]) -> None:
        self.resume(self.batch.live.with_arrays(arrays), arrays["owed"])
        self.lineup.contexts.restore(arrays)
        for name, memory in self._remembering().items():
            memory.write(self.lineup.contexts.current(), arrays[name])
