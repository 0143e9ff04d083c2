"""A config's seeds and grid: every run, then one table and one plot."""

import itertools
import json
import re
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from dino_envs.arena.entrants import Method
from dino_envs.arena.report import print_standings
from dino_envs.arena.tournament import check_size, tournament
from dino_envs.common import stopping
from dino_envs.common.errors import UserError, is_installed
from dino_envs.common.files import write_file
from dino_envs.common.terminal import printable, say
from dino_envs.common.trust import may_import
from dino_envs.common.workers import Workers
from dino_envs.policies.sweeps import write_points
from dino_envs.runs.callbacks import Callback
from dino_envs.runs.config import parse_config
from dino_envs.runs.config_files import overridden, read_config
from dino_envs.runs.folder import RunFolder
from dino_envs.runs.metrics import Row, dispensable
from dino_envs.runs.plan import Plan, resolve
from dino_envs.runs.run import train_here, training

MAX_RUNS = 256
Files = dict[str, bytes]


@dataclass
class _Task:
    label: str  # of the grid's point
    plan: Plan
    show_progress: bool = False
    files: Files | None = None  # on Ray, which shares no disk: the run folder so far


@dataclass
class _Trainer:
    callbacks: Sequence[Callback]

    def __call__(self, task: _Task) -> Any:
        """The run's metrics, or None if it was stopped. On Ray those come with its files, as reports."""
        if task.files is not None:
            return self._reports(task.plan, task.files)
        try:
            return (
                None
                if stopping.requested.is_set()
                else train_here(task.plan, self.callbacks, task.show_progress)
            )
        except KeyboardInterrupt:
            if not stopping.requested.is_set():
                raise
            return None

    def _reports(self, plan: Plan, files: Files) -> Iterator[tuple[Files, list[Row] | None]]:
        with tempfile.TemporaryDirectory() as scratch:
            folder = RunFolder(Path(scratch, plan.folder.path.name))
            _write_files(folder.path, files)
            for run in training(plan.moved_to(folder), self.callbacks, False):
                before, files = files, _files_in(folder.path)
                changed = {name: content for name, content in files.items() if before.get(name) != content}
                yield changed, run.progress.history if run.is_finished and run.plan.folder == folder else None


def _files_in(folder: Path) -> Files:
    files = (path for path in folder.rglob("*") if path.is_file() and not path.name.startswith("."))
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


def _write_files(folder: Path, files: Files) -> None:
    for name in sorted(files, key=lambda name: "checkpoint" in name):  # last: it marks the progress
        if name.endswith(".csv") or "tensorboard" in name:
            with dispensable():
                write_file(folder / name, files[name])
        else:
            write_file(folder / name, files[name])


def _named_values(axis: tuple[str, Any]) -> list[tuple[str, Any]]:
    key, values = axis
    return (
        list(values.items())
        if isinstance(values, dict)
        else [(f"{key}={json.dumps(each)}", each) for each in values]
    )


def _tasks(
    data: dict[str, Any],
    source: str,
    root: RunFolder,
    overrides: dict[str, Any],
    here: bool,
) -> list[_Task]:
    config = parse_config(data, source)[0]
    seeds = config.seeds or [config.seed]
    for key in config.grid.keys() & {"env", "seed", "seeds", "grid"}:
        raise UserError(f"{source}: 'grid' cannot vary {key!r}")
    if root.config.exists():
        stored = parse_config(read_config(root.config), str(root.config))[0]
        for key in (
            key
            for key in ("seeds", "grid")
            if json.dumps(getattr(stored, key)) != json.dumps(getattr(config, key))
        ):
            raise UserError(f"cannot resume {root.path}: {key!r} differs from its config.yaml")
    points = list(itertools.islice(itertools.product(*map(_named_values, config.grid.items())), MAX_RUNS + 1))
    if len(points) * len(seeds) > MAX_RUNS:
        raise UserError(f"{source}: 'seeds' and 'grid' make more than {MAX_RUNS} runs")
    # One thread each, so that a result does not depend on how many runs share a machine.
    base = data | {"seeds": [], "grid": {}, "threads": config.threads or 1}
    tasks: list[_Task] = []
    for number, values in enumerate(points):
        point = {key: value for key, (_, value) in zip(config.grid, values)}
        label = " ".join(name for name, _ in values) or root.path.resolve().name
        if any(task.label == label for task in tasks):
            raise UserError(f"{source}: 'grid' lists the point {label} twice")
        stem = f"{number}-{re.sub(r'[^A-Za-z0-9_.=-]+', '_', label)[:80]}/" if point else ""
        where = f"{source}, at the grid's point {label}" if point else source
        for seed in seeds:
            own, folder = (
                overridden(base, point | {"seed": seed}, where),
                RunFolder(root.path / f"{stem}seed-{seed}"),
            )
            plan = resolve(own, where, folder, overrides | point, here)
            tasks.append(_Task(label, replace(plan, overrides={})))
    return tasks


