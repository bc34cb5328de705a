"""What a method may know of its problem when it chooses its parameters, before round 0."""

from collections.abc import Mapping
from typing import Any, TypeVar

import numpy as np

from fedsim.core.arrays import Array
from fedsim.core.errors import InputError
from fedsim.problems.base import Instance, Problem

Value = TypeVar("Value")


def _needed(value: Value | None, what: str) -> Value:
    if value is None:
        raise InputError(f"the rule needs {what}. Give a number instead.")
    return value


class Facts:
    """The papers' constants. Asking for one that the problem lacks refuses the run, with the reason."""

    def __init__(self, problem: Problem, instance: Instance, x0: Array, rounds: int, given: Mapping[str, Any]) -> None:
        self.problem = problem
        self.instance = instance
        self.space = instance.space
        self.n = instance.space.workers
        self.d = instance.space.size
        self.constrained = instance.constrained
        self.x0 = x0
        self.given = dict(given)
        """The method's settings as the study spelt them."""
        self.used: dict[str, float] = {}
        """The constants that were asked for."""
        self._rounds = rounds

    def _use(self, name: str, value: float) -> float:
        self.used[name] = float(value)
        return self.used[name]

    @property
    def T(self) -> int:
        """The number of rounds. A run whose settings use it cannot be extended."""
        return int(self._use("T", self._rounds))

    @property
    def smooth(self) -> bool:
        return self.instance.smoothness() is not None

    @property
    def L(self) -> float:
        return self._use("L", _needed(self.instance.smoothness(), "a smooth loss with a known L").L)

    @property
    def L_i(self) -> Array:
        return _needed(self.instance.smoothness(), "a smooth loss with a known L").L_i

    @property
    def L_max(self) -> float:
        return self._use("L_max", self.L_i.max())

    @property
    def L_tilde(self) -> float:
        return self._use("L_tilde", np.sqrt(np.mean(self.L_i**2)))

    @property
    def curvature(self) -> float:
        return self._use("curvature", _needed(self.instance.curvature(), "the problem's scale"))

    @property
    def strongly_convex(self) -> bool:
        return self.instance.strong_convexity() > 0

    @property
    def mu(self) -> float:
        return self._use("mu", _needed(self.instance.strong_convexity() or None, "strong convexity (l2 > 0)"))

    @property
    def x_star(self) -> Array:
        return _needed(self.instance.optimum(), "a reference optimum, which this problem lacks").x

    @property
    def R(self) -> float:
        return self._use("R", float(np.linalg.norm(self.x0 - self.x_star)))

    @property
    def M(self) -> float:
        """A bound on the subgradients within 2R of x⁰."""
        bound = self.instance.subgradient_bound(self.x0, 2 * self.R)
        return self._use("M", _needed(bound, "a bound on the subgradients"))

    def gradients(self, x: Array) -> Array:
        return _needed(self.instance.gradients(x), "every worker's exact gradient")
