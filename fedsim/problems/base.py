"""What a problem is, on each of its three sides: preparation, the workers and the server."""

import math
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar, Literal, TypeAlias

import msgspec
import numpy as np

from fedsim.core.arrays import Array
from fedsim.core.components import Component, Seed
from fedsim.core.errors import InputError
from fedsim.core.randomness import Draws
from fedsim.core.space import Space
from fedsim.links import ServerLink, WorkerLinks
from fedsim.problems import NAMES
from fedsim.problems.prox import ProxTerm

Constrain: TypeAlias = Literal["mean", "each_worker"]
"""Whether a constraint binds the mean of the g_i, or every one."""
Margin: TypeAlias = Annotated[float, msgspec.Meta(ge=0, lt=1)]
"""A share of a constraint's budget that is kept in hand."""


def constraint_names(count: int) -> list[str]:
    return ["constraint"] if count == 1 else [f"constraint_{number}" for number in range(1, count + 1)]


def constraint_columns(measures: Mapping[str, Array], each_worker: bool) -> dict[str, float]:
    """Each constraint's mean or largest value over the workers, and as "constraint" the largest of them all."""
    names = (name for name in measures if re.fullmatch(r"constraint(_\d+)?", name))
    columns = {name: float(measures[name].max() if each_worker else measures[name].mean()) for name in names}
    return columns | {"constraint": float(np.max(list(columns.values())))} if columns else {}


@dataclass(frozen=True)
class Smoothness:
    L: float
    L_i: Array
    L_row: float = 0.0
    """The largest constant of a one-row estimate of any f_i."""
    own: tuple[float, float] | None = None
    """max L_i and `L_row` of the workers' own functions, where those are not the f_i: see `Oracle.own_grad_f`."""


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
    constraint_count: int = 1
    """How many there are, if it is `constrained`."""
    convex: bool = True
    data_hash: str = ""
    work: float = math.inf
    """About how many nanoseconds all workers' gradients take together. It only guides the use of ranks."""
    evaluation_work: float = 0.0
    """The same for one evaluation. It only guides the history's schedule."""
    rows: int | None = None
    """How many rows the objective has, if the oracle is an `OracleOnRows`."""
    weights: Array | None = None
    """Each worker's rows of data over the mean, unless they are equal. They weight the f_i already."""

    def gradient_work(self, batch: int | None) -> float:
        """`work`, for minibatches of this size."""
        return self.work

    def hints(self) -> list[str]:
        """Sentences on what could make a run on this problem stall, with the cure."""
        return []

    def check_sampling(self) -> None:  # noqa: B027
        """Raise `InputError` if the problem's options need every worker in every round."""

    def coordinator_state(self) -> dict[str, Any]:
        """First values of `Coordinator.state`, by path, that only preparation can know."""
        return {}

    def revision(self) -> str | None:
        """A rule that has been corrected since format 1, if that changes this problem's numbers."""
        return None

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
    """Some workers' f_i and g_i. `x` is one point for all, or a row each. Results are new arrays, a row a worker."""

    state: Any = None
    """A dataclass of `PerWorker` and `Shared` values that outlive a round, if there are any."""
    draws: Draws | None = None
    """The randomness of the sample in use, if the oracle is noisy."""
    link: ServerLink
    """The runtime sets it."""

    def __init__(self, workers: Array) -> None:
        self.workers = workers
        self.samples = np.zeros(workers.size, np.int64)
        """How many rows or environment steps each worker has used. Calls that use some add to it."""

    def begin_round(self, server: ServerLink) -> None:  # noqa: B027
        """Draw the sample that this round's calls share. What it sends is charged."""

    def end_round(self, server: ServerLink) -> None:  # noqa: B027
        """Where workers are sampled, send what cannot wait for a next round."""

    def resample(self, draws: Draws | None = None) -> None:
        """Draw a fresh sample within a round, as a local step needs. It sends nothing."""
        self.draws = draws or self.link.fresh_sample()

    @abstractmethod
    def grad_f(self, x: Array) -> Array: ...

    def own_grad_f(self, x: Array) -> Array:
        """`grad_f` of each worker's mean loss and the penalty, where f_i also weights that loss by its rows."""
        return self.grad_f(x)

    def f(self, x: Array) -> Array:
        """The values, on the sample that `grad_f` uses."""
        raise InputError("this problem's oracle has no values f_i for a method")

    def full_grad_f(self, x: Array) -> Array:
        """∇f_i on all rows, whatever `batch` is."""
        if (gradients := self.measure_gradient(x)) is None:
            raise InputError("this problem has no exact gradients")
        self.samples += 1
        return gradients

    def hessian(self, x: Array) -> Array:
        """∇²f_i on all rows: a d × d matrix a worker."""
        raise InputError("this problem has no Hessians")

    def g(self, x: Array) -> Array:
        raise NotImplementedError("this problem has no constraint")

    def grad_g(self, x: Array) -> Array:
        raise NotImplementedError("this problem has no constraint")

    def constraints(self, x: Array) -> Array:
        """Where there are several, their values, a column each. This and `grad_constraint` then replace `g`."""
        return self.g(x)[:, None]

    def grad_constraint(self, x: Array, j: int) -> Array:
        return self.grad_g(x)

    @abstractmethod
    def measure(self, x: Array, draws: Draws) -> dict[str, Array]:
        """Each worker's "objective", its `constraint_names` and any other numbers to record. Changes no state."""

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

    def end_round(self, workers: WorkerLinks) -> None:
        """The other end of `Oracle.end_round`."""

    def briefing(self) -> dict[str, Any]:
        """The `Shared` values of `Oracle.state`, by path, for evaluating workers who have sat rounds out."""
        return {}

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
    local_defaults: ClassVar[Mapping[str, Any] | None] = None
    """The same for methods whose `step` is the workers' own, if they differ."""
    rounds_together: ClassVar[int] = 1
    """For how many rounds in a row the same workers are drawn."""
    output: ClassVar[Literal["last", "mean", "weighted"] | None] = None
    """The `output` that suits this problem, if not each method's own."""

    seed: Seed = 0

    @abstractmethod
    def prepare(self, workers: int) -> Instance:
        """Read or generate the data. It may not depend on `batch` or `constraint_batch`."""

    @abstractmethod
    def oracle(self, shard: dict[str, Any], workers: Array, space: Space) -> Oracle:
        """The oracle of a cohort, from `Instance.shard`. Runs share the shard, so leave it unchanged."""

    def select(self, shard: dict[str, Any], places: Array) -> dict[str, Any] | None:
        """The shard of those of a cohort's workers who stand at `places` in it. It should copy no data."""
        return None

    def oracles(self, shard: dict[str, Any], cohort: range, space: Space) -> Callable[[Array], Oracle] | None:
        """What gives the oracle of any of a cohort's workers, in its first state. None without `select`."""
        if self.select(shard, np.arange(1)) is None:
            return None
        return lambda workers: self.oracle(self.select(shard, workers - cohort.start) or {}, workers, space)

    @property
    def binds_each_worker(self) -> bool:
        """A problem offers this by a field `constrain: Constrain`."""
        return getattr(self, "constrain", None) == "each_worker"

    def prox_term(self) -> ProxTerm | None:
        """What the server adds to f, and handles by its prox. `Instance.optimum` includes it."""
        return None

    def coordinator(self, space: Space) -> Coordinator:
        return Coordinator()
