"""Optima by Newton's method. Kinks are rounded and constraints become barriers, both of a width that shrinks."""

import math
from dataclasses import dataclass, replace

import numpy as np

from fedsim.core.arrays import Array
from fedsim.problems.base import Optimum
from fedsim.problems.linear.balls import Ball
from fedsim.problems.linear.losses import HingeLoss, SoftmaxLoss, SquaredLoss
from fedsim.problems.linear.pooled import PooledTerm, matrices_of
from fedsim.problems.linear.reference.newton import (
    TYPICAL_PRODUCTS,
    Bend,
    Expansion,
    Newton,
    Smooth,
    Unsolved,
    factor_cost,
    product_cost,
)

_WIDTHS = [10.0**-power for power in range(13)]
_PRECISION = 1e-13


@dataclass(frozen=True)
class _Rows:
    """A pooled term, with its kinks rounded to `width`."""

    term: PooledTerm
    width: float = 0.0

    def value(self, x: Array) -> float:
        term = self.term
        loss = term.loss.rounded(self.width) if self.width else term.loss
        return float(loss.value(term.features @ x, term.targets).mean() + term.l2 / 2 * np.vdot(x, x) + term.offset)

    def expand(self, x: Array) -> Expansion:
        rows, y, loss = self.term.features, self.term.targets, self.term.loss.rounded(self.width)
        z, apply = rows @ x, None
        if isinstance(loss, SoftmaxLoss):
            p = loss.probabilities(z, y)

            def apply(change: Array) -> Array:
                return p * (change - np.einsum("ij,ij->i", p, change)[:, None]) / y.size  # type: ignore[no-any-return]

        gradient = rows.T @ loss.slope(z, y) / y.size + self.term.l2 * x
        return Expansion(gradient, self.term.l2, [Bend(rows, loss.bend(z, y) / y.size, apply)])


@dataclass(frozen=True)
class _Norm:
    """A smooth function that is negative only within an l2 or l1 ball."""

    ball: Ball
    width: float

    def _sizes(self, x: Array) -> tuple[Array, float]:
        rounding = self.width * self.ball.radius / (2 * x.size)
        return np.hypot(x, rounding), rounding

    def value(self, x: Array) -> float:
        if self.ball.norm == "l2":
            return float(np.vdot(x, x)) - self.ball.radius**2
        return float(self._sizes(x)[0].sum()) - self.ball.radius

    def expand(self, x: Array) -> Expansion:
        if self.ball.norm == "l2":
            return Expansion(2 * x, 2.0)
        sizes, rounding = self._sizes(x)
        return Expansion(x / sizes, rounding**2 / sizes**3)


@dataclass(frozen=True)
class _Barrier:
    """f − weight · log(−g)."""

    f: Smooth
    g: Smooth
    weight: float

    def value(self, x: Array) -> float:
        slack = -self.g.value(x)
        return self.f.value(x) - self.weight * math.log(slack) if slack > 0 else math.inf

    def expand(self, x: Array) -> Expansion:
        f, g, slack = self.f.expand(x), self.g.expand(x), -self.g.value(x)
        price = self.weight / slack
        bends = f.bends + [Bend(rows, price * diagonal) for rows, diagonal, _ in g.bends]
        spike = math.sqrt(price / slack) * g.gradient
        return Expansion(f.gradient + price * g.gradient, f.diagonal + price * g.diagonal, bends, spike)


@dataclass(frozen=True)
class _Box:
    """f − weight · Σ log(radius² − x²)."""

    f: Smooth
    radius: float
    weight: float

    def value(self, x: Array) -> float:
        slacks = (self.radius - x) * (self.radius + x)
        return self.f.value(x) - self.weight * float(np.log(slacks).sum()) if slacks.min() > 0 else math.inf

    def expand(self, x: Array) -> Expansion:
        f, up, down = self.f.expand(x), 1 / (self.radius - x), 1 / (self.radius + x)
        return Expansion(f.gradient + self.weight * (up - down), f.diagonal + self.weight * (up**2 + down**2), f.bends)


def _costs(objective: PooledTerm, constraint: PooledTerm | Ball | None) -> tuple[float, float, float]:
    """Nanoseconds in all when factorising and when not, and for one product with the Hessian."""
    matrices = matrices_of(objective, constraint)
    product = product_cost(matrices, objective.shape)
    if not objective.loss.smooth:
        # Conjugate gradients cannot cope with the Hessian of a nearly sharp kink.
        return 100 * (factor_cost(matrices, objective.shape) + 5 * product), math.inf, product
    unconstrained_steps = 4 if isinstance(objective.loss, SquaredLoss) else 10
    steps = 50 if constraint else unconstrained_steps
    return steps * factor_cost(matrices, objective.shape), steps * TYPICAL_PRODUCTS * product, product


def cost(objective: PooledTerm, constraint: PooledTerm | Ball | None) -> float:
    return min(_costs(objective, constraint)[:2])


