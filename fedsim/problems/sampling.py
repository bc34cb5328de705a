"""Minibatches and noisy constraint values, from counter-based draws."""

import math
from dataclasses import dataclass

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


@kernel
def choose_rows(keys: Array, bounds: Array, batch: int) -> Array:
    """`batch` distinct rows of each worker, by Floyd's algorithm, or all its rows if it has no more.

    Worker i holds rows `bounds[i]` up to `bounds[i + 1]`, and draws with `keys[i]`.
    """
    chosen = np.empty(min(bounds[-1], keys.size * min(batch, bounds[-1])), np.int64)
    taken = np.zeros(bounds[-1], np.bool_)
    slot = 0
    for worker in range(keys.size):
        start, stop = bounds[worker], bounds[worker + 1]
        for top in range(max(start, stop - batch), stop):
            pick = start + random_below(keys[worker], top - start, top - start + 1)
            pick = top if taken[pick] or stop - start <= batch else pick
            taken[pick] = True
            chosen[slot] = pick
            slot += 1
    return chosen[:slot]
