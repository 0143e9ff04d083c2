"""Write a result without losing one that is already there."""

from pathlib import Path

from dino_envs.arena.packing import EVALUATION, TOURNAMENT
from dino_envs.arena.result import Result
from dino_envs.common.errors import UserError
from dino_envs.common.files import PathLike, as_path
from dino_envs.common.formats import Content, read_json
from dino_envs.common.replacing import check_replaceable, holds_something, move_file_aside


def stored_content(path: Path) -> Content | None:
    """None unless `path` is a result's file."""
    try:
        return read_json(path, TOURNAMENT, EVALUATION)
    except UserError:
        return None


def check_result_path(path: PathLike) -> None:
    check_replaceable(path, "a result that can be read", lambda file: stored_content(file) is not None)


def holds_the_same_job(path: Path, result: Result) -> bool:
    """Whether the file has the very same episodes between the same agents, so that nothing would be lost."""
    stored = stored_content(path) or {}
    keys = ("kind", "env", "options", "seed", "agents", "method", "records")
    return all(stored.get(key) == result.data.get(key) for key in keys)


def store_result(result: Result, path: PathLike) -> None:
    path = as_path(path)
    if holds_something(path) and not holds_the_same_job(path, result):
        move_file_aside(path, "a different result")
    result.save(path)
