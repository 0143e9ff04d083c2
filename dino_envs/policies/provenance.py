"""How a policy was trained, and what that cost."""

import contextlib
import hashlib
import json
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field

from dino_envs.common.errors import UserError
from dino_envs.common.formats import Format, read_json, write_json
from dino_envs.common.schema import Flag, Schema, Weight, Whole, as_number, parse
from dino_envs.common.yaml_input import read_yaml
from dino_envs.policies.model import POLICY, file_header
from dino_envs.policies.run_files import CONFIG_FILE, KEPT, POLICY_FILE, RUN, RUN_FILE

CLOCK, CLOCK_FILE = Format("clock"), "clock.json"
_TOTALS = (
    "hints",
    "shaping",
    "scripted_opponents",
    "total_steps",
    "total_simulations",
    "cpu_seconds",
    "trained_on",
)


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


class Provenance(Aids):
    """How an agent was trained, and what it costs to train and to run. None stands for what is not known."""

    model_config = {"extra": "ignore"}
    # Totals over its run and all that the run started from, as the aids are.
    total_steps: Annotated[Whole, Field(ge=0)] | None = None
    total_simulations: Annotated[Whole, Field(ge=0)] | None = None  # of its searches in training
    cpu_seconds: Weight | None = None
    trained_on: list[dict[str, Any]] | None = None  # the options of each variant
    # Of its own run. The plan and the recipe are known only for a run's last policy.
    steps: Whole = 0
    planned_steps: Whole | None = None
    recipe: str | None = None  # a digest of the run's config, which the seeds of one method share
    # Of the agent as it plays.
    parameters: Whole | None = None
    features: Flag | None = None  # whether its network is given our hand-made ones
    simulations: Whole | None = None  # for each move

    @classmethod
    def of_facts(cls, facts: dict[str, Any]) -> "Provenance":
        """Read a policy's `facts`. Format 1 gave only the steps of the last stage, and no total."""
        totals = {"total_steps": facts.get("steps")} | {key: facts[key] for key in _TOTALS if key in facts}
        return parse(cls, totals, "the policy's training is damaged")

    def totals(self) -> dict[str, Any]:
        """Return the keys that a policy's `facts` and a checkpoint store."""
        return {key: getattr(self, key) for key in _TOTALS}

    def own_run(self) -> dict[str, Any]:
        """Return the keys that an evaluation stores as its `training`."""
        return {key: getattr(self, key) for key in ("steps", "total_steps", "planned_steps", "recipe")}

    def followed_by(self, later: "Provenance") -> "Provenance":
        """Add up the totals of two stretches of training. A total is known only if both its parts are."""
        totals: dict[str, Any] = {}
        for name, earlier_part in self.totals().items():
            later_part = getattr(later, name)
            if name in Aids.model_fields:
                totals[name] = any_known([earlier_part, later_part])
            elif earlier_part is not None and later_part is not None:
                totals[name] = earlier_part + later_part
        return Provenance(**totals)

    @property
    def cpu_minutes(self) -> float | None:
        return None if self.cpu_seconds is None else round(self.cpu_seconds / 60, 2)

    @property
    def earlier_steps(self) -> int:
        return 0 if self.total_steps is None else self.total_steps - self.steps

    @property
    def is_unfinished(self) -> bool:
        return self.planned_steps is not None and self.steps < self.planned_steps


UNTRAINED = Provenance(
    hints=False,
    shaping=False,
    scripted_opponents=False,
    total_steps=0,
    total_simulations=0,
    cpu_seconds=0.0,
    trained_on=[],
    parameters=0,
    features=False,
    simulations=0,
)


class _Clock(Schema):
    model_config = {"extra": "ignore"}
    cpu_seconds: dict[str, Weight]  # by the digest of a policy's weights


def _read_clock(run: Path) -> dict[str, float]:
    with contextlib.suppress(UserError):
        return parse(_Clock, read_json(run / CLOCK_FILE, CLOCK), "").cpu_seconds
    return {}


def note_time(run: Path, digest: str, cpu_seconds: float) -> None:
    """Record the CPU time of a policy beside it, so that one seed always gives a file of the same bytes."""
    times = _read_clock(run) | {digest: round(cpu_seconds, 2)}
    write_json(run / CLOCK_FILE, CLOCK.stamped(cpu_seconds=times))


def noted_time(policy_file: Path, digest: str) -> dict[str, float]:
    """The policy's `cpu_seconds`, to add to its facts, if the file lies in a run folder that knows them."""
    folder = policy_file.parent
    times = _read_clock(folder.parent if folder.name == KEPT else folder)
    return {"cpu_seconds": times[digest]} if digest in times else {}


# Runs stop at the end of a rollout, so equally long ones differ a little in their steps.
LENGTH_TOLERANCE = 0.1
# The keys of a config in which the seeds of one method may differ.
_NOT_THE_METHOD = {
    "seed", "steps", "evaluation", "keep_every", "checkpoint_seconds", "threads", "device",
    "games_device", "format",
}  # fmt: skip


