"""Keep our tensors right whatever torch's global modes are: inference mode, and the default dtype."""

import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import Any, TypeVar, cast

import torch

Function = TypeVar("Function", bound=Callable[..., Any])


@contextlib.contextmanager
def float32_by_default() -> Iterator[None]:
    before = torch.get_default_dtype()
    torch.set_default_dtype(torch.float32)
    try:
        yield
    finally:
        torch.set_default_dtype(before)


def with_float32_default(function: Function) -> Function:
    """Run a function with float32 as torch's default dtype, which networks and kernels are written for."""

    @functools.wraps(function)
    def wrapper(*arguments: Any, **keywords: Any) -> Any:
        if torch.get_default_dtype() is torch.float32:
            return function(*arguments, **keywords)
        with float32_by_default():
            return function(*arguments, **keywords)

    return cast(Function, wrapper)


def keeps_tensors(method: Function) -> Function:
    """Run a method outside inference mode, since a tensor that is made in it can never change outside it."""

    @functools.wraps(method)
    def wrapper(*arguments: Any, **keywords: Any) -> Any:
        if not torch.is_inference_mode_enabled():
            return method(*arguments, **keywords)
        with torch.inference_mode(False), torch.no_grad():
            return method(*arguments, **keywords)

    return cast(Function, wrapper)
