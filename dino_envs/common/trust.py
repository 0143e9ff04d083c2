"""Whether a file may make us import the code that it names as module:Name.

A command or public function says so once, from its `allow_imports`. Whatever reads a name from a file then
calls `check_may_import`, and nothing in between has to pass the permission on.
"""

import contextlib
import contextvars
import functools
import inspect
from collections.abc import Callable, Iterator
from typing import Any, TypeVar, cast

from dino_envs.common.errors import UserError, flag
from dino_envs.common.imports import at_hand

Function = TypeVar("Function", bound=Callable[..., Any])

_permission = contextvars.ContextVar("allow_imports", default=False)


def may_import() -> bool:
    """What the call in progress was told."""
    return _permission.get()


@contextlib.contextmanager
def imports_allowed(allow_imports: bool) -> Iterator[None]:
    token = _permission.set(flag("allow_imports", allow_imports))
    try:
        yield
    finally:
        _permission.reset(token)


def decides_trust(function: Function) -> Function:
    """For a public function: its keyword `allow_imports` holds for every file that is read during the call.

    Permission is never inherited, so a user's callback that loads a file has to give its own.
    """
    default = inspect.signature(function).parameters["allow_imports"].default

    @functools.wraps(function)
    def with_permission(*arguments: Any, **named: Any) -> Any:
        with imports_allowed(named.get("allow_imports", default)):
            return function(*arguments, **named)

    return cast(Function, with_permission)


def check_may_import(reference: str) -> None:
    """For a module:Name that was read from a file. What the user has handed over needs no permission."""
    if not may_import() and reference not in at_hand:
        raise UserError(
            f"{reference} would import code. If you trust it, pass --allow-imports, "
            "or allow_imports=True in Python."
        )
