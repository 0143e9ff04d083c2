"""Train the runs of a sweep: here, on local processes, or on Ray, whose nodes may share no disk with us."""

import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from dino_envs.common import stopping
from dino_envs.common.files import write_file
from dino_envs.common.terminal import printable, say
from dino_envs.common.workers import Workers
from dino_envs.runs.callbacks import Callback
from dino_envs.runs.folder import RunFolder
from dino_envs.runs.metrics import Row, dispensable
from dino_envs.runs.plan import Plan
from dino_envs.runs.training import is_complete, train_here, training

Files = dict[str, bytes]  # of a run folder, by their paths in it


@dataclass
class _Task:
    plan: Plan
    show_progress: bool
    files: Files | None  # on Ray: the run folder so far


@dataclass
class _Report:
    """What a node of a cluster sends back after each checkpoint."""

    changed_files: Files
    history: list[Row] | None  # once the run is complete


@dataclass
class _Trainer:
    callbacks: Sequence[Callback]

    def __call__(self, task: _Task) -> list[Row] | Iterator[_Report] | None:
        """The run's metrics, or None if it was stopped. On Ray they come with its files, as reports."""
        if task.files is not None:
            return self._train_in_scratch_folder(task.plan, task.files)
        if stopping.requested.is_set():
            return None
        try:
            return train_here(task.plan, self.callbacks, task.show_progress)
        except KeyboardInterrupt:
            if not stopping.requested.is_set():
                raise
            return None

    def _train_in_scratch_folder(self, plan: Plan, files: Files) -> Iterator[_Report]:
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
            plan = plan.moved_to(RunFolder(Path(scratch, plan.folder.path.name)))
            _write_files(plan.folder.path, files)
            for run in training(plan, self.callbacks, show_progress=False):
                before, files = files, _files_in(plan.folder.path)
                changed = {name: content for name, content in files.items() if before.get(name) != content}
                yield _Report(changed, run.progress.history if is_complete(plan, run) else None)


def _files_in(folder: Path) -> Files:
    files = [path for path in folder.rglob("*") if path.is_file() and not path.name.startswith(".")]
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


def _write_files(folder: Path, files: Files) -> None:
    """In the order of a run itself, so that a kill in between leaves a folder that can be resumed."""
    names = RunFolder(Path())
    order = {names.facts.name: 0, names.config.name: 1, names.checkpoint.name: 3, names.policy.name: 4}
    for name in sorted(files, key=lambda name: (order.get(Path(name).name, 2), len(name))):
        if name.endswith(".csv") or "tensorboard" in name:
            with dispensable():
                write_file(folder / name, files[name])
        else:
            write_file(folder / name, files[name])


def with_resources(workers: Workers, plans: list[Plan]) -> Workers:
    """Ray gives a task one CPU and no GPU, unless it asks for what its most demanding stage needs."""
    setups = [stage.setup for plan in plans for stage in plan.stages]
    gpus: int | None = 0
    if any(setup.device.startswith("cuda") or setup.games_device == "cuda" for setup in setups):
        gpus = 1
    elif any(setup.device == "auto" for setup in setups):
        gpus = None
    return replace(workers, cpus=max(setup.threads for setup in setups), gpus=gpus)


def train_all(
    plans: list[Plan], workers: Workers, callbacks: Sequence[Callback], quiet: bool
) -> dict[Path, list[Row]]:
    """Returns the metrics of each run, by its folder."""
    show_progress = not quiet and workers == Workers()
    tasks = []
    for plan in plans:
        files = None if workers.ray is None else _files_in(plan.folder.path)
        tasks.append(_Task(plan, show_progress, files))
    histories: dict[Path, list[Row]] = {}

    def on_report(index: int, report: _Report) -> None:
        task = tasks[index]
        _write_files(task.plan.folder.path, report.changed_files)
        task.files = (task.files or {}) | report.changed_files  # a lost task is sent again with these
        if report.history is not None:
            histories[task.plan.folder.path] = report.history

    workers = with_resources(workers, plans)
    with stopping.deferred():
        for index, history in workers.run(_Trainer(callbacks), tasks, saves=True, on_report=on_report):
            folder = plans[index].folder.path
            if history is not None:
                histories[folder] = history
            if not quiet and folder in histories:
                say(printable(f"Finished {len(histories)} of {len(plans)}: {folder}"))
        if stopping.requested.is_set() or len(histories) < len(plans):
            raise KeyboardInterrupt("Every run that had begun is saved. Continue with --resume.")
    return histories
