"""The part of a composite problem that the server handles by its prox: an ℓ₁ penalty, and a set that x stays in."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Literal, TypeAlias

import numpy as np

from fedsim.core.arrays import Array
from fedsim.core.components import Component, Positive
from fedsim.core.errors import InputError

Norm: TypeAlias = Literal["l2", "l1", "linf"]

NAMES = {
    "ball": "fedsim.problems.prox:BallDomain",
    "box": "fedsim.problems.prox:Box",
    "simplex": "fedsim.problems.prox:Simplex",
}


class Domain(Component, ABC):
    kind = "domain"
    names = NAMES

    @abstractmethod
    def project(self, x: Array) -> Array:
        """The nearest point of the set."""


def _onto_simplex(x: Array, total: float) -> Array:
    """Lower all entries alike, and stop each at 0, until they sum to `total` (Held, Wolfe and Crowder, 1974)."""
    x = x - x.max()  # or else `total` could be lost in rounding
    levels = (np.cumsum(np.sort(x)[::-1]) - total) / np.arange(1, x.size + 1)
    return np.maximum(x - float(levels.max()), 0)  # type: ignore[no-any-return]


@dataclass(frozen=True)
class BallDomain(Domain):
    """‖x‖ ≤ radius."""

    radius: Positive
    norm: Norm = "l2"

    def project(self, x: Array) -> Array:
        if self.norm == "linf":
            return np.clip(x, -self.radius, self.radius)
        size = float(np.linalg.norm(x, 1 if self.norm == "l1" else 2))
        if size <= self.radius:
            return x
        return np.sign(x) * _onto_simplex(np.abs(x), self.radius) if self.norm == "l1" else x * (self.radius / size)


@dataclass(frozen=True)
class Box(Domain):
    """low ≤ x_j ≤ high. Either side may be left open."""

    low: float | None = None
    high: float | None = None

    def __post_init__(self) -> None:
        if self.low is None and self.high is None:
            raise InputError("give low, high or both")
        if self.low is not None and self.high is not None and self.low >= self.high:
            raise InputError(f"low = {self.low:g} must be below high = {self.high:g}")

    def project(self, x: Array) -> Array:
        return np.clip(x, self.low, self.high)


@dataclass(frozen=True)
class Simplex(Domain):
    """x_j ≥ 0 and Σ x_j = total."""

    total: Positive = 1.0

    def project(self, x: Array) -> Array:
        return _onto_simplex(x, self.total)


@dataclass(frozen=True)
class ProxTerm(Component):
    """r(x) = l1·‖x‖₁ within `domain`, and ∞ outside."""

    l1: float = 0.0
    domain: Domain | None = None

    def __post_init__(self) -> None:
        if self.l1 and isinstance(self.domain, Simplex):
            raise InputError("‖x‖₁ is constant on a simplex, so l1 would change nothing. Drop it.")

    def value(self, x: Array) -> float:
        return self.l1 * float(np.abs(x).sum())

    def prox(self, x: Array, step: float) -> Array:
        """argmin_y r(y) + ‖y − x‖²/(2·step). For balls and boxes, that is shrinking and then projecting."""
        if self.l1:
            x = x - np.clip(x, -step * self.l1, step * self.l1)
        return self.domain.project(x) if self.domain else x

    def stationarity(self, x: Array, gradient: Array, step: float) -> float:
        """The norm of the gradient mapping, which is 0 just at a minimiser of a convex f + r."""
        move = x - self.prox(x - step * gradient, step)
        return math.sqrt(move.dot(move)) / step
