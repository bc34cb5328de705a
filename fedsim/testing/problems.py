"""Whether a problem's gradients, constants and optimum fit its values."""

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any

import numpy as np

from fedsim.core import packing
from fedsim.core.arrays import Array
from fedsim.core.randomness import Draws, Purpose
from fedsim.planning.plan import build_problem
from fedsim.planning.spec import SAMPLING_KEYS
from fedsim.problems.base import Instance, Problem, constraint_columns, constraint_names
from fedsim.problems.prox import ProxTerm
from fedsim.testing.invariants import WORKERS

Function = Callable[[Array], Array]
_POINTS = 9


def _slopes_differ(value: Function, gradient: Function, points: Array) -> bool:
    """Against central differences, at most of the points, since one may lie on a kink."""
    step, tolerance = (1e-5, 1e-4) if points.dtype == np.float64 else (3e-3, 5e-2)
    wrong = 0
    for x, other in zip(points, np.roll(points, 1, axis=0), strict=True):
        direction = (other - x) / np.linalg.norm(other - x)
        measured = (value(x + step * direction) - value(x - step * direction)) / (2 * step)
        rounding = 8 * np.finfo(points.dtype).eps * np.abs(value(x)).max() / step
        wrong += not np.abs(gradient(x) @ direction - measured).max() <= tolerance * np.abs(measured).max() + rounding
    return 2 * wrong > len(points)


def _constant_faults(instance: Instance, gradient: Function, points: Array) -> Iterator[str]:
    """Each step follows the last change of a gradient, which is the power method on a quadratic."""
    smoothness, mu = instance.smoothness(), instance.strong_convexity()
    x, move, steepest, flattest = points[0], points[1] - points[0], np.zeros(WORKERS), np.inf
    for _ in range(3 * _POINTS):
        change = gradient(x + move) - gradient(x)
        steepest = np.maximum(steepest, np.linalg.norm(change, axis=1) / np.linalg.norm(move))
        flattest = min(flattest, change.mean(axis=0) @ move / (move @ move))
        if not change[0].any():
            break
        move = change[0] / np.linalg.norm(change[0])
    if smoothness and (excess := (steepest / smoothness.L_i).max()) > 1.001:
        yield f"a worker's gradient changes {excess:.3g} times as fast as its smoothness constant allows"
    if mu and flattest < 0.999 * mu:
        yield f"f has a curvature of {flattest:.3g}, below its strong convexity of {mu:.3g}"


def _optimum_faults(
    problem: Problem, instance: Instance, measure: Callable[[Array], Mapping[str, Array]]
) -> Iterator[str]:
    if (optimum := instance.optimum()) is None:
        return

    def level(x: Array) -> float:
        return constraint_columns(measure(x), problem.binds_each_worker).get("constraint", 0.0)

    slack, term = 1e-6 * (1 + abs(optimum.value)), problem.prox_term() or ProxTerm()
    if level(optimum.x) > slack:
        yield "its optimum breaks the constraint"
    directions = np.random.default_rng(1).normal(size=(_POINTS, optimum.x.size))
    for move in (sign * length * each for sign in (1, -1) for length in (1e-1, 1e-3) for each in directions):
        near = term.prox(optimum.x + move, 0.0)
        value = measure(near)["objective"].mean() + term.value(near)
        if value < optimum.value - slack and level(near) <= 0:
            yield f"a point near its optimum has f = {value:.9g}, below f* = {optimum.value:.9g}"
            return


def problem_faults(table: Mapping[str, Any]) -> list[str]:
    """What is wrong with the problem that a study's [problem] table describes. Needs no MPI.

    One with no exact gradient, such as a control task, has nothing here to check.
    """
    problem = build_problem({key: value for key, value in table.items() if key not in SAMPLING_KEYS})
    instance, workers = problem.prepare(WORKERS), np.arange(WORKERS)
    oracle = problem.oracle(packing.unpack(packing.pack(instance.shard(range(WORKERS)))), workers, instance.space)
    start = instance.start()
    if oracle.measure_gradient(start) is None:
        return []
    points = (start + np.random.default_rng(0).normal(0, start.size**-0.5, (_POINTS, start.size))).astype(start.dtype)

    def measure(x: Array) -> Mapping[str, Array]:
        return oracle.measure(x, Draws(0, Purpose.EVALUATION, 0, 0, workers))

    def measured(name: str, x: Array) -> Array:
        return measure(x)[name]

    def gradient(x: Array) -> Array:
        return np.asarray(oracle.measure_gradient(x))

    faults = []
    if _slopes_differ(partial(measured, "objective"), gradient, points):
        faults.append("the objective's gradient disagrees with finite differences of its value")
    for j, name in enumerate(constraint_names(instance.constraint_count) if instance.constrained else ()):
        if _slopes_differ(partial(measured, name), partial(oracle.grad_constraint, j=j), points):
            faults.append(f"the {name}'s gradient disagrees with finite differences of its value")
    return [*faults, *_constant_faults(instance, gradient, points), *_optimum_faults(problem, instance, measure)]
