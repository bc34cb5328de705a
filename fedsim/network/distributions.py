"""Distributions from which a network's values are drawn, once for each worker."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from fedsim.core.arrays import Array
from fedsim.core.components import Component, Fraction, NonNegative, Positive
from fedsim.core.errors import InputError


class Distribution(Component, ABC):
    kind = "distribution"
    names = {  # noqa: RUF012
        "lognormal": f"{__name__}:LogNormal",
        "uniform": f"{__name__}:Uniform",
        "pareto": f"{__name__}:Pareto",
        "mixture": f"{__name__}:Mixture",
    }

    @abstractmethod
    def draw(self, rng: np.random.Generator, count: int) -> Array: ...


@dataclass(frozen=True, kw_only=True)
class LogNormal(Distribution):
    median: Positive
    sigma: NonNegative

    def draw(self, rng: np.random.Generator, count: int) -> Array:
        return self.median * rng.lognormal(0, self.sigma, count)


@dataclass(frozen=True, kw_only=True)
class Uniform(Distribution):
    low: NonNegative
    high: Positive

    def __post_init__(self) -> None:
        if self.low > self.high:
            raise InputError("low is more than high")

    def draw(self, rng: np.random.Generator, count: int) -> Array:
        return rng.uniform(self.low, self.high, count)


@dataclass(frozen=True, kw_only=True)
class Pareto(Distribution):
    """P(value > v) = (least / v)^alpha."""

    least: Positive
    alpha: Positive

    def draw(self, rng: np.random.Generator, count: int) -> Array:
        return self.least * (1 + rng.pareto(self.alpha, count))


@dataclass(frozen=True, kw_only=True)
class Mixture(Distribution):
    """`share` of the workers, rounded up, have the value `rare`."""

    usual: NonNegative
    rare: NonNegative
    share: Fraction

    def draw(self, rng: np.random.Generator, count: int) -> Array:
        return np.where(rng.permutation(count) < round(self.share * count, 9), self.rare, self.usual)
