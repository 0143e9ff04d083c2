"""Find a config and read it, as plain data."""

import functools
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from dino_envs.common.errors import UserError, brief, suggestion
from dino_envs.common.files import PathLike, as_path, read_text
from dino_envs.common.registry import ALGORITHMS, NETWORKS
from dino_envs.common.yaml_input import MAX_BYTES, MAX_DEPTH, parse_yaml
from dino_envs.policies.run_files import CONFIG_FILE


def shipped_configs() -> dict[str, Path]:
    package = Path(__file__).parents[1]
    folder = package / "configs"
    if not folder.is_dir():  # in a clone they lie beside the package
        folder = package.parent / "configs"
    return {path.stem: path for path in sorted(folder.glob("*.yaml"))}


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
        raise UserError(
            f"{file}: a config holds keys with values, starting with a line like env: dominance-v0"
        )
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
