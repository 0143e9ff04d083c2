"""Who holds each seat of each game, and the one loop that asks them for their moves."""

import time
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from dino_envs.agents.base import Contexts, act_function, part_of
from dino_envs.agents.compiled import Script, play_script, script_of
from dino_envs.engine.game import integers
from dino_envs.envs.batch import Batch, Timestep

CALLER = -1  # in `seats`: whoever runs the lineup moves there itself
RESIGN = np.iinfo(np.int64).min  # as an action: the game is left as it stands
OnMoves = Callable[[np.ndarray, np.ndarray], None]  # hears of rows, and of an action that was played in each


class Lineup:
    """`seats` (rows, players) indexes `agents`. A row's keys follow `numbers`, or else its episode.

    Where an agent stands in for a script, as a referee does, `scripts` says which. By default each is asked.
    """

    def __init__(
        self,
        agents: Sequence[Any],
        seats: np.ndarray,
        seed: int,
        numbers: np.ndarray | None = None,
        scripts: Sequence[Script | None] | None = None,
    ) -> None:
        self.agents, self.seats = agents, np.ascontiguousarray(seats, np.int64)
        self._numbers = None if numbers is None else np.ascontiguousarray(numbers, np.int64)
        self._scripts = [script_of(agent) for agent in agents] if scripts is None else scripts
        self._acts = [None if agent is None else act_function(agent) for agent in agents]
        self.contexts = Contexts(len(seats), seats.shape[1], seed, unique_episodes=numbers is not None)
        self.moves_made = [0] * len(agents)
        self.script_seconds = [0.0] * len(agents)  # with the steps of the game, which cannot be timed apart

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_acts"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._acts = [None if agent is None else act_function(agent) for agent in self.agents]

    def moves(self, rows: np.ndarray, t: Timestep, places: np.ndarray) -> np.ndarray:
        """The agents' actions in `rows`, which `t` shows at `places`. Each is asked once, for all."""
        players = t.player[places]
        numbers = t.episode[places] if self._numbers is None else self._numbers[rows]
        context, movers = self.contexts.next(players, numbers, rows), self.seats[rows, players]
        actions = np.empty(len(rows), np.int64)
        for index in np.flatnonzero(np.bincount(movers)).tolist():
            own, act = np.flatnonzero(movers == index), self._acts[index]
            assert act is not None
            observations, masks = (
                array.take(places[own], axis=0) for array in (t.observation, t.action_mask)
            )
            actions[own] = integers(
                "an agent's actions", act(observations, masks, part_of(context, own)), len(own)
            )
            self.moves_made[index] += len(own)
        return actions

    def step(self, batch: Batch, actions: Any) -> Timestep:
        """Play the caller's action in every row, and then the agents' moves. Ended rows ignore theirs."""
        index = next((index for index, script in enumerate(self._scripts) if script), None)
        if index is None:
            t = batch.step(actions)
        else:
            actions, t = batch.checked_actions(actions), batch.blank_timestep()
            self._play_script(index, batch, t, batch.rows, None, actions)
        if index is None or len(self.agents) > 1:
            self.play(batch, t, np.flatnonzero(batch.running()))
        return t

    def play(self, batch: Batch, t: Timestep, rows: np.ndarray, on_moves: OnMoves | None = None) -> None:
        """Step `rows` until each has ended or it is the caller's move.

        `t` shows all rows of the batch. It is kept up to date, and adds up their rewards and endings.
        """
        while len(rows := self._waiting(t, rows)):
            for index in (index for index, script in enumerate(self._scripts) if script):
                if len(own := rows[self.seats[rows, t.player[rows]] == index]):
                    self._play_script(index, batch, t, own, on_moves)
            if all(self._scripts):
                if len(self.agents) == 1 and on_moves is None:
                    return
                continue
            rows = self._waiting(t, rows)
            is_asked = np.array([script is None for script in self._scripts])[
                self.seats[rows, t.player[rows]]
            ]
            if len(asked := rows[is_asked]):
                actions = self.moves(asked, t, asked)
                if (resigned := actions == RESIGN).any():
                    rows = np.setdiff1d(rows, asked[resigned])
                    asked, actions = asked[~resigned], actions[~resigned]
                t.update(asked, batch.step_rows(asked, actions))
                if on_moves is not None:
                    on_moves(asked, actions)

    def _waiting(self, t: Timestep, rows: np.ndarray) -> np.ndarray:
        return rows[(self.seats[rows, t.player[rows]] != CALLER) & ~(t.terminated[rows] | t.truncated[rows])]

    def _play_script(
        self,
        index: int,
        batch: Batch,
        t: Timestep,
        rows: np.ndarray,
        on_moves: OnMoves | None,
        actions: np.ndarray | None = None,
    ) -> None:
        script, started = self._scripts[index], time.perf_counter()
        assert script is not None
        record, counts = play_script(
            script,
            batch,
            t,
            rows,
            self.seats,
            index,
            self.contexts,
            self._numbers,
            actions,
            on_moves is not None,
        )
        self.script_seconds[index] += time.perf_counter() - started
        self.moves_made[index] += int(counts.sum())
        for move in range(counts.max()) if on_moves is not None else ():
            on_moves(rows[counts > move], record[counts > move, move])  # type: ignore[misc]
