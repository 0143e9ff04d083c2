"""Dotted keys that replace a config's values, and the refusal of those that would have no effect."""

import copy
import json
from collections.abc import Mapping
from typing import Any

from dino_envs.common.errors import UserError, brief

Overrides = dict[str, Any]
METHOD = "method"  # as a key of a grid: each of its values is a set of keys


def overridden(data: dict[str, Any], overrides: Mapping[str, Any], source: str) -> dict[str, Any]:
    """A copy of `data` with dotted keys set, in their order."""
    data = copy.deepcopy(data)
    for key, value in overrides.items():
        *sections, last = key.split(".")
        place = data
        for section in sections:
            if place.get(section) is None:
                place[section] = {}
            elif section == "network" and isinstance(place[section], str):
                place[section] = {"kind": place[section]}
            place = place[section]
            if not isinstance(place, dict):
                raise UserError(
                    f"{source}: cannot set {brief(key)}, because {brief(section)} is not a section"
                )
        place[last] = copy.deepcopy(value)
    return data


def as_dotted(section: Mapping[str, Any], prefix: str = "") -> Overrides:
    """Nested keys as overrides, which leave the other keys of their sections alone."""
    flat: Overrides = {}
    for key, value in section.items():
        is_one_value = key.rpartition(".")[2] == "opponents"  # a mix is replaced as a whole
        if isinstance(value, dict) and value and not is_one_value:
            flat |= as_dotted(value, f"{prefix}{key}.")
        else:
            flat[prefix + key] = value
    return flat


def merged(earlier: Overrides, later: Overrides) -> Overrides:
    """Join overrides with the later ones last, so that a new section replaces an old key in it."""
    return {key: value for key, value in earlier.items() if key not in later} | later


def with_arguments(overrides: Overrides, arguments: Overrides) -> Overrides:
    """Add the keys that have arguments of their own, such as --steps. None stands for one left out."""
    given = {key: value for key, value in arguments.items() if value is not None}
    for key, value in given.items():
        if key in overrides and overrides[key] != value:
            raise UserError(
                f"{key} is given twice, as {brief(value)} and as {brief(overrides[key])}. Keep one."
            )
    return overrides | given


def changed_since(earlier: Overrides, overrides: Overrides) -> Overrides:
    return {key: value for key, value in overrides.items() if key not in earlier or earlier[key] != value}


def named_values(key: str, values: list[Any] | dict[str, Any]) -> list[tuple[str, Any]]:
    """The values of one key of a grid, each with its label."""
    if isinstance(values, dict):
        return list(values.items())
    return [(f"{key}={json.dumps(value)}", value) for value in values]


def keys_set_by(key: str, value: Any) -> Overrides:
    """Return the overrides that one value of a grid's key stands for."""
    return as_dotted(value) if key == METHOD else {key: value}


def varied_keys(grid: Mapping[str, Any]) -> list[str]:
    """Return the dotted keys that any point of a grid sets."""
    keys = [key for key in grid if key != METHOD]
    for method in grid.get(METHOD, {}).values():
        keys += [key for key in as_dotted(method) if key not in keys]
    return keys


def _is_within(key: str, section: str) -> bool:
    return key == section or key.startswith(f"{section}.")


def check_order(overrides: Overrides, source: str) -> None:
    """Refuse a key that a later one replaces, along with its whole section."""
    keys = list(overrides)
    for index, key in enumerate(keys):
        for later in keys[index + 1 :]:
            if _is_within(key, later):
                raise UserError(
                    f"{source}: {brief(key)} would have no effect, because {brief(later)} then replaces its "
                    f"whole section. Give {brief(later)} first."
                )


def check_not_swept(overrides: Overrides, grid: Mapping[str, Any], has_seeds: bool, source: str) -> None:
    """Refuse a key to which every run of a sweep gives a value of its own."""
    if has_seeds and "seed" in overrides:
        raise UserError(
            f"{source}: the override 'seed' would have no effect, because 'seeds' gives each run its own. "
            "For one run, use --seed."
        )
    for key in [*overrides, *as_dotted(overrides)]:
        for axis in varied_keys(grid):
            if _is_within(key, axis):
                raise UserError(
                    f"{source}: the override {brief(key)} would have no effect, because 'grid' sets "
                    f"{brief(axis)} in every run. Change 'grid' instead."
                )


def check_not_shadowed_by_variants(overrides: Overrides, config: dict[str, Any], source: str) -> None:
    """Refuse an option, or opponents, that every variant replaces. `config` is written out."""
    earlier_stages = config["start_from"] if isinstance(config["start_from"], list) else []
    for key in as_dotted(overrides):
        parts = key.split(".")
        stages = [*earlier_stages, config]
        while parts[0] == "first_stage" and len(parts) > 1 and len(stages) > 1:
            parts.pop(0)
            stages.pop()
        if len(parts) > 1 and (mend := _mend_if_shadowed(stages[-1], parts[0], parts[1])):
            raise UserError(
                f"{source}: the override {brief(key)} would have no effect on training, because each of "
                f"'variants' has a value of its own. {mend}"
            )


def _mend_if_shadowed(stage: dict[str, Any], section: str, name: str) -> str | None:
    variants = stage["variants"]
    if not variants:
        return None
    if section == "options" and all(name in variant["options"] for variant in variants):
        values = [variant["options"][name] for variant in variants]
        if any(value != stage["options"].get(name) for value in values):
            return f"Change 'variants', or for evaluation alone set evaluation.options.{name}."
    is_training_mix = name == "opponents" and section != "evaluation"
    if is_training_mix and all(variant["opponents"] for variant in variants):
        return "Change 'variants' instead."
    return None
