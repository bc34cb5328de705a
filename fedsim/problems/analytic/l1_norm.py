"""The Safe-EF paper's counterexample."""

import math
from dataclasses import dataclass

import numpy as np

from fedsim.core.arrays import Array
from fedsim.core.components import Count
from fedsim.core.errors import InputError
from fedsim.core.randomness import Draws
from fedsim.core.subsets import sample_without_replacement
from fedsim.problems.analytic.formula import Formula
from fedsim.problems.base import Optimum


@dataclass(frozen=True, kw_only=True)
class L1Norm(Formula):
    """f_i = ‖x‖₁, on which compressed subgradient descent and EF21 fail (Islamov et al., 2025).

    x⁰ is all ones by default. A minibatch is `batch` of the terms |x_j|.
    """

    origin = 1.0

    size: Count = 2

    def __post_init__(self) -> None:
        if self.constraint_batch or self.constraint_noise:
            raise InputError("constraint_batch and constraint_noise describe a constraint, and l1_norm has none")

    def dimension(self) -> int:
        return self.size

    def value(self, points: Array) -> Array:
        return np.abs(points).sum(axis=1)  # type: ignore[no-any-return]

    def subgradient(self, points: Array) -> Array:
        return np.sign(points)

    def thinned(self, gradients: Array, draws: Draws) -> Array:
        count = min(self.batch or self.size, self.size)
        scales = np.zeros(gradients.shape)
        np.put_along_axis(scales, sample_without_replacement(draws.keys(), self.size, count), self.size / count, axis=1)
        return gradients * scales

    def solution(self) -> Optimum:
        return Optimum(np.zeros(self.size), 0.0, unique=True)

    def steepest(self, reach: float) -> float:
        return math.sqrt(self.size)

    def sampled_steepest(self, reach: float) -> float:
        return self.size

    def extent(self) -> float:
        return math.sqrt(self.size)
