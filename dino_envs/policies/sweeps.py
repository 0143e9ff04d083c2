"""The runs in a sweep's folder, by the points of its grid."""

import os
from pathlib import Path

from dino_envs.common.errors import UserError
from dino_envs.common.files import PathLike
from dino_envs.common.formats import Format, read_json, write_json
from dino_envs.common.registry import AGENTS, versioned
from dino_envs.common.schema import Schema, parse
from dino_envs.policies.locating import POLICY_FILE, existing_path

SWEEP, SWEEP_FILE = Format("sweep"), "sweep.json"
Points = dict[str, list[Path]]


class _Sweep(Schema):
    model_config = {"extra": "ignore"}
    points: dict[str, list[str]]


def write_points(folder: Path, points: Points) -> None:
    relative = {name: [run.relative_to(folder).as_posix() for run in runs] for name, runs in points.items()}
    write_json(folder / SWEEP_FILE, SWEEP.stamped(points=relative))


def _by_layout(folder: Path) -> Points:
    """A sweep of 0.1.0 has its points only in the names of its folders: NUMBER-POINT/seed-SEED."""
    points: Points = {}
    for run in sorted([*folder.glob("seed-*/run.json"), *folder.glob("[0-9]*-*/seed-*/run.json")]):
        point = run.parent.parent
        name = folder.resolve().name if point == folder else point.name.partition("-")[2]
        points.setdefault(name, []).append(run.parent)
    return points


def sweep_points(name: PathLike) -> Points:
    """Empty, unless `name` is a sweep's folder. One with a run that has no policy yet is a `UserError`."""
    if isinstance(name, str) and versioned(name) in AGENTS:  # a folder never stands in for an agent
        return {}
    folder = existing_path(os.fspath(name))
    if folder is None or not folder.is_dir() or (folder / POLICY_FILE).exists():
        return {}
    file = folder / SWEEP_FILE
    if not file.exists():
        return _by_layout(folder)
    stored = parse(_Sweep, read_json(file, SWEEP), f"{file} is damaged").points
    points = {point: [folder / run for run in runs] for point, runs in stored.items()}
    unstarted = [run for runs in points.values() for run in runs if not (run / POLICY_FILE).exists()]
    if unstarted:
        raise UserError(
            f"{unstarted[0]} has no policy yet: finish the sweep with dino-envs train {folder} --resume"
        )
    return points
