"""A game's options as OpenSpiel's parameters, each of which is a Boolean, a number or a string."""

import json
from collections.abc import Mapping
from typing import Any

from dino_envs.common.errors import UserError, brief
from dino_envs.common.yaml_input import parse_yaml
from dino_envs.engine.game import Game

LARGEST_INTEGER = 2**31 - 1


def _is_plain(value: Any) -> bool:
    return isinstance(value, bool | int | float | str)


def parameters_of(game: Game) -> dict[str, Any]:
    """A list is written as "[1;2;3]", because commas separate the parameters in a game's name."""
    parameters = {}
    for name, value in game.options.items():
        if isinstance(value, int) and abs(value) > LARGEST_INTEGER:
            raise UserError(f"OpenSpiel takes {name} up to {LARGEST_INTEGER:,}, not {brief(value)}")
        parameters[name] = value if _is_plain(value) else json.dumps(value, separators=(";", ":"))
    return parameters


def options_from(parameters: Mapping[str, Any], defaults: Mapping[str, Any]) -> dict[str, Any]:
    options = dict(parameters)
    for name, value in parameters.items():
        if isinstance(value, str) and name in defaults and not _is_plain(defaults[name]):
            options[name] = parse_yaml(f"{name}: {value.replace(';', ', ')}", f"the parameter {name}")[name]
    return options
