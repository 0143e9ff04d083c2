"""From the arguments of `train` to a config with its overrides, and the folder to train it in."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from dino_envs.common.errors import UserError
from dino_envs.common.files import PathLike, as_path
from dino_envs.policies.run_files import CONFIG_FILE
from dino_envs.runs.config_files import find_config, plain
from dino_envs.runs.config_paths import with_located_paths
from dino_envs.runs.folder import RunFolder, default_folder
from dino_envs.runs.overrides import Overrides, merged, overridden
from dino_envs.runs.resuming import changed_inputs, check_same_start, resumed_config
from dino_envs.runs.stages import load_config, run_folder_of, shared_overrides
from dino_envs.runs.upgrades import holds_a_best_response, only_names_its_stages


@dataclass(frozen=True)
class Job:
    data: dict[str, Any]  # the config, with the overrides in it
    source: str  # what errors call it
    folder: RunFolder
    overrides: Overrides  # all since the run began


def open_job(
    config: PathLike | Mapping[str, Any], out: PathLike | None, given: Overrides, resume: bool
) -> Job:
    """Read a config and claim its folder. A run that has begun goes on with its own config."""
    source_run = None  # the run whose own config.yaml it is
    if isinstance(config, Mapping):
        data, source, name = plain(config, "the config"), "the config", "run"
    else:
        file = find_config(config)
        data, source, source_run = load_config(file), str(file), run_folder_of(file)
        name = file.resolve().parent.name if file.name == CONFIG_FILE else file.stem

    if out is not None:
        folder = RunFolder(as_path(out))
    elif resume and source_run:
        folder = source_run
    else:
        folder = default_folder(name, resume)
    folder.claim(resume)
    if holds_a_best_response(folder):
        raise UserError(f"{folder.path} holds a best response: continue it with dino-envs exploit --resume")
    began = folder if folder.facts.exists() else source_run or folder
    for changed in changed_inputs(began, data.get("env")):
        warnings.warn(f"{changed} has changed since {began.path} began.", stacklevel=1)
    if given:
        source += " with its overrides"

    if folder.config.exists():
        earlier = folder.read_facts().overrides
        if source_run and source_run.path.resolve() == folder.path.resolve():
            stated = {}
        else:  # the config that it began with needs the overrides that it began with
            stated = overridden(
                data, with_located_paths(earlier, folder.path_bases(), data.get("env")), source
            )
        check_same_start(folder, stated, given)
        return Job(resumed_config(folder, stated, given, source), source, folder, merged(earlier, given))

    earlier = {}
    if source_run and only_names_its_stages(data):
        earlier = shared_overrides(source_run.read_facts().overrides)  # which those stages had too
    return Job(overridden(data, given, source), source, folder, merged(earlier, given))
