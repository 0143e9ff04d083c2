"""Time several workloads side by side."""

import statistics
import time
from collections.abc import Callable, Sequence

from dino_envs.common.own_process import keep_freed_memory

ROUNDS, SECONDS_A_ROUND = 5, 0.4


def time_in_turns(runs: Sequence[Callable[[], int]]) -> list[float]:
    """The median work a second of each. They take turns, so that a slow spell hits them all."""
    keep_freed_memory()  # as the command line does; the peers gain from it too
    for run in runs:
        run()  # compiles, and warms the caches
    rounds: list[list[float]] = [[] for _ in runs]
    for _ in range(ROUNDS):
        for run, measured in zip(runs, rounds):
            work, started = 0, time.perf_counter()
            while (elapsed := time.perf_counter() - started) < SECONDS_A_ROUND:
                work += run()
            measured.append(work / elapsed)
    return [statistics.median(measured) for measured in rounds]
