"""A random rotation of a vector of any length, in O(d log d), that both ends draw from the seed.

One randomised Hadamard transform needs a power of two, and is far from uniform on sparse vectors. So a round turns
each entry with its mirror image by a random angle, and then transforms the first and the last 2^m entries. Short
vectors get more rounds.
"""

from typing import Any

import numpy as np

from fedsim.core.arrays import Array
from fedsim.core.jit import borrowing, kernel
from fedsim.core.randomness import random_bits, random_unit, worker_key
from fedsim.wire.bits import bit_length

_CACHED = 2048


@borrowing
def _stages(x: Array, start: int, stop: int, first: int, last: int) -> None:
    """The butterflies of x[start:stop] whose entries lie `first`, twice that, … up to under `last` apart."""
    apart = first
    while apart < last:
        for block in range(start, stop, 2 * apart):
            for at in range(block, block + apart):
                left, right = x[np.uint64(at)], x[np.uint64(at + apart)]
                x[np.uint64(at)], x[np.uint64(at + apart)] = left + right, left - right
        apart *= 2


@borrowing
def _fours(x: Array, start: int, stop: int) -> None:
    """The first two stages, whose loops would be too short."""
    for at in range(start, stop, 4):
        a, b, c, d = x[np.uint64(at)], x[np.uint64(at + 1)], x[np.uint64(at + 2)], x[np.uint64(at + 3)]
        x[np.uint64(at)], x[np.uint64(at + 1)] = (a + b) + (c + d), (a - b) + (c - d)
        x[np.uint64(at + 2)], x[np.uint64(at + 3)] = (a + b) - (c + d), (a - b) - (c - d)


@borrowing
def _hadamard(x: Array, start: int, length: int) -> None:
    piece = min(length, _CACHED)
    for at in range(start, start + length, piece):
        if piece >= 4:
            _fours(x, at, at + piece)
        _stages(x, at, at + piece, 4 if piece >= 4 else 1, piece)
    _stages(x, start, start + length, piece, length)


@borrowing
def _flip(x: Array, start: int, length: int, key: Any) -> None:
    """Random signs, and the factor that makes the transform orthogonal."""
    factor = 1 / np.sqrt(length)
    for slot in range(length):
        x[np.uint64(start + slot)] *= -factor if np.int64(random_bits(key, slot)) < 0 else factor


@borrowing
def _turn(x: Array, key: Any, direction: float) -> None:
    for slot in range(x.size // 2):
        tangent, mirror = direction * (2 * random_unit(key, slot) - 1), np.uint64(x.size - 1 - slot)
        factor = 1 / (1 + tangent * tangent)
        cosine, sine = (1 - tangent * tangent) * factor, 2 * tangent * factor
        x[slot], x[mirror] = cosine * x[slot] - sine * x[mirror], sine * x[slot] + cosine * x[mirror]


@kernel
def rotate(rows: Array, address: tuple[int, ...], workers: Array, back: bool) -> None:
    """Rotate float64 rows in place, or undo that."""
    size = rows.shape[1]
    length = 1 << (bit_length(size) - 1)
    steps = 3 * (8 if size < 64 else 3 if size < 1024 else 2)
    for row in range(len(rows)):
        x = rows[row]
        for count in range(steps):
            step = steps - 1 - count if back else count
            key, start = random_bits(worker_key(address, workers[row]), step), (size - length) * (step % 3 - 1)
            if step % 3 == 0:
                _turn(x, key, -1.0 if back else 1.0)
            elif step % 3 == 1 or length < size:
                if not back:
                    _flip(x, start, length, key)
                _hadamard(x, start, length)
                if back:
                    _flip(x, start, length, key)
