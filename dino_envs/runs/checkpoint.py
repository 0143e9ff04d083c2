"""All that a run needs in order to go on, in one file that is checked before it is trusted."""

from dataclasses import dataclass, field
from typing import Annotated, Any, Literal

from pydantic import Field

from dino_envs.algorithms.base import Algorithm
from dino_envs.algorithms.state import check_whole
from dino_envs.algorithms.upgrades import load_earlier_format
from dino_envs.common.errors import UserError
from dino_envs.common.schema import Flag, Schema, Weight, Whole, parse
from dino_envs.policies.model import file_header
from dino_envs.policies.provenance import UNTRAINED, Provenance
from dino_envs.policies.state_trees import UnsavableError, flatten_state, unflatten_state
from dino_envs.policies.tensor_files import Tensors, digest_of, read_tensors, write_tensors
from dino_envs.runs.folder import RunFolder
from dino_envs.runs.metrics import Row
from dino_envs.runs.upgrades import CHECKPOINT


class Header(Schema):
    model_config = {"extra": "ignore"}
    env: str
    options: dict[str, Any]
    config: dict[str, Any] | None  # written out, as it was when the last steps were trained
    sha256: str | None
    steps: Annotated[Whole, Field(ge=0, lt=2**62)]
    seconds: Weight
    cpu_seconds: Weight
    values: Literal["return", "shares"] | None
    history: list[dict[str, int | float]]
    before: Provenance | None = None
    has_fixed_names: Flag = False


@dataclass
class Progress:
    seconds: float = 0.0
    cpu_seconds: float = 0.0
    history: list[Row] = field(default_factory=list)
    before: Provenance = UNTRAINED  # of the policy that the run started from


def checkpoint_tensors(algorithm: Algorithm) -> Tensors:
    """Return the algorithm's whole state, or refuse it by the name of the attribute that cannot be kept."""
    state = algorithm.state_dict()
    check_whole(algorithm, state)
    try:
        return flatten_state(state)
    except UnsavableError as error:
        raise UserError(
            f"a checkpoint cannot keep what {type(algorithm).__name__}.state_dict returns, since {error}. "
            "Return only tensors, arrays, numbers and text, in lists, tuples and dicts."
        ) from None


def save_checkpoint(
    folder: RunFolder, config: dict[str, Any], algorithm: Algorithm, progress: Progress
) -> None:
    tensors = checkpoint_tensors(algorithm)
    game = algorithm.policy.game
    header = CHECKPOINT.stamped(
        env=game.id,
        options=game.options,
        config=config,
        sha256=digest_of(tensors, algorithm.steps),
        steps=algorithm.steps,
        values=algorithm.policy.value.kind,
        seconds=progress.seconds,
        cpu_seconds=progress.cpu_seconds,
        history=progress.history,
        before=progress.before.totals(),
    )
    write_tensors(folder.checkpoint, tensors, header)


def read_header(folder: RunFolder) -> Header:
    """Read what a checkpoint says of itself, without its tensors."""
    path = folder.checkpoint
    header = parse(Header, CHECKPOINT.opened(file_header(path), path), f"{path} is damaged")
    if any("steps" not in row for row in header.history):
        raise UserError(f"{path} is damaged: a row of its metrics has no steps")
    return header


def misfit_error(folder: RunFolder, reason: object) -> UserError:
    return UserError(
        f"{folder.checkpoint} does not fit {folder.config}: {reason}. "
        "Put back the checkpoint or the config that belongs there."
    )


def restore_checkpoint(folder: RunFolder, config: dict[str, Any], algorithm: Algorithm) -> Progress:
    """Load a checkpoint that `check_resumable` has found to be of this run."""
    header, (tensors, _) = read_header(folder), read_tensors(folder.checkpoint, CHECKPOINT)
    if header.sha256 not in (None, digest_of(tensors, header.steps)):
        raise UserError(f"{folder.checkpoint} is damaged: its content has changed since it was written")
    try:
        if header.has_fixed_names:
            algorithm.steps = header.steps
            algorithm.reseed()
            load_earlier_format(algorithm, tensors)
        else:
            algorithm.load_state_dict(unflatten_state(tensors))
    except KeyError as error:
        raise misfit_error(folder, f"it lacks {error}") from None
    except (ValueError, RuntimeError) as error:
        raise misfit_error(folder, error) from None
    if algorithm.steps != header.steps:
        raise UserError(
            f"{type(algorithm).__name__}.load_state_dict should call super().load_state_dict(state)"
        )
    if header.values:
        algorithm.policy.value = algorithm.policy.value.model_copy(update={"kind": header.values})
    # Format 1 does not say what its start took.
    before = (header.before or Provenance()) if config["start_from"] else UNTRAINED
    return Progress(header.seconds, header.cpu_seconds, header.history, before)