def are_close(lengths: Sequence[float]) -> bool:
    return max(lengths) - min(lengths) <= LENGTH_TOLERANCE * max(lengths)


def are_equally_long(records: Sequence[Provenance]) -> bool:
    if any(record.planned_steps is None for record in records):
        return are_close([record.earlier_steps + record.steps for record in records])
    own_lengths = {min(record.steps, record.planned_steps or 0) for record in records}
    longest_own = max(own_lengths)
    return len(own_lengths) == 1 and are_close([record.earlier_steps + longest_own for record in records])


def _method_of(stage: dict[str, Any], start_recipe: str | None) -> dict[str, Any]:
    """Return a config without the keys in which the seeds of one method may differ."""
    method = {key: value for key, value in stage.items() if key not in _NOT_THE_METHOD}
    start = stage.get("start_from")
    if isinstance(start, list):
        method["start_from"] = [_method_of(each, start_recipe) for each in start if isinstance(each, dict)]
    elif start and start_recipe:  # each seed may start from its own seed of an earlier method
        method["start_from"] = start_recipe
    return method


def _plan_of(run: Path) -> dict[str, Any]:
    """Return the `planned_steps` and `recipe` of a run, or nothing for any other folder."""
    if not ((run / RUN_FILE).is_file() and (run / CONFIG_FILE).is_file()):
        return {}
    config = read_yaml(run / CONFIG_FILE)
    if not isinstance(config, dict):
        return {}
    method = _method_of(config, read_json(run / RUN_FILE, RUN).get("start_recipe"))
    digest = hashlib.sha256(json.dumps(method, sort_keys=True, default=str).encode())
    return {"planned_steps": as_number(config.get("steps")), "recipe": digest.hexdigest()[:16]}


def start_recipe(policy_file: Path) -> str | None:
    """Name a run's policy by its method and its moment in training, which that method's seeds share."""
    is_kept = policy_file.parent.name == KEPT
    if not (is_kept or policy_file.name == POLICY_FILE):
        return None
    plan = _plan_of(policy_file.parents[1] if is_kept else policy_file.parent)
    return f"{plan['recipe']} {plan['planned_steps']} {policy_file.stem}" if plan else None


def provenance_in(policy_file: Path) -> Provenance | None:
    """Read how a saved policy was trained. Returns None for a file that none of our runs wrote."""
    if policy_file.suffix != ".safetensors":
        return None
    facts = POLICY.opened(file_header(policy_file), policy_file).get("training") or {}
    if facts.get("steps") is None:
        return None
    known = Provenance.of_facts(facts).totals() | {"steps": facts["steps"]}
    plan = _plan_of(policy_file.parent) if policy_file.name == POLICY_FILE else {}
    return parse(Provenance, known | plan, f"the run of {policy_file} is damaged")


_AIDS_OF_PPO = {"hints": False, "shaping": True, "scripted_opponents": True}
_DOMINANCE = {
    "hints": True,
    "shaping": False,
    "scripted_opponents": True,
    "total_steps": 3_000_000,
    "cpu_seconds": 47 * 60.0,
    "parameters": 139_556,
}
_GIGANTOSAURUS = {
    **_AIDS_OF_PPO,
    "total_steps": 120_000_000,
    "cpu_seconds": 29 * 60.0,
    "parameters": 166_574,
    "trained_on": [{"players": 2}, {"players": 3}, {"players": 4}],
}

# What the champions' files, which never change, do not say about their training. It goes by digest, so it
# holds under any name. For each champion and game, the keys are `Model.digest()` of the file for torch,
# and then of its exported twin.
_BY_DIGEST: dict[str, dict[str, Any]] = {
    "69e60c941892f6cc4c5609395ee20aff14bfebd73844b28eb12e92f385762163": _DOMINANCE,
    "d4ec5aecaf51c1bca4ffe35b1f630cd92ad1d81f02c101c5f2861f88b85f08b4": _DOMINANCE,
    "cb33909d7a2c4706b1a0aaacb2f98b2eb6563904bf1a0eb7c6d5702419e28d9d": _GIGANTOSAURUS,
    "10124e9d17dbaabd5605368ab9e096d5e0c572dd89b6ceec95897e567f994253": _GIGANTOSAURUS,
    # champion-v1, whose files lack only the aids.
    "dae57616d4727a0046aadc0b2fb6d9df22f33085cfab90dccf8d943084270ed6": _AIDS_OF_PPO,
    "97f1f1c5b303757d3dbfe79c61b9443bcca24ff1191ca3805e424f357b8c8d28": _AIDS_OF_PPO,
    "aedbdd3079ac6c8c5038af8fb43cb84d634cb03607fe8235451f74ac1b02c44f": _AIDS_OF_PPO,
    "c5778ce94cde86089795486baf123f784fe23ccd2ac282e4a05a8aa8cb78a1c9": _AIDS_OF_PPO,
}


def unstated_facts(digest: str) -> dict[str, Any]:
    """What to add to the `facts` of the policy with this digest. For any but those champions, nothing."""
    return dict(_BY_DIGEST.get(digest, {}))
