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
    """The `ValueError` that is raised for bad input, with a message that names the cause.

    The command line prints the message and exits with status 2.
    """


class MissingExtraError(UserError, ImportError):
    """An optional dependency is not installed."""


_LIBRARY_FILE = re.compile(r"dino_envs|site-packages|^<frozen|importlib")
# The modules that each extra installs.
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
    "cuda": ("numba_cuda",),
    "openspiel": ("pyspiel",),
    "jax": ("jax",),
    "minari": ("minari", "h5py"),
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
    """The value's `repr` for a message, cut to `limit` characters."""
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
    """The name among `known` that `value` spells, in any case. `what` names the value in an error."""
    names = list(known)
    if not isinstance(value, str) or value.strip().lower() not in names:
        raise UserError(f"unknown {what} {brief(value)}. {suggestion(value, names)}")
    return value.strip().lower()


def whole_number(what: str, value: Any, low: int, high: int | None = None, why: str = "") -> int:
    """Check that `value` is an int from `low` to `high`. `why` gives the reason for the upper limit."""
    if isinstance(value, bool) or not isinstance(value, numbers.Integral):
        raise UserError(f"{what} must be a whole number, not {brief(value)}")
    if int(value) < low:
        raise UserError(f"{what} must be at least {low}, not {brief(int(value))}")
    if high is not None and int(value) > high:
        reason = f": {why}" if why else ""
        raise UserError(f"{what} must be at most {high:,}, not {brief(int(value))}{reason}")
    return int(value)


def real_number(what: str, value: Any, low: float, high: float = math.inf) -> float:
    """Check that `value` is a finite number from `low` to `high`, and return it as a float."""
    is_number = isinstance(value, numbers.Real) and not isinstance(value, bool)
    if not is_number or not low <= value <= min(high, 1e300):
        limits = f"from {low:g} up" if high == math.inf else f"from {low:g} to {high:g}"
        raise UserError(f"{what} must be a number {limits}, not {brief(value)}")
    return float(value)


def flag(what: str, value: Any) -> bool:
    if not isinstance(value, bool | np.bool_ | numbers.Integral) or value not in (0, 1):
        raise UserError(f"{what} must be True or False, not {brief(value)}")
    return bool(value)


def keywords(what: str, value: Any) -> dict[str, Any]:
    """A copy of a dict by name. None stands for an empty one."""
    if value is None:
        return {}
    if not isinstance(value, Mapping) or not all(isinstance(key, str) for key in value):
        raise UserError(f"{what} must be a dict of values by name, not {brief(value)}")
    return dict(value)


def text(what: str, value: Any) -> str:
    """Check that `value` is a string that is not blank."""
    if not isinstance(value, str) or not value.strip():
        raise UserError(f"{what} must be text, not {brief(value)}")
    return value


def described(error: BaseException) -> str:
    """An error from the user's own code as text. It names the line, since no traceback is shown."""
    frames = traceback.extract_tb(error.__traceback__)
    users_frames = [frame for frame in frames if not _LIBRARY_FILE.search(frame.filename)]
    description = f"{type(error).__name__}: {error}"
    if users_frames:
        innermost = users_frames[-1]
        description += f" ({Path(innermost.filename).name}, line {innermost.lineno})"
    return description
