"""What several test files use."""

import contextlib
import csv
import io
import os
import subprocess
import sys
import time
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import numpy as np
import pytest
from hypothesis import strategies as st

import dino_envs
from dino_envs.cli import main
from dino_envs.common.imports import imports_allowed

ROOT = Path(__file__).parents[1]
DOMINANCE, GIGANTOSAURUS = GAMES = ("dominance-v0", "gigantosaurus-v0")
MEMORY_TASK = {"advanced": True, "recall": False}
VARIANTS = [
    (env_id, {"players": players, **options})
    for players in (2, 3, 4)
    for env_id, options in [
        (DOMINANCE, {}),
        (DOMINANCE, {"size": 5, "reward": "points", "opening": 7}),
        (DOMINANCE, {"size": 12, "match": False}),
        (GIGANTOSAURUS, {}),
        (GIGANTOSAURUS, {"advanced": True, "reward": "points", "bullies": 12, "die": (0, 1, 2, 3, 3, 3)}),
        (GIGANTOSAURUS, {**MEMORY_TASK, "max_turns": 30, "lair": 1, "bullies": 0}),
    ]
]

_common = {"players": st.integers(2, 4), "reward": st.sampled_from(["outcome", "points"])}
_dominance = {"size": st.integers(5, 12), "match": st.booleans(), "opening": st.integers(0, 7)}
_gigantosaurus = {
    "advanced": st.booleans(),
    "recall": st.booleans(),
    "lair": st.integers(1, 15),
    "bullies": st.sampled_from([0, 4, 8, 12]),
    "die": st.lists(st.integers(0, 3), min_size=4, max_size=4).map(lambda faces: [0, 1, *faces]),
    "max_turns": st.sampled_from([1, 25, 2000]),
}
any_game = st.one_of(
    st.tuples(st.just(DOMINANCE), st.fixed_dictionaries(_common | _dominance)),
    st.tuples(st.just(GIGANTOSAURUS), st.fixed_dictionaries(_common | _gigantosaurus)),
)
seeds = st.integers(0, 2**32)


def random_steps(batch, steps, seed=0):
    """Yield the batch's timesteps under random play, starting with the reset."""
    agent = dino_envs.make_agent("random", batch.game.id, seed, **batch.game.options)
    t = batch.reset(seed=seed)
    for _ in range(steps):
        yield t
        t = batch.step(agent.act(t.observation, t.action_mask))


def legal(env):
    return np.flatnonzero(env.last()[0]["action_mask"]).tolist()


def decide(name, env, seed=0):
    """What a named agent plays in an AEC environment's position."""
    seen = env.last()[0]
    agent = dino_envs.make_agent(name, env.game.id, seed, **env.game.options)
    return int(agent.act(seen["observation"][None], seen["action_mask"][None])[0])


def row_of(result, agent):
    return next(row for row in result.standings if row.agent == agent)


def without_clocks(result):
    return [
        {key: value for key, value in row.items() if key != "seconds_per_move"} for row in result["standings"]
    ]


def cli(*arguments, typed=""):
    """Run the command in this process."""
    out, err, code = io.StringIO(), io.StringIO(), None
    with (
        contextlib.redirect_stdout(out),
        contextlib.redirect_stderr(err),
        mock.patch("sys.stdin", io.StringIO(typed)),
    ):
        try:
            main([str(argument) for argument in arguments])
        except SystemExit as stop:
            code = stop.code
    return SimpleNamespace(code=code, out=out.getvalue(), err=err.getvalue())


def _environment(changes):
    return os.environ | {"PYTHONPATH": str(ROOT / "tests")} | changes


def python(code, check=True, **environment):
    """Run code in a fresh interpreter."""
    Path("script.py").write_text(code)
    done = subprocess.run(
        [sys.executable, "script.py"],
        capture_output=True,
        text=True,
        env=_environment(environment),
        timeout=600,
    )
    assert not check or done.returncode == 0, done.stderr
    return done


def start_cli(*arguments):
    command = [sys.executable, "-m", "dino_envs", *map(str, arguments)]
    return subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, env=_environment({})
    )


def wait_for(condition, process):
    while not condition():
        assert process.poll() is None, process.communicate()
        time.sleep(0.01)


TINY_CONFIG = """\
env: dominance-v0
options: {size: 5, match: false}
steps: 1000
num_envs: 32
threads: 1
network: {width: 16, depth: 1}
ppo: {opponents: random, rollout_steps: 16, batch_size: 128, epochs: 1}
evaluation: {opponents: random, every: 1000, episodes: 8, final_episodes: 8}
"""


def tiny_config(name="tiny.yaml"):
    Path(name).write_text(TINY_CONFIG)
    return name


def planned(config, folder="run", allow_imports=False, here=True):
    from dino_envs.runs.folder import RunFolder
    from dino_envs.runs.plan import resolve

    with imports_allowed(allow_imports):
        return resolve(config, "the config", RunFolder(Path(folder)), {}, here)


def train(out="run", overrides=None, **arguments):
    """A tiny run, from tiny.yaml."""
    return dino_envs.train(tiny_config(), out, quiet=True, overrides=overrides, **arguments)


def checkpoint(folder="run"):
    from dino_envs.policies.tensor_files import read_tensors
    from dino_envs.runs.upgrades import CHECKPOINT

    return read_tensors(Path(folder, "checkpoint.safetensors"), CHECKPOINT)


SELF_PLAY = {
    "ppo.opponents": {"self": 1, "snapshots": 1, "greedy": 1},
    "ppo.snapshot_every": 300,
    "symmetries": True,
}
ALPHAZERO = {
    "algorithm": "alphazero",
    "ppo": {},
    "alphazero": {"simulations": 4, "rollout_steps": 8, "batch_size": 64},
}
SB3 = {
    "algorithm": "sb3",
    "ppo": {},
    "network": None,
    "sb3": {"opponents": "random", "n_steps": 8, "batch_size": 128, "n_epochs": 1},
}

posix_only = pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals or limits")


def logged(run="run"):
    """The rows of a run's metrics.csv."""
    with Path(run, "metrics.csv").open(newline="") as file:
        return [{name: float(cell) for name, cell in row.items() if cell} for row in csv.DictReader(file)]
