"""How a network uses several CPU threads: each takes a part of the rows, or torch shares out each operator.

The first is data parallelism within one process. It suits small networks, whose operators are too brief to
share out. Its threads also sleep while they wait. Torch's own spin, which ruins two runs on the same cores.
"""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from contextvars import ContextVar
from typing import Any, TypeVar

import torch
from torch import Tensor, nn

from dino_envs.common.threads import with_helpers

MIN_ROWS = 128  # in a part: with fewer, calling the layers takes longer than their arithmetic
Part = TypeVar("Part")
Result = TypeVar("Result")
Outputs = tuple[Tensor, ...]

_row_threads = ContextVar("row_threads", default=1)


@contextlib.contextmanager
def cpu_threads(threads: int, by_rows: bool = False) -> Iterator[None]:
    """Return a context in which that many threads share either the rows of a batch, or each operator."""
    before, wanted = torch.get_num_threads(), 1 if by_rows else threads
    token = _row_threads.set(threads if by_rows else 1)
    if wanted != before:
        torch.set_num_threads(wanted)
    try:
        yield
    finally:
        _row_threads.reset(token)
        if wanted != before:
            torch.set_num_threads(before)


def current_threads() -> int:
    """Return the number of threads that `cpu_threads` allows, in either way."""
    return max(_row_threads.get(), torch.get_num_threads())


def row_parts(rows: int) -> list[slice]:
    """Cut that many rows into a part for each thread. There is one part unless threads share by rows."""
    count = max(min(_row_threads.get(), rows // MIN_ROWS), 1)
    return [slice(rows * part // count, rows * (part + 1) // count) for part in range(count)]


def map_on_threads(function: Callable[[Part], Result], parts: Sequence[Part]) -> list[Result]:
    """Call `function` on all the parts at once. It must not draw random numbers from a shared generator."""
    if len(parts) == 1:
        return [function(parts[0])]
    results: list[Any] = [None] * len(parts)
    unclaimed = iter(range(len(parts)))
    has_gradients = torch.is_grad_enabled()  # torch keeps this for each thread

    def work(is_helper: bool) -> bool:
        with cpu_threads(1), torch.set_grad_enabled(has_gradients):
            for index in unclaimed:
                results[index] = function(parts[index])
        return False

    with_helpers(work, len(parts) - 1)
    return results


def call_in_parts(network: nn.Module, arguments: Sequence[Tensor], named: dict[str, Tensor]) -> Any:
    """Call a network that treats each row by itself, with a part of the rows on each thread."""
    parts = row_parts(len(arguments[0]))
    if len(parts) == 1 or not _needs_only_its_weights(network, [*arguments, *named.values()]):
        return network(*arguments, **named)
    dtype, is_cast = torch.get_autocast_dtype("cpu"), torch.is_autocast_enabled("cpu")

    def forward(rows: slice) -> Outputs:
        with torch.autocast("cpu", dtype, is_cast, cache_enabled=False):
            return network(*(each[rows] for each in arguments), **{key: named[key][rows] for key in named})

    weights = [weight for weight in network.parameters() if weight.requires_grad]
    if not (weights and torch.is_grad_enabled()):
        return _joined(map_on_threads(forward, parts))
    return _InParts.apply(forward, parts, *weights)


def _joined(by_part: list[Outputs]) -> Outputs:
    return tuple(map(torch.cat, zip(*by_part)))


def _needs_only_its_weights(network: nn.Module, inputs: Sequence[Tensor]) -> bool:
    """Tell whether the call is on the CPU, with no input that needs a gradient and no hook on a layer."""
    if any(each.requires_grad or not each.is_cpu for each in inputs):
        return False
    return not any(layer._forward_hooks or layer._forward_pre_hooks for layer in network.modules())


class _InParts(torch.autograd.Function):
    """A network's call as one step of autograd, within which each part has a graph and a thread to itself."""

    @staticmethod
    def forward(
        context: Any, forward: Callable[[slice], Outputs], parts: list[slice], *weights: Tensor
    ) -> Any:
        context.forward, context.parts, context.weights = forward, parts, weights
        with torch.enable_grad():
            context.outputs = map_on_threads(forward, parts)
        return _joined(context.outputs)

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> Any:
        is_for_second_order = torch.is_grad_enabled()

        def backward(part: int) -> tuple[Tensor | None, ...]:
            rows = context.parts[part]
            # A second-order pass frees the graph that it goes through, so it needs one of its own.
            outputs = context.forward(rows) if is_for_second_order else context.outputs[part]
            return torch.autograd.grad(
                outputs,
                context.weights,
                [gradient[rows] for gradient in gradients],
                retain_graph=True,  # for another backward pass. It goes when the joined outputs do.
                create_graph=is_for_second_order,
                allow_unused=True,
            )

        by_weight = zip(*map_on_threads(backward, range(len(context.parts))))
        return None, None, *(first if first is None else sum(rest, first) for first, *rest in by_weight)
