"""Whether a config may go on in a folder: only if it is the same run, and if no work would be lost."""

from dataclasses import dataclass, field
from typing import Any

from dino_envs.common.errors import UserError
from dino_envs.engine.game import Game
from dino_envs.policies.header import POLICY
from dino_envs.policies.run_files import CONFIG_FILE, kept_steps
from dino_envs.policies.tensor_files import Tensors, read_tensors
from dino_envs.runs.checkpoints import Header, misfit_error, read_checkpoint
from dino_envs.runs.config import parse_config
from dino_envs.runs.folder import RunFolder
from dino_envs.runs.same_run import MAY_CHANGE, Difference, differences
from dino_envs.runs.stages import stored_config

# The closing tournament follows these, so they still matter when every step is trained.
_CLOSING_KEYS = ("evaluation.opponents", "evaluation.options", "evaluation.final_episodes")


@dataclass(frozen=True)
class Resumption:
    steps: int = 0  # those of the folder's checkpoint
    changes: list[Difference] = field(default_factory=list)  # from the config that trained them


def check_same_run(folder: RunFolder, changes: list[Difference]) -> None:
    for change in changes:
        if not change.may_change:
            raise UserError(
                f"cannot resume {folder.path}: {change} differs from its {CONFIG_FILE}. "
                f"Only these may change: {', '.join(sorted(MAY_CHANGE))}."
            )


def check_resumable(folder: RunFolder, config: dict[str, Any], game: Game, section: str) -> Resumption:
    """`config` is one stage's, written out, and `section` is its algorithm's. An empty folder passes."""
    recorded: dict[str, Any] = {}
    if folder.config.exists():
        stored = parse_config(stored_config(folder), str(folder.config))
        recorded = stored.written_out(stored.stated_network())
    changes = differences(recorded, config)
    check_same_run(folder, changes)
    if not folder.checkpoint.exists():
        _check_nothing_is_trained(folder, changes)
        return Resumption()

    # config.yaml may have been edited, so the checkpoint has the last word on what was trained.
    tensors, header = read_checkpoint(folder)
    changes = differences(recorded | (header.config or {}), config)
    if reason := _why_of_another_run(header, tensors, changes, game, section):
        raise misfit_error(folder, reason)
    _check_policy_is_not_ahead(folder, header.steps)
    for change in changes:
        if reason := _why_too_late(change, header.steps, config["steps"]):
            raise UserError(
                f"cannot resume {folder.path}: it is too late to change {change}, since {reason}."
            )
    return Resumption(header.steps, changes)


def _why_of_another_run(
    header: Header, tensors: Tensors, changes: list[Difference], game: Game, section: str
) -> str | None:
    if header.env != game.id or Game(header.env, **header.options).options != game.options:
        return f"it was trained on {header.env} with {header.options}"
    if header.config is None and header.steps:  # in format 1, only the tensors tell
        has_a_buffer = any(name.startswith("buffer/") for name in tensors)
        made_by = "alphazero" if has_a_buffer else "ppo"
        if made_by != section:
            return f"it was trained with algorithm: {made_by}"
    for change in changes:
        if not change.may_change:
            stage = "it" if change.stage is None else f"its stage {change.stage}"
            return f"{stage} was trained with {change.key}: {change.recorded}"
    return None


def _why_too_late(change: Difference, steps_done: int, steps: int) -> str | None:
    if change.is_hardware:
        return None
    if change.stage is not None:
        return "a later stage has already started from that one. Train a new run instead"
    if change.key == "steps":
        return f"{steps_done:,} are already trained. Give that many or more" if steps < steps_done else None
    if steps_done >= steps and change.key not in _CLOSING_KEYS:
        return f"all its {steps_done:,} steps are trained. Raise 'steps' too, or train a new run"
    return None


def _check_nothing_is_trained(folder: RunFolder, changes: list[Difference]) -> None:
    """Without a checkpoint, training starts at step 0. That is right only for a run that never saved one."""
    has_saved = any(file.exists() for file in (folder.policy, folder.curves, folder.tournament))
    would_keep_others = any(not change.is_hardware for change in changes)
    if has_saved or (would_keep_others and any(step > 0 for step in kept_steps(folder.path))):
        raise UserError(
            f"cannot resume {folder.path}: it has no {folder.checkpoint.name}, and starting again would "
            "replace what it has trained. Put the checkpoint back, or train in another folder, with "
            "start_from if you want to go on from one of its policies."
        )


def _check_policy_is_not_ahead(folder: RunFolder, steps: int) -> None:
    """A policy is saved after its checkpoint, so a later one means that an old checkpoint was put back."""
    try:
        policy_steps = read_tensors(folder.policy, POLICY)[1]["training"]["steps"]
    except (UserError, KeyError, TypeError):
        return  # it is missing or damaged, and the checkpoint will write it anew
    if isinstance(policy_steps, int) and policy_steps > steps:
        raise UserError(
            f"cannot resume {folder.path}: its checkpoint is at step {steps:,}, and going on from there "
            f"would replace its policy of step {policy_steps:,}. Put back the latest checkpoint, or move "
            f"{folder.policy.name} and the kept policies elsewhere."
        )
