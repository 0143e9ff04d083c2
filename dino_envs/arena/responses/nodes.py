"""The searching player's decisions that a search has met, with what its guide makes of each."""

from typing import Any

import numpy as np

from dino_envs.agents.contexts import Context
from dino_envs.arena.responses.simulator import Positions
from dino_envs.engine.chance import mix_arrays

# This much of a prior is spread over all legal actions, so that no guide rules one out.
UNIFORM_PART = 0.05


class Nodes:
    """A row of each array for each position. Searches from different roots share no node.

    `guide` is an agent that can `analyse`. Without one the priors are uniform, and the values are NaN.
    """

    def __init__(self, actions: int, guide: Any | None) -> None:
        self._guide = guide
        self._numbers: dict[int, int] = {}
        self.priors = np.zeros((0, actions), np.float32)
        self.values = np.zeros(0, np.float32)

    def __len__(self) -> int:
        return len(self._numbers)

    def find(self, roots: np.ndarray, positions: Positions) -> tuple[np.ndarray, np.ndarray]:
        """The node of each position in the search from its root, and whether this call added it."""
        known = len(self)
        numbers = self._numbers
        keys = mix_arrays(positions.keys, roots).tolist()
        nodes = np.array([numbers.setdefault(key, len(numbers)) for key in keys])
        is_new = nodes >= known
        if is_new.any():
            added, first_places = np.unique(nodes[is_new], return_index=True)
            self._describe(added, positions, np.flatnonzero(is_new)[first_places])
        return nodes, is_new

    def _describe(self, added: np.ndarray, positions: Positions, rows: np.ndarray) -> None:
        self.priors, self.values = with_room(self.priors, len(self)), with_room(self.values, len(self))
        masks, keys = positions.masks[rows], positions.keys[rows]
        uniform = masks / masks.sum(axis=1, keepdims=True)
        if self._guide is None:
            self.priors[added], self.values[added] = uniform, np.nan
            return
        without_memory = Context(keys, np.ones(len(keys), bool), keys)
        analysis = self._guide.analyse(positions.observations[rows], masks, without_memory)
        self.priors[added] = (1 - UNIFORM_PART) * analysis.policy + UNIFORM_PART * uniform
        self.values[added] = analysis.value


def with_room(array: np.ndarray, rows: int) -> np.ndarray:
    """`array`, or a longer copy of it that ends in zeros."""
    if len(array) >= rows:
        return array
    longer = np.zeros((2 * rows, *array.shape[1:]), array.dtype)
    longer[: len(array)] = array
    return longer
