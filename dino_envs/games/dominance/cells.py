"""Sets of cells, with `&`, `|`, `^`, `~` and shifts.

In Python a set is an int, with bit `row * 16 + column` for each cell. Compiled, it is one 256-bit
vector, so the same code is quick at every board size. The unused columns stop lines from wrapping.
Shifts go by 1 to 63 bits.

The first half of this file teaches Numba that vector type. The rules need only the second half.
"""

import operator
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic, models, overload, register_model

from dino_envs.engine.chance import below
from dino_envs.engine.jit.arrays import write_eight
from dino_envs.engine.jit.bits import as_int64, count_bits, lowest_bit, nth_bit
from dino_envs.engine.jit.compiling import compiled_as, inline_rule, rule

Cells = int
ROW = 16  # bits from one row to the next
WORDS = 3  # 64-bit words that a board of up to 12 rows reaches
# The step in bits to the next cell of a line. FALLING goes down to the right, and RISING down to the left.
ACROSS, DOWN, FALLING, RISING = 1, ROW, ROW + 1, ROW - 1
DIRECTIONS = (ACROSS, DOWN, FALLING, RISING)

# By the board's size: `action * reciprocal >> 16` is `action // size`.
_RECIPROCALS = np.array([2**16 // max(size, 1) + 1 for size in range(ROW)])
_WORD = ir.IntType(64)
_VECTOR = ir.VectorType(_WORD, 4)
_ZERO = ir.Constant(_VECTOR, None)


class _CellsType(types.Type):
    pass


_cells = _CellsType("dino_envs.Cells")
register_model(_CellsType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR))


def _lanes(*indices: int) -> Any:
    """The order for a shuffle: 0 to 3 are the first vector's words, and 4 to 7 the second's."""
    return ir.Constant(ir.VectorType(ir.IntType(32), 4), list(indices))


def _splat(builder: Any, word: Any) -> Any:
    """A vector with `word` in all four lanes."""
    in_first_lane = builder.insert_element(_ZERO, word, _WORD(0))
    return builder.shuffle_vector(in_first_lane, _ZERO, _lanes(0, 0, 0, 0))


def _binary(result: Any, first: Any, second: Any, emit: Any) -> Any:
    """A compiled function of two arguments with these types, whose instructions `emit` writes."""

    def define(typing: Any, left: Any, right: Any) -> Any:
        return result(first, second), lambda context, builder, signature, values: emit(builder, *values)

    return intrinsic(define)


def _emit_left(builder: Any, cells: Any, bits: Any) -> Any:
    """Shift each word, and fill it up with the bits that leave the word below."""
    carried = builder.shuffle_vector(cells, _ZERO, _lanes(4, 0, 1, 2))
    rest = _splat(builder, builder.sub(_WORD(64), bits))
    return builder.or_(builder.shl(cells, _splat(builder, bits)), builder.lshr(carried, rest))


def _emit_right(builder: Any, cells: Any, bits: Any) -> Any:
    carried = builder.shuffle_vector(cells, _ZERO, _lanes(1, 2, 3, 4))
    rest = _splat(builder, builder.sub(_WORD(64), bits))
    return builder.or_(builder.lshr(cells, _splat(builder, bits)), builder.shl(carried, rest))


def _emit_from_word(builder: Any, word: Any, index: Any) -> Any:
    """A vector with `word` in lane `index`, and zeros elsewhere."""
    chosen = builder.icmp_signed("==", _splat(builder, index), ir.Constant(_VECTOR, [0, 1, 2, 3]))
    return builder.select(chosen, _splat(builder, word), _ZERO)


def _emit_differ(builder: Any, left: Any, right: Any) -> Any:
    lanes = builder.bitcast(builder.icmp_unsigned("!=", left, right), ir.IntType(4))
    return builder.icmp_unsigned("!=", lanes, ir.IntType(4)(0))


_and = _binary(_cells, _cells, _cells, lambda builder, left, right: builder.and_(left, right))
_or = _binary(_cells, _cells, _cells, lambda builder, left, right: builder.or_(left, right))
_xor = _binary(_cells, _cells, _cells, lambda builder, left, right: builder.xor(left, right))
_left = _binary(_cells, _cells, types.int64, _emit_left)
_right = _binary(_cells, _cells, types.int64, _emit_right)
_differ = _binary(types.boolean, _cells, _cells, _emit_differ)
_from_word = _binary(_cells, types.int64, types.int64, _emit_from_word)
_word = _binary(types.int64, _cells, types.int64, lambda builder, cells, i: builder.extract_element(cells, i))


@intrinsic
def _invert(typing: Any, cells: Any) -> Any:
    ones = ir.Constant(_VECTOR, [-1] * 4)
    return _cells(_cells), lambda context, builder, signature, values: builder.xor(values[0], ones)


def _address(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, values[0]).data
    return builder.gep(builder.bitcast(data, _VECTOR.as_pointer()), [values[1]])


@intrinsic
def _load(typing: Any, planes: Any, index: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_address(context, builder, signature, values), align=2)

    return _cells(planes, types.int64), generate


@intrinsic
def _store(typing: Any, planes: Any, index: Any, cells: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        builder.store(values[2], _address(context, builder, signature, values), align=2)
        return context.get_dummy_value()

    return types.void(planes, types.int64, _cells), generate


def _overload_for_cells(implementation: Any, *operations: Any) -> None:
    """Make `implementation` the meaning of each operator, where its first argument is a set of cells."""

    def choose(*argument_types: Any) -> Any:
        return implementation if argument_types[0] == _cells else None

    options = {"_nrt": False, "no_cfunc_wrapper": True, "forceinline": True}
    for operation in operations:
        overload(operation, jit_options=options, strict=False)(choose)


_overload_for_cells(lambda left, right: _and(left, right), operator.and_, operator.iand)
_overload_for_cells(lambda left, right: _or(left, right), operator.or_, operator.ior)
_overload_for_cells(lambda left, right: _xor(left, right), operator.xor, operator.ixor)
_overload_for_cells(lambda cells, bits: _left(cells, bits), operator.lshift, operator.ilshift)
_overload_for_cells(lambda cells, bits: _right(cells, bits), operator.rshift, operator.irshift)
_overload_for_cells(lambda cells: _invert(cells), operator.invert)
_overload_for_cells(lambda cells: _differ(cells, _from_word(0, 0)), bool)


@compiled_as(lambda planes, index: _load(planes, index))
def load(planes: np.ndarray, index: int) -> Cells:
    """Plane `index` of a uint16 array of shape (planes, 16), which has one number a row."""
    return int.from_bytes(planes[index].astype("<u2").tobytes(), "little")


@compiled_as(lambda planes, index, cells: _store(planes, index, cells))
def store(planes: np.ndarray, index: int, cells: Cells) -> None:
    planes[index] = np.frombuffer(cells.to_bytes(2 * ROW, "little"), "<u2")


@compiled_as(lambda cells, index: _word(cells, index))
def word(cells: Cells, index: int) -> int:
    """The 64 bits that hold rows `4 * index` to `4 * index + 3`."""
    return (cells >> (64 * index)) & (2**64 - 1)


@compiled_as(lambda: _from_word(0, 0))
def nothing() -> Cells:
    return 0


@compiled_as(lambda bit: _from_word(1 << (bit & 63), bit >> 6))
def single(bit: int) -> Cells:
    return 1 << int(bit)


@inline_rule
def count(cells: Cells) -> int:
    return count_bits(word(cells, 0)) + count_bits(word(cells, 1)) + count_bits(word(cells, 2))


@inline_rule
def first(cells: Cells) -> int:
    """The lowest bit of a set that is not empty."""
    low, middle = word(cells, 0), word(cells, 1)
    if low:
        return lowest_bit(low)
    if middle:
        return 64 + lowest_bit(middle)
    return 128 + lowest_bit(word(cells, 2))


@rule
def pick(cells: Cells, generator: np.ndarray) -> int:
    """A uniform choice from a set that is not empty."""
    rank = below(generator, count(cells))
    in_low_word, in_middle_word = count_bits(word(cells, 0)), count_bits(word(cells, 1))
    # Sums and products of comparisons, since a processor could not predict a branch on a random number.
    index = int(rank >= in_low_word) + int(rank >= in_low_word + in_middle_word)
    rank_in_word = rank - in_low_word * (index > 0) - in_middle_word * (index > 1)
    return 64 * index + nth_bit(word(cells, index), rank_in_word)


@inline_rule
def around(cells: Cells) -> Cells:
    """The cells and their eight neighbours, some of which may lie off the board."""
    widened = cells | (cells << ACROSS) | (cells >> ACROSS)
    return widened | (widened << DOWN) | (widened >> DOWN)


@inline_rule
def bit_of(action: int, size: int) -> int:
    row = (int(action) * _RECIPROCALS[size]) >> 16  # a division would take as long as the rest of a move
    return int(row * (ROW - size) + action)


@inline_rule
def action_of(bit: int, size: int) -> int:
    return (bit >> 4) * int(size) + (bit & 15)


@inline_rule
def mark(cells: Cells, size: int, mask: np.ndarray) -> None:
    """Write the set into an int8 mask of actions, eight cells at a time."""
    size = as_int64(size)
    previous_bits = bits = 0
    for index in range(WORDS):
        four_rows = word(cells, index)
        for row in range(4 * index, min(4 * index + 4, size)):
            previous_bits = bits
            bits = four_rows & 0xFFFF
            four_rows >>= ROW
            if size >= 8:  # the row's first eight cells and its last eight, which overlap
                write_eight(mask, row * size, bits)
                write_eight(mask, row * size + size - 8, bits >> (size - 8))
            elif row < size - 1:  # it spills into the next row, which is written later
                write_eight(mask, row * size, bits)
            else:  # the last row must not spill, so this write starts in the row before
                last_two_rows = previous_bits | (bits << size)
                write_eight(mask, size * size - 8, last_two_rows >> (2 * size - 8))
