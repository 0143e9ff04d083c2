"""The config reference, from the schemas that check a config."""

import json
import typing
from collections.abc import Iterator
from typing import Any

from docstrings import docstring_of, table
from pydantic import BaseModel

from dino_envs.common.registry import ALGORITHMS, NETWORKS, short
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


def config_page() -> str:
    blocks = [INTRODUCTION, *_section("## General keys", Config, ""), "## Algorithms"]
    for name in filter(ALGORITHMS.is_built_in, ALGORITHMS):
        algorithm = ALGORITHMS[name]
        blocks += _section(f"### `algorithm: {short(name)}`", algorithm.Settings, f"{algorithm.section}.")
    blocks.append("## Networks")
    for name in filter(NETWORKS.is_built_in, NETWORKS):
        blocks += _section(f"### `network.kind: {short(name)}`", NETWORKS[name].Settings, "network.")
    return "\n\n".join(filter(None, blocks)) + "\n"
