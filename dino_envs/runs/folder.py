"""Where a run keeps its config, facts, checkpoint, policy and logs."""

import contextlib
import importlib.metadata
import itertools
import json
import platform
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import filelock

from dino_envs.agents.names import POLICY_FILE
from dino_envs.common.errors import UserError
from dino_envs.common.files import read_json, stamped, write_file, write_json
from dino_envs.runs.config import Config
from dino_envs.runs.config_files import CONFIG_FILE, config_text

RUNS = Path("runs")
_LIBRARIES = ("numpy", "numba", "torch", "stable-baselines3", "sb3-contrib", "gymnasium", "pettingzoo")


@dataclass(frozen=True)
class RunFolder:
    path: Path

    @property
    def config(self) -> Path:
        return self.path / CONFIG_FILE

    @property
    def facts(self) -> Path:
        return self.path / "run.json"

    @property
    def checkpoint(self) -> Path:
        return self.path / "checkpoint.safetensors"

    @property
    def policy(self) -> Path:
        return self.path / POLICY_FILE

    @property
    def metrics(self) -> Path:
        return self.path / "metrics.csv"

    @property
    def tournament(self) -> Path:
        return self.path / "tournament.json"

    @property
    def first_stage(self) -> "RunFolder":
        return RunFolder(self.path / "first-stage")

    def is_free(self) -> bool:
        """Whether nothing is here but what a run killed at its very start leaves behind."""
        if not self.path.is_dir():
            return not self.path.exists()
        return all(entry.name == ".lock" or entry.match(".*.tmp") for entry in self.path.iterdir())

    def read_facts(self) -> dict[str, Any]:
        return read_json(self.facts, "run")

    def describe(self, config: Config, options: dict[str, Any], overrides: dict[str, Any]) -> None:
        versions = {name: importlib.metadata.version(name) for name in _LIBRARIES}
        versions["python"] = platform.python_version()
        # From Python, an override may be a NumPy number.
        overrides = json.loads(json.dumps(overrides, default=lambda number: number.tolist()))
        facts = stamped("run", env=config.env, options=options, seed=config.seed, overrides=overrides)
        write_json(self.facts, facts | {"versions": versions})
        write_file(self.config, config_text(config))

    @contextlib.contextmanager
    def locked(self) -> Iterator[None]:
        lock = filelock.FileLock(self.path / ".lock", blocking=False)
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            lock.acquire()
        except filelock.Timeout:
            raise UserError(f"another process is training in {self.path}") from None
        except OSError as error:
            raise UserError(f"cannot write {self.path}: {error.strerror}") from None
        try:
            for draft in self.path.glob(".*.tmp"):  # left by a kill in the middle of a write
                draft.unlink()
            yield
        finally:
            lock.release()


def default_folder(name: str, resume: bool) -> RunFolder:
    """runs/NAME, then runs/NAME-2 and so on: the first that is free, or to resume the last that is not."""
    previous = None
    for number in itertools.count(1):
        folder = RunFolder(RUNS / (name if number == 1 else f"{name}-{number}"))
        if folder.is_free():
            break
        previous = folder
    return previous if resume and previous else folder
