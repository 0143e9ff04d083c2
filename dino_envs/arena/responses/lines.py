"""The search for when nothing is left to chance: find the best line of play, and follow it.

Lines are sampled from the guide's policy without replacement (Shi and others, 2020). So the likeliest come
first, and with enough simulations every line is tried.
"""

from typing import Any, NamedTuple

import numpy as np

from dino_envs.arena.referee import Referee
from dino_envs.arena.responses.nodes import Nodes, with_room
from dino_envs.arena.responses.simulator import Positions, Simulations
from dino_envs.engine.chance import gumbel_noise, mix_arrays
from dino_envs.engine.game import Game

LINES_AT_ONCE = 16  # from each root
MAX_PLANNED = 10**6  # positions


class _Decisions(NamedTuple):
    """One own move in each of some simulations."""

    rows: np.ndarray
    position_keys: np.ndarray
    nodes: np.ndarray
    actions: np.ndarray


class _Plan(NamedTuple):
    action: int
    outcome: float  # where the line through this action ends


class LineSearch:
    def __init__(self, game: Game, guide: Any | None, simulations: int) -> None:
        self._game, self._guide, self._simulations = game, guide, simulations
        self._plans: dict[int, _Plan] = {}  # by position, along the best lines that were found

    def choose(self, victim: Referee, observations: np.ndarray, keys: np.ndarray) -> np.ndarray:
        if len(self._plans) > MAX_PLANNED:
            self._plans.clear()
        every_root = np.arange(len(keys))
        at_roots = Simulations(self._game, victim, observations, keys).positions(every_root)
        root_keys = at_roots.keys.tolist()
        tree = _UntriedLines(Nodes(self._game.num_actions, self._guide))
        root_nodes = tree.find(every_root, at_roots)

        for done in range(0, self._simulations, LINES_AT_ONCE):
            may_improve = np.array([self._best_outcome(key) < 1 for key in root_keys])
            open_roots = every_root[may_improve & tree.untried[root_nodes].any(axis=1)]
            if not len(open_roots):
                break
            lines = done + np.arange(min(LINES_AT_ONCE, self._simulations - done))
            roots = open_roots.repeat(len(lines))
            line_keys = mix_arrays(keys[roots], np.tile(lines, len(open_roots)))
            simulations = Simulations(self._game, victim, observations[roots], line_keys)
            path = tree.sample(simulations, roots, line_keys)
            self._keep_better_lines(path, simulations.outcomes)
        return np.array([self._plans[key].action for key in root_keys])

    def _best_outcome(self, position_key: int) -> float:
        plan = self._plans.get(position_key)
        return -1.0 if plan is None else plan.outcome

    def _keep_better_lines(self, path: list[_Decisions], outcomes: np.ndarray) -> None:
        first_moves = path[0]
        best_lines: dict[int, int] = {}  # by root position, the simulation that beat all before it
        for row, key in zip(first_moves.rows.tolist(), first_moves.position_keys.tolist()):
            to_beat = outcomes[best_lines[key]] if key in best_lines else self._best_outcome(key)
            if outcomes[row] > to_beat:
                best_lines[key] = row
        for moves in path:
            for index in np.flatnonzero(np.isin(moves.rows, list(best_lines.values()))):
                key, outcome = int(moves.position_keys[index]), float(outcomes[moves.rows[index]])
                if outcome > self._best_outcome(key):
                    self._plans[key] = _Plan(int(moves.actions[index]), outcome)


class _UntriedLines:
    """For each node and action, the probability under the guide of all lines through it not yet played."""

    def __init__(self, nodes: Nodes) -> None:
        self._nodes = nodes
        self.untried = np.zeros(nodes.priors.shape)

    def find(self, roots: np.ndarray, positions: Positions) -> np.ndarray:
        nodes, is_new = self._nodes.find(roots, positions)
        self.untried = with_room(self.untried, len(self._nodes))
        self.untried[nodes[is_new]] = self._nodes.priors[nodes[is_new]]
        return nodes

    def sample(self, simulations: Simulations, roots: np.ndarray, keys: np.ndarray) -> list[_Decisions]:
        """Play every simulation to its end, and strike its line off."""
        path: list[_Decisions] = []
        while len(rows := simulations.running()):
            positions = simulations.positions(rows)
            nodes = self.find(roots[rows], positions)
            # Another order of the same moves may have used a position up. Any legal action will do there.
            weights = np.maximum(self.untried[nodes], 1e-300)
            noise = gumbel_noise(mix_arrays(keys[rows], len(path)), weights.shape[1])
            actions = np.where(positions.masks, np.log(weights) + noise, -np.inf).argmax(axis=1)
            path.append(_Decisions(rows, positions.keys, nodes, actions))
            simulations.play(rows, actions)

        untried_below = np.zeros(len(roots))
        for rows, _, nodes, actions in reversed(path):
            self.untried[nodes, actions] = self._nodes.priors[nodes, actions] * untried_below[rows]
            untried_below[rows] = self.untried[nodes].sum(axis=1)
        return path
