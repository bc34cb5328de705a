"""Optima with an ℓ₁ penalty, a domain or several constraints, by CVXPY and Clarabel."""

import math
import warnings
from importlib.util import find_spec
from typing import Any

import numpy as np

from fedsim.core.errors import InputError
from fedsim.problems.base import Optimum
from fedsim.problems.extras import require
from fedsim.problems.linear.balls import Ball
from fedsim.problems.linear.losses import HingeLoss, LogisticLoss, SoftmaxLoss, SquaredLoss
from fedsim.problems.linear.pooled import PooledTerm
from fedsim.problems.prox import BallDomain, Box, Domain, ProxTerm, Simplex

_ORDERS = {"l1": 1, "l2": 2, "linf": "inf"}
_TOLERANCES = (1e-12, 1e-9, 1e-7)


def cost(objective: PooledTerm, limits: list[PooledTerm]) -> float:
    """Nanoseconds; infinite without CVXPY."""
    if find_spec("cvxpy") is None:
        return math.inf
    size, outputs = math.prod(objective.shape), math.prod(objective.shape[1:])
    rows = outputs * sum(term.targets.size for term in (objective, *limits))
    entries = outputs * sum(term.features.size for term in (objective, *limits))
    return entries * (5000.0 + 30 * min(size, rows)) + 3e5 * rows + 5e6 * len(limits)


def _value(cp: Any, term: PooledTerm, x: Any) -> Any:
    z, y = term.features @ x, term.targets
    match term.loss:
        case SoftmaxLoss():
            total = cp.sum(cp.log_sum_exp(z, axis=1)) - cp.sum(cp.multiply(np.eye(term.shape[1])[y], z))
        case LogisticLoss():
            total = cp.sum(cp.logistic(cp.multiply(-y, z)))
        case HingeLoss():
            total = cp.sum(cp.pos(1 - cp.multiply(y, z)))
        case SquaredLoss():
            total = cp.sum_squares(z - y) / 2
        case _:
            total = cp.norm1(z - y)
    return total / y.size + term.offset + (term.l2 / 2 * cp.sum_squares(x) if term.l2 else 0)


def _within(cp: Any, domain: Ball | Domain | None, x: Any) -> list[Any]:
    match domain:
        case None:
            return []
        case Ball() | BallDomain():
            return [cp.norm(x, _ORDERS[domain.norm]) <= domain.radius]
        case Box():
            return [
                *([] if domain.low is None else [x >= domain.low]),
                *([] if domain.high is None else [x <= domain.high]),
            ]
        case Simplex():
            return [x >= 0, cp.sum(x) == domain.total]
    raise InputError("there is no reference optimum in a domain of your own. Set reference = false.")


def solve(objective: PooledTerm, limits: list[PooledTerm], ball: Ball | None, term: ProxTerm) -> Optimum | None:
    """None if no point is feasible, or Clarabel does not converge."""
    require("cvxpy", "cvxpy")
    import cvxpy

    cp: Any = cvxpy
    flat = cp.Variable(math.prod(objective.shape))
    x = cp.reshape(flat, objective.shape, order="C")
    total = _value(cp, objective, x) + (term.l1 * cp.norm1(flat) if term.l1 else 0)
    constraints = [*(_value(cp, limit, x) <= 0 for limit in limits), *_within(cp, ball, flat)]
    flat.value = np.zeros(flat.size)
    programme = cp.Problem(cp.Minimize(total / (total.value or 1.0)), constraints + _within(cp, term.domain, flat))
    for tolerance in _TOLERANCES:
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")  # the status says the same
                programme.solve(cp.CLARABEL, tol_gap_abs=tolerance, tol_gap_rel=tolerance, tol_feas=tolerance)
        except cp.SolverError:
            continue
        if programme.status == cp.OPTIMAL:
            flat.value = term.prox(flat.value, 0.0)
            # The value is exact to second order, and x too rough for distances.
            return Optimum(flat.value, float(total.value), unique=False)
    return None
