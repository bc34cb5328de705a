"""What a problem's constraints bind, how their values travel, and which subgradient mends them."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from typing import TypeAlias

import numpy as np

from fedsim.compressors.codec import Codec
from fedsim.core.arrays import Array
from fedsim.core.components import Component, Count
from fedsim.core.space import Space
from fedsim.links import ServerLink, WorkerLinks
from fedsim.problems.base import Oracle

Subgradient: TypeAlias = Callable[[Array], Array]


@cache
def numbers(count: int, workers: int) -> Codec:
    """The channel for a number a constraint."""
    return Codec("float64", Space(count, "float64", workers), name="constraints")


@dataclass(frozen=True)
class Constraints(Component, ABC):
    """Values have a row for each worker and a column for each of the `count` constraints."""

    kind = "constraints"
    names = {name: f"{__name__}:{cls}" for name, cls in (("mean", "OfMean"), ("each_worker", "OfEachWorker"))}  # noqa: RUF012

    count: Count = 1

    def report(self, x: Array, local: Oracle, server: ServerLink) -> Array:
        """Send the values at x. Returns them as the server has them."""
        if self.count == 1:
            return server.send(local.g(x))[:, None]
        return server.send(local.constraints(x), numbers(self.count, server.n))

    def gather(self, workers: WorkerLinks) -> Array:
        return workers.scalars()[:, None] if self.count == 1 else workers.stack(numbers(self.count, workers.n))

    @abstractmethod
    def levels(self, values: Array) -> Array:
        """What must be at most 0, for each constraint."""

    @abstractmethod
    def point_out(self, values: Array, threshold: float, workers: WorkerLinks) -> float:
        """Tell the workers what to mend. Returns the excess over `threshold` whose subgradient `mending` gives."""

    @abstractmethod
    def mending(self, values: Array, threshold: float, local: Oracle, server: ServerLink) -> Subgradient:
        """The other end of `point_out`."""


@dataclass(frozen=True)
class OfMean(Constraints):
    """mean_i g_ij ≤ 0 for every j. All workers follow the constraint whose mean is the largest."""

    def levels(self, values: Array) -> Array:
        return np.add.reduce(values) / len(values)  # type: ignore[no-any-return]

    def point_out(self, values: Array, threshold: float, workers: WorkerLinks) -> float:
        means = self.levels(values)
        if self.count > 1:
            workers.send_scalar(float(means.argmax()))
        return float(means.max()) - threshold

    def mending(self, values: Array, threshold: float, local: Oracle, server: ServerLink) -> Subgradient:
        return local.grad_g if self.count == 1 else partial(local.grad_constraint, j=int(server.receive_scalar()))


@dataclass(frozen=True)
class OfEachWorker(Constraints):
    """g_ij ≤ 0 for every i and j. Each worker follows its own largest constraint if that is broken, and else rests."""

    def levels(self, values: Array) -> Array:
        return values.max(axis=0)  # type: ignore[no-any-return]

    def point_out(self, values: Array, threshold: float, workers: WorkerLinks) -> float:
        return float(np.maximum(values.max(axis=1) - threshold, 0).mean())

    def mending(self, values: Array, threshold: float, local: Oracle, server: ServerLink) -> Subgradient:
        broken = (values > threshold) & (values.argmax(axis=1)[:, None] == np.arange(self.count))
        return partial(weighted_subgradients, local, broken)


def weighted_subgradients(local: Oracle, weights: Array, x: Array) -> Array:
    """Σ_j weights_ij · g_ij′(x). Every term is computed, so that a worker's samples do not depend on its cohort."""
    total = local.grad_constraint(x, 0)
    total *= weights[:, :1]
    for j in range(1, weights.shape[1]):
        total += weights[:, j, None] * local.grad_constraint(x, j)
    return total
