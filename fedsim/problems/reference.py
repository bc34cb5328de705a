"""Reference optima of linear models, by SciPy's solvers and never by a method under test."""

from typing import Any, NamedTuple

import numpy as np
from scipy import optimize, sparse
from scipy.sparse.linalg import LinearOperator, cg

from fedsim.core.arrays import Array
from fedsim.problems.base import Optimum
from fedsim.problems.losses import Loss

_LARGEST_MULTIPLIER = 1e6


class Rows(NamedTuple):
    features: Any
    targets: Array

    def mean_loss(self, loss: Loss, x: Array) -> float:
        return float(loss.value(self.features @ x, self.targets).mean())


def _smooth(loss: Loss, rows: Rows, weights: Array, l2: float) -> Optimum | None:
    a, y = rows

    def value_and_gradient(x: Array) -> tuple[float, Array]:
        z = a @ x
        return weights @ loss.value(z, y) + l2 / 2 * (x @ x), a.T @ (weights * loss.slope(z, y)) + l2 * x

    start = np.zeros(a.shape[1])
    options = {"ftol": 0, "gtol": 1e-10, "maxiter": 2000}
    x = optimize.minimize(value_and_gradient, start, jac=True, method="L-BFGS-B", options=options).x
    value, gradient = value_and_gradient(x)
    # L-BFGS compares values, so it stops at the square root of the precision. Newton goes on from there.
    for _ in range(20):
        bends = weights * loss.second_derivative(a @ x, y)
        hessian = LinearOperator((x.size, x.size), lambda v, bends=bends: a.T @ (bends * (a @ v)) + l2 * v)
        better = x - cg(hessian, gradient, rtol=1e-6, maxiter=500)[0]
        better_value, better_gradient = value_and_gradient(better)
        if not np.linalg.norm(better_gradient) < np.linalg.norm(gradient) / 2:
            break
        x, value, gradient = better, better_value, better_gradient
    converged = np.linalg.norm(gradient) <= 1e-9 * max(float(np.linalg.norm(value_and_gradient(start)[1])), 1e-3)
    return Optimum(x, float(value), unique=l2 > 0) if converged else None


def _hinge(rows: Rows, weights: Array, l2: float) -> Optimum | None:
    """Through the dual, a quadratic on a box. Its value is exact to second order; its x is less so."""
    a, y = rows

    def negative_dual(shares: Array) -> tuple[float, Array]:
        x = a.T @ (shares * weights * y) / l2
        return l2 / 2 * (x @ x) - shares @ weights, weights * (y * (a @ x) - 1)

    options = {"ftol": 1e-15, "gtol": 1e-13, "maxiter": 3000}
    result = optimize.minimize(
        negative_dual, np.zeros(y.size), jac=True, method="L-BFGS-B", bounds=optimize.Bounds(0, 1), options=options
    )
    x = a.T @ (result.x * weights * y) / l2
    primal = weights @ np.maximum(0, 1 - y * (a @ x)) + l2 / 2 * (x @ x)
    return Optimum(x, -float(result.fun), unique=False) if primal + result.fun <= 1e-5 * primal else None


def _weighted(loss: Loss, rows: Rows, weights: Array, l2: float) -> Optimum | None:
    if loss.smooth:
        return _smooth(loss, rows, weights, l2)
    return _hinge(rows, weights, l2) if l2 > 0 else None


def minimise(loss: Loss, rows: Rows, l2: float) -> Optimum | None:
    return _weighted(loss, rows, np.full(rows.targets.size, 1 / rows.targets.size), l2)


def minimise_within_budget(loss: Loss, rows: Rows, l2: float, limited: Rows, budget: float) -> Optimum | None:
    """Find the multiplier at which the Lagrangian's minimiser just meets the budget."""
    stack = sparse.vstack if sparse.issparse(rows.features) else np.vstack
    both = Rows(stack([rows.features, limited.features]), np.concatenate([rows.targets, limited.targets]))
    counts = [rows.targets.size, limited.targets.size]

    def lagrangian(multiplier: float) -> Optimum:
        if (found := _weighted(loss, both, np.repeat([1 / counts[0], multiplier / counts[1]], counts), l2)) is None:
            raise ArithmeticError
        return Optimum(found.x, found.value - multiplier * budget, found.unique)

    def excess(multiplier: float) -> float:
        return limited.mean_loss(loss, lagrangian(multiplier).x) - budget

    try:
        low, high = 0.0, 1.0
        if excess(low) <= 0:
            return lagrangian(low)
        while excess(high) > 0:
            low, high = high, 10 * high
            if high > _LARGEST_MULTIPLIER:
                return None
        return lagrangian(optimize.brentq(excess, low, high, xtol=1e-15 if loss.smooth else 1e-6))
    except ArithmeticError:
        return None
