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
    """The observations as they would be with `recall=True`.

    `notes` (N, slots) is brought up to date. For each slot it holds 1 + the column of the last item that
    was seen there, or 0.
    """
    count = len(observations)
    # An observation starts at the observer's space, and the notes at home.
    home_row = observations[:, :, HOME_COLUMN].argmax(axis=1)
    rows = (home_row[:, None] + np.arange(SPACES)) % SPACES
    games = np.arange(count)[:, None]
    slots = observations[games, rows, :RIVALS].reshape(count, SPACES * SLOTS, SLOT_COLUMNS)

    seen_items = slots[:, :, :BULLY]
    notes[:] = np.where(seen_items.any(axis=2), seen_items.argmax(axis=2) + 1, notes)

    is_forgotten = (slots[:, :, UNKNOWN] != 0) & (notes != 0)
    game, slot = np.nonzero(is_forgotten)
    slots[game, slot, notes[game, slot] - 1] = 1
    slots[game, slot, HIDDEN] = 1
    slots[game, slot, UNKNOWN] = 0

    recalled = observations.copy()
    recalled[games, rows, :RIVALS] = slots.reshape(count, SPACES, RIVALS)
    recalled[:, FORGETS_ROW, RULES] = 0
    return recalled
