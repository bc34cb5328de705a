"""A linear model's pooled data: its shards, its constants and its reference optimum."""

import math
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from fedsim.core.arrays import Array
from fedsim.core.errors import InputError
from fedsim.core.space import Space
from fedsim.data.dataset import Dataset
from fedsim.data.loading import load
from fedsim.problems.base import Instance, Optimum, Smoothness, constraint_names
from fedsim.problems.linear import reference, spectra
from fedsim.problems.linear.losses import LogisticLoss, SoftmaxLoss, SquaredLoss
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
        shape = (width, data.classes) if self.loss.targets == "classes" else (width,)

        def term(rows: Dataset, **constants: float) -> PooledTerm:
            assert rows.owners is not None
            return PooledTerm(self.loss, shape, rows.features, rows.targets, rows.owners, workers, **constants)

        penalties = {"l2": problem.l2, "nonconvex": problem.nonconvex}
        labels = list(range(data.classes)) if len(shape) > 1 else [-1, 1]
        if not (budgets := problem.class_budgets(len(labels))):
            self.terms = {"objective": term(data.train, **penalties)}
        else:
            first, *others = (data.train.where(data.train.targets == label) for label in labels)
            if not all(rows.targets.size for rows in (first, *others)):
                raise InputError("every class needs some training rows")
            self.terms = {"objective": term(first, **penalties)}
            for name, rows, budget in zip(constraint_names(len(budgets)), others, budgets, strict=True):
                self.terms[name] = term(rows, offset=-budget)
            self.constraint_count = len(budgets)
        self.objective = self.terms["objective"]
        self.rows = int(self.objective.counts.sum())
        self.held_out = {"test": term(data.test)} if data.test else {}
        self.space = Space(math.prod(shape), "float64", workers, (shape,) if len(shape) > 1 else ())
        self.constrained = bool(budgets) or self.ball is not None
        self.convex = not problem.nonconvex
        self.work = data.train.features.size * self.space.size / width
        self.evaluation_work = self.work + 4 * self.space.size * workers
        self.weights = row_weights(self.objective.counts)
        self.data_hash = data.digest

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
        limits = [term for name, term in self.terms.items() if name != "objective"]
        if self.problem.binds_each_worker:
            limits = [own for term in limits for own in term.by_worker()]
        prox_term, at_any_cost = self.problem.prox_term(), bool(self.problem.reference)
        if prox_term or len(limits) > 1 or (limits and isinstance(self.loss, SoftmaxLoss)):
            return reference.minimise_composite(self.objective, limits, self.ball, prox_term, at_any_cost)
        found = reference.minimise(self.objective, limits[0] if limits else self.ball, at_any_cost)
        if found and found.attained and not self.problem.l2 and isinstance(self.loss, SquaredLoss | LogisticLoss):
            return replace(found, unique=found.unique or self.objective.floor > 0)
        return found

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
