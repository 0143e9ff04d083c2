"""The one rule for a command's output: a file that is already there is moved aside, and never lost."""

import contextlib
import filecmp
import itertools
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import BinaryIO

from dino_envs.common.errors import UserError
from dino_envs.common.files import PathLike, as_path, atomic_file
from dino_envs.common.terminal import printable, say


def move_aside(paths: Iterable[PathLike]) -> None:
    """Rename the files to NAME.old-1, or to the first number that is free for all of them.

    A search for *.json does not find those names. A missing or empty file has nothing to lose, and stays.
    """
    files = [path for path in map(as_path, paths) if path.is_file() and path.stat().st_size]
    for number in itertools.count(1):
        targets = [Path(f"{file}.old-{number}") for file in files]
        if not any(target.exists() for target in targets):
            break
    for file, target in zip(files, targets):
        try:
            file.rename(target)
        except OSError as error:
            raise UserError(f"cannot move {file} aside: {error.strerror or error}") from None
        say(printable(f"{file} already existed, and was moved to {target}."), stderr=True)


@contextlib.contextmanager
def output_file(path: PathLike) -> Iterator[BinaryIO]:
    """Open a file that takes the place of `path` once it is whole. Other content there is moved aside."""
    path = as_path(path)
    with atomic_file(path) as file:
        yield file
        file.flush()
        if path.is_file() and not filecmp.cmp(file.name, path, shallow=False):
            move_aside([path])


def write_output(path: PathLike, content: str | bytes) -> None:
    with output_file(path) as file:
        file.write(content.encode(errors="backslashreplace") if isinstance(content, str) else content)
