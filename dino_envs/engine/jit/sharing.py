"""How the threads of one kernel call share out its chunks, and wait for each other without sleeping.

A kernel loops on `next_chunk`, calls `chunk_done` after each, and returns `all_done(...)`.
"""

import numpy as np

from dino_envs.engine.jit.arrays import fetch_and_add, load_shared, relax
from dino_envs.engine.jit.compiling import inline_rule

_LINE = 16  # counters in two cache lines: one that a thread watches must not share its line with a busy one
CLAIMED, FROM_THE_FRONT, FROM_THE_BACK, THREADS, FINISHED = 0, 1, 2, 3, _LINE
WRITTEN = 2 * _LINE  # for a kernel that packs rare outputs
PATIENCE = 8000  # looks at a counter: about 0.2 ms

# How many calls have begun, in all kernels. Helpers that wait awake watch it.
calls_begun = np.zeros(2 * _LINE, np.int64)[_LINE:]


def new_counters() -> np.ndarray:
    return np.zeros(3 * _LINE, np.int64)


@inline_rule
def begin(calls: np.ndarray, helping: bool) -> int:
    return load_shared(calls, 0) if helping else fetch_and_add(calls, 0, 1) + 1


@inline_rule
def next_chunk(counters: np.ndarray, chunks: int, helping: bool) -> int:
    """Or -1. Helpers work from the back, so that a game tends to stay in one core's cache."""
    if fetch_and_add(counters, CLAIMED, 1) >= chunks:
        return -1
    taken = fetch_and_add(counters, FROM_THE_BACK if helping else FROM_THE_FRONT, 1)
    return chunks - 1 - taken if helping else taken


@inline_rule
def chunk_done(counters: np.ndarray) -> None:
    fetch_and_add(counters, FINISHED, 1)


@inline_rule
def all_done(calls: np.ndarray, this_call: int, counters: np.ndarray, chunks: int, helping: bool) -> bool:
    """Waking a sleeping thread takes as long as a thousand moves. So the caller waits awake for the helpers'
    last chunks, and a helper stays awake for a moment in case another call follows."""
    for _ in range(PATIENCE):
        if helping and load_shared(calls, 0) != this_call:
            break
        if not helping and load_shared(counters, FINISHED) == chunks:
            return True
        relax()
    return False
