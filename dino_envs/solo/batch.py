"""A batch in which the learner holds one seat of each game, and agents play the others."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from dino_envs.agents.names import as_agent, is_made_here
from dino_envs.agents.seat_draws import mixed_seats_kernel
from dino_envs.agents.seated import SeatedBatch
from dino_envs.common.errors import UserError, brief, flag, keywords, whole_number
from dino_envs.common.trust import imports_allowed
from dino_envs.engine.game import Game
from dino_envs.envs.batch import Batch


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


@dataclass(frozen=True)
class OneSeat:
    """Each episode draws the learner's seat, unless it is fixed, and an opponent for each other seat."""

    width: int  # the most players that an episode has
    opponents: int
    seat: int | None

    def __call__(self, keys: np.ndarray, players: np.ndarray) -> np.ndarray:
        seats = np.empty((len(keys), self.width), np.int64)
        learner_seats = keys % players if self.seat is None else np.full(len(keys), self.seat)
        equal_weights = np.arange(1, self.opponents + 1)
        mixed_seats_kernel(len(keys), seats, keys, learner_seats, equal_weights)
        return seats


class SoloBatch:
    """`opponent` is an agent, or a list or a dict of weights from which each episode draws one a seat."""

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
        **options: Any,
    ) -> None:
        self.game = game = Game(env_id, **options)
        self.batch = Batch(game, num_envs, autoreset=False, on_illegal=on_illegal, threads=threads)
        self._fixed_seat = None if seat is None else whole_number("seat", seat, 0, game.fewest_players - 1)
        self._settings = keywords("opponent_settings", opponent_settings)
        self._allow_imports = flag("allow_imports", allow_imports)
        self._max_steps = None
        if max_episode_steps is not None:
            self._max_steps = whole_number("max_episode_steps", max_episode_steps, 1, 2**62)
        self.opponent = opponent
        self.seated = SeatedBatch(self.batch, *self._opponents(opponent))
        if self._settings and not any(map(is_made_here, _listed(opponent))):
            raise UserError(
                "opponent_settings are for opponents that are given by name. "
                "Configure an agent object when you create it."
            )
        self.seat = np.zeros(self.batch.num_envs, np.int64)
        self._return, self._length = np.zeros(len(self.seat), np.float32), np.zeros_like(self.seat)

    def _opponents(self, opponent: Any) -> tuple[list[Any], OneSeat]:
        if not _listed(opponent):
            raise UserError(f"opponent must name at least one agent, not {brief(opponent)}")
        with imports_allowed(self._allow_imports):
            agents = [as_agent(each, self.game, self._settings) for each in _listed(opponent)]
        return agents, OneSeat(self.game.players, len(agents), self._fixed_seat)

    def swap_opponent(self, opponent: Any) -> None:
        """From the next move on, in the episodes that are running too."""
        self.seated.swap(*self._opponents(opponent))
        self.opponent = opponent

    def reset(self, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, np.ndarray]:
        self.seated.reset(seed, options)
        self._note_starts(self.seated.rows)
        return self.seated.now.observation, self.seated.now.action_mask.copy()

    def restart(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Move `rows` on to their next episodes, and show all rows."""
        seated = self.seated
        seated.now.observation = self.observation.copy()  # the last one is the caller's now
        seated.restart(rows)
        self._note_starts(rows)
        return seated.now.observation, seated.now.action_mask.copy()

    def _note_starts(self, rows: np.ndarray) -> None:
        self.seat[rows] = self.seated.now.player[rows]
        self._return[rows] = self._length[rows] = 0

    @property
    def observation(self) -> np.ndarray:
        self.batch.live  # noqa: B018  (raises before the first reset)
        return self.seated.now.observation

    @property
    def action_mask(self) -> np.ndarray:
        self.batch.live  # noqa: B018
        return self.seated.now.action_mask

    def step(self, actions: Any, restart: bool = True) -> SoloStep:
        """Without `restart`, an ended row shows its last observation, and ignores actions until restarted."""
        seated = self.seated
        step = seated.step(actions, restart=False)
        reward, truncated, ended = step.rewards[seated.rows, self.seat], step.truncated, step.ended
        self._return += reward
        self._length += 1
        if self._max_steps is not None:
            out_of_time = np.flatnonzero((self._length == self._max_steps) & self.batch.running())
            seated.truncate(out_of_time)
            truncated[out_of_time], ended = True, np.union1d(ended, out_of_time)
        final = np.empty((len(ended), *self.game.observation_shape), np.int8)
        totals = self.seat[ended], self._return[ended], self._length[ended]
        if len(ended):
            self.game.compiled.observe(self.batch.live.states.take(ended), self.seat[ended], final)
            if self._max_steps is not None:  # the game itself goes on, so the observation should say so
                final[np.isin(ended, out_of_time)] = seated.now.observation[out_of_time]
            if restart:
                seated.restart(ended)
                self._note_starts(ended)
            else:
                seated.now.observation[ended] = final
        shown = seated.now.observation, seated.now.action_mask.copy()
        return SoloStep(*shown, reward, step.terminated, truncated, ended, final, *totals)

    def arrays(self) -> dict[str, np.ndarray]:
        """For a checkpoint."""
        return self.seated.arrays() | {"return": self._return, "length": self._length}

    def restore(self, arrays: Mapping[str, np.ndarray]) -> None:
        self.seated.restore(arrays)
        self.seat[:], self._return[:], self._length[:] = (
            self.seated.now.player,
            arrays["return"],
            arrays["length"],
        )


def _listed(opponent: Any) -> list[Any]:
    return list(opponent) if isinstance(opponent, list | tuple) else [opponent]
