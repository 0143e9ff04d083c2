"""Retrain the shipped configs, and rebuild the leaderboard and the learning curves.

A released champion is never replaced: its retrained twin stays in its run folder.
Run it from the repository's root. Each part keeps what it finds finished, so it can be interrupted.
"""

import argparse
import shutil
from pathlib import Path

import dino_envs
from dino_envs.benchmarking import report
from dino_envs.benchmarking.leaderboard import with_suite
from dino_envs.common.files import write_file
from dino_envs.common.registry import TRACKS
from dino_envs.leaderboard.claims import read_evaluation
from dino_envs.leaderboard.descriptions import TRAINED
from dino_envs.leaderboard.entries import Entry, write_references
from dino_envs.leaderboard.pages import write_pages
from dino_envs.leaderboard.ranking import build_leaderboard, result_files
from dino_envs.runs.curves import plot_curves
from dino_envs.runs.histories import history_of

RESULTS, FIGURES = Path("results"), Path("docs/figures")
CHAMPIONS = [
    "dominance-champion",
    "gigantosaurus-champion",
    "dominance-champion-v1",
    "gigantosaurus-champion-v1",
    "dominance-champion-v2",
]
SLOW = {"mcts:10000": 60, "champion-v0:200": 60}  # they play only that many of a track's episodes

# The built-in agents on each track.
FIRST_TRACKS = ["random", "greedy", "expert", "mcts:100", "mcts:10000", "champion-v0", "champion-v1"]
LADDER = ["expert", "mcts:100", "mcts:1000", "champion-v1"]
CORE = {
    "dominance-v0": ["random", "greedy", "expert", "champion-v1", "champion-v2"],
    "gigantosaurus-v0": ["random", "greedy", "expert", "champion-v1"],
}
BUILT_IN = {
    **{task.track: CORE[task.env] for task in dino_envs.suite().tasks},
    **{task.track: [] for task in dino_envs.suite("core-tuning-v0").tasks},
    "dominance-2p-v0": [*FIRST_TRACKS, "champion-v0:200", "champion-v2"],
    "dominance-10x10-v0": LADDER,
    "dominance-3p-v1": [*LADDER, "champion-v2"],
    "dominance-4p-v1": [*LADDER, "champion-v2"],
    "dominance-transfer-v0": [*LADDER, "champion-v2"],
    "dominance-transfer-training-v0": ["champion-v1", "champion-v2"],
    "gigantosaurus-transfer-v0": ["greedy", "expert", "champion-v0", "champion-v1"],
    "gigantosaurus-transfer-training-v0": ["greedy", "expert", "champion-v0", "champion-v1"],
}
# Each figure of the manual, and the runs whose curves it shows.
CURVES = {
    "dominance-champion-v2": ["dominance-champion-v2"],
    "gigantosaurus-champion-v1": ["gigantosaurus-champion-v1/first-stage"],
    "memory": ["gigantosaurus-ring-memory", "gigantosaurus-ring-no-memory"],
}
# Each champion and game, the episodes that measure the best response, and the overrides of its training.
BEST_RESPONSES = [
    ("champion-v1", "dominance-v0", 2000, {}),
    ("champion-v1", "gigantosaurus-v0", 10_000, {"steps": 4_000_000}),
]


def seeds_of(run: Path) -> list[Path]:
    return sorted(run.glob("seed-*")) or [run]


def train(runs: Path, jobs: int) -> None:
    for config in [*CHAMPIONS, *TRAINED]:
        dino_envs.train(config, runs / config, resume=True)


def entries(track: str, runs: Path) -> list[dict]:
    """The arguments of each evaluation on a track."""
    found = [{"agent": name, "episodes": SLOW.get(name)} for name in BUILT_IN.get(track, FIRST_TRACKS)]
    for config, (name, tracks) in TRAINED.items():
        if track not in tracks:
            continue
        seeds = seeds_of(runs / config)
        if len(seeds) == 1:
            found.append({"agent": seeds[0], "name": name})
        else:
            found += [{"agent": seed, "name": f"{name}-{seed.name}", "method": name} for seed in seeds]
    return found


def rank(runs: Path, jobs: int) -> None:
    for track in filter(TRACKS.is_built_in, TRACKS):
        for entry in entries(track, runs):
            name = entry["name"] if "name" in entry else entry["agent"]
            file = Path(track) / f"{name.replace(':', '-')}.json"
            fresh = runs / RESULTS / file
            if not fresh.exists():
                result = dino_envs.evaluate(track=track, out=fresh, jobs=jobs, **entry)
                print(file, result.score, flush=True)
            write_file(RESULTS / file, fresh.read_bytes())


def publish(runs: Path, jobs: int) -> None:
    """The leaderboard's pages, the entries that ship in the package, and the baselines' curves."""
    write_references(Entry.of(read_evaluation(file)) for file in result_files([RESULTS]))
    shutil.rmtree("leaderboard", ignore_errors=True)  # all of it is generated, and git keeps the old pages
    write_pages(with_suite(build_leaderboard([], with_references=True)), "leaderboard", link_configs=True)
    report.plot_curves(report.best_first(dino_envs.suite().baselines), [FIGURES / "baselines.png"])


def plot(runs: Path, jobs: int) -> None:
    for figure, configs in CURVES.items():
        curves = {name: [history_of(run) for run in seeds_of(runs / name)] for name in configs}
        plot_curves(curves, FIGURES / f"{figure}.png")


def best_responses(runs: Path, jobs: int) -> None:
    for champion, env_id, episodes, overrides in BEST_RESPONSES:
        out = runs / f"exploit-{env_id}-{champion}"
        result = dino_envs.exploit(
            champion,
            env_id,
            method="ppo",
            out=out,
            overrides=overrides,
            episodes=episodes,
            resume=True,
            progress=True,
        )
        print(result)


PARTS = {"train": train, "rank": rank, "publish": publish, "plot": plot, "exploit": best_responses}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument("--runs", type=Path, default=Path("runs/reproduce"), help="where the run folders go")
    parser.add_argument("--jobs", type=int, default=2)
    arguments = parser.parse_args()
    for part in arguments.only:
        PARTS[part](arguments.runs, arguments.jobs)
