"""A config's seeds and grid: every run, then one table and one plot."""

import csv
import io
import itertools
import json
import re
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from dino_envs.arena.entrants import Method
from dino_envs.arena.report import print_standings
from dino_envs.arena.tournament import tournament
from dino_envs.common.errors import UserError
from dino_envs.common.files import write_file
from dino_envs.common.terminal import say
from dino_envs.common.workers import run_tasks
from dino_envs.engine.game import Game
from dino_envs.runs.config import Config
from dino_envs.runs.config_files import checked_config, evaluation_game, evaluation_opponents, overridden
from dino_envs.runs.curves import plot_curves
from dino_envs.runs.folder import RunFolder
from dino_envs.runs.launch import check_runnable, train_in
from dino_envs.runs.metrics import read_metrics

MAX_RUNS = 256
Files = dict[str, bytes]


@dataclass
class _Task:
    label: str  # of the grid's point
    config: Config
    folder: RunFolder
    show_progress: bool = False
    files: Files | None = None  # on Ray, which shares no disk: the run folder so far


def _plan(config: Config, source: str, root: Path, allow_imports: bool) -> list[_Task]:
    seeds = config.seeds or [config.seed]
    for key in config.grid.keys() & {"env", "seed", "seeds", "grid"}:
        raise UserError(f"{source}: 'grid' cannot vary {key!r}")
    points = list(itertools.islice(itertools.product(*config.grid.values()), MAX_RUNS + 1))
    if len(points) * len(seeds) > MAX_RUNS:
        raise UserError(f"{source}: 'seeds' and 'grid' make more than {MAX_RUNS} runs")
    # One thread each, so that a result does not depend on how many runs share a machine.
    base = config.model_dump(mode="json") | {"seeds": [], "grid": {}, "threads": config.threads or 1}
    tasks, game = [], evaluation_game(config)
    for number, values in enumerate(points):
        point = dict(zip(config.grid, values))
        label = " ".join(f"{key}={json.dumps(value)}" for key, value in point.items()) or root.resolve().name
        stem = f"{number}-{re.sub(r'[^A-Za-z0-9_.=-]+', '_', label)[:80]}/" if point else ""
        for seed in seeds:
            where = f"{source}, at the grid's point {label}"
            settings = checked_config(overridden(base, point | {"seed": seed}, where), where, allow_imports)
            if evaluation_game(settings).observation_shape != game.observation_shape:
                raise UserError(
                    f"{where}: its policy could not play the others, as its observations differ in shape"
                )
            check_runnable(settings, where, allow_imports)
            tasks.append(_Task(label, settings, RunFolder(root / f"{stem}seed-{seed}")))
    return tasks


def _files_in(folder: Path) -> Files:
    files = (path for path in folder.rglob("*") if path.is_file() and not path.name.startswith("."))
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


def _write_files(folder: Path, files: Files) -> None:
    for name in sorted(files, key=lambda name: name.startswith("checkpoint")):  # last: it marks the progress
        write_file(folder / name, files[name])


def _train(task: _Task) -> Files:
    if task.files is None:
        train_in(task.folder, task.config, {}, task.show_progress)
        return {}
    with tempfile.TemporaryDirectory() as scratch:
        _write_files(Path(scratch), task.files)
        train_in(RunFolder(Path(scratch)), task.config, {}, show_progress=False)
        return _files_in(Path(scratch))


def run_sweep(
    config: Config,
    source: str,
    folder: RunFolder,
    overrides: dict[str, Any],
    *,
    jobs: int,
    ray: str | None,
    allow_imports: bool,
    quiet: bool,
) -> None:
    tasks = _plan(config, source, folder.path, allow_imports)
    for task in tasks:
        task.show_progress = not quiet and jobs == 1
        task.files = None if ray is None else _files_in(task.folder.path)
    finished = run_tasks(_train, tasks, config.env, jobs, ray)
    with folder.locked():
        folder.describe(config, Game(config.env, **config.options).options, overrides)
        if not quiet:
            say(f"Training {len(tasks)} runs in {folder.path}")
        for count, (index, files) in enumerate(finished, start=1):
            _write_files(tasks[index].folder.path, files)
            if not quiet:
                say(f"Finished {count} of {len(tasks)}: {tasks[index].folder.path}")
        runs: dict[str, list[RunFolder]] = {}
        for task in tasks:
            runs.setdefault(task.label, []).append(task.folder)
        curves = {label: [read_metrics(run.metrics) for run in group] for label, group in runs.items()}
        plot_curves(curves, folder.path / "curves.png")
        entries = [
            *(Method(label, [run.path for run in group]) for label, group in runs.items()),
            *evaluation_opponents(config),
        ]
        if config.evaluation.final_episodes and len(entries) > 1:
            result = tournament(
                config.env, entries, config.evaluation.final_episodes, jobs=jobs, ray=ray,
                options=evaluation_game(config).options, out=folder.tournament, progress=not quiet,
            )  # fmt: skip
            write_file(folder.path / "summary.csv", _summary(result.standings))
            if not quiet:
                print_standings(result)
    if not quiet:
        say(f"The runs, the table and curves.png are in {folder.path}.")


def _summary(standings: list[Any]) -> str:
    columns = ["seeds", "episodes", "rating", "low", "high", "score", "score_low", "score_high"]
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(["agent", *columns])
    for row in standings:
        # A spreadsheet would run a name that starts like a formula.
        name = f"'{row.agent}" if row.agent.lstrip()[:1] in "=+-@" else row.agent
        writer.writerow([name, *(row[column] for column in columns)])
    return text.getvalue()
