"""From a config's name to a finished run folder."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from dino_envs.agents.names import build_agent
from dino_envs.common.errors import UserError, require_extra
from dino_envs.common.terminal import say
from dino_envs.common.yaml_input import read_yaml
from dino_envs.engine.game import Game
from dino_envs.runs.config import Config
from dino_envs.runs.config_files import (
    CONFIG_FILE,
    checked_config,
    evaluation_game,
    evaluation_opponents,
    find_config,
    first_stage,
    opponent_names,
    overridden,
    training_games,
)
from dino_envs.runs.folder import RunFolder, default_folder

# What may differ when a run resumes: nothing that the checkpoint's shapes or the task depend on.
_MAY_CHANGE = {"steps", "learning_rate", "device", "precision", "threads", "checkpoint_seconds", "evaluation"}


def launch(
    config: str | os.PathLike[str],
    out: str | os.PathLike[str] | None = None,
    *,
    steps: int | None = None,
    seed: int | None = None,
    overrides: Mapping[str, Any] | None = None,
    resume: bool = False,
    jobs: int = 1,
    ray: str | None = None,
    allow_imports: bool = False,
    quiet: bool = False,
) -> Path:
    file = find_config(config)
    data, changes = read_yaml(file), dict(overrides or {})
    changes |= {} if steps is None else {"steps": steps}
    changes |= {} if seed is None else {"seed": seed, "seeds": []}
    if out is None and resume and RunFolder(file.parent).facts.exists() and file.name == CONFIG_FILE:
        out = file.parent
    name = file.resolve().parent.name if file.name == CONFIG_FILE else file.stem
    folder = default_folder(name, resume) if out is None else RunFolder(Path(out).expanduser())
    changes = claim_folder(folder, resume) | changes
    source = f"{file} with its overrides" if changes else str(file)
    settings = checked_config(overridden(data, changes, source), source, allow_imports)
    _check_same_run(settings, folder)
    require_extra("train", "Training")
    if settings.is_sweep:
        from dino_envs.runs.sweep import run_sweep

        run_sweep(
            settings, source, folder, changes, jobs=jobs, ray=ray, allow_imports=allow_imports, quiet=quiet
        )
        return folder.path
    if jobs != 1 or ray is not None:
        raise UserError("--jobs and --ray share out the runs of a config that lists seeds or a grid")
    check_runnable(settings, source, allow_imports)
    if not quiet:
        say(f"Training {settings.algorithm} on {settings.env} for {settings.steps:,} steps in {folder.path}")
    train_in(folder, settings, changes, show_progress=not quiet)
    _closing_tournament(settings, folder, quiet)
    return folder.path


def claim_folder(folder: RunFolder, resume: bool) -> dict[str, Any]:
    """Refuse a folder that is in use, unless it is resumed. Return the overrides that it started with."""
    if folder.is_free():
        return {}
    if not resume or not folder.facts.exists():
        mend = "Choose another --out" + (", or continue it with --resume" if folder.facts.exists() else "")
        raise UserError(f"{folder.path} already exists, and is never overwritten. {mend}.")
    return folder.read_facts()["overrides"]


def _check_same_run(config: Config, folder: RunFolder) -> None:
    if not folder.config.exists():
        return
    stored = checked_config(read_yaml(folder.config), str(folder.config), allow_imports=True)
    for key in Config.model_fields.keys() - _MAY_CHANGE:
        if getattr(stored, key) != getattr(config, key):
            raise UserError(
                f"cannot resume {folder.path}: {key!r} differs from its {CONFIG_FILE}. "
                f"Only these may change: {', '.join(sorted(_MAY_CHANGE))}."
            )


def check_runnable(config: Config, source: str, allow_imports: bool) -> None:
    """The checks that need torch, made before any folder is."""
    from dino_envs.algorithms.base import starting_policy
    from dino_envs.policies.devices import find_device

    key = "device"
    try:
        find_device(config.device)
        key = "start_from"
        if stage := first_stage(config, allow_imports):
            check_runnable(stage, str(config.start_from), allow_imports)
        elif config.start_from:
            starting_policy(config, Game(config.env, **config.options))
        for key, names in opponent_names(config).items():
            for game in training_games(config) if key == "ppo.opponents" else [evaluation_game(config)]:
                for name in names:
                    build_agent(name, game, 0)
    except UserError as error:
        raise UserError(f"{source}: {key!r}: {error}") from None


def train_in(folder: RunFolder, config: Config, overrides: dict[str, Any], show_progress: bool) -> None:
    from dino_envs.runs.run import Run

    with folder.locked():
        _check_same_run(config, folder)
        folder.describe(config, Game(config.env, **config.options).options, overrides)
        if not folder.checkpoint.exists() and (stage := first_stage(config, allow_imports=True)):
            train_in(folder.first_stage, stage, {}, show_progress)
            config = config.model_copy(update={"start_from": str(folder.first_stage.path)})
        Run(config, folder).train(show_progress)


def _closing_tournament(config: Config, folder: RunFolder, quiet: bool) -> None:
    from dino_envs.arena.report import print_standings
    from dino_envs.arena.tournament import tournament

    opponents = evaluation_opponents(config)
    if config.evaluation.final_episodes and opponents:
        result = tournament(
            config.env,
            [folder.path, *opponents],
            episodes=config.evaluation.final_episodes,
            options=evaluation_game(config).options,
            out=folder.tournament,
            progress=not quiet,
        )
        if not quiet:
            print_standings(result)
    if not quiet:
        say(f"The policy is in {folder.path}, which works as an agent's name.")
