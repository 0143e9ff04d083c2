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
from dino_envs.runs.loop import is_complete, train_here, training
from dino_envs.runs.metrics import best_effort
from dino_envs.runs.plan import Plan

Files = dict[str, bytes]  # of a run folder, by their paths in it


@dataclass
class _Task:
    plan: Plan
    show_progress: bool
    files: Files | None  # on Ray: the run folder so far
    callbacks: Sequence[Callback]  # beside those that all runs share


@dataclass
class _Report:
    """What a node of a cluster sends back after each checkpoint."""

    changed_files: Files
    is_complete: bool


@dataclass
class _Trainer:
    callbacks: Sequence[Callback]

    def __call__(self, task: _Task) -> bool | Iterator[_Report]:
        """Whether the run is complete, and was not stopped. On Ray, its reports say that."""
        callbacks = [*self.callbacks, *task.callbacks]
        if task.files is not None:
            return _train_in_scratch_folder(task.plan, task.files, callbacks)
        if stopping.requested.is_set():
            return False
        try:
            train_here(task.plan, callbacks, task.show_progress)
        except KeyboardInterrupt:
            if not stopping.requested.is_set():
                raise
            return False
        return True


def _train_in_scratch_folder(plan: Plan, files: Files, callbacks: Sequence[Callback]) -> Iterator[_Report]:
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        plan = plan.moved_to(RunFolder(Path(scratch, plan.folder.path.name)))
        _write_files(plan.folder.path, files)
        for run in training(plan, callbacks, show_progress=False):
            before, files = files, _files_in(plan.folder.path)
            changed = {name: content for name, content in files.items() if before.get(name) != content}
            yield _Report(changed, is_complete(plan, run))


def _files_in(folder: Path) -> Files:
    files = [path for path in folder.rglob("*") if path.is_file() and not path.name.startswith(".")]
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


def _order_of_writing(name: str) -> tuple[int, int]:
    """Sort files as a run writes them, so that a kill in between leaves a folder that can be resumed."""
    run = RunFolder(Path())
    order = [
        run.facts.name,
        run.config.name,
        "any other",
        run.checkpoint.name,
        run.metrics.name,
        run.policy.name,
    ]
    file = Path(name).name
    depth = name.count("/")  # the run's own folder comes before those of its stages
    return order.index(file if file in order else "any other"), depth


def _write_files(folder: Path, files: Files) -> None:
    for name in sorted(files, key=_order_of_writing):
        if name.endswith(".csv") or "tensorboard" in name:
            with best_effort():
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
    plans: list[Plan],
    workers: Workers,
    callbacks: Sequence[Callback],
    quiet: bool,
    own_callbacks: Sequence[Callback] = (),
) -> None:
    """Train the plans. All runs call `callbacks`, and each calls its one of any `own_callbacks`.

    A request to stop raises KeyboardInterrupt, once every run that has begun is saved.
    """
    show_progress = not quiet and workers == Workers()
    tasks = []
    for index, plan in enumerate(plans):
        files = None if workers.ray is None else _files_in(plan.folder.path)
        tasks.append(_Task(plan, show_progress, files, own_callbacks[index : index + 1]))
    complete: set[int] = set()

    def on_report(index: int, report: _Report) -> None:
        task = tasks[index]
        _write_files(task.plan.folder.path, report.changed_files)
        task.files = (task.files or {}) | report.changed_files  # a lost task is sent again with these
        if report.is_complete:
            complete.add(index)

    workers = with_resources(workers, plans)
    with stopping.deferred():
        for index, has_ended in workers.run(_Trainer(callbacks), tasks, saves=True, on_report=on_report):
            if has_ended:
                complete.add(index)
            if not quiet and index in complete:
                say(printable(f"Finished {len(complete)} of {len(plans)}: {plans[index].folder.path}"))
        if stopping.requested.is_set() or len(complete) < len(plans):
            raise KeyboardInterrupt("Every run that had begun is saved. Continue with --resume.")
