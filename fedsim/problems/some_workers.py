"""Sampling the workers of a problem that cannot `select` them."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from fedsim.core.arrays import Array
from fedsim.core.errors import InputError
from fedsim.core.randomness import Draws
from fedsim.core.space import Space
from fedsim.links import ServerLink
from fedsim.problems.base import Coordinator, Oracle, Problem


class SomeWorkers(Oracle):
    """Some of a cohort's workers, by asking the oracle of them all."""

    def __init__(self, whole: Oracle, workers: Array) -> None:
        super().__init__(workers)
        self._whole, self._places = whole, workers - whole.workers[0]

    def _ask(self, call: Callable[[Array], Any], x: Array) -> Any:
        if x.ndim == 2:
            rows, x = x, np.repeat(x[:1], self._whole.workers.size, axis=0)
            x[self._places] = rows
        before = self._whole.samples[self._places]
        answer = call(x)
        self.samples += self._whole.samples[self._places] - before
        if isinstance(answer, dict):
            return {name: values[self._places] for name, values in answer.items()}
        return None if answer is None else answer[self._places]

    def begin_round(self, server: ServerLink) -> None:
        seated, server.workers = server.workers, self._whole.workers
        self._whole.begin_round(server)
        server.workers = seated

    def resample(self, draws: Draws | None = None) -> None:
        self._whole.resample((draws or self.link.fresh_sample()).of(self._whole.workers))

    def measure(self, x: Array, draws: Draws) -> Any:
        return self._ask(lambda x: self._whole.measure(x, draws.of(self._whole.workers)), x)

    def grad_f(self, x: Array) -> Any:
        return self._ask(self._whole.grad_f, x)

    def own_grad_f(self, x: Array) -> Any:
        return self._ask(self._whole.own_grad_f, x)

    def f(self, x: Array) -> Any:
        return self._ask(self._whole.f, x)

    def full_grad_f(self, x: Array) -> Any:
        return self._ask(self._whole.full_grad_f, x)

    def hessian(self, x: Array) -> Any:
        return self._ask(self._whole.hessian, x)

    def g(self, x: Array) -> Any:
        return self._ask(self._whole.g, x)

    def grad_g(self, x: Array) -> Any:
        return self._ask(self._whole.grad_g, x)

    def constraints(self, x: Array) -> Any:
        return self._ask(self._whole.constraints, x)

    def grad_constraint(self, x: Array, j: int) -> Any:
        return self._ask(partial(self._whole.grad_constraint, j=j), x)

    def measure_gradient(self, x: Array) -> Any:
        return self._ask(self._whole.measure_gradient, x)


def oracles_of(problem: Problem, shard: dict[str, Any], cohort: range, space: Space) -> Callable[[Array], Oracle]:
    """`Problem.oracles` or, if it has none, the same by way of the whole cohort's oracle."""
    if oracles := problem.oracles(shard, cohort, space):
        return oracles
    whole = problem.oracle(shard, np.arange(cohort.start, cohort.stop), space)
    if whole.state is not None or type(problem.coordinator(space)).begin_round is not Coordinator.begin_round:
        raise InputError("this problem's oracle has state or traffic, so to sample workers it needs `select`")
    return partial(SomeWorkers, whole)
