"""Strict schemas for what people type, with errors that name the key and the mend."""

import numbers
import re
import typing
from collections.abc import Iterator
from typing import Annotated, Any, TypeVar

import numpy as np
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, Strict, ValidationError, ValidationInfo

from dino_envs.common.errors import UserError, brief, suggestion

_TRUTH = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
_NUMBER = re.compile(r"[-+]?([0-9][0-9_]{0,40}(\.[0-9_]*)?|\.[0-9][0-9_]*)(e[-+]?[0-9]+)?", re.IGNORECASE)
_TYPED = "typed by a person"


def as_number(value: Any) -> Any:
    """Text that spells a number as that number, and anything else as it is."""
    if isinstance(value, str) and _NUMBER.fullmatch(value.strip()):
        digits = value.strip().replace("_", "")
        return int(digits) if digits.lstrip("+-").isdecimal() else float(digits)
    return value


def _unquoted(value: Any, info: ValidationInfo) -> Any:
    """A NumPy number as Python's. In what a person typed, a number in quotes counts as a number too."""
    if isinstance(value, np.floating | np.integer):
        return value.item()
    return as_number(value) if info.context == _TYPED else value


def _as_whole(value: Any, info: ValidationInfo) -> Any:
    """A whole number such as 1e6 as an int. Anything else is left for the strict check to refuse."""
    value = _unquoted(value, info)
    if isinstance(value, bool):
        return value
    if isinstance(value, numbers.Integral) or (isinstance(value, float) and value.is_integer()):
        return int(value)
    return value


def listed(value: Any) -> Any:
    """A single value as a list of one, and several, such as what `Path.glob` yields, as a sequence."""
    if isinstance(value, Iterator):
        return list(value)
    return value if isinstance(value, list | tuple) else [value]


def as_flag(value: Any) -> Any:
    """A word such as "yes" as True or False, and anything else as it is."""
    if isinstance(value, str):
        return _TRUTH.get(value.strip().lower(), value)
    return bool(value) if isinstance(value, np.bool_) else value


def _as_word(value: Any) -> Any:
    return value.strip().lower() if isinstance(value, str) else value


# Types for the fields of a schema.
Whole = Annotated[int, Strict(), BeforeValidator(_as_whole)]
Number = Annotated[float, Strict(), Field(allow_inf_nan=False), BeforeValidator(_unquoted)]
Flag = Annotated[bool, Strict(), BeforeValidator(as_flag)]
AnyCase = BeforeValidator(_as_word)
Section = BeforeValidator(lambda value: {} if value is None else value)  # a heading with nothing under it
Count = Annotated[Whole, Field(ge=1, le=10**12)]
Fraction = Annotated[Number, Field(ge=0, le=1)]
Positive = Annotated[Number, Field(gt=0)]
Weight = Annotated[Number, Field(ge=0)]


class Schema(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)


S = TypeVar("S", bound=BaseModel)


def parse(schema: type[S], data: Any, source: str, prefix: str = "", typed: bool = False) -> S:
    """Validate `data`. An error starts with `source` and names each key at fault, after `prefix`.

    In what a person has `typed` into a file, a number may stand in quotes.
    """
    try:
        return schema.model_validate(data, context=_TYPED if typed else None)
    except ValidationError as error:
        # A misspelt key also makes the real one missing, so it goes first.
        problems = sorted(error.errors(), key=lambda problem: problem["type"] != "extra_forbidden")
        sentences = (_describe(schema, problem, prefix) for problem in problems[:5])
        raise UserError(f"{source}: {' '.join(sentences)}") from None


def _describe(schema: type[BaseModel], problem: Any, prefix: str) -> str:
    """One of pydantic's errors as a sentence."""
    path = problem["loc"]
    key = brief(prefix + ".".join(str(part) for part in path), 100)
    given = brief(problem["input"])
    match problem["type"]:
        case "extra_forbidden":
            return f"unknown key {key}. {suggestion(path[-1], _keys_at(schema, path[:-1]))}"
        case "missing":
            return f"the key {key} is required."
        case "value_error":
            reason = str(problem["ctx"]["error"]).rstrip(".")
            return f"{key}: {reason}." if path else f"{reason}."
        case "model_type" | "dict_type":
            return f"{key if path else 'the top level'} should hold keys with values, not {given}."
    return f"{key} {problem['msg'].removeprefix('Input ')}, not {given}."


def _keys_at(schema: type[BaseModel], path: tuple[Any, ...]) -> list[str]:
    """The keys of the section at `path`."""
    for part in path:
        if part not in schema.model_fields:  # the index of a list's item
            continue
        annotation = schema.model_fields[part].annotation
        for candidate in (annotation, *typing.get_args(annotation)):
            if isinstance(candidate, type) and issubclass(candidate, BaseModel):
                schema = candidate
    return [field.alias or name for name, field in schema.model_fields.items()]
