"""Find the file behind a policy's name: a file, a run folder, or RUN@STEP."""

import os
from pathlib import Path

from dino_envs.common.errors import UserError, brief
from dino_envs.common.schema import as_number

POLICY_FILE = "policy.safetensors"
KEPT = "kept"  # the folder of a run's earlier policies


def kept_file(run: Path, step: int) -> Path:
    return run / KEPT / f"step-{step}.safetensors"


def kept_steps(run: Path) -> list[int]:
    numbers = (file.stem.removeprefix("step-") for file in (run / KEPT).glob("step-*.safetensors"))
    return sorted(int(number) for number in numbers if number.isdecimal())


def existing_path(text: str) -> Path | None:
    """The text may be no path at all. So this uses os.path, where Path would raise for an overlong name."""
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
    """None if nothing on the disk has that name."""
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