def _interior(newton: Newton, constraint: PooledTerm, x: Array) -> tuple[Array, float] | None:
    """A point that meets the constraint with room to spare, and a rounding under which it still does."""
    if constraint.offset >= 0:
        return None
    for width in _WIDTHS[-1:] if constraint.loss.smooth else _WIDTHS:
        rounded = _Rows(constraint, width)
        x, _ = newton.minimise(rounded, x, 1.0, max(width / 100, _PRECISION), enough=constraint.offset / 10)
        if rounded.value(x) < 0:
            return x, width
    return None


def _is_attained(objective: PooledTerm, constraint: PooledTerm | Ball | None, last_step: Array) -> bool:
    """Where the infimum is not attained, the value has settled but the predictions go on moving."""
    bounded = objective.l2 > 0 or isinstance(constraint, Ball) or objective.loss.targets == "numbers"
    if bounded or not objective.loss.smooth:
        return True
    moves = (rows @ last_step for rows in matrices_of(objective, constraint))
    return bool(max(np.ptp(move, axis=1).max() if move.ndim > 1 else np.abs(move).max() for move in moves) < 0.01)


def _is_on_a_sphere(constraint: PooledTerm | Ball | None, x: Array) -> bool:
    if not (isinstance(constraint, Ball) and constraint.norm == "l2"):
        return False
    room = -constraint.value(x.reshape(1, -1))[0]
    return bool(room < 1e-9 * np.linalg.norm(x))


def _follow_path(newton: Newton, objective: PooledTerm, constraint: PooledTerm | Ball | None) -> Optimum | None:
    x, widest = np.zeros(objective.shape), 1.0
    scale = _Rows(objective).value(x) or 1.0
    if isinstance(constraint, PooledTerm):
        if (inside := _interior(newton, constraint, x)) is None:
            return None
        x, widest = inside[0], 1.0 if constraint.loss.smooth else inside[1]
    # A mean loss below this leaves no row misclassified, so a longer x takes it as near to 0 as one likes.
    can_separate = objective.loss.smooth and objective.loss.targets != "numbers" and not (constraint or objective.l2)
    separating = math.log(2) / objective.targets.size if can_separate else -math.inf
    # The hinge loss's minimisers may reach to infinity. A penalty that vanishes along the path picks a short one.
    loose = isinstance(objective.loss, HingeLoss) and not (objective.l2 or isinstance(constraint, Ball))
    tether = 1e-6 * float(np.mean(objective.row_norms**2)) if loose else 0.0
    previous = x
    for width in _WIDTHS if constraint or not objective.loss.smooth else _WIDTHS[-1:]:
        f: Smooth = _Rows(replace(objective, l2=width * tether) if tether else objective, width * scale)
        if isinstance(constraint, PooledTerm):
            f = _Barrier(f, _Rows(constraint, min(width, widest)), width * scale)
        elif constraint and constraint.norm == "linf":
            f = _Box(f, constraint.radius, width * scale / math.sqrt(x.size))
        elif constraint:
            f = _Barrier(f, _Norm(constraint, width), width * scale)
        # Near its end the path is a straight line in the width, which shrinks tenfold at a time.
        guess, previous = x + (x - previous) / 10, x
        try:
            x, step = newton.minimise(f, min(x, guess, key=f.value), scale, max(width / 1000, _PRECISION), separating)
        except Unsolved:
            # Rounding errors can stall the steps at kinks this sharp. The last point is then near enough.
            if objective.loss.smooth or width > 1e-10:
                raise
            break
    if _Rows(objective).value(x) < separating:
        return Optimum(x.ravel(), 0.0, unique=False, attained=False)
    attained = _is_attained(objective, constraint, step)
    unique = objective.l2 > 0 or _is_on_a_sphere(constraint, x)
    if attained and objective.loss.smooth and not constraint:
        # Distances to x* are measured down to rounding, which takes a step more than values can tell.
        x, _ = newton.minimise(f, x, scale, _PRECISION)
    return Optimum(x.ravel(), _Rows(objective).value(x), unique, attained)


def solve(objective: PooledTerm, constraint: PooledTerm | Ball | None, allowance: float) -> Optimum | None:
    """None if no point meets the constraint strictly. `allowance` is in nanoseconds."""
    factorising, iterating, product = _costs(objective, constraint)
    can_factorise = factorising < allowance
    # Without l2 the Hessian may be singular, where factorising is the surer way.
    most_for_factorising = iterating / 2 if objective.l2 and not constraint else max(iterating, 1e9)
    if factorising > most_for_factorising or not can_factorise:
        try:
            products = min(factorising if can_factorise else allowance, 1e6 * product) / product
            return _follow_path(Newton(products), objective, constraint)
        except Unsolved:
            if not can_factorise:
                raise
    return _follow_path(Newton(None), objective, constraint)
