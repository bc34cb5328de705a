"""Positions that both ends draw from the seed, so that none is sent."""

from typing import Any

import numpy as np

from fedsim.core.arrays import Array
from fedsim.core.jit import kernel
from fedsim.core.randomness import SHARED, Draws, random_below, random_bits, worker_key
from fedsim.core.subsets import fill_samples
from fedsim.wire.indices import INDEX

_MASK = -2
"""The output of a worker's stream that seeds its mask. Codes for the values count up from 0, so they never meet it."""


@kernel
def _fill_masks(
    seed: int,
    purpose: int,
    round: int,
    draw: int,
    part: int,
    workers: Array,
    shared: bool,
    size: int,
    indices: Array,
    rows: Array | None,
) -> Any:
    address, keys = (seed, purpose, round, draw, part), np.empty(workers.size, np.uint64)
    for row in range(workers.size):
        keys[row] = random_bits(worker_key(address, SHARED if shared else workers[row]), _MASK)
    fill_samples(indices, keys, size)
    if rows is None:
        return None
    values = np.empty(indices.shape, rows.dtype)  # only now, when the sampling's scratch is free
    for row in range(workers.size):
        for slot in range(indices.shape[1]):
            values[row, slot] = rows[row, indices[row, slot]]
    return values


def random_masks(draws: Draws, size: int, count: int, shared: bool, rows: Array | None = None) -> tuple[Array, Any]:
    """`count` distinct positions a worker, in O(count), and the entries of any `rows` there."""
    indices = np.empty((draws.workers.size, count), INDEX)
    # Numba takes longer over a tuple than over its parts.
    seed, purpose, round, draw, part = draws.address
    return indices, _fill_masks(seed, purpose, round, draw, part, draws.workers, shared, size, indices, rows)


@kernel
def _deal(address: tuple[int, ...], workers: Array, cards: Array, count: int) -> Array:
    key = random_bits(worker_key(address, SHARED), _MASK)
    for slot in range(count * (workers.max() + 1)):
        other = slot + random_below(key, slot, cards.size - slot)
        cards[slot], cards[other] = cards[other], cards[slot]
    return cards.reshape(-1, count)[workers]


def dealt_hands(draws: Draws, workers: int, count: int) -> Array:
    """Each worker's `count` cards of one shuffled pack, numbered 0 … workers·count − 1."""
    return _deal(draws.address, draws.workers, np.arange(workers * count, dtype=INDEX), count)
