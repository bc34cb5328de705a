"""What a test function must say, and the problem that is made of that."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from fedsim.core.arrays import Array
from fedsim.core.errors import InputError
from fedsim.core.randomness import Draws, Purpose
from fedsim.core.space import Space
from fedsim.links import ServerLink
from fedsim.problems.base import Instance, Optimum, Oracle
from fedsim.problems.sampling import Sampled

MAX_SIZE = 2**31


@dataclass(frozen=True, kw_only=True)
class Formula(Sampled):
    """Its methods take points as rows, and answer for each."""

    constrained: ClassVar[bool] = False
    """Whether it is subject to g = f − f* ≤ 0."""
    origin: ClassVar[float] = 0.0
    """Every entry of the default x⁰."""

    @abstractmethod
    def dimension(self) -> int: ...

    @abstractmethod
    def value(self, points: Array) -> Array: ...

    @abstractmethod
    def subgradient(self, points: Array) -> Array: ...

    @abstractmethod
    def solution(self) -> Optimum: ...

    @abstractmethod
    def steepest(self, reach: float) -> float:
        """A bound on the subgradients within `reach` of 0."""

    @abstractmethod
    def extent(self) -> float:
        """The size of the region of interest."""

    def sampled_steepest(self, reach: float) -> float:
        return self.steepest(reach)

    def thinned(self, gradients: Array, draws: Draws) -> Array:
        """The workers' subgradients as their minibatches estimate them."""
        return gradients

    def prepare(self, workers: int) -> Instance:
        if self.dimension() > MAX_SIZE:
            raise InputError(f"the dimension is above the limit of {MAX_SIZE:,}")
        return FormulaInstance(self, workers)

    def oracle(self, shard: dict[str, Any], workers: Array, space: Space) -> Oracle:
        return FormulaOracle(self, workers)

    def select(self, shard: dict[str, Any], places: Array) -> dict[str, Any]:
        return shard


class FormulaInstance(Instance):
    def __init__(self, formula: Formula, workers: int) -> None:
        self.formula = formula
        self.space = Space(formula.dimension(), "float64", workers)
        self.constrained = formula.constrained
        self.work = self.space.size * workers

    def start(self) -> Array:
        return np.full(self.space.size, self.formula.origin)

    def shard(self, workers: range) -> dict[str, Any]:
        return {}

    def curvature(self) -> float:
        return self.formula.steepest(0) / self.length_scale()

    def length_scale(self) -> float:
        return self.formula.extent() / 5

    def optimum(self) -> Optimum:
        return self.formula.solution()

    def subgradient_bound(self, centre: Array, radius: float) -> float:
        return self.formula.steepest(float(np.linalg.norm(centre)) + radius)

    def sampled_subgradient_bound(self, centre: Array, radius: float) -> float:
        return self.formula.sampled_steepest(float(np.linalg.norm(centre)) + radius)

    def constraint_noise(self, centre: Array, radius: float) -> float:
        return self.formula.sigma()

    def gradients(self, x: Array) -> Array:
        return np.repeat(self.formula.subgradient(x[None]), self.space.workers, axis=0)


class FormulaOracle(Oracle):
    def __init__(self, formula: Formula, workers: Array) -> None:
        super().__init__(workers)
        self.formula = formula
        self.lowest = formula.solution().value

    def begin_round(self, server: ServerLink) -> None:
        self.draws = server.draws(Purpose.SAMPLE)

    def _for_each(self, function: Any, x: Array) -> Array:
        return function(x) if x.ndim > 1 else function(x[None]).repeat(self.workers.size, axis=0)  # type: ignore[no-any-return]

    def grad_f(self, x: Array) -> Array:
        self.samples += 1
        gradients = self.measure_gradient(x)
        return self.formula.thinned(gradients, self.draws) if self.draws and self.formula.batch else gradients

    grad_g = grad_f

    def f(self, x: Array) -> Array:
        self.samples += 1
        if self.draws and self.formula.batch:
            # Only l1_norm has minibatches, and it is the product of x and its subgradient.
            return (x * self.formula.thinned(self.measure_gradient(x), self.draws)).sum(axis=1)  # type: ignore[no-any-return]
        return self._for_each(self.formula.value, x)

    def g(self, x: Array) -> Array:
        self.samples += self.formula.constraint_batch or 1
        values = self._for_each(self.formula.value, x) - self.lowest
        return values + self.formula.noise_on_g(self.draws) if self.draws and self.formula.constraint_noise else values

    def measure(self, x: Array, draws: Draws) -> dict[str, Array]:
        values = self._for_each(self.formula.value, x)
        return {"objective": values, **({"constraint": values - self.lowest} if self.formula.constrained else {})}

    def measure_gradient(self, x: Array) -> Array:
        return self._for_each(self.formula.subgradient, x)
