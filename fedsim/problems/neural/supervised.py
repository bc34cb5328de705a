"""A neural network trained on rows of data, whichever library computes it."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np

from fedsim.core.arrays import Array
from fedsim.core.components import Count, NonNegative
from fedsim.core.errors import InputError
from fedsim.core.randomness import Draws, Purpose
from fedsim.core.space import Space
from fedsim.data.options import DataOptions
from fedsim.links import ServerLink
from fedsim.problems.base import Instance, Oracle, Problem
from fedsim.problems.neural.options import Margin
from fedsim.problems.sampling import choose_rows

Part: TypeAlias = Literal["objective", "constraint", "test"]
MAX_DENSE_ENTRIES = 2**30
_GRAD_F, _GRAD_G, _G, _MODEL = range(4)
"""What has random streams of its own: each call's rows, and the model's dropout."""


@dataclass(frozen=True, kw_only=True)
class Supervised(Problem, DataOptions):
    """f is the pooled mean loss + (l2/2)‖x‖², and g the pooled mean of a second loss − `budget`."""

    output = "last"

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


class Rows(NamedTuple):
    inputs: Array
    targets: Array
    owners: Array

    @classmethod
    def of(cls, dataset: Any) -> "Rows":
        """A `Dataset` that has been dealt, as dense float32."""
        features = dataset.features
        if np.prod(features.shape) > MAX_DENSE_ENTRIES:
            raise InputError(f"a network takes dense rows, and {dataset.source} has over {MAX_DENSE_ENTRIES:,} entries")
        with np.errstate(over="ignore"):
            features = features.astype(np.float32)
        inputs = features if isinstance(features, np.ndarray) else features.toarray()
        if not np.isfinite(inputs).all():
            raise InputError(f"{dataset.source} holds numbers too large for float32. Set standardize = true.")
        return cls(inputs, dataset.targets, dataset.owners)


class SupervisedInstance(Instance):
    convex = False

    def __init__(
        self, problem: Supervised, parts: dict[Part, Rows], x0: Array, space: Space, data_hash: str, model: Any = None
    ) -> None:
        self.parts, self.x0, self.space, self.data_hash, self.model = parts, x0, space, data_hash, model
        self.constrained = "constraint" in parts
        self.work = space.workers * (1e5 + space.size * problem.batch / 5)

    def start(self) -> Array:
        return self.x0.copy()

    def shard(self, workers: range) -> dict[str, Any]:
        parts = {}
        for name, rows in self.parts.items():
            order = np.argsort(rows.owners, kind="stable")
            bounds = np.searchsorted(rows.owners[order], np.arange(workers.start, workers.stop + 1))
            own = order[bounds[0] : bounds[-1]]
            weight = self.space.workers / order.size
            parts[name] = [rows.inputs[own], rows.targets[own], bounds - bounds[0], weight]
        return {"parts": parts, "model": self.model}


class Shard(NamedTuple):
    """A cohort's rows, of which worker i holds `bounds[i]` up to `bounds[i + 1]`."""

    inputs: Array
    targets: Array
    bounds: Array
    weight: float
    """n/N, which makes the mean of the workers' sums the pooled mean."""


class SupervisedOracle(Oracle, ABC):
    """Workers are computed one by one, each on its own rows."""

    classifies = True

    def __init__(self, workers: Array, problem: Supervised, shard: dict[str, Any]) -> None:
        super().__init__(workers)
        self.problem = problem
        self.parts: dict[Part, Shard] = {name: Shard(*part) for name, part in shard["parts"].items()}
        self._draws: Draws | None = None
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
        self._draws = server.draws(Purpose.SAMPLE)

    def resample(self, draws: Draws) -> None:
        self._draws = draws

    def _rows(self, part: Part, batch: int | None = None, call: int = 0) -> list[Array]:
        bounds = self.parts[part].bounds
        if batch is None or self._draws is None:
            return np.split(np.arange(bounds[-1]), bounds[1:-1])
        chosen = choose_rows(self._draws.child(call).keys(), bounds, batch)
        return np.split(chosen, np.cumsum(np.minimum(np.diff(bounds), batch))[:-1])

    def _each(self, x: Array, part: Part, rows: list[Array]) -> Any:
        """Each worker that has rows, with its model loaded, and the weight of their mean."""
        shard = self.parts[part]
        if x.ndim == 1:
            self.load(x)
        for worker, count in enumerate(np.diff(shard.bounds).tolist()):
            if count:
                if x.ndim == 2:
                    self.load(x[worker])
                yield worker, rows[worker], shard.weight * count

    def gradient(self, x: Array, part: Part, rows: list[Array]) -> Array:
        keys = (self._draws.child(_MODEL).keys() if self._draws else self._first_keys).tolist()
        gradients = np.zeros((self.workers.size, x.shape[-1]), np.float32)
        for worker, own, weight in self._each(x, part, rows):
            np.multiply(self.mean_gradient(worker, part, own, keys[worker]), weight, out=gradients[worker])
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

    def grad_g(self, x: Array) -> Array:
        return self.gradient(x, "constraint", self._counted("constraint", self.problem.batch, _GRAD_G))

    def g(self, x: Array) -> Array:
        rows = self._counted("constraint", self.problem.constraint_batch, _G)
        return self._scores(x, "constraint", rows)["loss"] - (self.problem.budget or 0)

    def measure(self, x: Array, draws: Draws) -> dict[str, Array]:
        scores = {part: self._scores(x, part, self._rows(part)) for part in self.parts}
        measures = {"objective": scores["objective"]["loss"] + self.problem.l2 / 2 * np.square(x, dtype=float).sum()}
        if "constraint" in scores:
            measures["constraint"] = scores["constraint"]["loss"] - (self.problem.budget or 0)
        if "test" in scores:
            measures["test_loss"] = scores["test"]["loss"]
            if self.classifies:
                measures["test_accuracy"] = scores["test"]["accuracy"]
        return measures
