"""Who holds each seat of each game, and the one loop that asks them for their moves."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from dino_envs.agents.base import Contexts, act_function, part_of
from dino_envs.engine.game import integers
from dino_envs.envs.batch import Batch, Timestep

CALLER = -1  # in `seats`: whoever runs the lineup moves there itself
RESIGN = np.iinfo(np.int64).min  # as an action: the game is left as it stands


class Move(NamedTuple):
    rows: np.ndarray
    actions: np.ndarray
    after: Timestep  # of those rows


class Lineup:
    """`seats` (rows, players) indexes `agents`. A row's keys follow `numbers`, or else its episode."""

    def __init__(
        self, agents: Sequence[Any], seats: np.ndarray, seed: int, numbers: np.ndarray | None = None
    ) -> None:
        self.agents, self.seats, self._numbers = agents, seats, numbers
        self.contexts = Contexts(len(seats), seats.shape[1], seed)
        self._acts = [None if agent is None else act_function(agent) for agent in agents]

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_acts"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._acts = [None if agent is None else act_function(agent) for agent in self.agents]

    def moves(self, rows: np.ndarray, t: Timestep, turn: np.ndarray) -> np.ndarray:
        """The agents' actions in `rows[turn]`, where `t` shows `rows`. Each is asked once, for all."""
        rows, players = rows[turn], t.player[turn]
        numbers = t.episode[turn] if self._numbers is None else self._numbers[rows]
        context, movers = self.contexts.next(players, numbers, rows), self.seats[rows, players]
        actions = np.empty(len(rows), np.int64)
        for index in np.flatnonzero(np.bincount(movers)).tolist():
            own, act = np.flatnonzero(movers == index), self._acts[index]
            assert act is not None
            observations, masks = (array.take(turn[own], axis=0) for array in (t.observation, t.action_mask))
            actions[own] = integers(
                "an agent's actions", act(observations, masks, part_of(context, own)), len(own)
            )
        return actions

    def play(self, batch: Batch, rows: np.ndarray, t: Timestep) -> Iterator[Move]:
        """Step `rows`, which `t` shows, until each has ended or it is the caller's move."""
        while len(turn := np.flatnonzero((self.seats[rows, t.player] != CALLER) & ~t.done)):
            actions = self.moves(rows, t, turn)
            playing = actions != RESIGN
            rows, actions = rows[turn[playing]], actions[playing]
            t = batch.step_rows(rows, actions)
            yield Move(rows, actions, t)
