"""Reference optima of linear models, on SciPy's solvers and never by a method under test."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from fedsim.problems.base import Optimum
from fedsim.problems.linear.balls import Ball
from fedsim.problems.linear.losses import LogisticLoss, SoftmaxLoss, SquaredLoss
from fedsim.problems.linear.pooled import PooledTerm
from fedsim.problems.linear.reference import barrier, conic, programmes
from fedsim.problems.linear.reference.newton import Unsolved
from fedsim.problems.prox import ProxTerm

AFFORDABLE = 20e9
"""Nanoseconds. Costs are estimated from sizes, so a study has an optimum on every machine or on none."""
_QUICK = 1e9


def _by_the_best_route(objective: PooledTerm, constraint: PooledTerm | Ball | None, allowance: float) -> Optimum | None:
    routes: list[tuple[float, Callable[[], Optimum | None]]] = [
        (programmes.linear_cost(objective, constraint), lambda: programmes.linear(objective, constraint)),
        (barrier.cost(objective, constraint), lambda: barrier.solve(objective, constraint, allowance)),
        (programmes.dual_cost(objective, constraint), lambda: programmes.dual(objective)),
    ]
    # They are listed by accuracy, which decides among the quick ones.
    for cost, route in sorted(routes, key=lambda entry: max(entry[0], _QUICK)):
        if cost < allowance:
            try:
                with np.errstate(all="ignore"):
                    return route()
            except Unsolved:
                continue
    return None


def minimise(
    objective: PooledTerm, limits: list[PooledTerm], ball: Ball | None, term: ProxTerm | None, at_any_cost: bool
) -> Optimum | None:
    """Each of `limits` must be at most 0. None if no point is feasible, no solver is affordable, or none converges."""
    allowance = math.inf if at_any_cost else AFFORDABLE
    if term or len(limits) > 1 or (limits and isinstance(objective.loss, SoftmaxLoss)):
        if conic.cost(objective, limits) > allowance:
            return None
        return conic.solve(objective, limits, ball, term or ProxTerm())
    found = _by_the_best_route(objective, limits[0] if limits else ball, allowance)
    if found and found.attained and not found.unique and not objective.l2:
        # These losses are strictly convex in x if the columns are independent.
        return replace(found, unique=isinstance(objective.loss, SquaredLoss | LogisticLoss) and objective.floor > 0)
    return found
