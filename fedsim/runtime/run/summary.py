"""From every worker's measures at a point to the history's columns."""

import math

from fedsim.core.arrays import Array
from fedsim.planning.plan import Plan
from fedsim.problems.base import Coordinator, constraint_columns
from fedsim.runtime.run.evaluation import Measures


class Summary:
    def __init__(self, plan: Plan, coordinator: Coordinator) -> None:
        problem = plan.problem()
        self.prox_term = problem.prox_term()
        self._each_worker = problem.binds_each_worker
        self._plan, self._coordinator = plan, coordinator

    def columns(self, x: Array, measures: Measures) -> dict[str, float]:
        columns = self._coordinator.summarise(measures)
        if self.prox_term:
            columns["objective"] += self.prox_term.value(x)
        if self._plan.constrained and (self._each_worker or "constraint" not in columns):
            columns |= constraint_columns(measures, self._each_worker)
        return columns

    def grad_norm(self, x: Array, total: Array) -> float:
        """`total` is Σ∇f_i(x). With a prox term this is the gradient mapping's norm, at a step of 1/L."""
        workers = self._plan.space.workers
        if self.prox_term:
            return self.prox_term.stationarity(x, total / workers, 1 / self._plan.constants["curvature"])
        return math.sqrt(total.dot(total)) / workers
