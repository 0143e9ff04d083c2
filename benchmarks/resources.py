"""Start-up time and memory, each measured in fresh processes."""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

RESULTS = Path(__file__).parents[1] / "results"
FIRST_STEP = (
    "import dino_envs; env = dino_envs.make({env_id!r}); env.reset(seed=0);"
    "env.step(env.last()[0]['action_mask'].argmax())"
)
PEER_IMPORT = "import numba, pettingzoo"

_MEMORY = """
import json, resource, sys, time, tracemalloc
import dino_envs

def peak():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)

def play(batch, t, steps):
    for _ in range(steps // batch.num_envs):
        t = batch.step(agent.act(t.observation, t.action_mask))
    return t

env_id, size, steps = sys.argv[1], int(sys.argv[2]), int(sys.argv[3])
agent, small = dino_envs.make_agent("random", env_id, 0), dino_envs.make_batch(env_id, 2)
play(small, small.reset(0), 10)
tracemalloc.start()
batch = dino_envs.make_batch(env_id, size)
t = play(batch, batch.reset(0), 30 * size)
traced_peak = tracemalloc.get_traced_memory()[1]
del t
time.sleep(0.1)  # until the helper threads have let go of the last outputs
state = tracemalloc.get_traced_memory()[0]
tracemalloc.stop()
t = play(batch, batch.current(), 2_000_000)
before, started = peak(), time.perf_counter()
play(batch, t, steps)
nanoseconds = (time.perf_counter() - started) / (steps // size * size) * 1e9
growth = peak() - before
print(json.dumps(dict(state=state / size, peak=traced_peak / size, growth=growth, nanoseconds=nanoseconds)))
"""

_LEADERBOARD = """
import resource, sys
from dino_envs.cli import main

try:
    main(["leaderboard", sys.argv[1], "--out", sys.argv[1]])
finally:
    print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024))
"""


def seconds(*arguments: str, repeats: int = 5, **environment: str) -> float:
    times = []
    for _ in range(repeats):
        started = time.perf_counter()
        subprocess.run(
            [sys.executable, *arguments], check=True, capture_output=True, env=os.environ | environment
        )
        times.append(time.perf_counter() - started)
    return statistics.median(times)


def cold_start(env_id: str) -> float:
    with tempfile.TemporaryDirectory() as empty:
        return seconds("-c", FIRST_STEP.format(env_id=env_id), repeats=1, NUMBA_CACHE_DIR=empty)


def _output_of(code: str, *arguments: str) -> bytes:
    """By way of a small process, since a child's peak memory starts at its parent's."""
    relay = "import subprocess, sys; sys.exit(subprocess.call(sys.argv[1:]))"
    command = [sys.executable, "-c", relay, sys.executable, "-c", code, *arguments]
    return subprocess.run(command, check=True, capture_output=True).stdout


def memory(env_id: str, size: int, steps: int) -> dict[str, float]:
    """Bytes a game of state and at the peak, the growth in bytes over `steps`, and nanoseconds a step."""
    return json.loads(_output_of(_MEMORY, env_id, str(size), str(steps)))


def _can_enter_again(result: str) -> bool:
    """A track's own opponent has one row, whatever its entries are named."""
    entrant, *opponents = (agent["identity"] for agent in json.loads(result)["agents"])
    return entrant not in opponents


def leaderboard_peak(count: int) -> int:
    """The peak bytes of `dino-envs leaderboard` on that many renamed copies of the largest shipped result."""
    text = max(filter(_can_enter_again, (file.read_text() for file in RESULTS.rglob("*.json"))), key=len)
    name = json.dumps(json.loads(text)["agent"])
    with tempfile.TemporaryDirectory() as scratch:
        for number in range(count):
            Path(scratch, f"{number}.json").write_text(text.replace(name, f'"entrant {number}"'))
        return int(_output_of(_LEADERBOARD, scratch).split()[-1])
