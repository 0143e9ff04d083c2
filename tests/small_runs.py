"""Runs of a few dozen steps, for tests of everything but learning."""

import shutil
from pathlib import Path

import pytest

import dino_envs
from dino_envs.common.yaml_input import dump_yaml, read_yaml

SMALL = {
    "env": "dominance-v0",
    "options": {"size": 5, "match": False},
    "steps": 60,
    "num_envs": 4,
    "threads": 1,
    "network": {"width": 2, "depth": 1},
    "ppo": {"opponents": "random", "rollout_steps": 16, "batch_size": 128, "epochs": 1},
    "evaluation": {"opponents": [], "episodes": 2, "final_episodes": 0},
}


@pytest.fixture(autouse=True)
def without_figures(monkeypatch):
    """A figure takes longer than a small run. A test file that imports this draws none."""
    monkeypatch.setattr("dino_envs.runs.sweep.draw_curves", lambda *_: None)


def slow(*values):
    """A case of a parametrised test that runs only with --all."""
    return pytest.param(*values, marks=pytest.mark.slow)


def write_config(file, **changes):
    Path(file).parent.mkdir(parents=True, exist_ok=True)
    Path(file).write_text(dump_yaml(SMALL | changes))
    return file


def small_run(out="run", overrides=None, config=SMALL, **arguments):
    return dino_envs.train(config, out, overrides=overrides, quiet=True, **arguments)


def resume(folder="run", overrides=None, **arguments):
    return dino_envs.train(folder, resume=True, overrides=overrides, quiet=True, **arguments)


def stop_in(folder):
    """A callback that acts as Ctrl-C does, after the first rollout in `folder`."""
    from dino_envs.common import stopping

    def stop(run, metrics):
        if run.path == Path(folder):
            stopping.requested.set()

    return stop


def config_of(folder):
    return read_yaml(Path(folder, "config.yaml"))


def files_in(folder, pattern="*"):
    """The content of each file, by its path in the folder."""
    files = [file for file in Path(folder).rglob(pattern) if file.is_file() and file.name != ".lock"]
    return {file.relative_to(folder).as_posix(): file.read_bytes() for file in files}


def policies_in(folder):
    return files_in(folder, "policy.safetensors")


def copied(source, name):
    return Path(shutil.copytree(source, name))
