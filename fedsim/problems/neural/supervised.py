"""A neural network trained on rows of data, whichever library computes it."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Literal, NamedTuple, TypeAlias

import numpy as np

from fedsim.core.arrays import Array
from fedsim.core.components import Count, NonNegative
from fedsim.core.errors import InputError
from fedsim.core.randomness import Draws, Purpose
from fedsim.core.space import Space
from fedsim.data.options import DataOptions
from fedsim.links import ServerLink
from fedsim.problems.base import Instance, Margin, Problem
from fedsim.problems.sampling import choose_rows, row_weights, select_rows, select_workers
from fedsim.problems.training import Minibatch, OracleOnRows, Training

Part: TypeAlias = Literal["objective", "constraint", "test"]
MAX_DENSE_ENTRIES = 2**30
_GRAD_F, _GRAD_G, _G, _MODEL = range(4)
"""What has random streams of its own: each call's rows, and the model's dropout."""


@dataclass(frozen=True, kw_only=True)
class Supervised(Problem, DataOptions):
    """f is the pooled mean loss + (l2/2)‖x‖², and g the pooled mean of a second loss − `budget`."""

    output = "last"
    local_defaults: ClassVar[Mapping[str, Any]] = {"step": 0.05}

    batch: Count = 32
    """Rows a worker for each gradient."""
    constraint_batch: Count | None = None
    """Rows a worker for each value of g_i; by default all."""
    l2: NonNegative = 0.0
    budget: float | None = None
    margin: Margin = 0.05
    """By default methods switch to the constraint this share of the budget below it."""

    @property
    def method_defaults(self) -> Mapping[str, Any]:  # type: ignore[override]
        adam = {"optimizer": "adam", "step": 1e-3}
        if self.budget is None:
            return adam
        # The last iterate settles at the threshold only if the step dies away.
        return adam | {"schedule": "linear", "threshold": -self.margin * abs(self.budget)}

    def select(self, shard: dict[str, Any], places: Array) -> dict[str, Any]:
        return {**shard, "parts": select_workers(shard["parts"], places)}


class PooledRows(NamedTuple):
    inputs: Array
    targets: Array
    owners: Array

    @classmethod
    def of(cls, dataset: Any, as_targets: Callable[[Array], Array]) -> "PooledRows":
        """A `Dataset` that has been dealt, with its features as dense float32."""
        features = dataset.features
        if np.prod(features.shape) > MAX_DENSE_ENTRIES:
            raise InputError(f"a network takes dense rows, and {dataset.source} has over {MAX_DENSE_ENTRIES:,} entries")
        with np.errstate(over="ignore"):
            features = features.astype(np.float32)
        inputs = features if isinstance(features, np.ndarray) else features.toarray()
        if not np.isfinite(inputs).all():
            raise InputError(f"{dataset.source} holds numbers too large for float32. Set standardize = true.")
        return cls(inputs, as_targets(dataset.targets), dataset.owners)


class SupervisedInstance(Instance):
    convex = False

    def __init__(self, parts: dict[Part, PooledRows], x0: Array, space: Space, data_hash: str, model: Any) -> None:
        """`model` is what the workers must know, besides the options, to build theirs."""
        self.parts, self.x0, self.space, self.data_hash, self.model = parts, x0, space, data_hash, model
        self.rows = len(parts["objective"].owners)
        self.constrained = "constraint" in parts
        self.evaluation_work = space.workers * 2e5 + space.size * sum(len(rows.owners) for rows in parts.values()) / 10
        self.weights = row_weights(np.bincount(parts["objective"].owners, minlength=space.workers))

    def gradient_work(self, batch: int | None) -> float:
        rows = len(self.parts["objective"].owners) / self.space.workers
        return self.space.workers * (1e5 + self.space.size * min(rows, batch or rows) / 5)

    def start(self) -> Array:
        return self.x0

    def shard(self, workers: range) -> dict[str, Any]:
        parts = {}
        for name, rows in self.parts.items():
            order = np.argsort(rows.owners, kind="stable")
            bounds = np.searchsorted(rows.owners[order], np.arange(workers.start, workers.stop + 1))
            own = order[bounds[0] : bounds[-1]]
            weight = self.space.workers / order.size
            shard = Shard(rows.inputs[own], rows.targets[own], bounds[:-1] - bounds[0], np.diff(bounds), weight)
            parts[name] = shard._asdict()
        return {"parts": parts, "model": self.model}


class Shard(NamedTuple):
    """A cohort's rows, of which worker i holds `counts[i]` from `starts[i]`."""

    inputs: Array
    targets: Array
    starts: Array
    counts: Array
    weight: float
    """n/N, which makes the mean of the workers' sums the pooled mean."""


