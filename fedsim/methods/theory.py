"""What the methods' theorems share: their assumptions, and the measures in their Lyapunov functions."""

import numpy as np

from fedsim.core.arrays import Array
from fedsim.core.errors import InputError
from fedsim.methods.base import WorkerState
from fedsim.problems.base import Oracle
from fedsim.problems.facts import Facts

GUESSED_CONDITION = 1000
"""Default parameters take L_max/μ to be this where there is no μ."""


def require(holds: bool, what: str) -> None:
    if not holds:
        raise InputError(f'the theorem needs {what}. Give a number or "auto" instead.')


def require_subgradient_theorem(facts: Facts) -> None:
    require(facts.convex, "a convex problem")
    require(facts.R > 0, "an x0 that is not already the optimum")


def at_most(value: float, limit: float) -> bool:
    """value ≤ limit, up to rounding."""
    return value <= limit * (1 + 1e-12)


def mu_or_guess(facts: Facts) -> float:
    return facts.mu if facts.strongly_convex else facts.L_max / GUESSED_CONDITION


def linear_rate_applies(facts: Facts) -> bool:
    """Whether this is the setting of the linear rates: smooth, strongly convex, exact gradients, last iterate."""
    if facts.instance.constrained or facts.batch or facts.given["output"] != "last":
        return False
    if not (facts.smooth and facts.convex and facts.strongly_convex):
        return False
    optimum = facts.instance.optimum()
    return optimum is not None and optimum.unique and facts.R > 0


def squares(vectors: Array) -> Array:
    """The squared norm of a vector, or of each row."""
    return np.square(vectors).sum(axis=-1)  # type: ignore[no-any-return]


def optimal_gradients(s: WorkerState, local: Oracle, x_star: Array | None) -> Array | None:
    """Each ∇f_i(x*), for metrics. It is kept on `s` outside its fields, so no checkpoint holds it."""
    if "optimal_gradients" not in vars(s):
        vars(s)["optimal_gradients"] = None if x_star is None else local.measure_gradient(x_star.astype(s.x.dtype))
    return vars(s)["optimal_gradients"]  # type: ignore[no-any-return]
