"""The arguments of a network that has no schema for them, checked against its constructor."""

import inspect
import json
from typing import Any

from dino_envs.common.errors import UserError, brief, suggestion
from dino_envs.common.schema import as_flag, as_number

_OPEN_ENDED = (inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD)


def checked_arguments(network: type, given: dict[str, Any], source: str) -> dict[str, Any]:
    """With the defaults written out, so that a saved policy outlives a change to them."""
    parameters = list(inspect.signature(network).parameters.values())[1:]  # after the game
    named = {each.name: each for each in parameters if each.kind not in _OPEN_ENDED}
    takes_any_key = any(each.kind is each.VAR_KEYWORD for each in parameters)
    for key in given:
        if key not in named and not takes_any_key:
            hint = suggestion(key, ["kind", *named])
            raise UserError(f"{source}: unknown key {brief('network.' + key)}. {hint}")

    arguments = {}
    for key, parameter in named.items():
        if key not in given and parameter.default is parameter.empty:
            raise UserError(f"{source}: the key 'network.{key}' is required.")
        if _is_json(parameter.default):
            arguments[key] = parameter.default
    for key, value in _as_json(given, source).items():
        arguments[key] = _as_meant(value, named[key]) if key in named else value
    return arguments


def _is_json(value: Any) -> bool:
    try:
        return bool(json.loads(json.dumps(value, allow_nan=False)) == value)
    except (TypeError, ValueError):
        return False


def _as_json(given: dict[str, Any], source: str) -> dict[str, Any]:
    """As they will be read back from a file, with NumPy's numbers as Python's."""
    try:
        return json.loads(json.dumps(given, allow_nan=False, default=lambda number: number.tolist()))
    except (TypeError, ValueError, AttributeError):
        raise UserError(
            f"{source}: a network's arguments are saved, so they must be JSON: {brief(given)}"
        ) from None


def _as_meant(value: Any, parameter: inspect.Parameter) -> Any:
    """Read YAML's "3", 1e3 and yes as the type that the parameter's default or annotation shows."""

    def wants(kind: type) -> bool:
        return type(parameter.default) is kind or parameter.annotation in (kind, kind.__name__)

    if wants(bool):
        return as_flag(value)
    if wants(int):
        number = as_number(value)
        return int(number) if isinstance(number, float) and number.is_integer() else number
    if wants(float):
        return as_number(value)
    return value
