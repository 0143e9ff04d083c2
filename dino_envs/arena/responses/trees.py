"""The search for when there are dice, hidden tokens or a victim that samples: PUCT, as in AlphaZero.

The tree holds only the searching player's decisions. All else is sampled afresh in each simulation.
"""

from typing import Any

import numpy as np

from dino_envs.arena.referee import Referee
from dino_envs.arena.responses.nodes import Nodes, with_room
from dino_envs.arena.responses.simulator import Positions, Simulations
from dino_envs.engine.chance import gumbel_noise, mix_arrays
from dino_envs.engine.game import Game

EXPLORATION = 1.0  # the weight of the prior against mean shares of the win
_TIE_BREAK = 1e-6


class TreeSearch:
    def __init__(self, game: Game, guide: Any | None, simulations: int) -> None:
        self._game, self._guide, self._simulations = game, guide, simulations

    def choose(self, victim: Referee, observations: np.ndarray, keys: np.ndarray) -> np.ndarray:
        tree = _Tree(Nodes(self._game.num_actions, self._guide))
        every_root = np.arange(len(keys))
        at_roots = Simulations(self._game, victim, observations, keys).positions(every_root)
        root_nodes, _ = tree.find(every_root, at_roots)
        for simulation in range(self._simulations):
            own_keys = mix_arrays(keys, simulation)
            tree.grow(Simulations(self._game, victim, observations, own_keys), own_keys)
        return (tree.visits[root_nodes] + tree.nodes.priors[root_nodes]).argmax(axis=1)


class _Tree:
    def __init__(self, nodes: Nodes) -> None:
        self.nodes = nodes
        self.visits = np.zeros(nodes.priors.shape, np.float32)
        self._sums = np.zeros(nodes.priors.shape, np.float32)  # of the outcomes

    def find(self, roots: np.ndarray, positions: Positions) -> tuple[np.ndarray, np.ndarray]:
        found = self.nodes.find(roots, positions)
        self.visits = with_room(self.visits, len(self.nodes))
        self._sums = with_room(self._sums, len(self.nodes))
        return found

    def grow(self, simulations: Simulations, keys: np.ndarray) -> None:
        """One simulation for each root. It ends at a new node if the guide values that, or else plays on."""
        path: list[tuple[np.ndarray, np.ndarray, np.ndarray]] = []
        while len(rows := simulations.running()):
            positions = simulations.positions(rows)
            nodes, is_new = self.find(rows, positions)
            is_leaf = is_new & ~np.isnan(self.nodes.values[nodes])
            simulations.outcomes[rows[is_leaf]] = self.nodes.values[nodes[is_leaf]]

            rows, nodes, masks = rows[~is_leaf], nodes[~is_leaf], positions.masks[~is_leaf]
            actions = self._select(nodes, masks, mix_arrays(keys[rows], len(path)))
            path.append((rows, nodes, actions))
            simulations.play(rows, actions)

        for rows, nodes, actions in path:
            self.visits[nodes, actions] += 1
            self._sums[nodes, actions] += simulations.outcomes[rows]

    def _select(self, nodes: np.ndarray, masks: np.ndarray, keys: np.ndarray) -> np.ndarray:
        visits, sums = self.visits[nodes], self._sums[nodes]
        node_visits = visits.sum(axis=1, keepdims=True)
        first_guess = np.nan_to_num(self.nodes.values[nodes], nan=1.0)[:, None]
        node_means = (first_guess + sums.sum(axis=1, keepdims=True)) / (1 + node_visits)
        # The node's mean counts as one visit of each action, so that one bad roll does not bury an action.
        action_means = (node_means + sums) / (1 + visits)
        bonus = EXPLORATION * self.nodes.priors[nodes] * np.sqrt(1 + node_visits) / (1 + visits)
        scores = action_means + bonus + _TIE_BREAK * gumbel_noise(keys, masks.shape[1])
        return np.where(masks, scores, -np.inf).argmax(axis=1)
