"""Sets of positions, sent as Rice-coded gaps."""

import math

import numpy as np

from fedsim.core.arrays import Array
from fedsim.core.errors import PayloadError
from fedsim.core.jit import kernel
from fedsim.wire.bits import peek_bits, put_bits, trailing_zeros
from fedsim.wire.frames import Reader, Writer

_WORD = 56


def _low_bits(size: int, count: int) -> int:
    return max(0, math.floor(math.log2(size / count) - 0.05))


def max_index_bits(size: int, count: int) -> int:
    low = _low_bits(size, count)
    return count * (low + 1) + (size >> low)


@kernel
def _write(data: Array, cursor: Array, indices: Array, low: int) -> int:
    bits = 0
    for row in range(cursor.size):
        position, previous = cursor[row], -1
        for index in indices[row]:
            gap = index - previous - 1
            zeros = gap >> low
            while zeros > 0:
                position = put_bits(data, position, 0, min(zeros, _WORD))
                zeros -= _WORD
            position = put_bits(data, position, 1 | (gap & ((1 << low) - 1)) << 1, low + 1)
            previous = index
        bits += position - cursor[row]
        cursor[row] = position
    return bits


@kernel
def _read(data: Array, cursor: Array, end: Array, indices: Array, size: int, low: int) -> int:
    bits = 0
    for row in range(cursor.size):
        position, index = cursor[row], -1
        for slot in range(indices.shape[1]):
            start = position
            while position < end[row] and peek_bits(data, position, _WORD) == 0:
                position += _WORD
            position += trailing_zeros(peek_bits(data, position, _WORD))
            index += 1 + ((position - start) << low | peek_bits(data, position + 1, low))
            position += low + 1
            if position > end[row] or not 0 <= index < size:
                return -1
            indices[row, slot] = index
        bits += position - cursor[row]
        cursor[row] = position
    return bits


def write_indices(out: Writer, indices: Array, size: int) -> None:
    """Append each row's increasing positions, all below `size`."""
    out.index_bits += _write(out.data, out.cursor, indices, _low_bits(size, indices.shape[1]))


def read_indices(source: Reader, count: int, size: int) -> Array:
    indices = np.empty((source.cursor.size, count), np.int64)
    bits = _read(source.data, source.cursor, source.end, indices, size, _low_bits(size, count))
    if bits < 0:
        raise PayloadError("the payload's indices are cut short or out of range")
    source.index_bits += bits
    return indices
