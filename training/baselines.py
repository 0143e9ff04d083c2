"""Tune and train the baselines of the suite core-v0.

    python training/baselines.py search ppo
    python training/baselines.py train ppo

`search` prints the learning rates to put in the baseline's config. `train` stores the baseline's results in
results/, and its scores and curves in the package. Run both from the repository's root. They keep what they
find finished, so they can be interrupted.
"""

import argparse
import shutil
from pathlib import Path
from typing import Any, NamedTuple

import dqn  # noqa: F401  (importing it registers the algorithm)

import dino_envs
from dino_envs.benchmarking.plan import BenchmarkConfig
from dino_envs.benchmarking.suites import BASELINES as SHIPPED_SCORES
from dino_envs.common.formats import write_json
from dino_envs.leaderboard.descriptions import BASELINE_CONFIGS

SUITE, TUNING = "core-v0", "core-tuning-v0"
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


def train(name: str, runs: Path, jobs: int, seeds: int | None) -> None:
    baseline = BASELINES[name]
    result = dino_envs.benchmark(
        BASELINE_CONFIGS[name],
        runs / name,
        suite=SUITE,
        seeds=seeds or baseline.seeds,
        name=name,
        tasks=baseline.tasks,
        resume=True,
        jobs=jobs,
    )
    assert not isinstance(result, dict)
    shutil.copytree(runs / name / "results", "results", dirs_exist_ok=True)
    write_json(SHIPPED_SCORES / SUITE / f"{name}.json", result.file_content())
    print("Now rebuild the leaderboard: python training/reproduce.py --only publish")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("step", choices=["search", "train"])
    parser.add_argument("baseline", choices=BASELINES)
    parser.add_argument("--seeds", type=int, help="train only the first so many seeds")
    parser.add_argument("--runs", type=Path, default=Path("runs/baselines"), help="where the run folders go")
    parser.add_argument("--jobs", type=int, default=2)
    arguments = parser.parse_args()
    if arguments.step == "search":
        search(arguments.baseline, arguments.runs, arguments.jobs)
    else:
        train(arguments.baseline, arguments.runs, arguments.jobs, arguments.seeds)