def _check_closing_tournament(tasks: list[_Task], source: str) -> None:
    evaluation = tasks[0].plan.evaluation
    for task in tasks:
        if task.plan.evaluation.game.observation_shape != evaluation.game.observation_shape:
            raise UserError(
                f"{source}, at the grid's point {task.label}: its policy could not play the others, as its "
                "observations differ in shape"
            )
    seeds = [len(list(runs)) for _, runs in itertools.groupby(task.label for task in tasks)]
    try:
        if evaluation.final_episodes:
            check_size(
                seeds + [1] * len(evaluation.opponents), evaluation.game.players, evaluation.final_episodes
            )
    except UserError as error:
        raise UserError(
            f"{source}: in the closing tournament, {error}. Lower 'evaluation.final_episodes'."
        ) from None


def _train_all(
    tasks: list[_Task], workers: Workers, callbacks: Sequence[Callback], quiet: bool
) -> list[list[Row]]:
    histories: dict[int, list[Row]] = {}

    def on_report(index: int, report: tuple[Files, list[Row] | None]) -> None:
        changed, history = report
        _write_files(tasks[index].plan.folder.path, changed)
        tasks[index].files = (tasks[index].files or {}) | changed
        if history is not None:
            histories[index] = history

    for task in tasks:
        task.show_progress = not quiet and workers == Workers()
        task.files = None if workers.ray is None else _files_in(task.plan.folder.path)
    devices = {task.plan.setup.device.partition(":")[0] for task in tasks}
    gpus = 1 if "cuda" in devices else None if "auto" in devices else 0
    workers = replace(workers, cpus=max(task.plan.setup.threads for task in tasks), gpus=gpus)
    with stopping.deferred():
        for index, history in workers.run(_Trainer(callbacks), tasks, saves=True, on_report=on_report):
            histories |= {} if history is None else {index: history}
            if not quiet and index in histories:
                say(printable(f"Finished {len(histories)} of {len(tasks)}: {tasks[index].plan.folder.path}"))
        if stopping.requested.is_set() or len(histories) < len(tasks):
            raise KeyboardInterrupt("Every run that had begun is saved. Continue with --resume.")
    return [histories[index] for index in range(len(tasks))]


def run_sweep(
    data: dict[str, Any],
    source: str,
    folder: RunFolder,
    overrides: dict[str, Any],
    workers: Workers,
    callbacks: Sequence[Callback],
    quiet: bool,
) -> None:
    tasks = _tasks(data, source, folder, overrides, here=workers.ray is None)
    _check_closing_tournament(tasks, source)
    evaluation, first = tasks[0].plan.evaluation, tasks[0].plan
    with folder.locked():
        # As it was given: one point's defaults, such as a network's, need not suit another.
        folder.describe(
            {"seed": 0} | data | {"env": first.setup.game.id}, first.setup.game.options, overrides
        )
        points: dict[str, list[Path]] = {}
        for task in tasks:
            points.setdefault(task.label, []).append(task.plan.folder.path)
        write_points(folder.path, points)
        if not quiet:
            say(printable(f"Training {len(tasks)} runs in {folder.path}"))
        curves: dict[str, list[list[Row]]] = {}
        for task, history in zip(tasks, _train_all(tasks, workers, callbacks, quiet)):
            curves.setdefault(task.label, []).append(history)
        draw_curves(curves, folder)
        methods = [Method(*point) for point in points.items()]
        if evaluation.final_episodes and len(methods) + len(evaluation.opponents) > 1:
            result = tournament(
                evaluation.game.id,
                [*methods, *evaluation.opponents],
                evaluation.final_episodes,
                options=evaluation.game.options,
                jobs=workers.jobs,
                ray=workers.ray,
                out=folder.tournament,
                progress=not quiet,
                allow_imports=may_import(),
            )
            with dispensable():
                write_file(folder.path / "summary.csv", result.table("csv"))
            if not quiet:
                print_standings(result)
    if not quiet:
        say(printable(f"The runs, the table and curves.png are in {folder.path}."))


def draw_curves(methods: Mapping[str, Sequence[list[Row]]], folder: RunFolder) -> None:
    if not is_installed("matplotlib"):
        say("There is no curves.png, since matplotlib is not installed.", stderr=True)
        return
    from dino_envs.runs.curves import plot_curves

    with dispensable():
        plot_curves(methods, folder.path / "curves.png")
