"""Optima of piecewise linear losses: a linear programme or, with l2 > 0, the dual quadratic on a box."""

import math
from typing import Any

import numpy as np
from scipy import sparse

from fedsim.core.arrays import Array
from fedsim.problems.base import Optimum
from fedsim.problems.linear.balls import Ball
from fedsim.problems.linear.losses import LOSSES, KinkedLoss
from fedsim.problems.linear.pooled import PooledTerm, matrices_of
from fedsim.problems.linear.reference.newton import Unsolved, product_cost

_INFEASIBLE = 2
_DUAL_STEPS = 3000


def _side_costs(term: PooledTerm) -> Array:
    """The mean loss, as a linear function of the residuals' positive parts and then their negative parts."""
    assert isinstance(term.loss, KinkedLoss)
    below, above = term.loss.sides(term.targets)
    return np.concatenate([above, -below]) / term.targets.size  # type: ignore[no-any-return]


def linear_cost(objective: PooledTerm, constraint: PooledTerm | Ball | None) -> float:
    if objective.loss.smooth or objective.l2 or (isinstance(constraint, Ball) and constraint.norm == "l2"):
        return math.inf
    matrices = matrices_of(objective, constraint)
    rows, entries = sum(matrix.shape[0] for matrix in matrices), sum(matrix.size for matrix in matrices)
    return float(entries) * (2000 + 20 * min(rows, objective.shape[0])) + rows * (30_000.0 + 20 * rows)


def linear(objective: PooledTerm, constraint: PooledTerm | Ball | None) -> Optimum | None:
    """By HiGHS. The variables are x, and for each term p, q ≥ 0 with Ax − p + q = y."""
    from scipy.optimize import linprog

    size, reach = objective.shape[0], math.inf
    if isinstance(constraint, Ball) and constraint.norm == "linf":
        reach, constraint = constraint.radius, None
    elif isinstance(constraint, Ball):
        zeros, identity = np.zeros(size), sparse.eye_array(size)
        constraint = PooledTerm(
            LOSSES["absolute"], (size,), identity, zeros, zeros, 1, offset=-constraint.radius / size
        )
    terms = [objective, constraint] if constraint else [objective]
    parts = [sparse.kron([[-1, 1]], sparse.eye_array(term.targets.size)) for term in terms]
    rows = sparse.hstack([sparse.vstack([sparse.csr_array(term.features) for term in terms]), sparse.block_diag(parts)])
    costs, bounds = np.zeros(rows.shape[1]), np.tile([0, math.inf], (rows.shape[1], 1))
    # HiGHS's tolerances are absolute, so it is given sums and not means.
    costs[size : size + 2 * objective.targets.size] = _side_costs(objective) * objective.targets.size
    bounds[:size] = -reach, reach
    limit: dict[str, Any] = {}
    if constraint:
        count = constraint.targets.size
        spent = np.concatenate([np.zeros(costs.size - 2 * count), _side_costs(constraint)])
        limit = {"A_ub": count * spent[None], "b_ub": [-count * constraint.offset]}
    targets = np.concatenate([term.targets for term in terms])
    result = linprog(costs, A_eq=rows, b_eq=targets, bounds=bounds, method="highs-ipm", **limit)
    if result.status == _INFEASIBLE:
        return None
    if not result.success:
        raise Unsolved
    return Optimum(result.x[:size].copy(), result.fun / objective.targets.size, unique=False)


def dual_cost(objective: PooledTerm, constraint: PooledTerm | Ball | None) -> float:
    if objective.loss.smooth or not objective.l2 or constraint:
        return math.inf
    return _DUAL_STEPS * (product_cost([objective.features], objective.shape) + 100.0 * objective.targets.size)


def dual(objective: PooledTerm) -> Optimum:
    """By L-BFGS-B, for data too wide to factorise. The value is exact to second order; x is too rough for distances."""
    from scipy.optimize import Bounds, minimize

    a, y, l2, loss = objective.features, objective.targets, objective.l2, objective.loss
    assert isinstance(loss, KinkedLoss)

    def model(slopes: Array) -> Array:
        return a.T @ slopes / (-l2 * y.size)  # type: ignore[no-any-return]

    def negative_dual(slopes: Array) -> tuple[float, Array]:
        x = model(slopes)
        return y.size * l2 / 2 * (x @ x) + slopes @ y, y - a @ x

    options = {"ftol": 1e-16, "gtol": 1e-10, "maxiter": _DUAL_STEPS}
    box = Bounds(*loss.sides(y))
    result = minimize(negative_dual, np.zeros(y.size), jac=True, method="L-BFGS-B", bounds=box, options=options)
    x, lower = model(result.x), -float(result.fun) / y.size
    if loss.value(a @ x, y).mean() + l2 / 2 * (x @ x) > lower * (1 + 1e-5):
        raise Unsolved
    return Optimum(x, lower, unique=False)
