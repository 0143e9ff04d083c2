"""The one comparison of two configs, which decides whether they are of the same run."""

from dataclasses import dataclass, replace
from typing import Any

from dino_envs.runs.config import HARDWARE_KEYS
from dino_envs.runs.config_files import names_a_config

# What may differ when a run resumes: nothing that the checkpoint's shapes or the task depend on.
MAY_CHANGE = ("steps", "learning_rate", "evaluation", "keep_every", *HARDWARE_KEYS)
_NOT_COMPARED = ("format", "first_stage")  # what `first_stage` does shows in the stages themselves
_COMPARED_WHOLE = ("options", "grid")  # a key that is left out of these means something too


@dataclass(frozen=True)
class Difference:
    key: str  # dotted
    recorded: Any
    wanted: Any
    stage: int | None = None  # counted from 1, if it lies in an earlier stage

    @property
    def section(self) -> str:
        return self.key.partition(".")[0]

    @property
    def may_change(self) -> bool:
        return self.section in MAY_CHANGE

    @property
    def is_hardware(self) -> bool:
        return self.section in HARDWARE_KEYS

    def __str__(self) -> str:
        return repr(self.key) if self.stage is None else f"{self.key!r} of stage {self.stage}"


def differences(recorded: dict[str, Any], wanted: dict[str, Any]) -> list[Difference]:
    """Between two written-out configs. A key that only one has was added to the schema, or dropped, since."""
    found = []
    for key, new in wanted.items():
        if key in _NOT_COMPARED or key not in recorded:
            continue
        old = recorded[key]
        if key == "start_from":
            found += _differences_of_starts(old, new)
        elif isinstance(old, dict) and isinstance(new, dict) and key not in _COMPARED_WHOLE:
            for name in new:
                if name in old and old[name] != new[name]:
                    found.append(Difference(f"{key}.{name}", old[name], new[name]))
        elif old != new:
            found.append(Difference(key, old, new))
    return found


def _differences_of_starts(recorded: Any, wanted: Any) -> list[Difference]:
    if isinstance(wanted, list) and names_a_config(recorded):
        return []  # releases up to 0.2.0 recorded only the name
    if not (_are_stages(recorded) and _are_stages(wanted) and len(recorded) == len(wanted)):
        return [] if recorded == wanted else [Difference("start_from", recorded, wanted)]
    found = []
    for number, (old, new) in enumerate(zip(recorded, wanted), start=1):
        no_start = {"start_from": None}  # a listed stage leaves the key out
        found += [replace(each, stage=number) for each in differences(no_start | old, no_start | new)]
    return found


def _are_stages(start: Any) -> bool:
    return isinstance(start, list) and all(isinstance(stage, dict) for stage in start)
