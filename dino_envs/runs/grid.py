"""Resolve a config with `seeds` or a `grid` into a plan for each of its runs."""

import itertools
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from dino_envs.common.errors import UserError
from dino_envs.runs.config import CONFIG_FORMAT, Config, parse_config
from dino_envs.runs.config_files import read_config
from dino_envs.runs.config_paths import spelt_as_in
from dino_envs.runs.folder import RunFacts, RunFolder
from dino_envs.runs.inputs import Request, facts_for
from dino_envs.runs.overrides import (
    Overrides,
    changed_since,
    check_not_shadowed_by_variants,
    check_not_swept,
    check_order,
    merged,
    named_values,
    overridden,
)
from dino_envs.runs.plan import Plan, resolve
from dino_envs.runs.resuming import check_same_run
from dino_envs.runs.same_run import differences
from dino_envs.runs.stages import Draft, as_one_config, stages_for

MAX_RUNS = 256
MAX_FOLDER_NAME = 80
_CANNOT_VARY = ("env", "seed", "seeds", "grid", "format")


@dataclass(frozen=True)
class Point:
    """One combination of the grid's values."""

    label: str
    plans: list[Plan]  # one for each seed

    @property
    def folders(self) -> list[Path]:
        return [plan.folder.path for plan in self.plans]


@dataclass(frozen=True)
class Sweep:
    folder: RunFolder
    config: dict[str, Any]  # without its defaults: one point's, such as a network's, need not suit another
    facts: RunFacts
    points: list[Point]

    @property
    def plans(self) -> list[Plan]:
        return [plan for point in self.points for plan in point.plans]


def is_sweep(data: dict[str, Any]) -> bool:
    return bool(data.get("seeds") or data.get("grid"))


def resolve_sweep(
    data: dict[str, Any], source: str, folder: RunFolder, overrides: Overrides, here: bool
) -> Sweep:
    """The arguments are those of `resolve`."""
    config = parse_config(data, source).config
    new_overrides = changed_since(folder.read_facts().overrides, overrides)
    _check_grid(config, source, folder, new_overrides)
    # One thread each, so that a result does not depend on how many runs share a machine.
    data = data | {"threads": config.threads or 1}
    drafts = _shared_stages(data, source, folder, overrides, config)
    shared = as_one_config(drafts)

    points: list[Point] = []
    for number, (label, values) in enumerate(_combinations(config, source)):
        point_folder, point_source = folder.path, source
        if values:
            point_folder /= f"{number}-{re.sub(r'[^A-Za-z0-9_.=-]+', '_', label)[:MAX_FOLDER_NAME]}"
            point_source += f", at the grid's point {label}"
        plans = []
        for seed in config.seeds or [config.seed]:
            run_data = overridden(shared | {"seeds": [], "grid": {}}, values | {"seed": seed}, point_source)
            run_folder = RunFolder(point_folder / f"seed-{seed}")
            plans.append(resolve(run_data, point_source, run_folder, merged(overrides, values), here))
        if not folder.config.exists():
            check_not_shadowed_by_variants(merged(overrides, values), plans[0].config, point_source)
        points.append(Point(label or folder.path.resolve().name, plans))

    stored = shared | {"format": CONFIG_FORMAT, "env": config.env, "seed": config.seed}
    if folder.config.exists():
        stored = spelt_as_in(read_config(folder.config), folder.path_bases(), stored)
    return Sweep(folder, stored, facts_for(folder, stored, Request.of(data, overrides, drafts)), points)


def _layout(config: Config) -> dict[str, Any]:
    """What decides the folders of a sweep. Each of its runs compares all the rest with its own config."""
    labels = [[label for label, _ in named_values(key, values)] for key, values in config.grid.items()]
    return {"env": config.env, "seeds": config.seeds or [config.seed], "grid": [list(config.grid), labels]}


def _check_grid(config: Config, source: str, folder: RunFolder, new_overrides: Overrides) -> None:
    for key in config.grid:
        if key in _CANNOT_VARY:
            raise UserError(f"{source}: 'grid' cannot vary {key!r}")
    check_order(config.grid, f"{source}: 'grid'")
    check_not_swept(new_overrides, config.grid, bool(config.seeds), source)
    if folder.config.exists():
        stored = parse_config(read_config(folder.config), str(folder.config)).config
        check_same_run(folder, differences(_layout(stored), _layout(config)))
    if folder.checkpoint.exists() or folder.policy.exists() or folder.first_stage.facts.exists():
        raise UserError(f"cannot resume {folder.path} with 'seeds' or 'grid': it holds a single run")


def _shared_stages(
    data: dict[str, Any], source: str, folder: RunFolder, overrides: Overrides, config: Config
) -> list[Draft]:
    """The earlier stages are read once for all runs, unless each point has its own.

    A sweep that a release up to 0.2.0 began has them only in the folders of its runs.
    """
    is_old = folder.config.exists() and isinstance(read_config(folder.config).get("start_from"), str)
    if is_old or "start_from" in config.grid:
        return [Draft(data, source)]
    return stages_for(folder, data, source, overrides)


def _combinations(config: Config, source: str) -> list[tuple[str, Overrides]]:
    """Each point's label, and its value for each key of the grid."""
    axes = [named_values(key, values) for key, values in config.grid.items()]
    points: dict[str, Overrides] = {}
    for combination in itertools.product(*axes):
        label = " ".join(name for name, _ in combination)
        if label in points:
            raise UserError(f"{source}: 'grid' lists the point {label} twice")
        points[label] = {key: value for key, (_, value) in zip(config.grid, combination)}
        if len(points) * max(len(config.seeds), 1) > MAX_RUNS:
            raise UserError(f"{source}: 'seeds' and 'grid' make more than {MAX_RUNS} runs")
    return list(points.items())
