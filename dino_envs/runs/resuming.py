"""Resume a run from its own config, and refuse whatever would make it another run or lose its work."""

import os
from dataclasses import dataclass, field
from typing import Any

from dino_envs.common.errors import UserError
from dino_envs.engine.game import Game
from dino_envs.policies.model import POLICY, file_header
from dino_envs.policies.run_files import CONFIG_FILE, kept_steps
from dino_envs.runs.checkpoint import Header, misfit_error, read_header
from dino_envs.runs.config import HARDWARE_KEYS, parse_config
from dino_envs.runs.config_files import digest_behind, located, spelt_as_in
from dino_envs.runs.folder import RunFolder
from dino_envs.runs.overrides import Overrides, changed_since, named_values, overridden
from dino_envs.runs.stages import load_config
from dino_envs.runs.upgrades import start_name, stored_config

# What may differ when a run resumes: nothing that the checkpoint's shapes or the task depend on.
MAY_CHANGE = ("steps", "learning_rate", "evaluation", "keep_every", *HARDWARE_KEYS)
_START_KEYS = ("start_from", "first_stage")  # they are read once, when the run begins
_WHOLE_SECTIONS = ("options", "grid")  # a key that is left out of these means something too
# The closing tournament follows these, so they still matter when every step is trained.
_CLOSING_KEYS = ("evaluation.opponents", "evaluation.options", "evaluation.final_episodes")


@dataclass(frozen=True)
class Difference:
    key: str  # dotted
    recorded: Any
    wanted: Any

    @property
    def may_change(self) -> bool:
        return self.key.partition(".")[0] in MAY_CHANGE

    @property
    def is_hardware(self) -> bool:
        return self.key in HARDWARE_KEYS


def differences(recorded: dict[str, Any], wanted: dict[str, Any]) -> list[Difference]:
    """Compare two written-out configs. A key that only one has was added to the schema, or dropped, since."""
    found = []
    for key in [key for key in wanted if key in recorded and key not in ("format", "first_stage")]:
        old, new = recorded[key], wanted[key]
        if isinstance(old, dict) and isinstance(new, dict) and key not in _WHOLE_SECTIONS:
            changed = [name for name in new if name in old and old[name] != new[name]]
            found += [Difference(f"{key}.{name}", old[name], new[name]) for name in changed]
        elif old != new:
            found.append(Difference(key, old, new))
    return found


def resumed_config(
    folder: RunFolder, stated: dict[str, Any], given: Overrides, source: str
) -> dict[str, Any]:
    """Return a run's own config, with the keys that may change taken from `stated` and then from `given`.

    `stated` is another config that the user named. Any other key in which either differs is refused.
    """
    own = load_config(folder.config)
    wanted = dict(own)
    for key, value in stated.items():
        is_section = isinstance(own.get(key), dict) and key not in _WHOLE_SECTIONS
        if is_section and isinstance(value, dict | None):
            wanted[key] = own[key] | (value or {})
        else:
            wanted[key] = value
    wanted = spelt_as_in(own, [], overridden(wanted, given, source))
    for change in differences(_comparable(own, str(folder.config)), _comparable(wanted, source)):
        if not change.may_change:
            raise _differs_error(folder, change.key)

    config = own | {key: wanted[key] for key in MAY_CHANGE if key in wanted}
    if isinstance(stages := own.get("start_from"), list):
        hardware = {key: config[key] for key in HARDWARE_KEYS if config.get(key) != own.get(key)}
        finished = folder.current_stage(len(stages) + 1)
        config["start_from"] = stages[:finished] + [stage | hardware for stage in stages[finished:]]
    return config


def _comparable(config: dict[str, Any], source: str) -> dict[str, Any]:
    """Write a config out without its start. The order of a grid counts, as it numbers the folders."""
    parsed = parse_config({key: value for key, value in config.items() if key not in _START_KEYS}, source)
    written = parsed.written_out(parsed.stated_network())
    grid = [(key, named_values(key, values)) for key, values in written["grid"].items()]
    return {"algorithm": written["algorithm"], **written, "grid": grid}


def check_same_start(folder: RunFolder, stated: dict[str, Any], given: Overrides) -> None:
    """Refuse to resume a run with another start than it began from."""
    for key in changed_since(folder.read_facts().overrides, given):
        if key.partition(".")[0] in _START_KEYS:
            raise _differs_error(folder, key)
    start = given.get("start_from", stated.get("start_from"))
    if isinstance(start, str):
        began_from = located(start_name(folder) or "", folder.path_bases(), stated.get("env"))
        if os.path.normpath(start) != os.path.normpath(began_from):
            raise _differs_error(folder, "start_from")