class SupervisedOracle(OracleOnRows, ABC):
    """Workers are computed one by one, each on its own rows."""

    def __init__(self, workers: Array, problem: Supervised, shard: dict[str, Any]) -> None:
        super().__init__(workers)
        self.problem = problem
        self.parts: dict[Part, Shard] = {name: Shard(**part) for name, part in shard["parts"].items()}
        # Only a method's start comes before the first round's draws.
        self._first_keys = Draws(problem.seed, Purpose.START, 0, 0, workers).keys()

    @abstractmethod
    def load(self, x: Array) -> None:
        """Make x the model that the next calls use."""

    @abstractmethod
    def mean_gradient(self, worker: int, part: Part, rows: Array, key: int) -> Array:
        """That of the mean loss of some rows. `worker` counts within the cohort, and `key` seeds any dropout."""

    @abstractmethod
    def mean_scores(self, worker: int, part: Part, rows: Array) -> dict[str, float]:
        """The "loss" of some rows and, if they have classes, the "accuracy"."""

    def begin_round(self, server: ServerLink) -> None:
        self.draws = server.draws(Purpose.SAMPLE)

    def _rows(self, part: Part, batch: int | None = None, call: int = 0) -> list[Array]:
        starts, counts = self.parts[part].starts, self.parts[part].counts
        if batch is None or self.draws is None:
            return np.split(select_rows(starts, counts), np.cumsum(counts)[:-1])
        chosen = choose_rows(self.draws.child(call).keys(), starts, counts, batch)
        return np.split(chosen, np.cumsum(np.minimum(counts, batch))[:-1])

    def _each(self, x: Array, part: Part, rows: list[Array]) -> Iterator[tuple[int, Array, float]]:
        """Each worker that has rows, with its model loaded, and the weight of their mean."""
        shard = self.parts[part]
        if x.ndim == 1:
            self.load(x)
        for worker, count in enumerate(shard.counts.tolist()):
            if rows[worker].size:
                if x.ndim == 2:
                    self.load(x[worker])
                yield worker, rows[worker], shard.weight * count

    def _model_keys(self) -> list[int]:
        return (self.draws.child(_MODEL).keys() if self.draws else self._first_keys).tolist()  # type: ignore[no-any-return]

    def gradient(self, x: Array, part: Part, rows: list[Array], own_mean: bool = False) -> Array:
        keys = self._model_keys()
        gradients = np.zeros((self.workers.size, x.shape[-1]), np.float32)
        for worker, own, weight in self._each(x, part, rows):
            gradient = self.mean_gradient(worker, part, own, keys[worker])
            np.multiply(gradient, 1 if own_mean else weight, out=gradients[worker])
        if part == "objective" and self.problem.l2:
            gradients += self.problem.l2 * x
        return gradients

    def _scores(self, x: Array, part: Part, rows: list[Array]) -> dict[str, Array]:
        scores = {name: np.zeros(self.workers.size) for name in ("loss", "accuracy")}
        for worker, own, weight in self._each(x, part, rows):
            for name, score in self.mean_scores(worker, part, own).items():
                scores[name][worker] = weight * score
        return scores

    def _counted(self, part: Part, batch: int | None, call: int) -> list[Array]:
        rows = self._rows(part, batch, call)
        self.samples += [own.size for own in rows]
        return rows

    def grad_f(self, x: Array) -> Array:
        return self.gradient(x, "objective", self._counted("objective", self.problem.batch, _GRAD_F))

    def own_grad_f(self, x: Array) -> Array:
        return self.gradient(x, "objective", self._counted("objective", self.problem.batch, _GRAD_F), own_mean=True)

    def own_rows(self) -> tuple[Array, Array, int]:
        return self.parts["objective"].starts, self.parts["objective"].counts, self.problem.batch

    def _take_up(self, batch: Minibatch) -> list[Array]:
        self.draws = batch.draws
        return np.split(batch.rows, np.cumsum(batch.counts)[:-1])

    def own_grad_on(self, x: Array, batch: Minibatch) -> Array:
        return self.gradient(x, "objective", self._take_up(batch), own_mean=True)

    def local_batches(self, training: Training) -> Iterator[tuple[list[Array], list[int]]]:
        """For each local step, every worker's rows and its key for dropout, as those two calls would draw them."""
        if training.epochs:
            for batch in self.passes(training.epochs):
                yield self._take_up(batch), self._model_keys()
            return
        for number in range(training.steps or 0):
            if number:
                self.resample()
            yield self._counted("objective", self.problem.batch, _GRAD_F), self._model_keys()

    def full_grad_f(self, x: Array) -> Array:
        return self.gradient(x, "objective", self._counted("objective", None, _GRAD_F))

    def _penalty(self, x: Array) -> Any:
        return self.problem.l2 / 2 * np.square(x, dtype=float).sum(axis=-1) if self.problem.l2 else 0.0

    def f(self, x: Array) -> Array:
        rows = self._counted("objective", self.problem.batch, _GRAD_F)
        return self._scores(x, "objective", rows)["loss"] + self._penalty(x)  # type: ignore[no-any-return]

    def grad_g(self, x: Array) -> Array:
        return self.gradient(x, "constraint", self._counted("constraint", self.problem.batch, _GRAD_G))

    def _excess(self, x: Array, rows: list[Array]) -> Array:
        return self._scores(x, "constraint", rows)["loss"] - (self.problem.budget or 0)

    def g(self, x: Array) -> Array:
        return self._excess(x, self._counted("constraint", self.problem.constraint_batch, _G))
