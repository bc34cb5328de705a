"""Reading and writing bits inside kernels. Bits fill each byte from its least significant end."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from fedsim.core.arrays import Array
from fedsim.core.jit import inline

SLACK_BYTES = 8
"""`put_bits` stores whole words, so a buffer needs this much room past its last byte."""


def _word_pointer(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    array = context.make_array(signature.args[0])(context, builder, arguments[0])
    return builder.bitcast(builder.gep(array.data, [arguments[1]]), ir.IntType(64).as_pointer())


@intrinsic  # type: ignore[untyped-decorator]
def _load_word(typing_context: Any, data: Any, offset: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_word_pointer(context, builder, signature, arguments), align=1)

    return types.uint64(data, types.int64), generate


@intrinsic  # type: ignore[untyped-decorator]
def _store_word(typing_context: Any, data: Any, offset: Any, word: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        builder.store(arguments[2], _word_pointer(context, builder, signature, arguments), align=1)
        return context.get_dummy_value()

    return types.void(data, types.int64, types.uint64), generate


@intrinsic  # type: ignore[untyped-decorator]
def trailing_zeros(typing_context: Any, word: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.cttz(arguments[0], ir.Constant(ir.IntType(1), 0))

    return types.int64(types.uint64), generate


@inline
def put_bits(data: Array, position: int, value: Any, count: int) -> int:
    """Append `value`, of `count` ≤ 56 bits, at bit `position`. Returns the position after it."""
    offset, used = position >> 3, position & 7
    kept = np.uint64(data[offset] & ((1 << used) - 1))
    _store_word(data, offset, kept | (np.uint64(value) << np.uint64(used)))
    return position + count


@inline
def peek_bits(data: Array, position: int, count: int) -> Any:
    """The `count` ≤ 56 bits at bit `position`. Bits past the end of `data` read as zero."""
    offset = position >> 3
    word = np.uint64(0)
    if offset + 8 <= data.size:
        word = _load_word(data, offset)
    else:
        for byte in range(offset, data.size):
            word |= np.uint64(data[byte]) << np.uint64(8 * (byte - offset))
    return np.int64(word >> np.uint64(position & 7)) & ((1 << count) - 1)


@inline
def copy_bytes(target: Array, at: int, source: Array, start: int, count: int) -> None:
    into, out_of = target[at : at + count], source[start : start + count]
    for offset in range(count):
        into[offset] = out_of[offset]
