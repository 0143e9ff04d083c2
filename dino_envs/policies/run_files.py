"""Find policies on disk: a file, a run folder, RUN@STEP, or the runs of a sweep."""

import os
from pathlib import Path

from dino_envs.common.errors import UserError, brief
from dino_envs.common.files import PathLike
from dino_envs.common.formats import Format, read_json, write_json
from dino_envs.common.registry import AGENTS, versioned
from dino_envs.common.schema import Schema, as_number, parse

RUN, RUN_FILE = Format("run"), "run.json"
CONFIG_FILE = "config.yaml"
POLICY_FILE = "policy.safetensors"
KEPT = "kept"  # the folder of a run's earlier policies


def kept_file(run: Path, step: int) -> Path:
    return run / KEPT / f"step-{step}.safetensors"


def kept_steps(run: Path) -> list[int]:
    numbers = (file.stem.removeprefix("step-") for file in (run / KEPT).glob("step-*.safetensors"))
    return sorted(int(number) for number in numbers if number.isdecimal())


def existing_path(text: str) -> Path | None:
    """Return the path that a text names, if it exists.

    The text may be no path at all. So this uses os.path, where Path would raise for an overlong name.
    """
    if not text or "\0" in text:
        return None
    path = os.path.expanduser(text)  # noqa: PTH111
    return Path(path) if os.path.exists(path) else None  # noqa: PTH110


def _kept(run: Path, step: str) -> Path:
    steps, number = kept_steps(run), as_number(step)
    if not steps:
        raise UserError(f"{run} has kept no policies: train it with keep_every: N")
    if number not in steps:
        raise UserError(f"{run} has kept no policy at step {brief(step)}. It has {brief(steps, 300)}.")
    return kept_file(run, int(number))


def find_policy_file(name: str) -> Path | None:
    """Return the file behind a policy's name, or None if nothing on the disk has that name."""
    if path := existing_path(name):
        if not path.is_dir():
            return path
        if not os.path.isfile(path / POLICY_FILE):  # noqa: PTH113
            raise UserError(f"{path} holds no {POLICY_FILE}: give a run folder or a saved policy")
        return path / POLICY_FILE
    run, _, step = name.rpartition("@")
    if (path := existing_path(run)) and path.is_dir():
        return _kept(path, step)
    return existing_path(f"{name}.zip")  # MaskablePPO's save adds the suffix, and its load finds it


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
    """Return the runs of a sweep by the points of its grid, or nothing if `name` is no sweep.

    A sweep with a run that has no policy yet is a `UserError`.
    """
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