def _differs_error(folder: RunFolder, key: str) -> UserError:
    return UserError(
        f"cannot resume {folder.path}: {key!r} differs from its {CONFIG_FILE}. "
        f"Only these may change: {', '.join(sorted(MAY_CHANGE))}. "
        f"To go on as it began, use dino-envs train {folder.path} --resume."
    )


def changed_inputs(folder: RunFolder, env: Any) -> list[str]:
    """Return the policies that a run names and that hold something else than when it began."""
    recorded = folder.read_facts().inputs
    now = {name: digest_behind(located(name, folder.path_bases(), env), env) for name in recorded}
    return [name for name in recorded if now[name] not in (None, recorded[name])]


@dataclass(frozen=True)
class Resumption:
    steps: int = 0  # those of the folder's checkpoint
    changes: list[Difference] = field(default_factory=list)  # from the config that trained them


def check_resumable(folder: RunFolder, config: dict[str, Any], game: Game) -> Resumption:
    """Check that what a stage's folder has trained fits its written-out config. An empty folder passes."""
    recorded: dict[str, Any] = {}
    if folder.config.exists():
        recorded = _comparable(stored_config(folder), str(folder.config))
        del recorded["start_from"], recorded["grid"]
    if not folder.checkpoint.exists():
        _check_nothing_is_trained(folder, differences(recorded, config))
        return Resumption()

    # config.yaml may have been edited, so the checkpoint has the last word on what was trained.
    header = read_header(folder)
    changes = differences(recorded | (header.config or {}), config)
    if reason := _why_of_another_run(header, changes, game):
        raise misfit_error(folder, reason)
    _check_policy_is_not_ahead(folder, header.steps)
    for change in changes:
        if reason := _why_too_late(change, header.steps, config["steps"]):
            raise UserError(
                f"cannot resume {folder.path}: it is too late to change {change.key!r}, since {reason}."
            )
    return Resumption(header.steps, changes)


def _why_of_another_run(header: Header, changes: list[Difference], game: Game) -> str | None:
    if header.env != game.id or Game(header.env, **header.options).options != game.options:
        return f"it was trained on {header.env} with {header.options}"
    for change in changes:
        if isinstance(change.recorded, list) and change.key == "start_from":
            return "it started from other stages than 'start_from' lists"
        if not change.may_change:
            return f"it was trained with {change.key}: {change.recorded}"
    return None


def _why_too_late(change: Difference, steps_done: int, steps: int) -> str | None:
    if change.is_hardware:
        return None
    if change.key == "steps":
        return f"{steps_done:,} are already trained. Give that many or more" if steps < steps_done else None
    if steps_done >= steps and change.key not in _CLOSING_KEYS:
        return f"all its {steps_done:,} steps are trained. Raise 'steps' too, or train a new run"
    return None


def _check_nothing_is_trained(folder: RunFolder, changes: list[Difference]) -> None:
    """Refuse to start at step 0 in a folder that has lost its checkpoint but keeps what it trained."""
    has_saved = any(file.exists() for file in (folder.policy, folder.curves, folder.tournament))
    would_keep_others = any(not change.is_hardware for change in changes)
    if has_saved or (would_keep_others and any(step > 0 for step in kept_steps(folder.path))):
        raise UserError(
            f"cannot resume {folder.path}: it has no {folder.checkpoint.name}, and starting again would "
            "replace what it has trained. Put the checkpoint back, or train in another folder, with "
            "start_from if you want to go on from one of its policies."
        )


def _check_policy_is_not_ahead(folder: RunFolder, steps: int) -> None:
    """Refuse an old checkpoint that was put back, which shows in a policy of a later step."""
    try:
        policy_steps = POLICY.opened(file_header(folder.policy), folder.policy)["training"]["steps"]
    except (UserError, KeyError, TypeError):
        return  # it is missing or damaged, and the checkpoint will write it anew
    if isinstance(policy_steps, int) and policy_steps > steps:
        raise UserError(
            f"cannot resume {folder.path}: its checkpoint is at step {steps:,}, and going on from there "
            f"would replace its policy of step {policy_steps:,}. Put back the latest checkpoint, or move "
            f"{folder.policy.name} and the kept policies elsewhere."
        )
