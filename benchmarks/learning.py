"""Measure what training reaches, and in what time: python benchmarks/learning.py [--only PART...]

Scores are on the seed of strength.py, which no training run or its evaluations use.
"""

import argparse
import tempfile
from pathlib import Path
from typing import Any

from strength import SEED

import dino_envs
from dino_envs.arena.report import with_interval
from dino_envs.common.allocator import keep_freed_memory

EPISODES = 1000
BASELINE_CPU_SECONDS = 20 * 60


def measure(config: str, seed: int, opponents: list[str], cpu_seconds: float = float("inf")) -> None:
    last: dict[str, float] = {}

    def watch(run: dino_envs.RunView, metrics: dict[str, float]) -> None:
        last.update(metrics)
        if metrics["time/cpu_seconds"] >= cpu_seconds:
            run.stop()

    with tempfile.TemporaryDirectory() as scratch:
        unrated: dict[str, Any] = {"evaluation.opponents": []}
        run = dino_envs.train(
            config, Path(scratch, "run"), seed=seed, overrides=unrated, callbacks=watch, quiet=True
        )
        env_id, scores = dino_envs.Policy.load(run).game.id, []
        for opponent in opponents:
            result = dino_envs.tournament(env_id, {"run": run, opponent: opponent}, EPISODES, SEED)
            row = next(row for row in result.standings if row.agent == "run")
            scores.append(f"`{opponent}` {with_interval(row.score, row.score_low, row.score_high, 3)}")
    spent = f"{last['steps']:,} | {last['time/seconds']:.0f} | {last['time/cpu_seconds']:.0f}"
    print(f"| `{config}` | {seed} | {spent} | {', '.join(scores)} |", flush=True)


def quickstart() -> None:
    for seed in range(3):
        measure("quickstart", seed, ["expert", "random"])


def alphazero() -> None:
    measure("dominance-alphazero-fast", 0, ["champion"])


def baseline() -> None:
    """The champion's own first stage, stopped early."""
    measure("dominance-alphazero", 0, ["champion"], BASELINE_CPU_SECONDS)


PARTS = {part.__name__: part for part in (quickstart, alphazero, baseline)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=PARTS, default=list(PARTS))
    keep_freed_memory()
    print("| Config | Seed | Steps | Seconds | CPU seconds | Score against [95% interval] |")
    for name in parser.parse_args().only:
        PARTS[name]()
