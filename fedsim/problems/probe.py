"""The scales of a problem near x⁰, found by walking along its gradients. They follow its units."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fedsim.core.arrays import Array
from fedsim.problems.base import Instance, Problem

_MOST_ENTRIES = 1 << 22
"""Only as many workers are asked as have gradients of this size together."""
_DOUBLINGS, _BISECTIONS = 60, 8
_MOST_STEPS_IN, _SHORTER = 2000, 0.95
_FLAT = 0.01
"""A function has stopped falling where its slope is this share of the first."""


class Scales(NamedTuple):
    reach: float
    """About how far x has to move."""
    objective_slope: float
    constraint_slope: float


def _farthest(holds: Callable[[float], bool], limit: float = math.inf) -> float:
    """About the largest t up to `limit` at which `holds`, given that it does up to there and not beyond."""
    if limit < math.inf and holds(limit):
        return limit
    t = min(1.0, limit)
    growing = holds(t)
    for _ in range(_DOUBLINGS):
        t = 2 * t if growing else t / 2
        if holds(t) != growing:
            break
    else:
        return math.inf if growing else 0.0
    low, high = (t / 2, t) if growing else (t, 2 * t)
    for _ in range(_BISECTIONS):
        middle = (low + high) / 2
        low, high = (middle, high) if holds(middle) else (low, middle)
    return high


class _Walker:
    def __init__(self, problem: Problem, instance: Instance, constrained: bool) -> None:
        count = max(1, min(instance.space.workers, _MOST_ENTRIES // instance.space.size))
        self.oracle = problem.oracle(instance.shard(range(count)), np.arange(count), instance.space)
        self.constrained = constrained

    def levels(self, x: Array) -> Array:
        return self.oracle.constraints(x).mean(axis=0)  # type: ignore[no-any-return]

    def feasible(self, x: Array) -> bool:
        return not self.constrained or bool(self.levels(x).max() <= 0)

    def room(self, x: Array, way: Array, limit: float = math.inf) -> float:
        return _farthest(lambda t: self.feasible(x + t * way), limit) if way.any() else 0.0

    def grad_f(self, x: Array) -> Array:
        return self.oracle.grad_f(x).mean(axis=0)  # type: ignore[no-any-return]

    def grad_g(self, x: Array) -> Array:
        return self.oracle.grad_constraint(x, int(self.levels(x).argmax())).mean(axis=0)  # type: ignore[no-any-return]


def _unit(vector: Array) -> Array:
    return vector / (float(np.linalg.norm(vector)) or 1.0)


def _downhill(gradient: Callable[[Array], Array], x: Array) -> tuple[Array, float]:
    """The steepest way down from x, as a unit vector, and how far it goes on falling."""
    first = gradient(x)
    if not (slope := float(np.linalg.norm(first))):
        return first, 0.0
    down = -first / slope
    return down, _farthest(lambda t: bool(gradient(x + t * down) @ down < -_FLAT * slope))


def _well_inside(walker: _Walker, x0: Array) -> Array | None:
    """A point with room around it, by subgradient steps that shorten whenever g rises."""
    # Most sets lie around the origin, and a walk to one with many faces is long.
    x = min(x0, np.zeros_like(x0), key=lambda start: float(walker.levels(start).max()))
    step, last = 0.0, math.inf
    for _ in range(_MOST_STEPS_IN):
        level, gradient = float(walker.levels(x).max()), walker.grad_g(x)
        slope = float(np.linalg.norm(gradient))
        if level < -step * slope:
            return x
        if not 0 < slope < math.inf:
            break
        step = (step or level / slope) * (_SHORTER if level > last else 1)
        x, last = x - step / slope * gradient, level
    return None


def scales(problem: Problem, instance: Instance, x0: Array, constrained: bool) -> Scales:
    """The reach is the way to a feasible point or, if that is longer, the way from there that lowers f.

    Steps of that length would jump across a narrower feasible set, so from outside it is at most the room in the set.
    """
    walker, x, way_in = _Walker(problem, instance, constrained), x0, 0.0
    with np.errstate(all="ignore"):
        if not walker.feasible(x0):
            inwards, falling = _downhill(walker.grad_g, x0)
            way_in = _farthest(lambda t: not walker.feasible(x0 + t * inwards), falling)
            x = x0 + way_in * inwards if way_in < math.inf else x0
        down, falling = _downhill(walker.grad_f, x)
        ahead = walker.room(x, down, falling)
        # On the boundary there is no room ahead, and that behind or inwards tells the set's size.
        behind = walker.room(x, -down, falling)
        across = walker.room(x, _unit(-walker.grad_g(x)) if constrained else down, falling)
        lengths = [length for length in (way_in, ahead, behind, across) if 0 < length < math.inf]
        edge = x + ahead * down if ahead < math.inf else x
        steepness = float(np.linalg.norm(walker.grad_g(edge))) if constrained else 0.0
        reach = max(lengths, default=float(np.linalg.norm(x0)) or 1.0)
        if not walker.feasible(x0) and (inside := _well_inside(walker, x0)) is not None:
            ways = (_unit(walker.grad_f(inside)), _unit(inside - x0))
            width = max(walker.room(inside, sign * way) for way in ways for sign in (1, -1))
            if 0 < width < math.inf:
                # The straight walk stops at the first corner, which says little of how far the set is.
                reach = min(width, max(reach, float(np.linalg.norm(inside - x0)) / 2))
        return Scales(reach, float(np.linalg.norm(walker.grad_f(x))), steepness)
