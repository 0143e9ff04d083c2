"""Resolve a config with `seeds` or a `grid` into a plan for each of its runs."""

import itertools
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from dino_envs.common.errors import UserError
from dino_envs.runs.config import Config, parse_config, with_versions
from dino_envs.runs.config_files import read_config, spelt_as_in
from dino_envs.runs.folder import RunFacts, RunFolder
from dino_envs.runs.overrides import (
    Overrides,
    changed_since,
    check_not_shadowed_by_variants,
    check_not_swept,
    check_order,
    keys_set_by,
    merged,
    named_values,
    overridden,
    varied_keys,
)
from dino_envs.runs.plan import Plan, facts_for, resolve, with_inputs
from dino_envs.runs.resuming import resumed_config
from dino_envs.runs.stages import as_one_config, flatten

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
    """Check a sweep's config and plan each of its runs. The arguments are those of `resolve`."""
    config = parse_config(data, source).config
    new_overrides = changed_since(folder.read_facts().overrides, overrides)
    _check_grid(config, source, new_overrides)
    # One thread each, so that a result does not depend on how many runs share a machine.
    data = data | {"threads": config.threads or 1}
    # The earlier stages are read once for all runs, unless each point has its own.
    has_shared_stages = not folder.config.exists() and "start_from" not in varied_keys(config.grid)
    shared = (
        as_one_config(flatten(data, source, overrides, folder)) if has_shared_stages else with_versions(data)
    )

    points: list[Point] = []
    for number, (label, values) in enumerate(combinations(config.grid, len(config.seeds), source)):
        point_folder, point_source = folder.path, source
        if config.grid:
            point_folder /= folder_name(number, label)
            point_source += f", at the grid's point {label}"
        plans = []
        for seed in config.seeds or [config.seed]:
            run_data = overridden(shared | {"seeds": [], "grid": {}}, values | {"seed": seed}, point_source)
            run_folder = RunFolder(point_folder / f"seed-{seed}")
            if run_folder.config.exists():
                run_data = resumed_config(run_folder, run_data, {}, point_source)
            plans.append(resolve(run_data, point_source, run_folder, merged(overrides, values), here))
        if not folder.config.exists():
            check_not_shadowed_by_variants(merged(overrides, values), plans[0].config, point_source)
        points.append(Point(label or folder.path.resolve().name, plans))

    stored = shared | {"format": max(config.format, 2), "env": config.env, "seed": config.seed}
    facts = facts_for(folder, overrides, data.get("start_from"))
    if folder.config.exists():
        stored = spelt_as_in(read_config(folder.config), folder.path_bases(), stored)
    else:
        facts = with_inputs(facts, stored)
    return Sweep(folder, stored, facts, points)


def _check_grid(config: Config, source: str, new_overrides: Overrides) -> None:
    for key in varied_keys(config.grid):
        if key in _CANNOT_VARY:
            raise UserError(f"{source}: 'grid' cannot vary {key!r}")
    check_not_swept(new_overrides, config.grid, bool(config.seeds), source)


def folder_name(number: int, label: str) -> str:
    return f"{number}-{re.sub(r'[^A-Za-z0-9_.=-]+', '_', label)[:MAX_FOLDER_NAME]}"


def combinations(grid: dict[str, Any], seeds: int, source: str) -> list[tuple[str, Overrides]]:
    """Return each point's label, and the keys that it sets."""
    axes = [named_values(key, values) for key, values in grid.items()]
    points: dict[str, Overrides] = {}
    for combination in itertools.product(*axes):
        label = " ".join(name for name, _ in combination)
        if label in points:
            raise UserError(f"{source}: 'grid' lists the point {label} twice")
        points[label] = {}
        for key, (_, value) in zip(grid, combination):
            keys = keys_set_by(key, value)
            if twice := sorted(keys.keys() & points[label].keys()):
                raise UserError(f"{source}: 'grid' sets {twice[0]!r} twice at the point {label}")
            points[label] |= keys
        check_order(points[label], f"{source}: 'grid'")
        if len(points) * max(seeds, 1) > MAX_RUNS:
            raise UserError(f"{source}: 'seeds' and 'grid' make more than {MAX_RUNS} runs")
    return list(points.items())
