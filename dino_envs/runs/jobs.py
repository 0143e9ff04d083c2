"""From the arguments of `train` to a config with its overrides, and the folder to train it in."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from dino_envs.common.errors import UserError
from dino_envs.common.files import PathLike, as_path
from dino_envs.policies.run_files import CONFIG_FILE
from dino_envs.runs.config_files import find_config, names_a_config, plain
from dino_envs.runs.config_paths import with_located_paths
from dino_envs.runs.folder import RunFolder, default_folder
from dino_envs.runs.inputs import warn_of_changed_inputs
from dino_envs.runs.overrides import Overrides, merged, overridden
from dino_envs.runs.stages import load_config, run_folder_of, shared_overrides


@dataclass(frozen=True)
class Job:
    data: dict[str, Any]  # the config, with the overrides in it
    source: str  # what errors call it
    folder: RunFolder
    overrides: Overrides  # all since the run began


def _only_names_its_stages(data: dict[str, Any]) -> bool:
    """As the config of a sweep does if its grid varies them, or if a release up to 0.2.0 wrote it."""
    grid = data.get("grid")
    return names_a_config(data.get("start_from")) or (isinstance(grid, dict) and "start_from" in grid)


def open_job(
    config: PathLike | Mapping[str, Any], out: PathLike | None, given: Overrides, resume: bool
) -> Job:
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
    if folder.holds_a_best_response():
        raise UserError(f"{folder.path} holds a best response: continue it with dino-envs exploit --resume")
    warn_of_changed_inputs(folder if folder.facts.exists() else source_run or folder, data.get("env"))

    earlier = folder.read_facts().overrides
    # A run's own config.yaml holds its earlier overrides already, and may have been edited since.
    if source_run and source_run.path.resolve() == folder.path.resolve():
        to_apply = given
    else:
        to_apply = merged(with_located_paths(earlier, folder.path_bases(), data.get("env")), given)
    if source_run and not folder.config.exists() and _only_names_its_stages(data):
        earlier = shared_overrides(source_run.read_facts().overrides)  # which those stages had too
    if to_apply:
        source += " with its overrides"
    return Job(overridden(data, to_apply, source), source, folder, merged(earlier, given))
