"""Atomic writes, and JSON files that carry a format number."""

import contextlib
import json
import os
import secrets
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO

from dino_envs.common.errors import UserError, brief
from dino_envs.version import __version__

PathLike = str | os.PathLike[str]
FORMAT = 1
MAX_JSON_BYTES = 512 * 2**20


@contextlib.contextmanager
def atomic_file(path: PathLike) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` only once it is whole and on disk."""
    path = Path(path)
    draft = path.with_name(f".{path.name[:100]}.{secrets.token_hex(4)}.tmp")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with draft.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    except OSError as error:
        raise UserError(f"cannot write {path}: {error.strerror or error}") from error
    finally:
        with contextlib.suppress(OSError):
            draft.unlink()


def write_file(path: PathLike, content: str | bytes) -> None:
    with atomic_file(path) as file:
        file.write(content.encode() if isinstance(content, str) else content)


def check_writable(path: PathLike) -> None:
    """Fail before long work, not after it."""
    path = Path(path).absolute()
    if path.is_dir():
        raise UserError(f"cannot write {path}: it is a folder. Give a file name.")
    folder = next(parent for parent in path.parents if parent.exists())
    if not folder.is_dir() or not os.access(folder, os.W_OK):
        raise UserError(f"cannot write {path}: {folder} is not a writable folder")


def read_text(path: PathLike, max_bytes: int) -> str:
    """UTF-8 text, or UTF-16 with its byte-order mark, as Windows shells write it."""
    try:
        with Path(path).open("rb") as file:
            content = file.read(max_bytes + 1)
    except OSError as error:
        raise UserError(f"cannot read {path}: {error.strerror}") from None
    if len(content) > max_bytes:
        raise UserError(f"{path} is too large: the limit is {max_bytes // 10**6} MB")
    try:
        return content.decode("utf-16" if content[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig")
    except UnicodeDecodeError as error:
        raise UserError(f"{path} is not UTF-8 text (at byte {error.start}). Save it as UTF-8.") from None


def stamped(kind: str, **content: Any) -> dict[str, Any]:
    return {"format": FORMAT, "kind": kind, "version": __version__, **content}


def check_stamp(data: Any, kind: str, source: object) -> dict[str, Any]:
    if not isinstance(data, dict) or data.get("kind") != kind:
        raise UserError(f"{source} is not a dino-envs {kind} file")
    if data.get("format") != FORMAT:
        raise UserError(
            f"{source} has format {brief(data.get('format'))}, and dino-envs {__version__} "
            f"reads format {FORMAT}. Upgrade dino-envs."
        )
    return data


def write_json(path: PathLike, data: Any) -> None:
    write_file(path, json.dumps(data, indent=1, allow_nan=False) + "\n")


def read_json(path: PathLike, *kinds: str) -> dict[str, Any]:
    text = read_text(path, MAX_JSON_BYTES)
    try:
        data = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise UserError(f"{path} is damaged: it is not valid JSON ({error})") from None
    found = data.get("kind") if isinstance(data, dict) else None
    return check_stamp(data, found if found in kinds else kinds[0], path)
