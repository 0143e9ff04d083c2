"""Where a run keeps its config, facts, checkpoint, policy and logs."""

import contextlib
import importlib.metadata
import itertools
import platform
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import filelock

from dino_envs.common.errors import UserError
from dino_envs.common.files import check_writable, write_file
from dino_envs.common.formats import Format, read_json, write_json
from dino_envs.common.schema import Schema, parse
from dino_envs.common.yaml_input import dump_yaml
from dino_envs.policies.locating import KEPT, POLICY_FILE
from dino_envs.runs.config_files import CONFIG_FILE

RUNS = Path("runs")
_LIBRARIES = ("numpy", "numba", "torch", "stable-baselines3", "sb3-contrib", "gymnasium", "pettingzoo")
RUN = Format("run")


class _Facts(Schema):
    model_config = {"extra": "ignore"}
    overrides: dict[str, Any]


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

    def claim(self, resume: bool) -> dict[str, Any]:
        """Refuse a folder that is in use, unless it is resumed. Return the overrides that it started with."""
        if self.is_free():
            check_writable(self.facts)
            return {}
        if not resume or not self.facts.exists():
            mend = "Choose another --out" + (", or continue it with --resume" if self.facts.exists() else "")
            raise UserError(f"{self.path} already exists, and is never overwritten. {mend}.")
        return parse(_Facts, read_json(self.facts, RUN), f"{self.facts} is damaged").overrides

    def describe(self, config: dict[str, Any], options: dict[str, Any], overrides: dict[str, Any]) -> None:
        versions = {"python": platform.python_version()}
        for name in _LIBRARIES:
            with contextlib.suppress(importlib.metadata.PackageNotFoundError):
                versions[name] = importlib.metadata.version(name)
        facts = RUN.stamped(env=config["env"], options=options, seed=config["seed"], overrides=overrides)
        write_json(self.facts, facts | {"versions": versions})
        write_file(self.config, dump_yaml(config))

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
            for draft in [
                *self.path.glob(".*.tmp"),
                *self.path.glob(f"{KEPT}/.*.tmp"),
            ]:  # left by a kill in the middle of a write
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
