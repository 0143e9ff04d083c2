"""Tune and train the baselines of the suite core-v0.

    python training/baselines.py search ppo
    python training/baselines.py train ppo

`search` prints the learning rates to put in the baseline's config. `train` trains the seeds that do not ship
yet, or those that --seeds lists. As each one ends, its results go to results/, and its scores and curves into
the package. Run both from the repository's root. They keep what they find finished, so they can be
interrupted.
"""

import argparse
import shutil
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import dqn  # noqa: F401  (importing it registers the algorithm)

import dino_envs
from dino_envs.benchmarking.plan import BenchmarkConfig
from dino_envs.benchmarking.scores import SuiteResult
from dino_envs.benchmarking.suites import BASELINES as SHIPPED_SCORES
from dino_envs.common.formats import write_json
from dino_envs.leaderboard.descriptions import BASELINE_CONFIGS

CORE, TUNING = dino_envs.suite("core-v0"), dino_envs.suite("core-tuning-v0")
RESULTS = Path("results")
GAMES = ("dominance-v0", "gigantosaurus-v0")
FACTORS = (0.5, 1, 2)


class Baseline(NamedTuple):
    first_guesses: tuple[float, float]  # at the peak of the learning rate, for each game
    seeds: int = 5
    tasks: list[str] | None = None  # if it cannot play them all


BASELINES = {
    "ppo": Baseline((6e-3, 3e-3)),
    "alphazero": Baseline((8e-3, 3e-3)),
    "dqn": Baseline((2e-3, 2e-3)),
    "maskable-ppo": Baseline((2e-3, 2e-3), 3, ["self-play", "three-players", "memory", "unseen-dice"]),
}


def with_peaks(name: str, peaks: list[float]) -> dict[str, Any]:
    """Return the keys that scale a baseline's schedule of learning rates to a peak for each game."""
    config, games = BenchmarkConfig.of(BASELINE_CONFIGS[name], {}), {}
    for game, peak in zip(GAMES, peaks):
        schedule = [float(rate) for rate in config.for_game(game, {})["learning_rate"]]
        games[game] = {"learning_rate": [round(peak * rate / max(schedule), 8) for rate in schedule]}
    return {"games": games}


def search(name: str, runs: Path, jobs: int) -> None:
    """Train with each factor on the tuning suite, and print each game's score for each."""
    baseline = BASELINES[name]
    peaks = {f"x{factor}": [factor * guess for guess in baseline.first_guesses] for factor in FACTORS}
    grid = {"method": {point: with_peaks(name, of_point) for point, of_point in peaks.items()}}
    results = dino_envs.benchmark(
        BASELINE_CONFIGS[name],
        runs / f"{name}-search",
        suite=TUNING,
        seeds=1,
        tasks=baseline.tasks,
        overrides={"grid": grid},
        resume=True,
        jobs=jobs,
    )
    assert isinstance(results, dict)
    for place, game in enumerate(GAMES):
        scores = {
            peaks[point][place]: result.interval([task for task in result.played if task.env == game]).value
            for point, result in results.items()
        }
        tried = ", ".join(f"{scores[peak]:.2f} at {peak:g}" for peak in sorted(scores))
        print(f"{name} in {game} scores {tried}. The best peak is {max(scores, key=scores.__getitem__):g}.")


def seeds_of(result: SuiteResult) -> set[str]:
    """Return the names of a result's seeds, such as `seed-0`."""
    return {seed.name.split()[-1] for on_task in result.stored.tasks.values() for seed in on_task.seeds}


def ship(name: str, trained: SuiteResult) -> None:
    """Add the seed just trained to a baseline's shipped scores."""
    with_curves = [CORE.baselines.get(name, trained), trained]
    seeds = sorted({seed for each in with_curves for seed in seeds_of(each)})
    # The deals' share of the interval depends on all the seeds together, so their episodes are scored again.
    files = [RESULTS / task.track / f"{name}-{seed}.json" for task in trained.played for seed in seeds]
    scores = CORE.report(files)[name]
    # results/ has only each seed's last policy, and so no curves.
    for task, on_task in scores.stored.tasks.items():
        by_name = {seed.name: seed for each in with_curves for seed in each.stored.tasks[task].seeds}
        on_task.seeds[:] = [by_name[seed.name] for seed in on_task.seeds]
    write_json(SHIPPED_SCORES / CORE.id / f"{name}.json", scores.file_content())


def missing_seeds(name: str) -> list[int]:
    shipped = seeds_of(CORE.baselines[name]) if name in CORE.baselines else set()
    return [seed for seed in range(BASELINES[name].seeds) if f"seed-{seed}" not in shipped]


def train(name: str, runs: Path, jobs: int, seeds: list[int]) -> None:
    for seed in seeds:
        folder = runs / f"{name}-seed-{seed}"
        trained = dino_envs.benchmark(
            BASELINE_CONFIGS[name],
            folder,
            suite=replace(CORE, first_seed=seed),
            seeds=1,
            name=name,
            tasks=BASELINES[name].tasks,
            resume=True,
            jobs=jobs,
        )
        assert isinstance(trained, SuiteResult)
        shutil.copytree(folder / "results", RESULTS, dirs_exist_ok=True)
        ship(name, trained)
    print("Now rebuild the leaderboard and its figure: python training/reproduce.py --only publish")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("step", choices=["search", "train"])
    parser.add_argument("baseline", choices=BASELINES)
    parser.add_argument("--seeds", type=int, nargs="+", help="the seeds to train, even if they ship")
    parser.add_argument("--runs", type=Path, default=Path("runs/baselines"), help="where the run folders go")
    parser.add_argument("--jobs", type=int, default=2)
    arguments = parser.parse_args()
    if arguments.step == "search":
        search(arguments.baseline, arguments.runs, arguments.jobs)
    else:
        train(
            arguments.baseline,
            arguments.runs,
            arguments.jobs,
            arguments.seeds or missing_seeds(arguments.baseline),
        )
