"""Measure dino-envs beside its peers, in one run. Use a quiet machine: python benchmarks/run.py"""

import argparse
import functools
import importlib.metadata
import itertools
import multiprocessing
import platform
import statistics
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import resources
import workloads
from timing import time_in_turns

from dino_envs.common.threads import available_cores

GAMES = ("dominance-v0", "gigantosaurus-v0")
LIBRARIES = "dino-envs numba pettingzoo open-spiel pgx envpool jax torch sb3-contrib"
SIZES = (1, 16, 64, 256, 1024, 4096)
Workload = tuple[Any, ...]  # the name of a function in workloads.py, then its arguments
Row = tuple[str, ...]
Ratio = tuple[str, str, float, str, float]  # the measure, the game and our rate; the peer and its rate


def _time_in_turns(sides: tuple[Workload, ...]) -> list[float]:
    return time_in_turns([getattr(workloads, name)(*arguments) for name, *arguments in sides])


def rates(*sides: Workload) -> list[float]:
    """Work a second. The sides take turns in one fresh process, so that a slow spell hits them all."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_time_in_turns, sides).result()


def aec() -> Iterator[Ratio]:
    *ours, zoo, spiel = rates(
        *(("our_aec", game) for game in GAMES), ("pettingzoo_aec",), ("open_spiel_loop", "mnk(m=7,n=7,k=5)")
    )
    for game, rate in zip(GAMES, ours):
        yield "AEC loop", game, rate, "PettingZoo connect_four", zoo
        yield "AEC loop", game, rate, "OpenSpiel mnk(7,7,5)", spiel


def by_size(sizes: tuple[int, ...]) -> dict[str, list[float]]:
    peers = {"Pgx connect_four": "pgx_batch", "EnvPool ConnectFour": "envpool_batch"}
    measured = [
        rates(*(("our_batch", game, size) for game in GAMES), *((peer, size) for peer in peers.values()))
        for size in sizes
    ]
    return dict(zip((*GAMES, *peers), map(list, zip(*measured))))


def batch() -> Iterator[Ratio]:
    # All sides are far slower at the smaller sizes.
    best = {name: max(measured) for name, measured in by_size(SIZES[-2:]).items()}
    for game, peer in itertools.product(GAMES, list(best)[len(GAMES) :]):
        yield "Batch", game, best[game], peer, best[peer]


def threads() -> Iterator[Ratio]:
    for game in GAMES:
        both, limit, one = rates(
            ("our_batch", game, 4096), ("filling_outputs", game, 4096), ("our_batch", game, 4096, 1)
        )
        yield "Batch of 4,096", game, both, "only filling its outputs", limit
        yield "Batch of 4,096", game, both, "the same on one thread", one


def vector() -> Iterator[Ratio]:
    *ours, zoo = rates(*(("our_vector", game) for game in GAMES), ("pettingzoo_aec",))
    for game, rate in zip(GAMES, ours):
        yield "Gymnasium vector view", game, rate, "PettingZoo connect_four", zoo


def bridges() -> Iterator[Ratio]:
    names = (*GAMES, "connect_four", "python_tic_tac_toe")
    *ours, native, in_python = rates(*(("open_spiel_loop", name) for name in names))
    for game, rate in zip(GAMES, ours):
        yield "OpenSpiel bridge", game, rate, "OpenSpiel connect_four", native
        yield "OpenSpiel bridge", game, rate, "OpenSpiel python_tic_tac_toe", in_python
    *ours, pgx = rates(*(("pgx_batch", 4096, 1, name) for name in (*GAMES, "connect_four")))
    for game, rate in zip(GAMES, ours):
        yield "JAX bridge", game, rate, "Pgx connect_four", pgx
    for game in GAMES:
        in_place, with_copies = rates(("jax_steps", game, False), ("jax_steps", game, True))
        yield "JAX bridge, steps alone", game, in_place, "the same through `pure_callback`", with_copies


def ppo() -> Iterator[Ratio]:
    import torch

    from dino_envs.policies.devices import has_native_bfloat16

    precisions = ["bfloat16"] * has_native_bfloat16(torch.device("cpu")) + ["float32"]
    for game in GAMES:
        sides = [(name, game, precision) for precision in precisions for name in ("our_ppo", "network_alone")]
        stock, *ours = rates(("stock_ppo", game), *sides)
        for precision, whole, alone in zip(precisions, ours[::2], ours[1::2]):
            yield f"Our PPO, {precision}", game, whole, "stock MaskablePPO", stock
            yield f"Our PPO, {precision}", game, whole, "its network's arithmetic alone", alone


def sb3() -> Iterator[Ratio]:
    for game in GAMES:
        ours, idle = rates(("maskable_ppo", game, False), ("maskable_ppo", game, True))
        yield "MaskablePPO", game, ours, "a VecEnv that does nothing", idle


def search() -> Iterator[Ratio]:
    *ours, spiel = rates(*(("our_search", game) for game in GAMES), ("open_spiel_search",))
    for game, rate in zip(GAMES, ours):
        yield "`mcts` simulations", game, rate, "OpenSpiel MCTSBot, connect_four", spiel


def champion() -> Iterator[Ratio]:
    for game in GAMES:
        sides = (
            ("champion_search", game, 64),
            ("champion_search", game, 1),
            ("champion_search", game, 64, True),
        )
        together, singly, through_torch = rates(*sides)
        yield "`champion-v0:200` moves, 64 at a time", game, together, "one at a time", singly
        yield "`champion-v0:200` moves, 64 at a time", game, together, "the same through torch", through_torch


def summarised(measure: Callable[[], Iterator[Ratio]], runs: int) -> Iterator[Row]:
    """The medians over the runs, and the range of the ratio."""
    for same_row in zip(*(list(measure()) for _ in range(runs))):
        names, games, ours, peers, theirs = zip(*same_row)
        ratios = [own / other for own, other in zip(ours, theirs)]
        low, middle, high = (
            f"{ratio:.3g}" for ratio in (min(ratios), statistics.median(ratios), max(ratios))
        )
        speeds = (f"{float(f'{statistics.median(each):.3g}'):,.0f}" for each in (ours, theirs))
        yield names[0], games[0], next(speeds), peers[0], next(speeds), f"{middle}×", f"{low} to {high}"


def startup() -> Iterator[Row]:
    peer = resources.seconds("-c", resources.PEER_IMPORT)
    yield f"`{resources.PEER_IMPORT}`", "", f"{peer:.2f} s"
    yield "`dino-envs --help`", "", f"{resources.seconds('-m', 'dino_envs', '--help'):.2f} s"
    for game in GAMES:
        warm = resources.seconds("-c", resources.FIRST_STEP.format(env_id=game))
        yield "Import to first step, warm cache", game, f"{warm:.2f} s ({warm / peer:.2f}× the imports)"
        yield "Import to first step, empty cache", game, f"{resources.cold_start(game):.1f} s"


def memory() -> Iterator[Row]:
    one, many = (resources.leaderboard_peak(count) / 2**20 for count in (1, 200))
    yield "Peak memory of a leaderboard of 1 and 200 results", "", f"{one:.0f} and {many:.0f} MB"
    for game in GAMES:
        small, large = resources.memory(game, 4096, 10**8), resources.memory(game, 409_600, 2 * 10**7)
        yield "State of one game", game, f"{large['state']:.0f} bytes"
        yield "Growth over 100 million steps", game, f"{small['growth'] / 2**20:.1f} MB"
        yield (
            "Peak memory a game, at 4,096 and 409,600",
            game,
            f"{small['peak']:,.0f} and {large['peak']:,.0f} bytes",
        )
        yield (
            "Time a step, at 4,096 and 409,600",
            game,
            f"{small['nanoseconds']:.0f} and {large['nanoseconds']:.0f} ns",
        )


SPEEDS = {
    measure.__name__: measure
    for measure in (aec, batch, threads, vector, bridges, ppo, sb3, search, champion)
}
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
    for (label, measured), marker in zip(by_size(SIZES).items(), "os^v"):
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
    parser.add_argument("--runs", type=int, default=3, help="of each comparison, each in a fresh process")
    arguments = parser.parse_args()
    print(f"{platform.machine()}, {available_cores()} cores, Python {platform.python_version()}")
    print(", ".join(f"{name} {importlib.metadata.version(name)}" for name in LIBRARIES.split()))
    header = ("Measure", "Game", "Ours, a second", "Peer", "Peer, a second", "Ratio", "Range")
    print_table(
        header,
        [
            functools.partial(summarised, SPEEDS[name], arguments.runs)
            for name in SPEEDS
            if name in arguments.only
        ],
    )
    print_table(
        ("Measure", "Game", "Ours"),
        [RESOURCES[name] for name in RESOURCES if name in arguments.only],
    )
    if arguments.plot:
        plot(arguments.plot)


if __name__ == "__main__":
    main()
