"""Turn a config that starts from other configs into one flat list of stages, as data that is not yet parsed.

A run's config.yaml lists the earlier stages under `start_from`, so their own files are read only once.
"""

import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from dino_envs.common.errors import UserError
from dino_envs.common.schema import Schema, parse
from dino_envs.policies.run_files import CONFIG_FILE
from dino_envs.runs.config import HARDWARE_KEYS, SEED_LIMIT, Seed, default_of
from dino_envs.runs.config_files import find_config, names_a_config, read_config, shipped_configs
from dino_envs.runs.config_paths import located, with_located_paths
from dino_envs.runs.folder import RunFolder
from dino_envs.runs.overrides import Overrides, as_dotted, changed_since, overridden

MAX_STAGES = 5
# Overrides of these reach the earlier stages too, since the stages have to agree on them.
SHARED_KEYS = ("env", "options", "network", *HARDWARE_KEYS)
_KEYS_OF_A_WHOLE_RUN = ("format", "seeds", "grid", "first_stage", "start_from")


@dataclass(frozen=True)
class Draft:
    """One stage, with every override applied. Only the first may have a `start_from`."""

    data: dict[str, Any]
    source: str  # what errors call it
    file: Path | None = None  # if `start_from` named it


class _Seeded(Schema):
    model_config = {"extra": "ignore"}
    seed: Seed = 0


def as_earlier_stages(config: dict[str, Any], next_seed: int, source: str) -> list[dict[str, Any]]:
    """A stage's written-out config and those before it, as the next stage lists them under `start_from`."""
    stage = {key: value for key, value in config.items() if key not in _KEYS_OF_A_WHOLE_RUN}
    # Listed, a seed is what is added to the next stage's, so that one new seed changes every stage.
    stage["seed"] = (parse(_Seeded, config, source, typed=True).seed - next_seed) % SEED_LIMIT
    start = config.get("start_from")
    if isinstance(start, list):
        return [*start, stage]
    if start:
        stage["start_from"] = start
    return [stage]


def stored_config(folder: RunFolder) -> dict[str, Any]:
    """A run's config.yaml. Releases up to 0.2.0 kept each earlier stage only in that stage's own folder."""
    folders, configs = [folder], [read_config(folder.config)]
    while names_a_config(configs[-1].get("start_from")) and folders[-1].first_stage.config.exists():
        folders.append(folders[-1].first_stage)
        configs.append(read_config(folders[-1].config))
    config, source = configs.pop(), str(folders.pop().config)
    while configs:
        later, later_source = configs.pop(), str(folders.pop().config)
        later_seed = parse(_Seeded, later, later_source, typed=True).seed
        config = later | {"start_from": as_earlier_stages(config, later_seed, source), "first_stage": {}}
        source = later_source
    return config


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


def start_name(folder: RunFolder) -> str | None:
    """The config or policy that the folder's run was told to start from."""
    start = read_config(folder.config).get("start_from")
    return start if isinstance(start, str) else folder.read_facts().start_from


def _is_start_of(folder: RunFolder, start: Any, env: Any) -> bool:
    recorded = start_name(folder)
    if not isinstance(start, str) or recorded is None:
        return False
    recorded = located(recorded, folder.path_bases(), env)
    if os.path.normpath(start) == os.path.normpath(recorded):
        return True
    has_gone = not os.path.exists(start) and not os.path.exists(recorded)  # noqa: PTH110  (Path's can raise)
    return has_gone and Path(start).name == Path(recorded).name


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
    return Draft(data | _chosen_hardware(later.data), str(file), file)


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


def flatten(data: dict[str, Any], source: str, overrides: Overrides, read_files: bool = True) -> list[Draft]:
    """The stages of a config in the order of training. `data` already holds the `overrides`."""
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
        changes = shared_overrides(overrides)
        if isinstance(own_changes, dict):  # anything else is refused when it is parsed
            changes |= as_dotted(own_changes)
        earlier = replace(earlier, data=overridden(earlier.data, changes, earlier.source))
        if earlier.data.get("seeds") or earlier.data.get("grid"):
            raise UserError(f"{earlier.source} cannot be a first stage, as it has seeds or a grid of its own")
        without_start = {key: value for key, value in later.data.items() if key != "start_from"}
        drafts[:1] = [earlier, replace(later, data=without_start)]


def stages_for(folder: RunFolder, data: dict[str, Any], source: str, overrides: Overrides) -> list[Draft]:
    """A run that has begun goes on with its stored stages, even if their files have changed or gone."""
    if not folder.config.exists():
        return flatten(data, source, overrides)
    stored = load_config(folder.config)
    start = data.get("start_from")
    if start != stored.get("start_from") and not _is_start_of(folder, start, data.get("env")):
        return flatten(data, source, overrides)

    data = data | {"start_from": stored.get("start_from")}
    if isinstance(data["start_from"], list):
        overrides = changed_since(folder.read_facts().overrides, overrides)  # its stages have the others
        for key in HARDWARE_KEYS:
            if data.get(key, default_of(key)) != stored.get(key, default_of(key)):
                overrides[key] = data.get(key, default_of(key))
    has_trained = any(each.checkpoint.exists() for each in folder.stage_folders(MAX_STAGES))
    return flatten(data, source, overrides, read_files=not has_trained)


def as_one_config(drafts: list[Draft]) -> dict[str, Any]:
    """Undo `flatten`, with every earlier stage listed under `start_from`."""
    *earlier, last = drafts
    if not earlier:
        return last.data
    return last.data | {"start_from": [draft.data for draft in earlier]}
