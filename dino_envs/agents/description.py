"""What an agent says of itself in a result: who it is, which files it plays from, and what it cost."""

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


@dataclass(frozen=True)
class Cost:
    """An agent's budget, as far as it knows it. None stands for what it does not know."""

    steps: int | None = None  # of training
    cpu_minutes: float | None = None
    parameters: int | None = None
    features: bool | None = None  # whether its network is given our hand-made ones
    hints: bool | None = None  # these three are as in `Aids`
    shaping: bool | None = None
    scripted_opponents: bool | None = None
    simulations: int | None = None  # for each move
    trained_on: Sequence[dict[str, Any]] | None = None  # the options of each variant


NO_COST = Cost(
    steps=0,
    cpu_minutes=0,
    parameters=0,
    features=False,
    hints=False,
    shaping=False,
    scripted_opponents=False,
    simulations=0,
    trained_on=(),
)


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
