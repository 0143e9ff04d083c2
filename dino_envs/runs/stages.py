"""Turn a config that starts from other configs into one flat list of stages, as data that is not yet parsed.

A run's config.yaml lists the earlier stages under `start_from`, so their own files are read only once.
"""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from dino_envs.common.errors import UserError
from dino_envs.common.shipped import shipped_configs
from dino_envs.policies.run_files import CONFIG_FILE
from dino_envs.runs.config import HARDWARE_KEYS, default_of, with_versions
from dino_envs.runs.config_files import (
    find_config,
    names_a_config,
    read_config,
    with_located_paths,
)
from dino_envs.runs.folder import RunFolder
from dino_envs.runs.overrides import Overrides, as_dotted, overridden
from dino_envs.runs.upgrades import stored_config

MAX_STAGES = 5
# Overrides of these reach the earlier stages too, since the stages have to agree on them.
SHARED_KEYS = ("env", "options", "network", *HARDWARE_KEYS)


@dataclass(frozen=True)
class Draft:
    """One stage, with every override applied. Only the first may have a `start_from`."""

    data: dict[str, Any]
    source: str  # what errors call it


def run_folder_of(file: Path) -> RunFolder | None:
    """The run whose own config this is, if any."""
    folder = RunFolder(file.parent)
    return folder if file.name == CONFIG_FILE and folder.facts.exists() else None


def load_config(file: Path) -> dict[str, Any]:
    """A config as data, with paths that work from the working directory."""
    if folder := run_folder_of(file):
        data, bases = stored_config(folder), folder.path_bases()
    else:
        data, bases = read_config(file), [file.parent]
    return with_located_paths(data, bases, data.get("env"))


def shared_overrides(overrides: Overrides) -> Overrides:
    return {key: value for key, value in overrides.items() if key.partition(".")[0] in SHARED_KEYS}


def _chosen_hardware(data: dict[str, Any]) -> Overrides:
    return {key: data[key] for key in HARDWARE_KEYS if data.get(key) not in (None, default_of(key))}


def _named_stage(later: Draft) -> Draft:
    name = later.data["start_from"]
    try:
        file = shipped_configs().get(name) or find_config(name)
        data = load_config(file)
    except UserError as error:
        raise UserError(f"{later.source}: 'start_from': {error}") from None
    return Draft(data | _chosen_hardware(later.data), str(file))


def _listed_stage(later: Draft, config_source: str) -> Draft:
    """The last in the list. It starts from the rest of the list, and keeps the hardware that it states."""
    *before, data = later.data["start_from"]
    source = f"{config_source}, in stage {len(before) + 1} of 'start_from'"
    if not isinstance(data, dict):
        raise UserError(f"{source}: a listed stage holds the keys of a config")
    if before and data.get("start_from"):
        raise UserError(f"{source}: it starts from the stage before it, so leave out its own 'start_from'")
    data = data | {key: value for key, value in _chosen_hardware(later.data).items() if data.get(key) is None}
    if before:
        data["start_from"] = before
    return Draft(data, source)


def flatten(data: dict[str, Any], source: str, overrides: Overrides, folder: RunFolder) -> list[Draft]:
    """Return the stages of a config in the order of training. `data` already holds the `overrides`."""
    if folder.config.exists() and isinstance(data.get("start_from"), list):
        overrides = {}  # the stages that a run has listed hold them too
    # A run of 0.2.0 only names its stages. Once it has trained, those that it lacks are finished.
    read_files = not any(each.checkpoint.exists() for each in folder.stage_folders(MAX_STAGES))
    drafts = [Draft(data, source)]
    while True:
        later = drafts[0]
        start, own_changes = later.data.get("start_from"), later.data.get("first_stage")
        if isinstance(start, list) and start:
            earlier = _listed_stage(later, source)
        elif read_files and names_a_config(start):
            earlier = _named_stage(later)
            source = earlier.source
        elif own_changes and not names_a_config(start):
            raise UserError(f"{later.source}: 'first_stage' has no effect unless 'start_from' names a config")
        else:
            return drafts

        if len(drafts) == MAX_STAGES:
            raise UserError(
                f"{earlier.source} makes more than {MAX_STAGES} stages. Does a config start from itself?"
            )
        if "format" in later.data:
            earlier = replace(earlier, data={"format": later.data["format"]} | earlier.data)
        changes = shared_overrides(overrides)
        if isinstance(own_changes, dict):  # anything else is refused when it is parsed
            changes |= as_dotted(own_changes)
        earlier = replace(earlier, data=overridden(earlier.data, changes, earlier.source))
        if earlier.data.get("seeds") or earlier.data.get("grid"):
            raise UserError(f"{earlier.source} cannot be a first stage, as it has seeds or a grid of its own")
        without_start = {key: value for key, value in later.data.items() if key != "start_from"}
        drafts[:1] = [earlier, replace(later, data=without_start)]


def as_one_config(drafts: list[Draft]) -> dict[str, Any]:
    """Undo `flatten`, with every earlier stage listed under `start_from`."""
    *earlier, last = drafts
    if not earlier:
        return with_versions(last.data)
    return with_versions(last.data) | {"start_from": [with_versions(draft.data) for draft in earlier]}
