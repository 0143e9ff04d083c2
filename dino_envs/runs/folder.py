"""Where a run keeps its config, facts, checkpoint, policy and logs."""

import contextlib
import importlib.metadata
import itertools
import os
import platform
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import filelock

from dino_envs.common.errors import UserError
from dino_envs.common.files import PathLike, as_path, check_writable, write_file
from dino_envs.common.formats import read_json, write_json
from dino_envs.common.schema import Schema, parse
from dino_envs.common.yaml_input import dump_yaml
from dino_envs.policies.run_files import CONFIG_FILE, KEPT, POLICY_FILE, RUN, RUN_FILE

RUNS = Path("runs")
_LIBRARIES = ("numpy", "numba", "torch", "stable-baselines3", "sb3-contrib", "gymnasium", "pettingzoo")
_LOCK_FILE = ".lock"
_DRAFTS = ".*.tmp"  # what a kill in the middle of an atomic write leaves


class RunFacts(Schema):
    """What run.json tells of how a run was asked for. Earlier releases leave some keys out."""

    model_config = {"extra": "ignore"}
    overrides: dict[str, Any]
    start_from: str | None = None  # as it was named, before its stages were written out
    start_recipe: str | None = None  # the method of the policy that it started from, if that was a run's
    working_directory: str | None = None  # where the run's paths start, as seen from its folder
    inputs: dict[str, str] = {}  # the SHA-256 of each policy that it named, when it began
    exploits: str | None = None  # the agent that it is a best response to
    changes: dict[str, dict[str, Any]] = {}  # by the step at which it was resumed: each key, old and new


def relative_path(path: PathLike, start: Path) -> str:
    try:
        return Path(os.path.relpath(path, start.resolve())).as_posix()
    except ValueError:  # on Windows, no relative path leads to another drive
        return os.fspath(path)


def _library_versions() -> dict[str, str]:
    versions = {"python": platform.python_version()}
    for name in _LIBRARIES:
        with contextlib.suppress(importlib.metadata.PackageNotFoundError):
            versions[name] = importlib.metadata.version(name)
    return versions


@dataclass(frozen=True)
class RunFolder:
    path: Path

    @property
    def config(self) -> Path:
        return self.path / CONFIG_FILE

    @property
    def facts(self) -> Path:
        return self.path / RUN_FILE

    @property
    def checkpoint(self) -> Path:
        return self.path / "checkpoint.safetensors"

    @property
    def policy(self) -> Path:
        return self.path / POLICY_FILE

    @property
    def metrics(self) -> Path:
        return self.path / "metrics.json"

    @property
    def metrics_csv(self) -> Path:
        return self.path / "metrics.csv"

    @property
    def curves(self) -> Path:
        return self.path / "curves.png"

    @property
    def tournament(self) -> Path:
        return self.path / "tournament.json"

    @property
    def first_stage(self) -> "RunFolder":
        """The folder of the stage before this one."""
        return RunFolder(self.path / "first-stage")

    def stage_folders(self, count: int) -> list["RunFolder"]:
        """The folders of `count` stages, in the order of training. The last is this one."""
        folders = [self]
        while len(folders) < count:
            folders.insert(0, folders[0].first_stage)
        return folders

    def current_stage(self, count: int) -> int:
        """Return the index of the stage to go on with: the last that has a checkpoint, or else the first."""
        folders = self.stage_folders(count)
        return max((index for index, folder in enumerate(folders) if folder.checkpoint.exists()), default=0)

    def is_free(self) -> bool:
        """Whether nothing is here but what a run killed at its very start leaves behind."""
        if not self.path.is_dir():
            return not self.path.exists()
        return all(entry.name == _LOCK_FILE or entry.match(_DRAFTS) for entry in self.path.iterdir())

    def claim(self, resume: bool) -> None:
        """Refuse a folder that is in use, unless it holds a run that is to be resumed."""
        if self.is_free():
            check_writable(self.facts)
            return
        holds_a_run = self.facts.exists()
        if resume and holds_a_run:
            return
        mend = "Choose another --out" + (", or continue it with --resume" if holds_a_run else "")
        raise UserError(f"{self.path} already exists, and is never overwritten. {mend}.")

    def read_facts(self) -> RunFacts:
        """Read run.json. The facts are empty if no run has begun here."""
        if not self.facts.exists():
            return RunFacts(overrides={})
        return parse(RunFacts, read_json(self.facts, RUN), f"{self.facts} is damaged")

    def path_bases(self) -> list[Path]:
        """The folders in which the relative paths of this folder's config are looked for."""
        began_in = self.read_facts().working_directory
        if began_in is None:
            return [self.path]
        return [as_path(self.path.resolve() / began_in), self.path]

    def describe(self, config: dict[str, Any], options: dict[str, Any], facts: RunFacts) -> None:
        """Write run.json and config.yaml. `options` are the game's, with their defaults."""
        content = RUN.stamped(env=config["env"], options=options, seed=config["seed"], **facts.model_dump())
        write_json(self.facts, content | {"versions": _library_versions()})
        write_file(self.config, dump_yaml(config))

    @contextlib.contextmanager
    def locked(self) -> Iterator[None]:
        lock = filelock.FileLock(self.path / _LOCK_FILE, blocking=False)
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            lock.acquire()
        except filelock.Timeout:
            raise UserError(
                f"another process is training in {self.path}. Wait for it, or choose another --out."
            ) from None
        except OSError as error:
            raise UserError(f"cannot write {self.path}: {error.strerror}") from None
        try:
            self._delete_drafts()
            yield
        finally:
            lock.release()

    def _delete_drafts(self) -> None:
        for folder in (self.path, self.path / KEPT):
            for draft in folder.glob(_DRAFTS):
                with contextlib.suppress(OSError):  # on Windows, a virus scanner may have it open
                    draft.unlink()


def default_folder(name: str, resume: bool) -> RunFolder:
    """runs/NAME, then runs/NAME-2 and so on: the first that is free, or to resume the last that is not."""
    previous = None
    for number in itertools.count(1):
        folder = RunFolder(RUNS / (name if number == 1 else f"{name}-{number}"))
        if folder.is_free():
            break
        previous = folder
    return previous if resume and previous else folder
