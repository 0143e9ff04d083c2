"""Show that a kill or a lost node loses no run and changes no standing: python benchmarks/resilience.py

Each job is done once in peace and once under attack, and the two must end with the same bytes in every
policy and the same standings. It exits with status 1 if any differs. It needs POSIX signals.
"""

import argparse
import hashlib
import json
import multiprocessing
import os
import random
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import dino_envs

RUN = {
    "env": "dominance-v0",
    "options": {"size": 6, "opening": 2},
    "steps": 40_000,
    "num_envs": 64,
    "threads": 1,
    "network": {"width": 32, "depth": 1},
    "checkpoint_seconds": 0.2,
    "keep_every": 10_000,
    "evaluation": {"opponents": ["random", "greedy"], "episodes": 20, "final_episodes": 240},
}
PPO = {"opponents": ["self", "snapshots", "greedy"], "snapshot_every": 5000, "rollout_steps": 16}
ALPHAZERO = RUN | {
    "algorithm": "alphazero",
    "steps": 10_000,
    "alphazero": {"simulations": 4, "rollout_steps": 4},
}
MEMORY = {"env": "gigantosaurus-v0", "options": {"advanced": True, "recall": False, "max_turns": 100}}
CONFIGS = {
    "ppo": RUN | {"ppo": PPO},
    "alphazero": ALPHAZERO,
    "sb3": RUN
    | {"algorithm": "sb3", "network": None, "sb3": {"n_steps": 16, "batch_size": 512, "n_epochs": 2}},
    "memory": RUN | MEMORY | {"network": {"width": 16, "memory": 8}, "ppo": {"opponents": "expert"}},
    "two stages": RUN | {"ppo": PPO, "steps": 20_000, "start_from": "stage.yaml"},
    "sweep": RUN | {"ppo": PPO, "steps": 20_000, "seeds": [0, 1]},
}
TOURNAMENT = ["dominance-v0", "champion-v0", "greedy", "expert", "mcts:20"]


def do(job: str, folder: Path) -> None:
    os.chdir(folder.parent)
    if job == "tournament":
        env_id, *agents = TOURNAMENT
        dino_envs.tournament(env_id, agents, 600, out=folder / "tournament.json", journal=folder / "journal")
    else:
        dino_envs.train(CONFIGS[job], folder, resume=True, quiet=True)


def outcome(folder: Path) -> dict[str, Any]:
    """Every policy's digest, and the standings without their names and timings."""
    policies = [*folder.rglob("policy.safetensors"), *folder.rglob("step-*.safetensors")]
    standings = json.loads((folder / "tournament.json").read_text())["standings"]
    return {
        "policies": {
            str(file.relative_to(folder)): hashlib.sha256(file.read_bytes()).hexdigest() for file in policies
        },
        "standings": [
            {key: row[key] for key in row.keys() - {"seconds_per_move", "agent", "name"}} for row in standings
        ],
    }


def kills(scratch: Path, wanted: int) -> bool:
    (scratch / "stage.yaml").write_text(json.dumps(ALPHAZERO | {"steps": 5000}))
    context, generator = multiprocessing.get_context("forkserver"), random.Random(0)
    context.set_forkserver_preload(
        ["dino_envs.runs.sweep", "torch._dynamo", "sb3_contrib", "matplotlib.figure"]
    )

    def attempt(job: str, folder: Path, seconds: float | None) -> bool:
        """Return whether it finished before the kill."""
        process = context.Process(target=do, args=(job, folder))
        process.start()
        process.join(seconds)
        if process.exitcode is None:
            os.kill(process.pid, signal.SIGKILL)
            process.join()
        if process.exitcode not in (0, -signal.SIGKILL):
            sys.exit(f"{job} failed in {folder}")
        return process.exitcode == 0

    jobs, all_agree = [*CONFIGS, "tournament"], True
    for number, job in enumerate(jobs):
        started = time.monotonic()
        attempt(job, scratch / job, None)
        peaceful, seconds = outcome(scratch / job), time.monotonic() - started
        share, killed, agreements = len(range(number, wanted, len(jobs))), 0, list[bool]()
        while killed < share:
            folder, started = scratch / f"{job}-{len(agreements)}", time.monotonic()
            while not attempt(
                job, folder, generator.uniform(0.05, 0.7) * seconds if killed < share else None
            ):
                killed += 1
            seconds = min(seconds, time.monotonic() - started)  # the first time, it may have compiled
            agreements.append(outcome(folder) == peaceful)
        all_agree &= all(agreements)
        verdict = "the same" if all(agreements) else "DIFFERENT"
        print(f"{job}: killed {killed} times in {len(agreements)} goes, {verdict}", flush=True)
    return all_agree


def lost_node(scratch: Path) -> bool:
    """Two nodes on the loopback address. The head has one CPU, and so has the node that is killed."""
    os.environ |= {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0", "RAY_USAGE_STATS_ENABLED": "0"}
    from ray.cluster_utils import Cluster

    (scratch / "sweep.yaml").write_text(
        json.dumps(CONFIGS["sweep"] | {"steps": 300_000, "checkpoint_seconds": 1})
    )

    def both_have_checkpoints(folder: Path) -> bool:
        return len(list(folder.glob("*/checkpoint.safetensors"))) == 2

    def has_shards(folder: Path) -> bool:
        return len(list(folder.glob("*.partial/*/*.json"))) > 10

    jobs: dict[str, tuple[Callable[[Path], list[Any]], Callable[[Path], bool]]] = {
        "sweep": (lambda out: ["train", scratch / "sweep.yaml", "--out", out], both_have_checkpoints),
        "tournament": (
            lambda out: ["tournament", *TOURNAMENT, "--episodes", 2400, "--out", out / "tournament.json"],
            has_shards,
        ),
    }
    cluster = Cluster(
        True, head_node_args={"num_cpus": 1, "node_ip_address": "127.0.0.1", "include_dashboard": False}
    )
    all_agree = True
    try:
        for job, (arguments, is_under_way) in jobs.items():
            command = [sys.executable, "-m", "dino_envs"]
            alone, attacked = scratch / f"{job}-alone", scratch / f"{job}-on-ray"
            subprocess.run(list(map(str, [*command, *arguments(alone)])), check=True, capture_output=True)
            node = cluster.add_node(num_cpus=1, node_ip_address="127.0.0.1")
            on_ray = [*command, *arguments(attacked), "--ray-address", cluster.address]
            with subprocess.Popen(list(map(str, on_ray)), stdout=subprocess.DEVNULL) as driver:
                while driver.poll() is None and not is_under_way(attacked):
                    time.sleep(0.05)
                was_running = driver.poll() is None
                cluster.remove_node(node, allow_graceful=False)
            agrees = was_running and driver.returncode == 0 and outcome(attacked) == outcome(alone)
            all_agree &= agrees
            print(f"{job} on Ray: lost a node, {'the same' if agrees else 'DIFFERENT'}", flush=True)
    finally:
        cluster.shutdown()
    return all_agree


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=["kills", "ray"])
    parser.add_argument("--kills", type=int, default=100)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        held = [kills(Path(scratch), arguments.kills)] if arguments.only != "ray" else []
        held += [lost_node(Path(scratch))] if arguments.only != "kills" else []
    sys.exit(not all(held))


if __name__ == "__main__":
    main()
