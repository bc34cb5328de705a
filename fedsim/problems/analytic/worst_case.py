"""The function of the Safe-EF paper's lower bound."""

import math
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from fedsim.core.arrays import Array
from fedsim.core.components import Count, Fraction, Positive
from fedsim.core.errors import InputError
from fedsim.problems.analytic.formula import Formula
from fedsim.problems.base import Optimum


@dataclass(frozen=True, kw_only=True)
class WorstCase(Formula):
    """The function of Safe-EF's lower bound: C·max_{j≤T} x_j + (μ/2)‖x‖·max(‖x‖, R/2), with g = f − f*.

    `horizon` is T, `delta` δ, `lipschitz` M and `radius` R. C = M√T/(1 + √(δT)) and μ = 2M/(R(1 + √(δT))).
    The subgradient is that of the smallest maximising index.
    """

    constrained = True
    # g is never negative, so a threshold of 0 would leave no feasible iterate.
    method_defaults: ClassVar[dict[str, Any]] = {"threshold": "theory"}

    horizon: Count = 1000
    delta: Fraction = 0.1
    size: Count | None = None
    """The dimension; by default `horizon`."""
    lipschitz: Positive = 1.0
    radius: Positive = 1.0

    def __post_init__(self) -> None:
        if self.dimension() < self.horizon:
            raise InputError("size must be at least horizon")
        if self.batch:
            raise InputError("worst_case is no sum, so it has no batch. For noise, use constraint_noise.")

    def dimension(self) -> int:
        return self.size or self.horizon

    def _constants(self) -> tuple[float, float]:
        unit = self.lipschitz / (1 + math.sqrt(self.delta * self.horizon))
        return unit * math.sqrt(self.horizon), 2 * unit / self.radius

    def value(self, points: Array) -> Array:
        c, mu = self._constants()
        lengths = np.sqrt(np.square(points).sum(axis=1))
        return c * points[:, : self.horizon].max(axis=1) + mu / 2 * lengths * np.maximum(lengths, self.radius / 2)  # type: ignore[no-any-return]

    def subgradient(self, points: Array) -> Array:
        c, mu = self._constants()
        lengths = np.sqrt(np.square(points).sum(axis=1, keepdims=True))
        gradients = mu * np.where(lengths >= self.radius / 2, 1, self.radius / 4 / np.maximum(lengths, 1e-150)) * points
        gradients[np.arange(len(points)), points[:, : self.horizon].argmax(axis=1)] += c
        return gradients

    def solution(self) -> Optimum:
        c, mu = self._constants()
        x = np.zeros(self.dimension())
        x[: self.horizon] = -c / (mu * self.horizon)
        return Optimum(x, -(c**2) / (2 * mu * self.horizon), unique=True)

    def steepest(self, reach: float) -> float:
        c, mu = self._constants()
        return c + mu * max(reach, self.radius / 4)

    def extent(self) -> float:
        return self.radius
