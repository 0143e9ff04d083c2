"""The config reference, from the schemas that check a config."""

import json
import typing
from collections.abc import Iterator
from typing import Any

from docstrings import docstring_of, table
from pydantic import BaseModel

from dino_envs.common.registry import ALGORITHMS, GAMES, NETWORKS, short
from dino_envs.runs.config import Config

INTRODUCTION = """# Config reference

These are all the keys of a training config. [Training](training.md#writing-a-config) explains how to
write one. A key with a dot lies in a section: `ppo.epochs` is the key `epochs` under `ppo`."""


def descriptions_of(schema: type[BaseModel]) -> dict[str, str]:
    descriptions: dict[str, str] = {}
    for ancestor in reversed(schema.__mro__):
        if ancestor.__module__.startswith("dino_envs."):
            descriptions |= docstring_of(ancestor).entries("Attributes")
    return descriptions


def _nested_schema(annotation: Any) -> type[BaseModel] | None:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        return annotation
    return next(filter(None, map(_nested_schema, typing.get_args(annotation))), None)


def _shown(value: Any) -> str:
    if value is None or isinstance(value, BaseModel) or value in ({}, [], ()):
        return ""
    return f"`{value if isinstance(value, str) else json.dumps(value)}`"


def _rows(schema: type[BaseModel], prefix: str, defaults: BaseModel | None = None) -> Iterator[list[str]]:
    """A key without a description is a KeyError, so that none is added without one."""
    descriptions = descriptions_of(schema)
    for name, field in schema.model_fields.items():
        default = (
            field.get_default(call_default_factory=True) if defaults is None else getattr(defaults, name)
        )
        is_required = defaults is None and field.is_required()
        yield [f"`{prefix}{name}`", "required" if is_required else _shown(default), descriptions[name]]
        if nested := _nested_schema(field.annotation):
            if isinstance(default, BaseModel):
                yield from _rows(nested, f"{prefix}{name}.", default)
            else:  # a list of sections
                yield from _rows(nested, f"{prefix}{name}[].")


def _section(title: str, schema: type[BaseModel], prefix: str) -> Iterator[str]:
    yield title
    yield docstring_of(schema).text
    yield table(["Key", "Default", "Meaning"], list(_rows(schema, prefix)))


def _defaults_by_game() -> Iterator[str]:
    yield "## Defaults by game"
    yield (
        "These replace the defaults in the other tables, unless the config says `format: 2`. The `network` "
        "is used if the config has none, and the `learning_rate` is PPO's. In a game of your own, "
        "`GameSpec.training_defaults` sets them, and PPO otherwise plays against `self`. In every game, "
        "`sb3` plays against `random`."
    )
    columns = {}
    for env_id in filter(GAMES.is_built_in, GAMES):
        spec = GAMES[env_id]
        keys = {f"options.{key}": value for key, value in spec.tournament_options.items()}
        keys["network"] = spec.training_defaults["network"]
        for key, value in spec.training_defaults["ppo"].items():
            keys[key if key == "learning_rate" else f"ppo.{key}"] = value
        columns[f"`{env_id}`"] = {key: json.dumps(value).replace('"', "") for key, value in keys.items()}
    keys = dict.fromkeys(key for column in columns.values() for key in column)
    rows = [
        [f"`{key}`", *(f"`{each[key]}`" if key in each else "" for each in columns.values())] for key in keys
    ]
    yield table(["Key", *columns], rows)


def config_page() -> str:
    blocks = [INTRODUCTION, *_section("## General keys", Config, ""), *_defaults_by_game(), "## Algorithms"]
    for name in filter(ALGORITHMS.is_built_in, ALGORITHMS):
        algorithm = ALGORITHMS[name]
        blocks += _section(f"### `algorithm: {short(name)}`", algorithm.Settings, f"{algorithm.section}.")
    blocks.append("## Networks")
    for name in filter(NETWORKS.is_built_in, NETWORKS):
        blocks += _section(f"### `network.kind: {short(name)}`", NETWORKS[name].Settings, "network.")
    return "\n\n".join(filter(None, blocks)) + "\n"
