"""Sets of positions, sent as Rice-coded gaps: all the low bits first, then all the high parts in unary."""

from functools import cache

import numpy as np

from fedsim.core.arrays import Array
from fedsim.core.errors import PayloadError
from fedsim.core.jit import kernel
from fedsim.wire.bits import MAX_BITS, peek_bits, pending_bits, push_bits, trailing_zeros
from fedsim.wire.combinations import binomials, read_ranks, write_ranks
from fedsim.wire.frames import Reader, Writer

INDEX = np.dtype(np.uint32)


@cache
def _low_bits(size: int, count: int) -> int:
    """The best Rice parameter for random positions: the least b with (1 − count/size)^(2^b) ≲ 0.618."""
    return next(low for low in range(32) if 38 * count << low >= 9 * (2 * size - count))


def max_index_bits(size: int, count: int) -> int:
    count = min(count, size - count)
    if not count:
        return 0
    low = _low_bits(size, count)
    return count * (low + 1) + ((size - count) >> low)


@kernel
def _write(data: Array, cursor: Array, indices: Array, low: int) -> int:
    bits, each = 0, len(indices) // cursor.size
    for row in range(len(indices)):
        message = row // each
        position, pending, previous = cursor[message], pending_bits(data, cursor[message]), np.int64(-1)
        for slot in range(indices.shape[1]):
            gap, previous = indices[row, slot] - previous - 1, np.int64(indices[row, slot])
            position, pending = push_bits(data, position, pending, gap & ((1 << low) - 1), low)
        previous = np.int64(-1)
        for slot in range(indices.shape[1]):
            zeros, previous = (indices[row, slot] - previous - 1) >> low, np.int64(indices[row, slot])
            while zeros >= MAX_BITS:
                position, pending = push_bits(data, position, pending, 0, MAX_BITS)
                zeros -= MAX_BITS
            position, pending = push_bits(data, position, pending, 1 << zeros, zeros + 1)
        bits += position - cursor[message]
        cursor[message] = position
    return bits


@kernel
def _read(data: Array, spans: Array, indices: Array, size: int, low: int) -> int:
    bits, each = 0, len(indices) // len(spans)
    for row in range(len(indices)):
        message = row // each
        start, end = spans[message, 0], spans[message, 1]
        position = window = start + low * indices.shape[1]
        ones, index = peek_bits(data, window, MAX_BITS), -1
        for slot in range(indices.shape[1]):
            while ones == 0:
                window += MAX_BITS
                if window >= end:
                    return -1
                ones = peek_bits(data, window, MAX_BITS)
            one = window + trailing_zeros(ones)
            index += 1 + (min(one - position, size) << low | peek_bits(data, start + low * slot, low))
            if index >= size:
                return -1
            indices[row, slot] = index
            position, ones = one + 1, ones & (ones - 1)
        if position > end:
            return -1
        bits += position - start
        spans[message, 0] = position
    return bits


@kernel
def _fill_complement(indices: Array, others: Array) -> None:
    for row in range(len(indices)):
        passed = 0
        for slot in range(others.shape[1]):
            while passed < indices.shape[1] and indices[row, passed] == slot + passed:
                passed += 1
            others[row, slot] = slot + passed


def _complement(indices: Array, size: int) -> Array:
    others = np.empty((len(indices), size - indices.shape[1]), INDEX)
    _fill_complement(indices, others)
    return others


def counted(bits: int) -> int:
    """What a kernel that reads positions returned, unless that is its −1."""
    if bits < 0:
        raise PayloadError("the payload's indices are cut short or out of range")
    return bits


def write_indices(out: Writer, indices: Array, size: int, ranked_to: int = 0) -> None:
    """Append each row's increasing positions, all below `size`; or the other positions, if those are fewer.

    Up to a size of `ranked_to` they are sent as their rank. Each message may have several rows, one after another.
    """
    if 2 * indices.shape[1] > size:
        indices = _complement(indices, size)
    count = indices.shape[1]
    if size <= ranked_to:
        out.index_bits += write_ranks(out.data, out.cursor, indices, None, binomials(size, count))
    elif count:
        out.index_bits += _write(out.data, out.cursor, indices, _low_bits(size, count))


def read_indices(source: Reader, count: int, size: int, ranked_to: int = 0, each: int = 1) -> Array:
    if 2 * count > size:
        return _complement(read_indices(source, size - count, size, ranked_to, each), size)
    indices = np.empty((each * len(source.spans), count), INDEX)
    if size <= ranked_to:
        source.index_bits += counted(read_ranks(source.data, source.spans, indices, None, binomials(size, count)))
    elif count:
        source.index_bits += counted(_read(source.data, source.spans, indices, size, _low_bits(size, count)))
    return indices
