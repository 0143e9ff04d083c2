"""A batch in which the learner holds one seat of each game, and agents play the others."""

import os
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from dino_envs.agents.base import Act, Contexts, act_function, part_of
from dino_envs.agents.names import build_agent
from dino_envs.common.errors import UserError, brief, whole_number
from dino_envs.engine.chance import SEAT_STREAM, mix_arrays
from dino_envs.engine.game import Game
from dino_envs.envs.batch import Batch, Timestep

MAX_EMPTY_EPISODES = 100


class SoloStep(NamedTuple):
    observation: np.ndarray
    action_mask: np.ndarray
    reward: np.ndarray
    terminated: np.ndarray
    truncated: np.ndarray
    ended: np.ndarray  # the numbers of the rows that ended
    final_observation: np.ndarray  # one for each of `ended`, as are the next two
    final_return: np.ndarray
    final_length: np.ndarray


class SoloBatch:
    """`opponent` is a name or a live agent, or a list of them from which each episode draws one a seat."""

    def __init__(
        self,
        env_id: str,
        num_envs: int,
        opponent: Any = "random",
        seat: int | str | None = None,
        on_illegal: str = "forfeit",
        threads: int | None = None,
        opponent_settings: Mapping[str, Any] | None = None,
        **options: Any,
    ) -> None:
        self.game = game = Game(env_id, **options)
        self.batch = Batch(game, num_envs, autoreset=False, on_illegal=on_illegal, threads=threads)
        self._fixed_seat = (
            None if seat in (None, "random") else whole_number("seat", seat, 0, game.players - 1)
        )
        opponents = list(opponent) if isinstance(opponent, list | tuple) else [opponent]
        if not opponents:
            raise UserError(f"opponent must name at least one agent, not {brief(opponent)}")
        self._acts: list[Act] = [
            act_function(
                build_agent(each, game, 0, opponent_settings) if isinstance(each, str | os.PathLike) else each
            )
            for each in opponents
        ]
        self.seat = np.zeros(num_envs, np.int64)
        self._lineups = np.zeros((num_envs, game.players), np.int64)
        self._rows = np.arange(num_envs)

    def reset(self, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, np.ndarray]:
        t = self.batch.reset(seed, options)
        self._contexts = Contexts(len(self._rows), self.game.players, self.batch.live.seed)
        self._observation, self._mask = t.observation, t.action_mask
        self._owed, self._return = np.zeros((2, len(self._rows)), np.float32)
        self._length = np.zeros(len(self._rows), np.int64)
        self._begin(self._rows, t)
        return self._observation, self._mask.copy()

    @property
    def action_mask(self) -> np.ndarray:
        self.batch.live  # noqa: B018  (raises before the first reset)
        return self._mask

    def step(self, actions: Any, restart: bool = True) -> SoloStep:
        t = self.batch.step(actions)
        self._observation, self._mask = t.observation, t.action_mask
        self._owed += t.rewards[self._rows, self.seat]
        terminated, truncated = t.terminated, t.truncated
        self._play_opponents(self._rows, t, terminated, truncated)
        reward, self._owed = self._owed, np.zeros_like(self._owed)
        self._return += reward
        self._length += 1
        ended = np.flatnonzero(terminated | truncated)
        final = np.empty((len(ended), *self.game.observation_shape), np.int8)
        totals = self._return[ended], self._length[ended]
        if len(ended):
            self.game.compiled.observe(self.batch.live.states.take(ended), self.seat[ended], final)
            if restart:
                self._begin(ended, self.batch.restart_rows(ended))
            else:
                self._observation[ended] = final
        return SoloStep(
            self._observation, self._mask.copy(), reward, terminated, truncated, ended, final, *totals
        )

    def _begin(self, rows: np.ndarray, t: Timestep) -> None:
        """Seat the players of fresh episodes, and play up to the learner's first move."""
        for _ in range(MAX_EMPTY_EPISODES):
            keys = mix_arrays(mix_arrays(self.batch.live.seed, SEAT_STREAM), t.episode)
            self.seat[rows] = keys % self.game.players if self._fixed_seat is None else self._fixed_seat
            if len(self._acts) > 1:
                self._lineups[rows] = mix_arrays(keys[:, None], np.arange(self.game.players)) % len(
                    self._acts
                )
            self._observation[rows], self._mask[rows] = t.observation, t.action_mask
            self._owed[rows] = self._return[rows] = self._length[rows] = 0
            over = np.zeros(len(self._rows), bool)
            self._play_opponents(rows, t, over, over)
            rows = np.flatnonzero(over)  # ended before the learner had a move: deal again
            if not len(rows):
                return
            t = self.batch.restart_rows(rows)
        raise UserError(
            "episodes keep ending before the learner's seat has a move: raise max_turns, or change seat"
        )

    def _play_opponents(
        self, rows: np.ndarray, t: Timestep, terminated: np.ndarray, truncated: np.ndarray
    ) -> None:
        """`t` is the latest step of `rows`. Each agent moves in all its games at once."""
        while len(turn := np.flatnonzero((t.player != self.seat[rows]) & ~t.done)):
            rows, players = rows[turn], t.player[turn]
            context = self._contexts.next(players, t.episode[turn], rows)
            observations, masks = t.observation.take(turn, axis=0), t.action_mask.take(turn, axis=0)
            if len(self._acts) == 1:
                actions = self._acts[0](observations, masks, context)
            else:
                actions, movers = np.empty(len(rows), np.int64), self._lineups[rows, players]
                for index in np.unique(movers).tolist():
                    own = np.flatnonzero(movers == index)
                    actions[own] = self._acts[index](observations[own], masks[own], part_of(context, own))
            t = self.batch.step_rows(rows, actions)
            self._observation[rows], self._mask[rows] = t.observation, t.action_mask
            self._owed[rows] += t.rewards[self._rows[: len(rows)], self.seat[rows]]
            terminated[rows[t.terminated]] = truncated[rows[t.truncated]] = True
