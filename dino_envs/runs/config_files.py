"""Find a config and read it as plain data, with its paths as seen from the working directory."""

import contextlib
import functools
import hashlib
import os
import warnings
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from dino_envs.agents.name_syntax import split_name, with_each_member
from dino_envs.common.errors import UserError, brief, suggestion
from dino_envs.common.files import PathLike, as_path, read_text
from dino_envs.common.registry import AGENTS, ALGORITHMS, NETWORKS, versioned
from dino_envs.common.shipped import shipped_configs
from dino_envs.common.yaml_input import MAX_BYTES, MAX_DEPTH, parse_yaml
from dino_envs.engine.registry import find_spec
from dino_envs.policies.model import SELF, SNAPSHOTS
from dino_envs.policies.run_files import CONFIG_FILE, find_policy_file
from dino_envs.runs.folder import relative_path
from dino_envs.runs.overrides import named_values


def names_a_config(start_from: Any) -> bool:
    """Whether this value of `start_from` is the name of a config, and not of a policy."""
    if not isinstance(start_from, str):
        return False
    return start_from in shipped_configs() or start_from.lower().endswith((".yaml", ".yml"))


def find_config(name: PathLike) -> Path:
    """A file, a run folder's config, or a shipped config by name."""
    path = as_path(name)
    for candidate in (path, path / CONFIG_FILE):
        if candidate.is_file():
            return candidate
    shipped = shipped_configs()
    short_name = str(name).lower().removesuffix(".yaml")
    if short_name not in shipped:
        offer = suggestion(short_name, shipped)
        raise UserError(f"there is no config file or shipped config {brief(str(name), 200)}. {offer}")
    return shipped[short_name]


# Resuming looks at a stored config several times, and PyYAML is slow. `plain` gives each caller a copy.
_parse_once = functools.lru_cache(maxsize=16)(parse_yaml)


def read_config(file: Path) -> dict[str, Any]:
    data = _parse_once(read_text(file, MAX_BYTES), str(file))
    if not isinstance(data, dict):
        raise UserError(f"{file}: a config holds keys with values, in lines such as algorithm: ppo")
    return plain(data, str(file))


def plain(value: Any, source: str, depth: int = 0) -> Any:
    """Part of a config as a file would hold it: a path as text, and a class by its name."""
    if depth > MAX_DEPTH:
        raise UserError(f"{source}: it is nested more than {MAX_DEPTH} levels deep")
    if isinstance(value, Mapping):
        for key in value:
            if not isinstance(key, str):
                raise UserError(f"{source}: a key should be a name, not {brief(key)}")
        return {key: plain(item, source, depth + 1) for key, item in value.items()}
    if isinstance(value, list | tuple | range):
        return [plain(item, source, depth + 1) for item in value]
    if isinstance(value, np.generic | np.ndarray):
        return plain(value.tolist(), source, depth + 1)
    if isinstance(value, os.PathLike):
        return str(value)
    if isinstance(value, type):
        registry = ALGORITHMS if hasattr(value, "iterate") else NETWORKS
        return registry.name_of(value)
    if value is not None and not isinstance(value, str | int | float):
        raise UserError(f"{source}: a config is saved with its run, so it cannot hold {brief(value)}")
    return value


Rename = Callable[[str], str]


def renamed(value: Any, rename: Rename, key: str = "") -> Any:
    """A copy of a config, or of overrides, with `rename` applied to every opponent and `start_from`."""
    last_key = key.rpartition(".")[2]
    if last_key in ("options", "network"):
        return value
    if isinstance(value, str):
        return with_each_member(value, rename) if last_key in ("opponents", "start_from") else value
    if isinstance(value, list):
        return [renamed(item, rename, key) for item in value]
    if not isinstance(value, dict):
        return value
    if last_key == "opponents":
        return {with_each_member(name, rename): weight for name, weight in value.items()}
    if key == "grid":
        return {axis: _renamed_axis(axis, values, rename) for axis, values in value.items()}
    return {inner: renamed(item, rename, inner) for inner, item in value.items()}


def _renamed_axis(axis: str, values: Any, rename: Rename) -> Any:
    """Rename in a grid's values, but keep their labels as typed, since folders are named after them."""
    if not isinstance(values, list | dict):
        return values
    typed = dict(named_values(axis, values))
    changed = {label: renamed(value, rename, axis) for label, value in typed.items()}
    return values if changed == typed else changed


def names_in(config: dict[str, Any]) -> list[str]:
    """Return every opponent and `start_from` that a config names."""
    names = []

    def note(name: str) -> str:
        names.append(name)
        return name

    renamed(config, note)
    return names


def _path_in(name: str, env: Any) -> str | None:
    """The part of a name that may be a path. What is registered or shipped is never taken for one."""
    try:
        stem = split_name(name)[0]
    except UserError:
        return None
    known = [*AGENTS, versioned(SELF), versioned(SNAPSHOTS)]
    with contextlib.suppress(UserError):
        known += find_spec(env).scripts
    if not stem or versioned(stem) in known or stem in shipped_configs():
        return None
    return stem


def _file_at(path: str) -> Path | None:
    """The config or the policy that is there."""
    try:
        file = find_policy_file(path)
    except UserError:
        return None
    return file.resolve() if file else None


def file_behind(name: str, env: Any) -> Path | None:
    path = _path_in(name, env)
    return _file_at(path) if path else None


def digest_behind(name: str, env: Any) -> str | None:
    """Return the SHA-256 of the file that a name stands for, if there is one."""
    file = file_behind(name, env)
    try:
        return hashlib.sha256(file.read_bytes()).hexdigest() if file else None
    except OSError:
        return None


def located(name: str, folders: Sequence[Path], env: Any) -> str:
    """Return `name` as seen from the working directory if one of `folders` has it, or else unchanged."""
    path = _path_in(name, env)
    if path is None or path.startswith("~") or Path(path).is_absolute():
        return name
    from_here = _file_at(path)
    for folder in folders:
        there = relative_path(os.path.normpath(folder.resolve() / path), Path())
        found = _file_at(there)
        if found is None:
            continue
        if found == from_here:
            return name
        if from_here is not None:
            warnings.warn(
                f"{path} in a config is taken to be {there}, not the one in the working directory, "
                "because paths are relative to the config's file.",
                stacklevel=1,
            )
        return name.replace(path, there, 1)
    return name


def with_located_paths(data: dict[str, Any], folders: Sequence[Path], env: Any) -> dict[str, Any]:
    return renamed(data, lambda name: located(name, folders, env))


def spelt_as_in(stored: dict[str, Any], folders: Sequence[Path], config: dict[str, Any]) -> dict[str, Any]:
    """Spell each path of `config` as `stored` does, so that a run keeps its names wherever it resumes."""
    spellings = {os.path.normpath(located(name, folders, config["env"])): name for name in names_in(stored)}
    return renamed(config, lambda name: spellings.get(os.path.normpath(name), name))
