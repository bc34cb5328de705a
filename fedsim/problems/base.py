"""What a problem is, on each of its three sides: preparation, the workers and the server."""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Literal

import numpy as np

from fedsim.core.arrays import Array
from fedsim.core.components import Component, Seed
from fedsim.core.randomness import Draws
from fedsim.core.space import Space
from fedsim.links import ServerLink, WorkerLinks
from fedsim.problems import NAMES


@dataclass(frozen=True)
class Smoothness:
    L: float
    L_i: Array
    L_row: float = 0.0
    """The largest constant of a one-row estimate of any f_i."""


@dataclass(frozen=True)
class Optimum:
    x: Array
    value: float
    unique: bool
    attained: bool = True
    """False if `value` is an infimum that no point reaches. `x` is then only a point close to it in value."""


class Instance(ABC):
    """A problem with its pooled data, on rank 0 before round 0. Nothing is computed until it is asked for."""

    space: Space
    constrained: bool = False
    convex: bool = True
    data_hash: str = ""
    work: float = math.inf
    """About how many nanoseconds all workers' gradients take together. It only guides the use of ranks."""

    def start(self) -> Array:
        """x⁰, unless the study gives one."""
        return np.zeros(self.space.size, self.space.dtype)

    @abstractmethod
    def shard(self, workers: range) -> dict[str, Any]:
        """The arrays and numbers that these workers' oracle is made from."""

    def smoothness(self) -> Smoothness | None:
        """None if f is not smooth, or its constants are unknown."""
        return None

    def curvature(self) -> float | None:
        """L or, for a nonsmooth loss, a stand-in of the same scale. Only default steps use it."""
        smoothness = self.smoothness()
        return smoothness.L if smoothness else None

    def length_scale(self) -> float | None:
        """A distance in x over which the loss changes markedly. Only default steps use it."""
        curvature = self.curvature()
        return 1 / math.sqrt(curvature) if curvature else None

    def strong_convexity(self) -> float:
        return 0.0

    def local_strong_convexity(self) -> float:
        """A μ that every f_i has."""
        return 0.0

    def optimum(self) -> Optimum | None:
        """None if it is unknown, too costly, or no point is feasible."""
        return None

    def subgradient_bound(self, centre: Array, radius: float) -> float | None:
        """M: a bound on every worker's subgradients of f and g within a ball."""
        return None

    def sampled_subgradient_bound(self, centre: Array, radius: float) -> float | None:
        """The same for subgradients that are estimated from a minibatch of any size."""
        return None

    def constraint_noise(self, centre: Array, radius: float) -> float | None:
        """σ, such that within a ball an estimate of g_i from N samples has E exp(N·error²/σ²) ≤ e."""
        return None

    def gradients(self, x: Array) -> Array | None:
        """Every ∇f_i(x), one row a worker, for the constants in theorems."""
        return None


class Oracle(ABC):
    """A cohort's f_i and g_i. `x` is one point for all, or a row a worker. Results are new arrays, a row a worker."""

    state: Any = None
    """A dataclass of `PerWorker` and `Shared` values that outlive a round, if there are any."""

    def __init__(self, workers: Array) -> None:
        self.workers = workers
        self.samples = np.zeros(workers.size, np.int64)
        """How many rows or environment steps each worker has used. Calls that use some add to it."""

    def begin_round(self, server: ServerLink) -> None:  # noqa: B027
        """Draw the sample that this round's calls share. What it sends is charged."""

    def resample(self, draws: Draws) -> None:  # noqa: B027
        """Draw a fresh sample within a round, as a local step needs. It sends nothing."""

    @abstractmethod
    def grad_f(self, x: Array) -> Array: ...

    def g(self, x: Array) -> Array:
        raise NotImplementedError("this problem has no constraint")

    def grad_g(self, x: Array) -> Array:
        raise NotImplementedError("this problem has no constraint")

    @abstractmethod
    def measure(self, x: Array, draws: Draws) -> dict[str, Array]:
        """Each worker's "objective", "constraint" and any other numbers to record. Changes no state."""

    def measure_gradient(self, x: Array) -> Array | None:
        """The exact ∇f_i(x), for `grad_norm`, or None if there is none. Changes no state."""
        return None

    def measure_with_gradient(self, x: Array, draws: Draws) -> tuple[dict[str, Array], Array | None]:
        """Both of those, for an oracle that can share work between them."""
        return self.measure(x, draws), self.measure_gradient(x)


class Coordinator:
    """The server's side of a problem. It never sees training data."""

    state: Any = None

    def begin_round(self, workers: WorkerLinks) -> None:
        """The other end of `Oracle.begin_round`."""

    def summarise(self, measures: Mapping[str, Array]) -> dict[str, float]:
        """History columns, from every worker's `Oracle.measure`."""
        return {name: float(values.mean()) for name, values in measures.items()}

    def artifacts(self) -> dict[str, Array]:
        """Arrays to store beside x.npy."""
        return {}


@dataclass(frozen=True, kw_only=True)
class Problem(Component, ABC):
    """A problem's options, which every rank knows."""

    kind = "problem"
    names = NAMES
    method_defaults: ClassVar[Mapping[str, Any]] = {}
    """Settings that suit this problem, for the methods that have them. The study's own win."""
    output: ClassVar[Literal["last", "mean", "weighted"] | None] = None
    """The `output` that suits this problem, if not each method's own."""

    seed: Seed = 0

    @abstractmethod
    def prepare(self, workers: int) -> Instance:
        """Read or generate the data. It may not depend on `batch` or `constraint_batch`."""

    @abstractmethod
    def oracle(self, shard: dict[str, Any], workers: Array, space: Space) -> Oracle:
        """The oracle of a cohort, from `Instance.shard`. Runs share the shard, so leave it unchanged."""

    def coordinator(self, space: Space) -> Coordinator:
        return Coordinator()
