"""Integers in an exp-Golomb code: the smaller, the shorter."""

import numpy as np

from fedsim.core.arrays import Array
from fedsim.core.errors import PayloadError
from fedsim.core.jit import borrowing, kernel
from fedsim.wire.bits import bit_length, peek_bits, put_bits, trailing_zeros
from fedsim.wire.frames import Reader, Writer

MAX_INTEGER_BITS = 47


@borrowing
def put_number(data: Array, position: int, number: int) -> int:
    """With number + 1 = 2^z + r: z zeros, a one, then r in z bits."""
    zeros = bit_length(number + 1) - 1
    return put_bits(data, position, ((number + 1 - (1 << zeros)) << 1 | 1) << zeros, 2 * zeros + 1)


@borrowing
def take_number(data: Array, position: int) -> tuple[int, int]:
    field = peek_bits(data, position, 48)
    zeros = min(trailing_zeros(field), 23)
    return (1 << zeros) - 1 + ((field >> (zeros + 1)) & ((1 << zeros) - 1)), position + 2 * zeros + 1


@kernel
def _write(data: Array, cursor: Array, integers: Array) -> None:
    for row in range(cursor.size):
        for integer in integers[row]:
            cursor[row] = put_number(data, cursor[row], 2 * abs(integer) - (integer > 0))


@kernel
def _read(data: Array, spans: Array, integers: Array) -> bool:
    for row in range(len(spans)):
        for slot in range(integers.shape[1]):
            number, spans[row, 0] = take_number(data, spans[row, 0])
            if spans[row, 0] > spans[row, 1]:
                return False
            integers[row, slot] = (number + 1) >> 1 if number & 1 else -(number >> 1)
    return True


def write_integers(out: Writer, integers: Array) -> None:
    """Append each row's signed integers, whose magnitudes are below 2²³."""
    _write(out.data, out.cursor, integers)


def read_integers(source: Reader, count: int) -> Array:
    integers = np.empty((len(source.spans), count), np.int64)
    if not _read(source.data, source.spans, integers):
        raise PayloadError("the payload ends before its integers do")
    return integers
