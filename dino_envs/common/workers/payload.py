"""What a worker is sent: its work, and the user's parts that no import there would find."""

import contextlib
import functools
from collections.abc import Callable, Generator, Iterator
from typing import Any

import cloudpickle

from dino_envs.common import imports
from dino_envs.common.errors import UserError
from dino_envs.common.imports import imports_allowed, may_import
from dino_envs.common.registry import REGISTRIES, refuse

Work = Callable[[Any], Any]
Finished = Generator[tuple[int, Any], None, None]


def _loaded(blob: bytes) -> Any:
    try:
        return cloudpickle.loads(blob)
    except ImportError as error:
        raise UserError(f"a worker cannot import {error.name}: install it where the workers run") from None


def _loader(name: str, part: Any) -> Callable[[], Any]:
    """A part is unpacked only if it is used, so one that cannot travel harms no other work."""
    try:
        return functools.partial(_loaded, cloudpickle.dumps(part))
    except Exception as error:
        return functools.partial(
            refuse, f"{name} cannot be sent to other processes ({error}). Use one job (--jobs 1)."
        )


def pickled(value: Any) -> bytes:
    try:
        return cloudpickle.dumps(value)
    except Exception as error:
        raise UserError(
            f"an agent or a callback cannot be sent to other processes ({error}). "
            "Use one job, or name the agent as package.module:factory."
        ) from error


def _loaders(parts: dict[str, Any]) -> dict[str, Callable[[], Any]]:
    return {name: _loader(name, part) for name, part in parts.items()}


def packed(work: Work) -> bytes:
    """The work, with all that the user has registered or handed over, and the permission to import."""
    registered = [_loaders(registry.registered) for registry in REGISTRIES]
    return cloudpickle.dumps((registered, _loaders(imports.known_objects), may_import(), pickled(work)))


@functools.lru_cache(maxsize=1)
def _unpacked(payload: bytes) -> tuple[Work, bool]:
    """The work, and whether its sender was allowed imports."""
    registered, known_objects, allow_imports, blob = cloudpickle.loads(payload)
    for registry, loaders in zip(REGISTRIES, registered):
        for name, loader in loaders.items():
            registry.add(name, loader)
    for reference, loader in known_objects.items():
        with contextlib.suppress(UserError):  # if it is needed, importing it will say what is missing
            imports.known_objects[reference] = loader()
    return _loaded(blob), allow_imports


@contextlib.contextmanager
def opened(payload: bytes, task: bytes) -> Iterator[Any]:
    """Yields the result of the work on `task`. A generator has to be used up inside the block."""
    work, allow_imports = _unpacked(payload)
    with imports_allowed(allow_imports):
        yield work(_loaded(task))  # unpacked only now, since it may name a game that the payload registers


def checked(result: Any) -> Any:
    """A user's error comes back as a value, so that no worker's traceback is attached to its message."""
    if isinstance(result, UserError):
        raise result
    return result
