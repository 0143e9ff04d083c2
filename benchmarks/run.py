"""Measure dino-envs beside its peers, in one run. Use a quiet machine: python benchmarks/run.py"""

import argparse
import functools
import importlib.metadata
import multiprocessing
import platform
import statistics
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import resources
import workloads

from dino_envs.common.threads import available_cores

GAMES = ("dominance-v0", "gigantosaurus-v0")
SIZES = (1, 16, 64, 256, 1024, 4096)
ROUNDS, SECONDS_A_ROUND = 5, 0.4
Workload = tuple[Any, ...]  # the name of a function in workloads.py, then its arguments
Row = tuple[str, ...]


def _time_in_turns(sides: tuple[Workload, ...]) -> list[float]:
    runs = [getattr(workloads, name)(*arguments) for name, *arguments in sides]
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


@functools.cache
def rates(*sides: Workload) -> list[float]:
    """Work a second. The sides take turns in one fresh process, so that a slow spell hits them all."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_time_in_turns, sides).result()


def compared(measure: str, env_id: str, ours: float, peer: str, theirs: float, target: float | None) -> Row:
    verdict = "" if target is None else f"{target:g}× {'met' if ours / theirs >= target else 'MISSED'}"
    return measure, env_id, f"{ours:,.0f}", peer, f"{theirs:,.0f}", f"{ours / theirs:.2f}×", verdict


def aec() -> Iterator[Row]:
    *ours, zoo, spiel = rates(
        *(("our_aec", game) for game in GAMES), ("pettingzoo_aec",), ("open_spiel_loop",)
    )
    for game, rate in zip(GAMES, ours):
        yield compared("AEC loop", game, rate, "PettingZoo connect_four", zoo, 10)
        yield compared("AEC loop", game, rate, "OpenSpiel mnk(7,7,5)", spiel, 1)


def by_size() -> dict[str, list[float]]:
    measured = [rates(*(("our_batch", game, size) for game in GAMES), ("pgx_batch", size)) for size in SIZES]
    return dict(zip((*GAMES, "Pgx connect_four"), map(list, zip(*measured))))


def batch() -> Iterator[Row]:
    *ours, pgx = by_size().values()
    for game, measured in zip(GAMES, ours):
        peer, size = (
            f"Pgx connect_four, {SIZES[pgx.index(max(pgx))]:,} games",
            SIZES[measured.index(max(measured))],
        )
        yield compared(f"Batch of {size:,}", game, max(measured), peer, max(pgx), 3)
    for game in GAMES:
        large, limit, alone = rates(
            ("our_batch", game, 4096), ("filling_outputs", game, 4096), ("our_batch", game, 4096, 1)
        )
        small, small_alone = rates(("our_batch", game, 16), ("our_batch", game, 16, 1))
        yield compared("Batch of 4,096", game, large, "only filling its outputs", limit, None)
        yield compared("Batch of 4,096", game, large, "the same with threads=1", alone, None)
        yield compared("Batch of 16", game, small, "the same with threads=1", small_alone, None)


def vector() -> Iterator[Row]:
    *ours, zoo = rates(*(("our_vector", game) for game in GAMES), ("pettingzoo_aec",))
    for game, rate in zip(GAMES, ours):
        yield compared("Gymnasium vector view", game, rate, "PettingZoo connect_four", zoo, 60)


def ppo() -> Iterator[Row]:
    for game in GAMES:
        ours, idle = rates(("maskable_ppo", game, False), ("maskable_ppo", game, True))
        yield compared("MaskablePPO", game, ours, "a VecEnv that does nothing", idle, 0.9)


def search() -> Iterator[Row]:
    *ours, spiel = rates(*(("our_search", game) for game in GAMES), ("open_spiel_search",))
    for game, rate in zip(GAMES, ours):
        yield compared("mcts simulations", game, rate, "OpenSpiel MCTSBot, connect_four", spiel, 2)


def startup() -> Iterator[Row]:
    peer = resources.seconds("-c", resources.PEER_IMPORT)
    yield f"`{resources.PEER_IMPORT}`", "", f"{peer:.2f} s", ""
    yield "`dino-envs --help`", "", f"{resources.seconds('-m', 'dino_envs', '--help'):.2f} s", ""
    for game in GAMES:
        warm = resources.seconds("-c", resources.FIRST_STEP.format(env_id=game))
        yield (
            "Import to first step, warm cache",
            game,
            f"{warm:.2f} s ({warm / peer:.2f}× the imports)",
            f"{2 * peer + 0.5:.2f} s",
        )
        yield "Import to first step, empty cache", game, f"{resources.cold_start(game):.1f} s", "15 s"


def memory() -> Iterator[Row]:
    for game in GAMES:
        small, large = resources.memory(game, 4096, 10**8), resources.memory(game, 409_600, 2 * 10**7)
        yield "State of one game", game, f"{large['state']:.0f} bytes", "512 bytes"
        yield "Growth over 100 million steps", game, f"{small['growth'] / 2**20:.1f} MB", ""
        yield (
            "Peak memory a game, at 4,096 and 409,600",
            game,
            f"{small['peak']:,.0f} and {large['peak']:,.0f} bytes",
            "",
        )
        yield (
            "Time a step, at 4,096 and 409,600",
            game,
            f"{small['nanoseconds']:.0f} and {large['nanoseconds']:.0f} ns",
            "",
        )


SPEEDS = {measure.__name__: measure for measure in (aec, batch, vector, ppo, search)}
RESOURCES = {measure.__name__: measure for measure in (startup, memory)}


def print_table(header: Row, measures: list[Any]) -> None:
    if measures:
        print(f"\n| {' | '.join(header)} |\n|{' --- |' * len(header)}")
    for measure in measures:
        for row in measure():
            print(f"| {' | '.join(row)} |", flush=True)


def plot(path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(6.4, 3.8), layout="constrained")
    panel = figure.subplots()
    for (label, measured), marker in zip(by_size().items(), "os^"):
        panel.loglog(SIZES, measured, marker=marker, label=label)
    panel.set_xticks(SIZES, [f"{size:,}" for size in SIZES])
    panel.set_xticks([], minor=True)
    panel.set(xlabel="games in the batch", ylabel="steps a second")
    panel.grid(alpha=0.3)
    panel.legend(frameon=False)
    figure.savefig(path, dpi=110)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=[*SPEEDS, *RESOURCES], default=[*SPEEDS, *RESOURCES])
    parser.add_argument("--plot", type=Path, metavar="FILE.png", help="plot throughput by batch size")
    arguments = parser.parse_args()
    libraries = ("dino-envs", "numba", "pettingzoo", "open-spiel", "pgx", "jax", "torch", "sb3-contrib")
    print(f"{platform.machine()}, {available_cores()} cores, Python {platform.python_version()}")
    print(", ".join(f"{name} {importlib.metadata.version(name)}" for name in libraries))
    header = ("Measure", "Game", "Ours, a second", "Peer", "Peer, a second", "Ratio", "Target")
    print_table(header, [SPEEDS[name] for name in SPEEDS if name in arguments.only])
    print_table(
        ("Measure", "Game", "Ours", "Limit"),
        [RESOURCES[name] for name in RESOURCES if name in arguments.only],
    )
    if arguments.plot:
        plot(arguments.plot)


if __name__ == "__main__":
    main()
