"""Who holds each seat of each game, and the one loop that asks them for their moves."""

import time
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from dino_envs.agents.base import act_function
from dino_envs.agents.compiled import Record, Script, Seating, Turn, script_of, turn_kernel
from dino_envs.agents.contexts import Contexts, part_of
from dino_envs.agents.seat_draws import LEARNER
from dino_envs.engine.game import integers
from dino_envs.envs.batch import Batch, Timestep

CALLER = LEARNER  # in `seats`: whoever runs the lineup moves there itself
RESIGN = np.iinfo(np.int64).min  # as an action: the game is left as it stands
MAX_RECORDED = 16  # moves of one row in a call of the kernel
_NOT_GIVEN = np.zeros(0, np.int64)
OnMoves = Callable[[np.ndarray, np.ndarray], None]  # hears of rows, and of an action that was played in each


class Lineup:
    """The agents that hold the seats of a batch's games, and play their moves.

    `seats` (rows, players) indexes `agents`. A row's keys follow `numbers`, or else its episode.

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
        context = self.contexts.next(players, numbers, rows)
        movers = self.seats[rows, players]
        actions = np.empty(len(rows), np.int64)
        for index in np.flatnonzero(np.bincount(movers)).tolist():
            own, act = np.flatnonzero(movers == index), self._acts[index]
            assert act is not None
            observations = t.observation.take(places[own], axis=0)
            masks = t.action_mask.take(places[own], axis=0)
            chosen = act(observations, masks, part_of(context, own))
            actions[own] = integers("an agent's actions", chosen, len(own))
            self.moves_made[index] += len(own)
        return actions

    def step(self, batch: Batch, actions: Any) -> Timestep:
        """Play the caller's action in every row, and then the agents' moves. Ended rows ignore theirs."""
        scripted = self._scripted()
        if scripted:  # one kernel plays the actions, and the first script's replies
            actions = batch.checked_actions(actions)
            t = batch.unfilled_timestep()
            self._play_script(scripted[0], batch, t, batch.rows, None, actions)
        else:
            t = batch.step(actions)
        if not scripted or len(self.agents) > 1:
            self.play(batch, t, np.flatnonzero(batch.running()))
        return t

    def play(self, batch: Batch, t: Timestep, rows: np.ndarray, on_moves: OnMoves | None = None) -> None:
        """Step `rows` until each has ended or it is the caller's move.

        `t` shows all rows of the batch. It is kept up to date, and adds up their rewards and endings.
        """
        scripted = self._scripted()
        one_call_is_enough = len(scripted) == len(self.agents) == 1 and on_moves is None
        rows = self._waiting(t, rows)
        while len(rows):
            for index in scripted:
                own_rows = rows[self._movers(t, rows) == index]
                if len(own_rows):
                    self._play_script(index, batch, t, own_rows, on_moves)
            if one_call_is_enough:
                return
            if len(scripted) < len(self.agents):
                rows = self._ask(batch, t, self._waiting(t, rows), on_moves)
            rows = self._waiting(t, rows)

    def _scripted(self) -> list[int]:
        return [index for index, script in enumerate(self._scripts) if script is not None]

    def _movers(self, t: Timestep, rows: np.ndarray) -> np.ndarray:
        return self.seats[rows, t.player[rows]]

    def _waiting(self, t: Timestep, rows: np.ndarray) -> np.ndarray:
        """Return those of `rows` in which an agent is to move."""
        has_ended = t.terminated[rows] | t.truncated[rows]
        return rows[(self._movers(t, rows) != CALLER) & ~has_ended]

    def _ask(self, batch: Batch, t: Timestep, rows: np.ndarray, on_moves: OnMoves | None) -> np.ndarray:
        """One move wherever an agent that is no script has its turn. Return the rows that nobody resigned."""
        is_asked = np.array([script is None for script in self._scripts])
        asked = rows[is_asked[self._movers(t, rows)]]
        if not len(asked):
            return rows
        actions = self.moves(asked, t, asked)
        resigned = actions == RESIGN
        if resigned.any():
            rows = np.setdiff1d(rows, asked[resigned])
            asked, actions = asked[~resigned], actions[~resigned]
        t.update(asked, batch.step_rows(asked, actions))
        if on_moves is not None:
            on_moves(asked, actions)
        return rows

    def _play_script(
        self,
        index: int,
        batch: Batch,
        t: Timestep,
        rows: np.ndarray,
        on_moves: OnMoves | None,
        actions: np.ndarray = _NOT_GIVEN,
    ) -> None:
        """Play any `actions` in `rows`, then move for that script for as long as it is to move."""
        script, started = self._scripts[index], time.perf_counter()
        assert script is not None
        turn = Turn(rows, actions, batch.game.pay_points, int(index), script.template)
        numbers = _NOT_GIVEN if self._numbers is None else self._numbers
        contexts = self.contexts.arrays()
        seating = Seating(self.seats, numbers, self.contexts.key, contexts["ids"], contexts["decisions"])
        columns = 0 if on_moves is None else MAX_RECORDED
        record = Record(np.empty((len(rows), columns), np.int64), np.empty(len(rows), np.int64))

        kernel = turn_kernel(batch.game.spec, script.name)
        kernel(len(rows), batch.live.for_kernels(), turn, seating, t.arrays(), record, threads=batch.threads)

        self.script_seconds[index] += time.perf_counter() - started
        self.moves_made[index] += int(record.counts.sum())
        if on_moves is not None:
            for move in range(record.counts.max()):
                has_moved = record.counts > move
                on_moves(rows[has_moved], record.actions[has_moved, move])
