"""A set of positions as its rank among all sets of its size: ⌈log₂ C(d, k)⌉ bits, wherever the positions lie.

The binomials are rounded up to 32 significant bits. That wastes under 10⁻⁶ bits, and lets a rank of a thousand bits be
summed and taken apart in one machine word that slides along it.
"""

from functools import lru_cache
from typing import Any

import numpy as np

from fedsim.core.arrays import Array
from fedsim.core.jit import borrowing, kernel
from fedsim.wire.bits import bit_length, bits_float, float_bits, peek_bits, pending_bits, push_bits

MAX_RANKED_SIZE = 1024
"""Past this, the binomials leave float64's range, unless the positions are few."""
_SIGNIFICANT = 32
_WINDOW = 52


def ranked_limit(count: int) -> int:
    """The longest chunk in which `count` positions are ranked. C(8192, 128) is 2⁹⁴⁷."""
    return 8192 if count <= 128 else MAX_RANKED_SIZE


@kernel
def _fill_binomials(table: Array) -> None:
    dropped = 53 - _SIGNIFICANT
    for j in range(1, len(table)):
        for n in range(1, table.shape[1]):
            bits = float_bits(table[j, n - 1] + table[j - 1, n - 1])
            table[j, n] = bits_float((bits + (1 << dropped) - 1) >> dropped << dropped)


@lru_cache(32)
def binomials(size: int, count: int) -> Array:
    """`table[j, n]` is about C(n, j), and at least `table[j, n − 1] + table[j − 1, n − 1]`."""
    table = np.zeros((count + 1, size + 1))
    table[0] = 1
    _fill_binomials(table)
    return table


@borrowing
def _power_of_two(exponent: int) -> Any:
    return bits_float((1023 + exponent) << 52)


@borrowing
def _ceil_log2(number: float) -> Any:
    return ((float_bits(number) - 1) >> 52) - 1022


@kernel
def write_ranks(data: Array, cursor: Array, indices: Array, counts: Array | None, table: Array) -> int:
    """Append Σ `table[i + 1, position i]` for the first `counts[row]` positions of each row. Returns the bits taken."""
    bits, each = 0, len(indices) // cursor.size
    for row in range(len(indices)):
        message = row // each
        count = indices.shape[1] if counts is None else counts[row]
        position, pending = cursor[message], pending_bits(data, cursor[message])
        window = written = 0
        for slot in range(count + 1):
            # Terms only grow, so the bits below a term's last are final.
            term = table[slot + 1, indices[row, slot]] if slot < count else 0.0
            final = _ceil_log2(term) - _SIGNIFICANT if slot < count else _ceil_log2(table[count, -1])
            while written < final:
                step = min(final - written, _WINDOW)
                position, pending = push_bits(data, position, pending, window & ((1 << step) - 1), step)
                window, written = window >> step, written + step
            window += int(term * _power_of_two(-written))
        bits += written
        cursor[message] = position
    return bits


@kernel
def read_ranks(data: Array, spans: Array, indices: Array, counts: Array | None, table: Array) -> int:
    """Returns the bits consumed; −1 if they are no rank."""
    bits, each = 0, len(indices) // len(spans)
    for row in range(len(indices)):
        message = row // each
        count = indices.shape[1] if counts is None else counts[row]
        start, unread = spans[message, 0], _ceil_log2(table[count, -1])
        spans[message, 0] += unread
        bits += unread
        window, index = 0, table.shape[1] - 1
        for slot in range(count, 0, -1):
            while unread and bit_length(window) < _WINDOW:
                step = min(unread, _WINDOW - bit_length(window))
                unread -= step
                window = window << step | peek_bits(data, start + unread, step)
            rank = window * _power_of_two(unread)
            index -= 1
            while table[np.uint64(slot), np.uint64(index)] > rank:
                index -= 1
            window -= int(table[np.uint64(slot), np.uint64(index)] * _power_of_two(-unread))
            indices[row, slot - 1] = index
        if window or unread or spans[message, 0] > spans[message, 1]:
            return -1
    return bits
