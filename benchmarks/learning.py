"""Measure what training reaches, and in what time: python benchmarks/learning.py [--only PART...]

Scores are on seeds that no track, training run or evaluation within a run uses.
"""

import argparse
import tempfile
from pathlib import Path
from typing import Any

from strength import SEED

import dino_envs
from dino_envs.arena.printing import with_interval
from dino_envs.common.allocator import keep_freed_memory
from dino_envs.runs.config_files import find_config, read_config
from dino_envs.runs.folder import RunFolder
from dino_envs.runs.metrics import read_metrics

EPISODES = 1000
BASELINE_SAMPLE = 20_000  # steps
# The length of `dominance-alphazero-fast` was set with other seeds' scores in view, SEED's among them.
ALPHAZERO_TRAINING_SEED, ALPHAZERO_SCORING_SEED = 2, 7003


def measure(config: str, seed: int, opponents: list[str], scoring_seed: int = SEED) -> None:
    last: dict[str, float] = {}

    def watch(run: dino_envs.RunView, metrics: dict[str, float]) -> None:
        last.update(metrics)

    with tempfile.TemporaryDirectory() as scratch:
        unrated: dict[str, Any] = {"evaluation.opponents": []}
        run = dino_envs.train(
            config, Path(scratch, "run"), seed=seed, overrides=unrated, callbacks=watch, quiet=True
        )
        env_id, scores = dino_envs.Policy.load(run).game.id, []
        for opponent in opponents:
            result = dino_envs.tournament(env_id, {"run": run, opponent: opponent}, EPISODES, scoring_seed)
            row = next(row for row in result.standings if row.agent == "run")
            scores.append(f"`{opponent}` {with_interval(row.score, row.score_low, row.score_high, 3)}")
    spent = f"{last['steps']:,} | {last['time/seconds']:.0f} | {last['time/cpu_seconds']:.0f}"
    print(f"| `{config}` | {seed} | {spent} | {', '.join(scores)} |", flush=True)


def quickstart() -> None:
    for seed in range(3):
        measure("quickstart", seed, ["expert", "random"])


def alphazero() -> None:
    measure("dominance-alphazero-fast", ALPHAZERO_TRAINING_SEED, ["champion-v0"], ALPHAZERO_SCORING_SEED)


def baseline() -> None:
    """A lower bound on the CPU time of `dominance-alphazero`, at whose end champion-v0 is an even match.

    A sample of its steps is timed at their cheapest: without guidance, and with the fewest simulations.
    """
    config = read_config(find_config("dominance-alphazero"))
    cheapest = {"alphazero.guidance": 0, "alphazero.simulations": min(config["alphazero"]["simulations"])}
    with tempfile.TemporaryDirectory() as scratch:
        overrides = cheapest | {"evaluation.opponents": []}
        run = dino_envs.train(
            config, Path(scratch, "run"), steps=BASELINE_SAMPLE, overrides=overrides, quiet=True
        )
        first, *_, last = read_metrics(RunFolder(run))  # the first has the compiling in it
    a_step = (last["time/cpu_seconds"] - first["time/cpu_seconds"]) / (last["steps"] - first["steps"])
    steps = config["steps"]
    print(f"| `dominance-alphazero` | 0 | {steps:,.0f} | | at least {a_step * steps:.0f} | |")


PARTS = {part.__name__: part for part in (quickstart, alphazero, baseline)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=PARTS, default=list(PARTS))
    keep_freed_memory()
    print("| Config | Seed | Steps | Seconds | CPU seconds | Score against [95% interval] |")
    for name in parser.parse_args().only:
        PARTS[name]()
