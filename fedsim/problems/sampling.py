"""Minibatches and noisy constraint values, from counter-based draws."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from fedsim.core.arrays import Array
from fedsim.core.components import Count, NonNegative
from fedsim.core.jit import kernel
from fedsim.core.randomness import Draws, random_below
from fedsim.problems.base import Problem


@dataclass(frozen=True, kw_only=True)
class Sampled(Problem):
    """The options of a problem whose oracles may be noisy."""

    batch: Count | None = None
    """Rows a worker for each subgradient; by default all."""
    constraint_batch: Count | None = None
    """Samples a worker for each value of g_i: the paper's N_fv. By default g_i is exact."""
    constraint_noise: NonNegative = 0.0
    """The standard deviation of normal noise on each of those samples."""

    def noise_on_g(self, draws: Draws) -> Array:
        """The mean noise of each worker's `constraint_batch` samples, by Box and Muller's transform."""
        u, v = draws.uniform(2).T.copy()
        deviation = self.constraint_noise / math.sqrt(self.constraint_batch or 1)
        return deviation * np.sqrt(-2 * np.log1p(-u)) * np.cos(2 * np.pi * v)  # type: ignore[no-any-return]

    def sigma(self, spread: float = 0.0) -> float:
        """The theory's σ, for samples that lie within a range of `spread` before the normal noise is added."""
        # The variance proxy is v = spread²/4 + noise² (Hoeffding), and E exp(t·error²/2v) ≤ 1/√(1 − t).
        return math.sqrt(2 * (spread**2 / 4 + self.constraint_noise**2) / (1 - math.exp(-2)))


def row_weights(counts: Array) -> Array | None:
    """`Instance.weights`, from each worker's number of rows."""
    return None if counts.min() == counts.max() else counts * counts.size / counts.sum()


def select_workers(parts: dict[str, dict[str, Any]], places: Array) -> dict[str, dict[str, Any]]:
    """`Problem.select`, for sets of rows in which worker i holds `counts[i]` from `starts[i]`."""
    return {
        name: {**part, "starts": part["starts"][places], "counts": part["counts"][places]}
        for name, part in parts.items()
    }


@kernel
def select_rows(starts: Array, counts: Array) -> Array:
    """All rows of each worker in turn. Worker i holds `counts[i]` rows from `starts[i]`."""
    rows = np.empty(counts.sum(), np.int64)
    slot = 0
    for worker in range(starts.size):
        for row in range(starts[worker], starts[worker] + counts[worker]):
            rows[slot] = row
            slot += 1
    return rows


@kernel
def choose_rows(keys: Array, starts: Array, counts: Array, batch: int) -> Array:
    """The same for `batch` distinct rows of each worker, by Floyd's algorithm, or all if it has no more."""
    chosen = np.empty(np.minimum(counts, batch).sum(), np.int64)
    taken = np.zeros(counts.max(), np.bool_)
    slot = 0
    for worker in range(keys.size):
        first, count = slot, counts[worker]
        for top in range(max(0, count - batch), count):
            pick = random_below(keys[worker], top, top + 1)
            pick = top if taken[pick] or count <= batch else pick
            taken[pick] = True
            chosen[slot] = pick
            slot += 1
        for own in range(first, slot):
            taken[chosen[own]] = False
            chosen[own] += starts[worker]
    return chosen
