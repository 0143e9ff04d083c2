"""All that a run needs in order to go on, in one file that is checked before it is trusted."""

from dataclasses import dataclass, field
from typing import Annotated, Any, Literal

from pydantic import Field

from dino_envs.algorithms.base import Algorithm
from dino_envs.common.errors import UserError
from dino_envs.common.formats import Content, Format
from dino_envs.common.schema import Schema, Weight, Whole, parse
from dino_envs.engine.game import Game
from dino_envs.policies.effort import NO_EFFORT, Effort
from dino_envs.policies.tensor_files import Tensors, digest_of, read_tensors, write_tensors
from dino_envs.runs.metrics import Row
from dino_envs.runs.plan import Plan


def _from_format_1(old: Content) -> Content:
    """It kept neither its games in progress, nor its config, nor a digest."""
    return old | {"task": None, "sha256": None, "cpu_seconds": old["seconds"], "values": old.get("values")}


CHECKPOINT = Format("checkpoint", upgrades=(_from_format_1,))


class _Header(Schema):
    model_config = {"extra": "ignore"}
    env: str
    options: dict[str, Any]
    task: dict[str, Any] | None
    sha256: str | None
    steps: Annotated[Whole, Field(ge=0, lt=2**62)]
    seconds: Weight
    cpu_seconds: Weight
    values: Literal["return", "shares"] | None
    history: list[dict[str, int | float]]
    before: Effort | None = None


@dataclass
class Progress:
    seconds: float = 0.0
    cpu_seconds: float = 0.0
    history: list[Row] = field(default_factory=list)
    before: Effort = NO_EFFORT  # of the policy that the run started from


def save_checkpoint(plan: Plan, algorithm: Algorithm, progress: Progress) -> None:
    tensors, game = algorithm.tensors(), plan.setup.game
    header = CHECKPOINT.stamped(
        env=game.id,
        options=game.options,
        task=plan.task,
        sha256=digest_of(tensors, algorithm.steps),
        steps=algorithm.steps,
        values=algorithm.policy.value.kind,
        **vars(progress) | {"before": progress.before.model_dump()},
    )
    write_tensors(plan.folder.checkpoint, tensors, header)


def _differs(saved: Any, wanted: Any) -> bool:
    """A key that only one of them has was added or dropped since, along with its default."""
    if isinstance(saved, dict) and isinstance(wanted, dict):
        return any(_differs(saved[key], wanted[key]) for key in saved.keys() & wanted.keys())
    return bool(saved != wanted)


def _misfit(header: _Header, tensors: Tensors, plan: Plan) -> str | None:
    game = plan.setup.game
    if header.env != game.id or Game(header.env, **header.options).options != game.options:
        return f"it is of {header.env} with {header.options}"
    if header.task is None:
        is_alphazero = any(name.startswith("buffer/") for name in tensors)
        made_by = "alphazero" if is_alphazero else "ppo"
        return (
            None
            if plan.algorithm.section == made_by or not header.steps
            else f"it is of algorithm: {made_by}"
        )
    for key, wanted in plan.task.items():
        saved = header.task.get(key, wanted)
        is_other_mix = (
            isinstance(wanted, dict)
            and isinstance(saved, dict)
            and saved.get("opponents") != wanted.get("opponents")
        )
        if _differs(saved, wanted) or is_other_mix:
            return f"it was trained with {key}: {saved}"
    return None


def restore_checkpoint(plan: Plan, algorithm: Algorithm) -> Progress:
    path = plan.folder.checkpoint
    tensors, content = read_tensors(path, CHECKPOINT)
    header = parse(_Header, content, f"{path} is damaged")
    if header.sha256 not in (None, digest_of(tensors, header.steps)) or any(
        "steps" not in row for row in header.history
    ):
        raise UserError(f"{path} is damaged: it is not as it was written")
    try:
        if misfit := _misfit(header, tensors, plan):
            raise ValueError(misfit)
        algorithm.steps = header.steps
        algorithm.reseed()
        algorithm.restore(tensors)
    except (ValueError, KeyError, RuntimeError) as error:
        reason = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise UserError(
            f"{path} does not fit {plan.folder.config}: {reason}. Put back the checkpoint that belongs there."
        ) from None
    if header.values:
        algorithm.policy.value = algorithm.policy.value.model_copy(update={"kind": header.values})
    before = header.before or (Effort() if plan.config["start_from"] else NO_EFFORT)
    return Progress(header.seconds, header.cpu_seconds, header.history, before)
