"""Operations on contiguous arrays that compile to a few instructions."""

import math
import platform
import threading
from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.cpu import CPUContext
from numba.extending import intrinsic
from numba.np.arrayobj import populate_array

from dino_envs.engine.jit.compiling import compiled_as, inline_rule

_BIT, _BYTE = ir.IntType(1), ir.IntType(8)
_EIGHT_BYTES = ir.VectorType(_BYTE, 8)
_python_atomics = threading.Lock()
BLOCK = 56  # mask entries that are packed into one integer


def _address(context: Any, builder: Any, signature: Any, values: Any, kind: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, values[0]).data
    return builder.bitcast(builder.gep(data, [values[1]]), kind.as_pointer())


@intrinsic
def _fill_with_zeros(typing: Any, array: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        fields = context.make_array(signature.args[0])(context, builder, values[0])
        cgutils.memset(builder, fields.data, builder.mul(fields.nitems, fields.itemsize), 0)
        return context.get_dummy_value()

    return (types.void(array), generate) if array.layout == "C" else None


def _flags_by_cast(builder: Any, word: Any, width: int) -> Any:
    """The bits of `word` as a vector. NVIDIA's compiler turns this cast into loads of whole bytes."""
    return builder.bitcast(word, ir.VectorType(_BIT, width))


def _flags_by_masks(builder: Any, word: Any, width: int) -> Any:
    """The same vector for a GPU: each lane tests its own bit. On a CPU it would slow a step by about 4%."""
    lanes, index = ir.VectorType(word.type, width), ir.IntType(32)
    zeros = ir.Constant(lanes, None)
    first = builder.insert_element(zeros, word, index(0))
    copies = builder.shuffle_vector(first, first, ir.Constant(ir.VectorType(index, width), None))
    own_bits = builder.and_(copies, ir.Constant(lanes, [1 << place for place in range(width)]))
    return builder.icmp_unsigned("!=", own_bits, zeros)


def _spreader(width: int) -> Any:
    def spread(typing: Any, array: Any, offset: Any, bits: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            as_flags = _flags_by_cast if isinstance(context, CPUContext) else _flags_by_masks
            flags = as_flags(builder, builder.trunc(values[2], ir.IntType(width)), width)
            entries = builder.zext(flags, ir.VectorType(_BYTE, width))
            builder.store(entries, _address(context, builder, signature, values, entries.type), align=1)
            return context.get_dummy_value()

        return (types.void(array, types.int64, types.int64), generate) if array.layout == "C" else None

    return intrinsic(spread)


_spread_eight, _spread_sixteen = _spreader(8), _spreader(16)


@intrinsic
def _atomic_add(typing: Any, counters: Any, index: Any, amount: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        counter = _address(context, builder, signature, values, ir.IntType(64))
        return builder.atomic_rmw("add", counter, values[2], "seq_cst")

    return types.int64(counters, types.int64, types.int64), generate


@intrinsic
def _atomic_load(typing: Any, counters: Any, index: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load_atomic(
            _address(context, builder, signature, values, ir.IntType(64)), "acquire", 8
        )

    return types.int64(counters, types.int64), generate


@intrinsic
def _pause(typing: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        if platform.machine().lower() in ("x86_64", "amd64"):
            nothing = ir.FunctionType(ir.VoidType(), [])
            builder.call(cgutils.get_or_insert_function(builder.module, nothing, "llvm.x86.sse2.pause"), [])
        return context.get_dummy_value()

    return types.void(), generate


@intrinsic
def _load_four(typing: Any, array: Any, offset: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        four = builder.load(_address(context, builder, signature, values, ir.IntType(32)), align=1)
        return builder.zext(four, ir.IntType(64))

    return (types.int64(array, types.int64), generate) if array.layout == "C" else None


@intrinsic
def _gather(typing: Any, mask: Any, offset: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        entries = builder.load(_address(context, builder, signature, values, _EIGHT_BYTES), align=1)
        flags = builder.icmp_unsigned("!=", entries, ir.Constant(_EIGHT_BYTES, None))
        return builder.zext(builder.bitcast(flags, _BYTE), ir.IntType(64))

    return (types.int64(mask, types.int64), generate) if mask.layout == "C" else None


def stack_array(shape: tuple[int, ...], dtype: Any) -> Callable[[], np.ndarray]:
    """A function for compiled code, which gives scratch space without allocating, on a GPU too.

    The array starts out undefined, and lasts only until the function that asked for it returns.
    """
    if numba.config.DISABLE_JIT:
        return lambda: np.zeros(shape, dtype)
    layout = np.empty(shape, dtype)
    array_type = numba.typeof(layout)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        with builder.goto_entry_block():
            space = builder.alloca(ir.IntType(64), size=math.ceil(layout.nbytes / 8))
        array = context.make_array(array_type)(context, builder)
        populate_array(
            array,
            data=builder.bitcast(space, array.data.type),
            shape=[context.get_constant(types.intp, length) for length in layout.shape],
            strides=[context.get_constant(types.intp, stride) for stride in layout.strides],
            itemsize=context.get_constant(types.intp, layout.itemsize),
            meminfo=None,
        )
        return array._getvalue()

    def new_array(typing: Any) -> Any:
        return array_type(), generate

    return intrinsic(new_array)


@compiled_as(lambda array: _fill_with_zeros(array))
def clear(array: np.ndarray) -> None:
    array[...] = 0


@compiled_as(lambda array, offset, bits: _spread_eight(array, offset, bits))
def write_eight(array: np.ndarray, offset: int, bits: int) -> None:
    """Write the low eight bits as eight entries of an int8 array, counted as if it were flat."""
    array.flat[offset : offset + 8] = [(bits >> place) & 1 for place in range(8)]


@compiled_as(lambda array, offset, bits: _spread_sixteen(array, offset, bits))
def write_sixteen(array: np.ndarray, offset: int, bits: int) -> None:
    write_eight(array, offset, bits)
    write_eight(array, offset + 8, bits >> 8)


@compiled_as(lambda counters, index, amount: _atomic_add(counters, index, amount))
def fetch_and_add(counters: np.ndarray, index: int, amount: int) -> int:
    """Add to an int64 counter that threads share, and return what it held before."""
    with _python_atomics:
        counters[index] += amount
        return int(counters[index]) - amount


@compiled_as(lambda counters, index: _atomic_load(counters, index))
def load_shared(counters: np.ndarray, index: int) -> int:
    """Read a counter that other threads add to, without taking its cache line from them."""
    return int(counters[index])


@compiled_as(lambda: _pause())
def relax() -> None:
    """Tell the processor that this is a waiting loop."""


@compiled_as(lambda array, offset: _load_four(array, offset))
def read_four(array: np.ndarray, offset: int) -> int:
    """Four entries of an int8 array, counted as if it were flat, as the bytes of one number."""
    return int.from_bytes(array.reshape(-1)[offset : offset + 4].tobytes(), "little")


@compiled_as(lambda mask, offset: _gather(mask, offset))
def _read_eight(mask: np.ndarray, offset: int) -> int:
    return sum(1 << place for place in range(8) if mask[offset + place])


@inline_rule
def packed(mask: np.ndarray, first: int) -> int:
    """One bit for each entry of the block that starts at `first`."""
    bits, length = 0, min(len(mask) - first, BLOCK)
    if length < 8:
        for place in range(length):
            bits |= int(mask[first + place] != 0) << place
        return bits
    for eighth in range(length >> 3):
        bits |= _read_eight(mask, first + 8 * eighth) << (8 * eighth)
    return bits | _read_eight(mask, first + length - 8) << (length - 8)
