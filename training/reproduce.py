"""Retrain the shipped configs, and rebuild the leaderboard and the learning curves.

A released champion is never replaced: its retrained twin stays in its run folder.
Run it from the repository's root. Each stage keeps what it finds finished, so it can be interrupted.
"""

import argparse
from pathlib import Path

import dino_envs
from dino_envs.common.files import write_file
from dino_envs.common.registry import TRACKS
from dino_envs.leaderboard.pages import write_pages
from dino_envs.leaderboard.ranking import build_leaderboard
from dino_envs.runs.curves import plot_curves
from dino_envs.runs.exploit import exploit
from dino_envs.runs.metrics import read_metrics

GAMES = {"dominance": "dominance-v0", "gigantosaurus": "gigantosaurus-v0"}
MEMORY_RUNS = ["gigantosaurus-memory", "gigantosaurus-no-memory", "gigantosaurus-recall"]
CONFIGS = [
    *(f"{game}-champion" for game in GAMES),
    "dominance-selfplay",
    "gigantosaurus-quickstart",
    *MEMORY_RUNS,
]
RESULTS, FIGURES = Path("results"), Path("docs/figures")


def train(runs: Path, jobs: int) -> None:
    for config in CONFIGS:
        dino_envs.train(
            config, runs / config, resume=True, jobs=jobs if config == "dominance-selfplay" else 1
        )


def entries(track: str, runs: Path) -> list[dict]:
    """The arguments of each evaluation on a track. The slowest agents play only its first episodes."""
    found: list[dict] = [{"agent": name} for name in ("random", "greedy", "expert", "mcts:100")]
    found += [{"agent": "mcts:10000", "episodes": 60}, {"agent": "champion"}]
    if track == "dominance-2p-v0":
        found += [{"agent": "champion:200", "episodes": 60}]
        seeds = sorted((runs / "dominance-selfplay").glob("seed-*"))
        found += [
            {"agent": seed, "name": f"ppo-selfplay-{seed.name}", "method": "ppo-selfplay"} for seed in seeds
        ]
    if track == "gigantosaurus-2p-v0":
        found += [{"agent": runs / "gigantosaurus-quickstart", "name": "ppo-quickstart"}]
    if track == "gigantosaurus-memory-v0":
        found += [
            {"agent": runs / f"gigantosaurus-{kind}", "name": f"ppo-{kind}"}
            for kind in ("memory", "no-memory")
        ]
    return found


def rank(runs: Path, jobs: int) -> None:
    for track in filter(TRACKS.is_built_in, TRACKS):
        for entry in entries(track, runs):
            file = Path(track) / f"{entry.get('name', entry['agent']).replace(':', '-')}.json"
            fresh = runs / RESULTS / file
            if not fresh.exists():
                print(file, dino_envs.evaluate(track=track, out=fresh, jobs=jobs, **entry).score, flush=True)
            write_file(RESULTS / file, fresh.read_bytes())
    write_pages(build_leaderboard([RESULTS]), "leaderboard")


def plot(runs: Path, jobs: int) -> None:
    figures = {f"{game}-champion": {f"{game}-champion": f"{game}-champion"} for game in GAMES}
    figures["dominance-alphazero"] = {"dominance-alphazero": "dominance-champion/first-stage"}
    figures["dominance-selfplay"] = {"dominance-selfplay": "dominance-selfplay/seed-*"}
    figures["memory"] = {name: name for name in MEMORY_RUNS}
    for figure, lines in figures.items():
        curves = {
            label: [read_metrics(run / "metrics.csv") for run in sorted(runs.glob(where))]
            for label, where in lines.items()
        }
        plot_curves(curves, FIGURES / f"{figure}.png")


def best_responses(runs: Path, jobs: int) -> None:
    for game, env_id in GAMES.items():
        episodes = 2000 if game == "dominance" else 10_000
        print(
            exploit(
                "champion",
                env_id,
                out=runs / f"{game}-exploit",
                episodes=episodes,
                resume=True,
                progress=True,
            )
        )


STAGES = {"train": train, "rank": rank, "plot": plot, "exploit": best_responses}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=STAGES, default=list(STAGES))
    parser.add_argument("--runs", type=Path, default=Path("runs/reproduce"), help="where the run folders go")
    parser.add_argument("--jobs", type=int, default=2)
    arguments = parser.parse_args()
    for stage in arguments.only:
        STAGES[stage](arguments.runs, arguments.jobs)
