"""A batch in which the learner holds one seat of each game, and agents play the others."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from dino_envs.agents.base import BuiltInAgent
from dino_envs.agents.lineup import Lineup
from dino_envs.agents.memory import Memory
from dino_envs.agents.names import as_agent, is_made_here
from dino_envs.agents.opponents import cumulative_weights, parse_opponents
from dino_envs.agents.seat_draws import seats_kernel
from dino_envs.common.errors import UserError, flag, keywords, whole_number
from dino_envs.common.imports import imports_allowed
from dino_envs.engine.chance import SEAT_STREAM, mix_arrays
from dino_envs.engine.contract import TRUNCATED
from dino_envs.engine.game import Game
from dino_envs.envs.batch import Batch, Timestep

MAX_EMPTY_EPISODES = 100  # in a row, that end before the learner has a move


class SoloStep(NamedTuple):
    observation: np.ndarray
    action_mask: np.ndarray
    reward: np.ndarray
    terminated: np.ndarray
    truncated: np.ndarray
    ended: np.ndarray  # the numbers of the rows that ended
    final_observation: np.ndarray  # one for each of `ended`, as are the next three
    final_seat: np.ndarray
    final_return: np.ndarray
    final_length: np.ndarray


class SoloBatch:
    """The games behind the Gymnasium, Stable-Baselines3 and text views.

    Each episode draws the learner's seat, unless `seat` fixes it, and draws from `opponent`: once for each
    other seat, or without `mixed_tables` once for all of them.
    """

    def __init__(
        self,
        env_id: str,
        num_envs: int,
        opponent: Any = "random",
        seat: int | None = None,
        on_illegal: str = "forfeit",
        threads: int | None = None,
        opponent_settings: Mapping[str, Any] | None = None,
        allow_imports: bool = False,
        max_episode_steps: int | None = None,
        mixed_tables: bool = True,
        **options: Any,
    ) -> None:
        self.game = game = Game(env_id, **options)
        self.batch = Batch(game, num_envs, autoreset=False, on_illegal=on_illegal, threads=threads)
        self._fixed_seat = None if seat is None else whole_number("seat", seat, 0, game.fewest_players - 1)
        self._is_mixed = flag("mixed_tables", mixed_tables)
        self._settings = keywords("opponent_settings", opponent_settings)
        self._allow_imports = flag("allow_imports", allow_imports)
        self._max_steps = None
        if max_episode_steps is not None:
            self._max_steps = whole_number("max_episode_steps", max_episode_steps, 1, 2**62)
        self.swap_opponent(opponent)
        if self._settings and not any(is_made_here(agent) for agent, _ in parse_opponents(opponent)):
            raise UserError(
                "opponent_settings are for opponents that are given by name. "
                "Configure an agent object when you create it."
            )
        self.seat = np.zeros(self.batch.num_envs, np.int64)
        self._return, self._length = np.zeros(len(self.seat), np.float32), np.zeros_like(self.seat)

    def swap_opponent(self, opponent: Any) -> None:
        """Seat other agents from the next move on, in the episodes that are running too."""
        given, weights = zip(*parse_opponents(opponent))
        with imports_allowed(self._allow_imports):
            self.agents = [as_agent(each, self.game, self._settings) for each in given]
        self.opponent, self.weights = opponent, weights
        are_equal = len(set(weights)) == 1  # a seed's draws from a plain list are fixed by earlier results
        self._tickets = np.arange(1, len(weights) + 1) if are_equal else cumulative_weights(weights)
        if self.batch.is_reset:
            contexts = self._lineup.contexts
            self._take_seats(self._now)
            self._lineup.contexts = contexts

    def _take_seats(self, t: Timestep) -> None:
        self._now = t  # the decisions that wait, with the rewards since their deal
        self._seat_key = mix_arrays(self.batch.live.seed, SEAT_STREAM)
        self._lineup: Lineup = Lineup(self.agents, self._drawn_seats(self.batch.rows), self.batch.live.seed)

    def _drawn_seats(self, rows: np.ndarray) -> np.ndarray:
        keys = mix_arrays(self._seat_key, self._now.episode[rows])
        if self._fixed_seat is None:
            learner_seats = keys % self.batch.live.states["players"][rows]
        else:
            learner_seats = np.full(len(rows), self._fixed_seat)
        seats = np.empty((len(rows), self.game.players), np.int64)
        seats_kernel(len(rows), seats, keys, learner_seats, self._tickets, self._is_mixed)
        return seats

    def reset(self, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, np.ndarray]:
        self._take_seats(self.batch.reset(seed, options))
        self._begin(self.batch.rows)
        return self._now.observation, self._now.action_mask.copy()

    def restart(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Move `rows`, in ascending order, on to their next episodes, and show all rows."""
        self._now.observation = self.observation.copy()  # the last one is the caller's now
        if len(rows):
            self.batch.restart_into(self._now, rows)
            self._begin(rows)
        return self._now.observation, self._now.action_mask.copy()

    def _begin(self, rows: np.ndarray) -> None:
        """Seat the players of fresh episodes, and play up to the learner's first move."""
        now, unstarted = self._now, rows
        for _ in range(MAX_EMPTY_EPISODES):
            self._lineup.seats[unstarted] = self._drawn_seats(unstarted)
            self._lineup.play(self.batch, now, unstarted)
            unstarted = now.done.nonzero()[0]  # ended before the learner had a move: deal again
            if not len(unstarted):
                self.seat[rows] = now.player[rows]
                self._return[rows] = self._length[rows] = 0
                return
            self.batch.restart_into(now, unstarted)
        raise UserError(
            "episodes keep ending before the learner's seat has a move: raise max_turns, or change seat"
        )

    @property
    def observation(self) -> np.ndarray:
        self.batch.live  # noqa: B018  (raises before the first reset)
        return self._now.observation

    @property
    def action_mask(self) -> np.ndarray:
        self.batch.live  # noqa: B018
        return self._now.action_mask

    def step(self, actions: Any, restart: bool = True) -> SoloStep:
        """Play the learner's actions and the replies.

        Without `restart`, an ended row shows its last observation, and ignores actions until it is restarted.
        """
        live, rows = self.batch.live, self.batch.rows
        now = self._lineup.step(self.batch, actions)
        reward = now.rewards[rows, self.seat] + self._now.rewards[rows, self.seat]
        terminated, truncated = now.terminated, now.truncated
        now.terminated, now.truncated = np.zeros((2, len(rows)), bool)
        now.rewards[:] = 0
        self._now = now
        self._return += reward
        self._length += 1
        if self._max_steps is not None:
            out_of_time = (self._length == self._max_steps) & self.batch.running()
            live.states["status"][out_of_time] = TRUNCATED
            live.legal_bits[out_of_time] = now.action_mask[out_of_time] = 0
            truncated |= out_of_time

        ended = (terminated | truncated).nonzero()[0]
        final = np.empty((len(ended), *self.game.observation_shape), np.int8)
        totals = self.seat[ended], self._return[ended], self._length[ended]
        if len(ended):
            self.game.compiled.observe(live.states.take(ended), self.seat[ended], final)
            if self._max_steps is not None:  # the game itself goes on, so the observation should say so
                final[out_of_time[ended]] = now.observation[out_of_time]
            if restart:
                self.batch.restart_into(now, ended)
                self._begin(ended)
            else:
                now.observation[ended] = final
        return SoloStep(
            now.observation, now.action_mask.copy(), reward, terminated, truncated, ended, final, *totals
        )

    def _memories(self) -> dict[str, Memory]:
        ours = {index: agent for index, agent in enumerate(self.agents) if isinstance(agent, BuiltInAgent)}
        return {f"memory/{index}": agent.memory for index, agent in ours.items() if agent.memory is not None}

    def arrays(self) -> dict[str, np.ndarray]:
        """Return all that decides how the games go on, for a checkpoint, but the state of a user's agent."""
        contexts = self._lineup.contexts
        memories = {name: memory.read(contexts.current()) for name, memory in self._memories().items()}
        totals = {"owed": self._now.rewards, "return": self._return, "length": self._length}
        return self.batch.live.arrays() | contexts.arrays() | memories | totals

    def restore(self, arrays: Mapping[str, np.ndarray]) -> None:
        self._take_seats(self.batch.set_state(self.batch.live.with_arrays(arrays)))
        self._lineup.contexts.restore(arrays)
        for name, memory in self._memories().items():
            memory.write(self._lineup.contexts.current(), arrays[name])
        self._now.rewards[:], self.seat[:] = arrays["owed"], self._now.player
        self._return[:], self._length[:] = arrays["return"], arrays["length"]
