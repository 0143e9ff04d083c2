"""How a saved policy was trained: how far, of how far was planned, and by which config."""

import hashlib
import json
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from dino_envs.common.errors import UserError
from dino_envs.common.schema import Schema, Whole, as_number, parse
from dino_envs.common.yaml_input import read_yaml
from dino_envs.policies.effort import effort_of
from dino_envs.policies.header import HEADER_KEY, POLICY
from dino_envs.policies.locating import POLICY_FILE

# Runs stop at the end of a rollout, so equally long ones differ a little in their steps.
LENGTH_TOLERANCE = 0.1
# The keys of a config in which the seeds of one method may differ.
_NOT_THE_METHOD = {
    "seed", "steps", "evaluation", "keep_every", "checkpoint_seconds", "threads", "device",
    "games_device", "format",
}  # fmt: skip


class TrainingRecord(Schema):
    """None stands for what is not known."""

    steps: Whole  # in its own run
    total_steps: Whole | None  # with those of the policy that the run started from
    planned_steps: Whole | None = None  # known for a run's last policy only, as is the recipe
    recipe: str | None = None  # a digest of the run's config, which the seeds of one method share

    @property
    def earlier_steps(self) -> int:
        return 0 if self.total_steps is None else self.total_steps - self.steps

    @property
    def is_unfinished(self) -> bool:
        return self.planned_steps is not None and self.steps < self.planned_steps


def are_close(lengths: Sequence[float]) -> bool:
    return max(lengths) - min(lengths) <= LENGTH_TOLERANCE * max(lengths)


def are_equally_long(records: Sequence[TrainingRecord]) -> bool:
    if any(record.planned_steps is None for record in records):
        return are_close([record.earlier_steps + record.steps for record in records])
    own_lengths = {min(record.steps, record.planned_steps or 0) for record in records}
    longest_own = max(own_lengths)
    return len(own_lengths) == 1 and are_close([record.earlier_steps + longest_own for record in records])


def file_header(path: Path) -> dict[str, Any]:
    """The JSON in one of our safetensors files, read without its tensors. It is empty for another's file."""
    import safetensors

    try:
        with safetensors.safe_open(path, "np") as file:
            header = json.loads((file.metadata() or {}).get(HEADER_KEY, "{}"))
    except (safetensors.SafetensorError, OSError, ValueError) as error:
        raise UserError(f"{path} is damaged: {error}") from None
    return header if isinstance(header, dict) else {}


def _method_of(config: Any) -> Any:
    """A config without the keys in which seeds may differ, in any of its stages."""
    if isinstance(config, dict):
        method = {str(key): _method_of(value) for key, value in config.items() if key not in _NOT_THE_METHOD}
        if isinstance(method.get("start_from"), str):
            # Each seed may start from its own numbered run. A version, as in champion-v1, still counts.
            method["start_from"] = re.sub(r"(?<!-v)\d+", "", method["start_from"])
        return method
    if isinstance(config, list):
        return [_method_of(item) for item in config]
    return config


def _plan_beside(policy_file: Path) -> dict[str, Any]:
    """What the config of the run says, if this is a run's last policy."""
    config_file = policy_file.with_name("config.yaml")
    is_in_a_run = policy_file.with_name("run.json").is_file() and config_file.is_file()
    if policy_file.name != POLICY_FILE or not is_in_a_run:
        return {}
    config = read_yaml(config_file)
    if not isinstance(config, dict):
        return {}
    method = json.dumps(_method_of(config), sort_keys=True, default=str)
    return {
        "planned_steps": as_number(config.get("steps")),
        "recipe": hashlib.sha256(method.encode()).hexdigest()[:16],
    }


def training_record(policy_file: Path) -> TrainingRecord | None:
    """None for a file that none of our runs wrote."""
    if policy_file.suffix != ".safetensors":
        return None
    facts = POLICY.opened(file_header(policy_file), policy_file).get("training") or {}
    if facts.get("steps") is None:
        return None
    known = {"steps": facts["steps"], "total_steps": effort_of(facts).total_steps}
    return parse(TrainingRecord, known | _plan_beside(policy_file), f"the run of {policy_file} is damaged")
