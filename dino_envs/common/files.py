"""Paths as people type them, and atomic writes."""

import codecs
import contextlib
import os
import secrets
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO

from dino_envs.common.errors import UserError, brief

PathLike = str | os.PathLike[str]
# On Windows a file cannot be replaced while another program, such as a virus scanner, has it open.
SECONDS_BETWEEN_TRIES = (0.01, 0.05, 0.2, 0.5, 1, 2)


def as_path(path: Any) -> Path:
    """Check a path that a user gave, and expand `~`, which not every shell does."""
    is_path = isinstance(path, str | os.PathLike) and isinstance(os.fspath(path), str)
    if not is_path or path == "":
        raise UserError(f"a path must be text or a Path, not {brief(path)}")
    try:
        expanded = Path(path).expanduser()
        with contextlib.suppress(FileNotFoundError, NotADirectoryError):
            expanded.stat()  # fails for a name that the system cannot take
    except RuntimeError:
        raise UserError(f"cannot find the home folder in {brief(str(path), 200)}") from None
    except (OSError, ValueError) as error:
        reason = getattr(error, "strerror", None) or error
        raise UserError(f"cannot use the path {brief(str(path), 200)}: {reason}") from None
    return expanded


def _replace(draft: Path, path: Path) -> None:
    """Put the finished draft in the place of `path`. If that stays locked, keep the draft beside it."""
    for seconds in (0, *SECONDS_BETWEEN_TRIES):
        time.sleep(seconds)
        with contextlib.suppress(PermissionError):
            draft.replace(path)
            return
    kept = path.with_name(f"{path.name}.new")
    draft.replace(kept)
    raise UserError(
        f"cannot replace {path}: another program has it open, or it is protected. "
        f"Close it there. What was to be written is in {kept}."
    )


@contextlib.contextmanager
def atomic_file(path: PathLike) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` only once it is whole and on disk."""
    path = _file_path(path)
    draft = path.with_name(f".{path.name[:50]}.{secrets.token_hex(4)}.tmp")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with draft.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        _replace(draft, path)
    except OSError as error:
        raise UserError(f"cannot write {path}: {error.strerror or error}") from error
    finally:
        with contextlib.suppress(OSError):
            draft.unlink()


def write_file(path: PathLike, content: str | bytes) -> None:
    if isinstance(content, str):
        content = content.encode(errors="backslashreplace")
    with atomic_file(path) as file:
        file.write(content)


def _file_path(path: PathLike) -> Path:
    path = as_path(path)
    if path.is_dir():
        raise UserError(f"cannot write {path}: it is a folder. Give a file name.")
    return path


def check_writable(path: PathLike) -> None:
    """Raise the error that writing `path` would, so that it comes before long work and not after it."""
    path = _file_path(path).absolute()
    folder = next(parent for parent in path.parents if parent.exists())
    if not folder.is_dir() or not os.access(folder, os.W_OK):
        raise UserError(f"cannot write {path}: {folder} is not a writable folder")
    for name in path.relative_to(folder).parts:
        as_path(folder / name)  # a name's length is checked only in a folder that exists


def read_bytes(path: PathLike, max_bytes: int) -> bytes:
    try:
        with as_path(path).open("rb") as file:
            size = os.fstat(file.fileno()).st_size  # 0 for a pipe
            content = b""
            if size <= max_bytes:
                content = file.read((size or max_bytes) + 1)  # one more, to notice that there is more
    except OSError as error:
        raise UserError(f"cannot read {path}: {error.strerror}") from None
    if max(size, len(content)) > max_bytes:
        raise UserError(f"{path} is too large: the limit is {max_bytes // 10**6:,} MB")
    return content


def read_text(path: PathLike, max_bytes: int) -> str:
    """UTF-8 text, or UTF-16 with its byte-order mark, as Windows shells write it."""
    content = read_bytes(path, max_bytes)
    is_utf16 = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        return content.decode("utf-16" if is_utf16 else "utf-8-sig")
    except UnicodeDecodeError as error:
        raise UserError(f"{path} is not UTF-8 text (at byte {error.start}). Save it as UTF-8.") from None
