"""Random subsets, in time proportional to their size.

Floyd's algorithm: each draw has one more candidate than the last, and that spare takes the place of a repeat.
"""

from typing import Any

import numpy as np

from fedsim.core.arrays import Array
from fedsim.core.jit import inline, kernel
from fedsim.core.randomness import random_below


@inline
def _fill_by_marks(chosen: Array, keys: Array, population: int) -> None:
    taken, first = np.empty(population, np.bool_), population - chosen.shape[1]
    for row in range(len(chosen)):
        taken[:], key = False, keys[row]
        for slot in range(chosen.shape[1]):
            drawn, spare = np.uint32(random_below(key, slot, first + slot + 1)), np.uint32(first + slot)
            taken[spare] = repeated = taken[drawn]  # without a branch, which the processor would not foresee
            taken[drawn] = True
            chosen[row, slot] = spare if repeated else drawn


@inline
def _claim(table: Array, number: Any) -> Any:
    """Put `number` in a hash table. Returns whether it was new."""
    slot = np.uint64(number & (table.size - 1))
    while table[slot] != 0 and table[slot] != number + 1:
        slot = (slot + np.uint64(1)) & np.uint64(table.size - 1)
    new = table[slot] == 0
    table[slot] = number + 1
    return new


@inline
def _fill_by_hashing(chosen: Array, keys: Array, population: int) -> None:
    size, first = 4, population - chosen.shape[1]
    while size < 4 * chosen.shape[1]:
        size *= 2
    table = np.empty(size, np.uint32)
    for row in range(len(chosen)):
        table[:], key = 0, keys[row]
        for slot in range(chosen.shape[1]):
            chosen[row, slot] = drawn = random_below(key, slot, first + slot + 1)
            if not _claim(table, drawn):
                chosen[row, slot] = first + slot
                _claim(table, first + slot)


@inline
def fill_samples(chosen: Array, keys: Array, population: int) -> None:
    """Fill each key's row with distinct numbers below `population` < 2³²."""
    if population <= 128 * chosen.shape[1]:
        _fill_by_marks(chosen, keys, population)
    else:
        _fill_by_hashing(chosen, keys, population)


@kernel
def sample_without_replacement(keys: Array, population: int, count: int) -> Array:
    """`count` distinct numbers below `population` for each key."""
    chosen = np.empty((keys.size, count), np.int64)
    fill_samples(chosen, keys, population)
    return chosen
