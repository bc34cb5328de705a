"""Reading and writing bits inside kernels. Bits fill each byte from its least significant end."""

from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from fedsim.core.arrays import Array
from fedsim.core.jit import borrowing

SLACK_BYTES = 8
"""`put_bits` stores whole words, so a buffer needs this much room past its last byte."""
MAX_BITS = 56
"""The most that one call reads or writes."""
_MAGNITUDE = 2**63 - 1
_WORD = ir.IntType(64)


def _span(context: Any, builder: Any, array_type: Any, array: Any, offset: Any, length: Any) -> Any:
    """A pointer to `length` bytes of a byte array. It obeys NUMBA_BOUNDSCHECK as indexing does."""
    array = context.make_array(array_type)(context, builder, array)
    if numba.config.BOUNDSCHECK:
        for edge in (offset, builder.add(offset, length)):
            cgutils.do_boundscheck(context, builder, edge, builder.add(array.nitems, _WORD(1)), 0)
    return builder.gep(array.data, [offset])


def _number_at(context: Any, builder: Any, signature: Any, arguments: Any, number: Any) -> Any:
    pointer = _span(context, builder, signature.args[0], arguments[0], arguments[1], _WORD(number.bitwidth // 8))
    return builder.bitcast(pointer, context.get_value_type(number).as_pointer())


@intrinsic  # type: ignore[untyped-decorator]
def load(typing_context: Any, data: Any, offset: Any, example: Any) -> Any:
    """The number of `example`'s type at byte `offset`, aligned or not."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_number_at(context, builder, signature, arguments, example), align=1)

    return example(data, types.int64, example), generate


@intrinsic  # type: ignore[untyped-decorator]
def _load_short(typing_context: Any, data: Any, offset: Any, count: Any) -> Any:
    """The `count` < 8 bytes at `offset`, as a word."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        word = cgutils.alloca_once_value(builder, _WORD(0))
        source = _span(context, builder, data, *arguments)
        cgutils.raw_memcpy(builder, builder.bitcast(word, source.type), source, arguments[2], 1)
        return builder.load(word)

    return types.int64(data, types.int64, types.int64), generate


@intrinsic  # type: ignore[untyped-decorator]
def store(typing_context: Any, data: Any, offset: Any, number: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        builder.store(arguments[2], _number_at(context, builder, signature, arguments, number), align=1)
        return context.get_dummy_value()

    return types.void(data, types.int64, number), generate


@intrinsic  # type: ignore[untyped-decorator]
def move_bytes(typing_context: Any, target: Any, at: Any, source: Any, start: Any, count: Any) -> Any:
    """`target[at : at + count] = source[start : start + count]`. They may overlap."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        into = _span(context, builder, target, arguments[0], arguments[1], arguments[4])
        out_of = _span(context, builder, source, arguments[2], arguments[3], arguments[4])
        cgutils.raw_memmove(builder, into, out_of, arguments[4], 1)
        return context.get_dummy_value()

    return types.void(target, types.int64, source, types.int64, types.int64), generate


@intrinsic  # type: ignore[untyped-decorator]
def trailing_zeros(typing_context: Any, word: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.cttz(arguments[0], cgutils.false_bit)

    return types.int64(types.uint64), generate


@intrinsic  # type: ignore[untyped-decorator]
def bit_length(typing_context: Any, word: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.sub(_WORD(64), builder.ctlz(arguments[0], cgutils.false_bit))

    return types.int64(types.uint64), generate


@intrinsic  # type: ignore[untyped-decorator]
def reversed_32(typing_context: Any, word: Any) -> Any:
    """The low 32 bits in reverse order."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.lshr(builder.bitreverse(arguments[0]), _WORD(32))

    return types.uint64(types.uint64), generate


@intrinsic  # type: ignore[untyped-decorator]
def high_product(typing_context: Any, left: Any, right: Any) -> Any:
    """⌊left · right / 2⁶⁴⌋."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        wide = ir.IntType(128)
        product = builder.mul(*(builder.zext(argument, wide) for argument in arguments))
        return builder.trunc(builder.lshr(product, wide(64)), _WORD)

    return types.uint64(types.uint64, types.uint64), generate


def _reinterpret(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    return builder.bitcast(arguments[0], context.get_value_type(signature.return_type))


@intrinsic  # type: ignore[untyped-decorator]
def float_bits(typing_context: Any, number: Any) -> Any:
    return types.int64(types.float64), _reinterpret


@intrinsic  # type: ignore[untyped-decorator]
def bits_float(typing_context: Any, bits: Any) -> Any:
    return types.float64(types.int64), _reinterpret


@borrowing
def magnitude_bits(number: Any) -> Any:
    """An integer that orders numbers by magnitude, with NaN above infinity. Loops over it vectorise."""
    return float_bits(number) & _MAGNITUDE


@borrowing
def pending_bits(data: Array, position: int) -> Any:
    """What has been written to the byte that holds bit `position`."""
    return np.int64(data[np.uint64(position >> 3)]) & ((1 << (position & 7)) - 1)


@borrowing
def push_bits(data: Array, position: int, pending: int, value: Any, count: int) -> tuple[int, Any]:
    """`put_bits` for hot loops: the caller carries `pending_bits` along, so nothing is read back."""
    word = pending | (np.int64(value) << (position & 7))
    store(data, position >> 3, word)
    return position + count, word >> (((position & 7) + count) & 56)


@borrowing
def put_bits(data: Array, position: int, value: Any, count: int) -> int:
    """Append `value`, of `count` bits, at bit `position`. Returns the position after it."""
    return push_bits(data, position, pending_bits(data, position), value, count)[0]


@borrowing
def peek_bits(data: Array, position: int, count: int) -> Any:
    """The `count` bits at bit `position`. Bits past the end of `data` read as zero."""
    offset = position >> 3
    word = np.int64(0)
    if offset + 8 <= data.size:
        word = load(data, offset, word)
    elif offset < data.size:
        word = _load_short(data, offset, data.size - offset)
    return (word >> (position & 7)) & ((1 << count) - 1)


@borrowing
def claim_bytes(spans: Array, row: int, count: int) -> Any:
    """Consume the next `count` whole bytes of a `Reader`'s message. Returns their offset; −1 if it has too few."""
    start = (spans[row, 0] + 7) >> 3
    spans[row, 0] = 8 * (start + count)
    return start if spans[row, 0] <= spans[row, 1] else -1
