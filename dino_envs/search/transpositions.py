"""An open-addressed index from a position's key to its node, so that move orders share one."""

import numpy as np

from dino_envs.engine.chance import mix
from dino_envs.engine.jit.compiling import inline_rule

KEY, NODE = range(2)  # columns; a slot is free while its NODE is 0
MAX_DEPTH = 64  # of a simulation


def slots_for(simulations: int) -> int:
    """A power of two, of which the simulations fill less than half."""
    return 1 << (2 * simulations).bit_length()


@inline_rule
def find_slot(index: np.ndarray, key: int) -> int:
    """The slot that holds `key`. A new key gets the next free slot from where its hash points."""
    slot = mix(key, 0) & (len(index) - 1)
    while index[slot, NODE] != 0 and index[slot, KEY] != key:
        slot = (slot + 1) & (len(index) - 1)
    index[slot, KEY] = key
    return slot
