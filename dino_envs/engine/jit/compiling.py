"""Turn plain functions into machine code that is cached on disk and never stale."""

import functools
import hashlib
import sys
import types
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, TypeVar

import numba
import numpy as np
from numba.core import event
from numba.extending import is_jitted, overload, register_jitable

from dino_envs.common.errors import UserError, brief
from dino_envs.engine.jit.cache import enable_cache

F = TypeVar("F", bound=Callable[..., Any])

_LIBRARIES = {"numpy", "numba", "llvmlite"}
_known_to_numba: set[Callable[..., Any]] = set()
_labels: dict[Any, str] = {}


def _plain_function(function: F) -> F:
    if not isinstance(function, types.FunctionType):
        raise UserError(f"a rule must be a plain function, not {brief(function)}")
    return function


def rule(function: F) -> F:
    """Decorate a helper of a game's rules that allocates no arrays, so that compiled code calls it faster.

    Numba then leaves out reference counting, which would cost as much as a move does.

    Args:
        function: A plain Python function that Numba can compile. It must not allocate arrays.

    Returns:
        The same function, which can still be called as ordinary Python.
    """
    _known_to_numba.add(_plain_function(function))
    return register_jitable(_nrt=False, no_cfunc_wrapper=True, error_model="numpy")(function)


def inline_rule(function: F) -> F:
    """Decorate a helper as `rule` does, and also inline it, so that its constant arguments are folded away.

    Args:
        function: A plain Python function that Numba can compile. It must not allocate arrays.

    Returns:
        The same function, which can still be called as ordinary Python.
    """
    _known_to_numba.add(_plain_function(function))
    options = {"_nrt": False, "no_cfunc_wrapper": True, "error_model": "numpy", "forceinline": True}
    return register_jitable(**options)(function)


def pasted_rule(function: F) -> F:
    """Mark a function to be pasted into its caller before compiling.

    It is like `inline_rule`, for a thin wrapper around much code.

    Numba optimises every function with all that it calls, so each further layer would repeat that work.
    """
    return numba.njit(inline="always")(function)


def compiled_as(implementation: Any) -> Callable[[F], F]:
    """Give a Python function another body in compiled code, where integers have a width."""

    def register(function: F) -> F:
        _known_to_numba.add(function)
        options = {"_nrt": False, "no_cfunc_wrapper": True, "forceinline": True}
        overload(function, jit_options=options, strict=False)(lambda *_: implementation)
        return function

    return register


def kernel(function: F, label: str, release_gil: bool = True) -> F:
    """Compile `function` on its first call. It checks no bounds and cannot allocate.

    A kernel that takes microseconds should keep the GIL: getting it back can take longer.
    """
    if numba.config.DISABLE_JIT:
        return function
    name_by_dependencies(function)
    options = {"nogil": release_gil, "_nrt": False, "no_cfunc_wrapper": True, "error_model": "numpy"}
    compiled = numba.njit(**options)(function)
    enable_cache(compiled)
    _labels[compiled] = label
    return compiled


def name_by_dependencies(function: Callable[..., Any]) -> None:
    """Add a digest of all that a kernel reaches to its name, since Numba's cache overlooks edited callees."""
    digest = hashlib.sha256()
    for part in _code_and_globals(function, set()):
        digest.update(part)
    function.__qualname__ = f"{function.__name__}_{digest.hexdigest()[:20]}"


def users_functions() -> list[Callable[..., Any]]:
    """Return the functions that compiled code can call, and that are not ours."""
    return [each for each in _known_to_numba if not (each.__module__ or "").startswith("dino_envs.")]


def _dependencies(value: Any, seen: set[int]) -> Iterator[bytes]:
    """The code and constants that `value` reaches. Plain functions among them are made compilable."""
    if is_jitted(value):
        yield from _code_and_globals(value.py_func, seen)
    elif isinstance(value, types.FunctionType):
        if _is_library(value):
            return
        if value not in _known_to_numba:
            _known_to_numba.add(value)
            register_jitable(_nrt=True)(value)
        yield from _code_and_globals(value, seen)
    elif isinstance(value, np.ndarray):
        yield repr((value.dtype, value.shape)).encode() + value.tobytes()
    elif isinstance(value, tuple):
        for item in value:
            yield from _dependencies(item, seen)
    elif isinstance(value, type) and issubclass(value, tuple):  # a group of arrays, read by position
        yield repr(getattr(value, "_fields", ())).encode()
    elif isinstance(value, int | float | complex | str | bytes | np.generic | np.dtype | None):
        yield repr(value).encode()


def _code_and_globals(function: Any, seen: set[int]) -> Iterator[bytes]:
    if id(function) in seen:
        return
    seen.add(id(function))
    yield _source(function.__code__.co_filename)
    reached = [cell.cell_contents for cell in function.__closure__ or ()]
    reached.append(function.__defaults__)
    reached.extend(function.__annotations__.values())
    for code in _with_nested(function.__code__):
        yield code.co_code + repr(code.co_names).encode()
        reached.append(code.co_consts)
        scopes = [function.__globals__]
        for scope in scopes:  # grows by each module that is used as `module.name`
            for value in (scope[name] for name in code.co_names if name in scope):
                if not isinstance(value, types.ModuleType):
                    reached.append(value)
                elif not _is_library(value) and all(vars(value) is not other for other in scopes):
                    scopes.append(vars(value))
    for value in reached:
        yield from _dependencies(value, seen)


def _with_nested(code: types.CodeType) -> Iterator[types.CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _with_nested(constant)


def _is_library(value: Any) -> bool:
    module = value.__name__ if isinstance(value, types.ModuleType) else value.__module__ or ""
    package = module.partition(".")[0]
    return package in _LIBRARIES or package in sys.stdlib_module_names


@functools.cache
def _source(filename: str) -> bytes:
    try:
        return hashlib.sha256(Path(filename).read_bytes()).digest()
    except OSError:  # typed at a prompt: the bytecode stands for it
        return b""


@functools.cache
def announce(label: str) -> None:
    """Say, once, why a first call is slow."""
    print(f"dino-envs: compiling {label} (first use only)...", file=sys.stderr, flush=True)


class _Announcer(event.Listener):
    def on_start(self, started: Any) -> None:
        label = _labels.get(started.data["dispatcher"])
        if label is not None:
            announce(label)

    def on_end(self, ended: Any) -> None:
        pass


event.register("numba:compile", _Announcer())
