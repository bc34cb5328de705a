"""Exact selection of the entries of largest magnitude."""

import numpy as np

from fedsim.core.arrays import Array
from fedsim.core.jit import kernel


@kernel
def _largest(bits: Array, count: int, magnitude: int, width: int) -> Array:
    """Radix selection on the floats' bits: linear time, with NaN above everything."""
    chosen = np.empty((bits.shape[0], count), np.int64)
    candidates = np.empty(bits.shape[1], np.int64)
    histogram = np.empty(64, np.int64)
    for row in range(bits.shape[0]):
        alive, wanted, shift = bits.shape[1], count, width - 1
        for column in range(alive):
            candidates[column] = bits[row, column] & magnitude
        while alive > 1 and shift > 0:
            shift = max(shift - 6, 0)
            histogram[:] = 0
            for slot in range(alive):
                histogram[(candidates[slot] >> shift) & 63] += 1
            digit = 63
            while histogram[digit] < wanted:
                wanted -= histogram[digit]
                digit -= 1
            kept = 0
            for slot in range(alive):
                candidates[kept] = candidates[slot]
                kept += (candidates[slot] >> shift) & 63 == digit
            alive = kept
        threshold, found = candidates[0], 0
        for column in range(bits.shape[1]):
            value = bits[row, column] & magnitude
            if value > threshold or (value == threshold and wanted > 0):
                wanted -= value == threshold
                chosen[row, found] = column
                found += 1
    return chosen


def largest(rows: Array, count: int) -> Array:
    """The positions, increasing, of each row's `count` largest magnitudes. Ties go to the lowest index."""
    width = 8 * rows.itemsize
    return _largest(rows.view(f"i{rows.itemsize}"), count, 2 ** (width - 1) - 1, width)


@kernel
def gather(rows: Array, indices: Array) -> Array:
    values = np.empty(indices.shape, rows.dtype)
    for row in range(indices.shape[0]):
        for slot in range(indices.shape[1]):
            values[row, slot] = rows[row, np.uint64(indices[row, slot])]
    return values
