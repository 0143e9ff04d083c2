"""Notes on hidden items, as a careful player would keep them where the observation forgets."""

import numpy as np

from dino_envs.games.gigantosaurus.observation import (
    BULLY,
    FORGETS_ROW,
    HIDDEN,
    HOME_COLUMN,
    RIVALS,
    RULES,
    SLOT_COLUMNS,
    UNKNOWN,
)
from dino_envs.games.gigantosaurus.rules import SLOTS, SPACES


def recall(observations: np.ndarray, notes: np.ndarray) -> np.ndarray:
    """The observations as with `recall=True`. `notes` has 1 + the column of each slot's last item."""
    count, whole = len(observations), observations.copy()
    home = observations[:, :, HOME_COLUMN].argmax(axis=1)
    by_space = np.arange(count)[:, None], (home[:, None] + np.arange(SPACES)) % SPACES
    slots = observations[by_space][:, :, :RIVALS].reshape(count, SPACES * SLOTS, SLOT_COLUMNS)
    items = slots[:, :, :BULLY]
    notes[:] = np.where(items.any(axis=2), items.argmax(axis=2) + 1, notes)
    forgotten = np.nonzero((slots[:, :, UNKNOWN] != 0) & (notes != 0))
    slots[(*forgotten, notes[forgotten] - 1)] = slots[(*forgotten, HIDDEN)] = 1
    slots[(*forgotten, UNKNOWN)] = 0
    whole[(*by_space, slice(RIVALS))] = slots.reshape(count, SPACES, RIVALS)
    whole[:, FORGETS_ROW, RULES] = 0
    return whole
