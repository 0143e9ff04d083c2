"""Errors of the user's making, and the checks that raise them."""

import difflib
import importlib.util
import math
import numbers
import re
import traceback
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np


class UserError(ValueError):
    """Bad input. The command line prints the message and exits with status 2."""


class MissingExtraError(UserError, ImportError):
    """An optional dependency is not installed."""


_EXTRAS = {
    "train": (
        "torch",
        "stable_baselines3",
        "sb3_contrib",
        "safetensors",
        "tensorboard",
        "onnx",
        "onnxscript",
    ),
    "render": ("pygame", "PIL", "matplotlib"),
    "ray": ("ray",),
}


def is_installed(module: str) -> bool:
    return importlib.util.find_spec(module) is not None


def require(purpose: str, *modules: str) -> None:
    """Check for the optional modules that one job needs."""
    for module in modules:
        if not is_installed(module):
            extra = next(extra for extra, included in _EXTRAS.items() if module in included)
            raise MissingExtraError(
                f"{purpose} needs {module}: in the dino-envs folder, run pip install '.[{extra}]'"
            )


def brief(value: object, limit: int = 60) -> str:
    if isinstance(value, int) and value.bit_length() > 1000:  # Python refuses to write out a huge one
        return "a number of hundreds of digits"
    shown = repr(value)
    return shown if len(shown) <= limit else shown[: limit - 3] + "..."


def suggestion(name: object, known: Iterable[str]) -> str:
    """A sentence that offers the nearest valid name, and lists them all."""
    names = list(known)
    nearest = difflib.get_close_matches(str(name)[:100].lower(), names, n=1, cutoff=0.5)
    guess = f"Did you mean {nearest[0]!r}? " if nearest else ""
    return f"{guess}Choose from: {', '.join(names)}."


def one_of(what: str, value: Any, known: Iterable[str]) -> str:
    names = list(known)
    if not isinstance(value, str) or value.strip().lower() not in names:
        raise UserError(f"unknown {what} {brief(value)}. {suggestion(value, names)}")
    return value.strip().lower()


def whole_number(what: str, value: Any, low: int, high: int | None = None, why: str = "") -> int:
    if isinstance(value, bool) or not isinstance(value, numbers.Integral):
        raise UserError(f"{what} must be a whole number, not {brief(value)}")
    if int(value) < low:
        raise UserError(f"{what} must be at least {low}, not {brief(int(value))}")
    if high is not None and int(value) > high:
        raise UserError(f"{what} must be at most {high:,}, not {brief(int(value))}{why and ': ' + why}")
    return int(value)


def real_number(what: str, value: Any, low: float, high: float = math.inf) -> float:
    is_number = isinstance(value, numbers.Real) and not isinstance(value, bool)
    if not is_number or not low <= value <= min(high, 1e300):
        limits = f"from {low:g} " + ("up" if high == math.inf else f"to {high:g}")
        raise UserError(f"{what} must be a number {limits}, not {brief(value)}")
    return float(value)


def flag(what: str, value: Any) -> bool:
    if not isinstance(value, bool | np.bool_ | numbers.Integral) or value not in (0, 1):
        raise UserError(f"{what} must be True or False, not {brief(value)}")
    return bool(value)


def keywords(what: str, value: Any) -> dict[str, Any]:
    """A copy of a dict by name. None stands for an empty one."""
    if value is not None and not (isinstance(value, Mapping) and all(isinstance(key, str) for key in value)):
        raise UserError(f"{what} must be a dict of values by name, not {brief(value)}")
    return dict(value or {})


def text(what: str, value: Any) -> str:
    if not isinstance(value, str) or not value.strip():
        raise UserError(f"{what} must be text, not {brief(value)}")
    return value


def described(error: BaseException) -> str:
    """An error of the user's own code, with the place in it, since no traceback is shown."""
    frames = traceback.extract_tb(error.__traceback__)
    theirs = [
        each for each in frames if not re.search(r"dino_envs|site-packages|^<frozen|importlib", each.filename)
    ]
    place = f" ({Path(theirs[-1].filename).name}, line {theirs[-1].lineno})" if theirs else ""
    return f"{type(error).__name__}: {error}{place}"
