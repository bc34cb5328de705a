"""A linear model's pooled data: its shards, its constants and its reference optimum."""

import math
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from fedsim.core.arrays import Array
from fedsim.core.errors import InputError
from fedsim.core.space import Space
from fedsim.data.dataset import Dataset, Dealt
from fedsim.data.loading import load
from fedsim.problems.base import Instance, Optimum, Smoothness, constraint_names
from fedsim.problems.linear import reference, spectra
from fedsim.problems.linear.losses import SquaredLoss
from fedsim.problems.linear.models import LinearProblem
from fedsim.problems.linear.oracle import LossTerm
from fedsim.problems.linear.pooled import PooledTerm
from fedsim.problems.sampling import row_weights

_UNEVEN_COLUMNS = 100


class LinearInstance(Instance):
    def __init__(self, problem: LinearProblem, workers: int) -> None:
        self.problem, self.loss, self.ball = problem, problem.loss_function(), problem.ball()
        data = load(problem, workers, problem.seed, self.loss.targets)
        width = data.train.features.shape[1]
        self._shape = (width, data.classes) if self.loss.targets == "classes" else (width,)
        self.space = Space(math.prod(self._shape), "float64", workers, (self._shape,) if len(self._shape) > 1 else ())
        self.terms = self._training_terms(data)
        self.objective, *self._limits = self.terms.values()
        self.held_out = {"test": self._term(data.test)} if data.test else {}
        self.rows = int(self.objective.counts.sum())
        self.constrained = bool(self._limits) or self.ball is not None
        self.constraint_count = max(1, len(self._limits))
        self.convex = not problem.nonconvex
        self.work = data.train.features.size * self.space.size / width
        self.evaluation_work = self.work + 4 * self.space.size * workers
        self.weights = row_weights(self.objective.counts)
        self.data_hash = data.digest

    def _term(self, rows: Dataset, **constants: float) -> PooledTerm:
        assert rows.owners is not None
        workers = self.space.workers
        return PooledTerm(self.loss, self._shape, rows.features, rows.targets, rows.owners, workers, **constants)

    def _training_terms(self, data: Dealt) -> dict[str, PooledTerm]:
        """The objective, and then a constraint for each class that has a budget."""
        penalties = {"l2": self.problem.l2, "nonconvex": self.problem.nonconvex}
        labels = range(data.classes) if self.loss.targets == "classes" else (-1, 1)
        budgets = self.problem.class_budgets(len(labels))
        if not budgets:
            return {"objective": self._term(data.train, **penalties)}
        first, *others = (data.train.where(data.train.targets == label) for label in labels)
        if not all(rows.targets.size for rows in (first, *others)):
            raise InputError("every class needs some training rows")
        terms = {"objective": self._term(first, **penalties)}
        for name, rows, budget in zip(constraint_names(len(budgets)), others, budgets, strict=True):
            terms[name] = self._term(rows, offset=-budget)
        return terms

    def gradient_work(self, batch: int | None) -> float:
        return self.work * min(1, batch * self.space.workers / self.objective.targets.size) if batch else self.work

    @cached_property
    def _column_sizes(self) -> Array:
        """The root mean square of each column's entries that are not zero."""
        features = self.objective.features
        if sparse.issparse(features):
            squares, counts = np.bincount(features.indices, features.data**2), np.bincount(features.indices)
        else:
            squares, counts = np.einsum("ij,ij->j", features, features), np.count_nonzero(features, axis=0)
        return np.sqrt(squares[squares > 0] / counts[squares > 0])

    def hints(self) -> list[str]:
        if self.problem.standardize:
            return []
        sizes = self._column_sizes
        if not sizes.size or sizes.max() < _UNEVEN_COLUMNS * sizes.min():
            return []
        return [f"Its columns differ in scale by a factor of {sizes.max() / sizes.min():,.0f}. Set standardize = true."]

    def shard(self, workers: range) -> dict[str, Any]:
        return {name: term.shard(workers) for name, term in (self.terms | self.held_out).items()}

    def _bent(self, norms: Any) -> Any:
        """The smoothness that goes with squared norms of the rows. That of t²/(1 + t²) is 2."""
        return self.loss.curvature * norms + self.problem.l2 + 2 * self.problem.nonconvex

    @cached_property
    def _smoothness(self) -> Smoothness:
        term = self.objective
        one_row = float((term.row_weights * term.row_norms**2).max())
        own = None
        if self.weights is not None:
            held = self.weights > 0
            largest = (term.worker_norms[held] / self.weights[held]).max()
            own = (float(self._bent(largest)), float(self._bent(term.row_norms.max() ** 2)))
        return Smoothness(self._bent(term.norm), self._bent(term.worker_norms), self._bent(one_row), own)

    def smoothness(self) -> Smoothness | None:
        return self._smoothness if self.loss.smooth else None

    @cached_property
    def _target_size(self) -> float:
        size = float(np.sqrt(np.mean(self.objective.targets**2))) if self.loss.targets == "numbers" else 1.0
        return size or 1.0

    def _largest_norm(self) -> float:
        return max(term.norm for term in self.terms.values())

    def curvature(self) -> float:
        # The slope of |z − y| turns over a distance of about y.
        return float(self._bent(self._largest_norm() / (1.0 if self.loss.smooth else self._target_size)))

    @cached_property
    def _length_scale(self) -> float:
        # Moving along the rows' mean shifts all predictions alike, so it is their spread that sets the scale.
        spread = max(spectra.largest_variance(term.features) for term in self.terms.values())
        typical = max(float(np.mean(term.row_norms**2)) for term in self.terms.values())
        length = self._target_size / math.sqrt(self._bent(spread if spread > 1e-12 * typical else self._largest_norm()))
        # Steps longer than the ball would leave few iterates inside it.
        return min(length, self.ball.reach(self.space.size) / 3) if self.ball else length

    def length_scale(self) -> float:
        return self._length_scale

    def strong_convexity(self) -> float:
        own = self.objective.floor if self.convex and isinstance(self.loss, SquaredLoss) else 0.0
        return self.local_strong_convexity() + own

    def local_strong_convexity(self) -> float:
        return self.problem.l2 if self.convex else 0.0

    @cached_property
    def _optimum(self) -> Optimum | None:
        if not self.convex or self.problem.reference is False:
            return None
        problem, limits = self.problem, self._limits
        if problem.binds_each_worker:
            limits = [own for term in limits for own in term.by_worker()]
        return reference.minimise(self.objective, limits, self.ball, problem.prox_term(), bool(problem.reference))

    def optimum(self) -> Optimum | None:
        return self._optimum

    def _bound(self, centre: Array, radius: float, sampled: bool) -> float:
        bounds = [term.subgradient_bound(centre, radius, sampled) for term in self.terms.values()]
        return max([*bounds, self.ball.steepest(centre.size) if self.ball else 0.0])

    def subgradient_bound(self, centre: Array, radius: float) -> float:
        return self._bound(centre, radius, sampled=False)

    def sampled_subgradient_bound(self, centre: Array, radius: float) -> float:
        return self._bound(centre, radius, sampled=True)

    def constraint_noise(self, centre: Array, radius: float) -> float:
        rows = self.terms.get("constraint")
        return self.problem.sigma(rows.largest_sample(centre, radius) if rows else 0.0)

    def gradients(self, x: Array) -> Array:
        return LossTerm(self.loss, self.objective.shard(range(self.space.workers))).gradient(x)
