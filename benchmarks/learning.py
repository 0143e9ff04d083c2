"""Time learning beside release 0.3.0. Use a quiet machine: python benchmarks/learning.py [--only PART...]

Each side trains its own shipped config with the `dino-envs` command, and the sides take turns. The times are
those of the runs' own clocks, which leave out starting and compiling. No config was tuned on these seeds.
"""

import argparse
import csv
import math
import statistics
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from release import CHECKOUT, VERSION, python, released
from strength import DOMINANCE, SEED

import dino_envs
from dino_envs.common.threads import available_cores
from dino_envs.runs.config_files import read_config

EPISODES = 1000
KEPT = 20  # policies in a run
HOPELESS = 0.06  # a policy this far below the target ends the search for earlier ones that reach it


class Race(NamedTuple):
    seconds: float  # until the first kept policy that reaches the target, or infinite
    score: float  # of the final policy
    whole_seconds: float


def train(tree: Path, config: str, out: Path, *overrides: str) -> dict[int, float]:
    """Train without evaluations, and return the seconds that had passed at each logged step."""
    settings = [word for each in ("evaluation.opponents=[]", *overrides) for word in ("--set", each)]
    python(tree, "-m", "dino_envs", "train", config, "--out", out, *settings)
    with (out / "metrics.csv").open() as file:
        return {int(float(row["steps"])): float(row["time/seconds"]) for row in csv.DictReader(file)}


def score(policy: str, opponent: str) -> float:
    agents = {"policy": policy, opponent: opponent}
    result = dino_envs.tournament(DOMINANCE, agents, EPISODES, SEED, match=True)
    return next(row.score for row in result.standings if row.agent == "policy")


def race(tree: Path, config: str, seed: int, opponent: str, target: float) -> Race:
    every = int(float(read_config(tree / "configs" / f"{config}.yaml")["steps"])) // KEPT
    with tempfile.TemporaryDirectory() as scratch:
        run = Path(scratch, "run")
        clock = train(
            tree, config, run, f"seed={seed}", f"keep_every={every}", f"threads={available_cores()}"
        )
        scores = {}
        for steps in range(KEPT * every, 0, -every):
            scores[steps] = score(f"{run}@{steps}", opponent)
            if scores[steps] < target - HOPELESS:
                break
    first = min((steps for steps in scores if scores[steps] >= target), default=math.inf)
    seconds = min((clock[steps] for steps in clock if steps >= first), default=math.inf)
    return Race(seconds, scores[KEPT * every], max(clock.values()))


def side_by_side(config: str, opponent: str, target: float, seeds: int) -> None:
    print(f"| Version | Seed | Seconds to {target} against {opponent} | Whole run | Final score |")
    races: dict[str, list[Race]] = {"this": [], VERSION: []}
    for seed in range(seeds):
        for version, tree in zip(races, (CHECKOUT, released())):
            races[version].append(last := race(tree, config, seed, opponent, target))
            figures = f"{last.seconds:.0f} | {last.whole_seconds:.0f} | {last.score:.3f}"
            print(f"| {version} | {seed} | {figures} |", flush=True)
    ours, theirs = (statistics.median(each.seconds for each in side) for side in races.values())
    print(f"Medians: {ours:.0f} s beside {theirs:.0f} s, a ratio of {ours / theirs:.2f}")


def quickstart() -> None:
    side_by_side("quickstart", "expert", 0.85, seeds=5)


def alphazero() -> None:
    side_by_side("dominance-alphazero-fast", "champion-v0", 0.5, seeds=1)


def two_runs() -> None:
    """Time a run with default settings alone, and beside another on the same cores."""

    def seconds(config: str, steps: int) -> float:
        with tempfile.TemporaryDirectory() as scratch:
            return max(train(CHECKOUT, config, Path(scratch, "run"), f"steps={steps}").values())

    print("| Config | Seconds alone | Seconds for two at once | Ratio |")
    lengths = {"quickstart": 200_000, "gigantosaurus-quickstart": 1_000_000, "dominance-sb3": 100_000}
    for config, steps in lengths.items():
        alone = seconds(config, steps)
        with ThreadPoolExecutor(2) as pool:
            together = max(pool.map(seconds, [config] * 2, [steps] * 2))
        print(f"| `{config}` | {alone:.1f} | {together:.1f} | {together / alone:.2f} |", flush=True)


EXPERT_AGAINST_ITSELF = """
import hashlib, time, dino_envs
batch = dino_envs.make_batch("dominance-v0", 256, opening=3)
expert = dino_envs.make_agent("expert", "dominance-v0", seed=0)
t, moves, seconds = batch.reset(seed=0), hashlib.sha256(), []
for _ in range(101):
    started = time.perf_counter()
    actions = expert.act(t.observation, t.action_mask)
    seconds.append(time.perf_counter() - started)
    moves.update(actions.tobytes())
    t = batch.step(actions)
print(sum(seconds[1:]) / 100 / 256, moves.hexdigest())
"""


def expert() -> None:
    """Time Dominance's `expert`, and check that both versions make the same moves."""
    printed = [python(tree, "-c", EXPERT_AGAINST_ITSELF).split() for tree in (CHECKOUT, released()) * 3]
    if len({digest for _, digest in printed}) > 1:
        raise SystemExit("The two versions of expert made different moves.")
    ours, theirs = (statistics.median(1e6 * float(each[0]) for each in printed[side::2]) for side in (0, 1))
    print(
        f"{ours:.0f} µs a move beside {theirs:.0f} µs: {theirs / ours:.2f} times as fast, with the same moves"
    )


PARTS = {part.__name__: part for part in (quickstart, alphazero, two_runs, expert)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=PARTS, default=list(PARTS))
    for name in parser.parse_args().only:
        print(f"\n{name}")
        PARTS[name]()
