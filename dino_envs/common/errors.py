"""Errors of the user's making, and the checks that raise them."""

import difflib
import importlib.util
import numbers
from collections.abc import Iterable
from typing import Any


class UserError(ValueError):
    """Bad input. The command line prints the message and exits with status 2."""


class MissingExtraError(UserError, ImportError):
    """An optional dependency is not installed."""


_EXTRA_MODULES = {
    "train": ("torch", "stable_baselines3", "sb3_contrib", "safetensors", "tensorboard", "matplotlib"),
    "render": ("pygame", "PIL"),
    "ray": ("ray",),
}


def require_extra(extra: str, purpose: str) -> None:
    for module in _EXTRA_MODULES[extra]:
        if importlib.util.find_spec(module) is None:
            raise MissingExtraError(
                f"{purpose} needs {module}: in the dino-envs folder, run pip install '.[{extra}]'"
            )


def brief(value: object, limit: int = 60) -> str:
    text = repr(value)
    return text if len(text) <= limit else text[: limit - 3] + "..."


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
        raise UserError(f"{what} must be at least {low}, not {value}")
    if high is not None and int(value) > high:
        raise UserError(f"{what} must be at most {high:,}, not {brief(int(value))}{why and ': ' + why}")
    return int(value)
