"""What a policy's training took. Time is kept beside a run's policies, so that their bytes repeat."""

import contextlib
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field

from dino_envs.common.errors import UserError
from dino_envs.common.formats import Format, read_json, write_json
from dino_envs.common.schema import Flag, Schema, Weight, Whole, parse
from dino_envs.policies.locating import KEPT

CLOCK, CLOCK_FILE = Format("clock"), "clock.json"


class Aids(Schema):
    """The help that a policy had in training. None stands for what is not known."""

    hints: Flag | None = None  # its search used the game's hand-made hints and playouts
    shaping: Flag | None = None  # it was paid for more than the outcome
    scripted_opponents: Flag | None = None  # it met ready-made agents, and not only itself and `random`


def any_known(flags: Iterable[bool | None]) -> bool | None:
    """True if any flag is. Otherwise it is known to be False only if all of them are known."""
    found = set(flags)
    if True in found:
        return True
    return None if None in found or not found else False


class Effort(Aids):
    """Of a run and of all that it started from. None stands for what is not known."""

    model_config = {"extra": "ignore"}
    total_steps: Annotated[Whole, Field(ge=0)] | None = None
    cpu_seconds: Weight | None = None
    trained_on: list[dict[str, Any]] | None = None  # the options of each variant

    def __add__(self, later: "Effort") -> "Effort":
        """A total is known only if both its parts are."""
        totals: dict[str, Any] = {}
        for name, earlier_part in self:
            later_part = getattr(later, name)
            if name in Aids.model_fields:
                totals[name] = any_known([earlier_part, later_part])
            elif earlier_part is not None and later_part is not None:
                totals[name] = earlier_part + later_part
        return Effort(**totals)


NO_EFFORT = Effort(
    total_steps=0, cpu_seconds=0.0, trained_on=[], hints=False, shaping=False, scripted_opponents=False
)


def effort_of(facts: dict[str, Any]) -> Effort:
    """From a policy's `facts`. Format 1 gave only the steps of the last stage."""
    return parse(Effort, {"total_steps": facts.get("steps")} | facts, "the policy's training is damaged")


class _Clock(Schema):
    model_config = {"extra": "ignore"}
    cpu_seconds: dict[str, Weight]  # by the digest of a policy's weights


def _read_clock(run: Path) -> dict[str, float]:
    with contextlib.suppress(UserError):
        return parse(_Clock, read_json(run / CLOCK_FILE, CLOCK), "").cpu_seconds
    return {}


def note_time(run: Path, digest: str, cpu_seconds: float) -> None:
    times = _read_clock(run) | {digest: round(cpu_seconds, 2)}
    write_json(run / CLOCK_FILE, CLOCK.stamped(cpu_seconds=times))


def noted_time(policy_file: Path, digest: str) -> dict[str, float]:
    """The policy's `cpu_seconds`, to add to its facts, if the file lies in a run folder that knows them."""
    folder = policy_file.parent
    times = _read_clock(folder.parent if folder.name == KEPT else folder)
    return {"cpu_seconds": times[digest]} if digest in times else {}
