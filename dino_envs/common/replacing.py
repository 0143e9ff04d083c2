"""Make room for a job's output without losing that of another job.

Output of the same job is simply written again. Output of another job is moved aside, with a warning, so that
a script which reuses a name goes on working. A file that is no such output is never touched.
"""

import itertools
from collections.abc import Callable, Sequence
from pathlib import Path

from dino_envs.common.errors import UserError
from dino_envs.common.files import PathLike, as_path, check_writable
from dino_envs.common.terminal import printable, say


def holds_something(path: Path) -> bool:
    """An empty file, such as a script's temporary one, has nothing to lose."""
    return path.is_file() and path.stat().st_size > 0


def check_replaceable(path: PathLike, what: str, is_one: Callable[[Path], bool]) -> None:
    """Refuse, before any work, to write `what` over a file that is not one."""
    check_writable(path)
    if holds_something(as_path(path)) and not is_one(as_path(path)):
        raise UserError(f"{path} already exists, and is not {what}. Choose another --out, or remove it.")


def _unused(prefix: Path) -> Path:
    numbered = (prefix.with_name(f"{prefix.name}{number}") for number in itertools.count(1))
    return next(path for path in numbered if not path.exists())


def _move(path: Path, target: Path) -> None:
    try:
        target.parent.mkdir(exist_ok=True)
        path.rename(target)
    except OSError as error:
        raise UserError(f"cannot move {path} aside: {error.strerror or error}") from None


def _warn(place: Path, what: str, target: Path) -> None:
    say(
        printable(f"Warning: {place} held {what}. So that nothing is lost, it was moved to {target}."),
        True,
    )


def move_file_aside(path: Path, what: str) -> None:
    """To NAME.json.old-1 and so on, which a search for *.json does not find."""
    target = _unused(path.with_name(f"{path.name}.old-"))
    _move(path, target)
    _warn(path, what, target)


def move_files_aside(folder: Path, names: Sequence[str], what: str) -> None:
    """Those of `names` that exist go together into `folder`/old-1 and so on."""
    target = _unused(folder / "old-")
    for name in names:
        if (folder / name).is_file():
            _move(folder / name, target / name)
    _warn(folder, what, target)
