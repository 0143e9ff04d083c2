"""Bit counting on non-negative integers, as single instructions when compiled."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from dino_envs.engine.jit.compiling import compiled_as, inline_rule


@intrinsic
def _population(typing: Any, word: Any) -> Any:
    return types.int64(types.int64), lambda context, builder, signature, values: builder.ctpop(values[0])


@intrinsic
def _trailing_zeros(typing: Any, word: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.cttz(values[0], ir.Constant(ir.IntType(1), 0))

    return types.int64(types.int64), generate


@intrinsic
def _leading_zeros(typing: Any, word: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.ctlz(values[0], ir.Constant(ir.IntType(1), 0))

    return types.int64(types.int64), generate


@compiled_as(lambda number: np.int64(number))
def as_int64(number: int) -> int:
    """A record's small field as 64 bits, so that what it is passed to is compiled for one type only."""
    return int(number)


@compiled_as(lambda word: 63 - _leading_zeros(word))
def highest_bit(word: int) -> int:
    return int(word).bit_length() - 1


@compiled_as(lambda word: _population(word))
def count_bits(word: int) -> int:
    return int(word).bit_count()


@compiled_as(lambda word: _trailing_zeros(word))
def lowest_bit(word: int) -> int:
    return (int(word) & -int(word)).bit_length() - 1


@inline_rule
def nth_bit(word: int, n: int) -> int:
    """The position of set bit number `n`, by halving: no branch for the processor to mispredict."""
    position = 0
    for width in (32, 16, 8, 4, 2, 1):
        below = count_bits((word >> position) & ((1 << width) - 1))
        beyond = int(n >= below)
        position += width * beyond
        n -= below * beyond
    return position
