"""What an agent says of itself in a result: who it is, and which files it plays from."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from dino_envs.common.errors import UserError
from dino_envs.common.files import PathLike, as_path


@dataclass(frozen=True)
class Description:
    label: str  # in the standings, unless it is given another
    identity: str  # a versioned name only if it plays as that name does, and otherwise live:SOMETHING
    digest: str | None  # a SHA-256 of the weights with which it plays, if it has any


def listed_files(agent: Any) -> list[PathLike]:
    """Any agent may list its files in `weight_files`, or name a single one there."""
    listed: Any = getattr(agent, "weight_files", None) or []
    return list(listed) if isinstance(listed, list | tuple) else [listed]


def digest_of_files(files: Sequence[PathLike]) -> str | None:
    """The SHA-256 of one file, or of the digests of several."""
    digests = [_file_digest(file) for file in files]
    if len(digests) > 1:
        return hashlib.sha256("".join(digests).encode()).hexdigest()
    return digests[0] if digests else None


def _file_digest(path: PathLike) -> str:
    try:
        with as_path(path).open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as error:
        raise UserError(f"cannot read {path}: {error.strerror}") from None
