"""Damped Newton steps for smooth convex functions of a linear model."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

import numpy as np
from scipy import linalg, sparse

from fedsim.core.arrays import Array
from fedsim.problems.linear.spectra import gram, gram_nanoseconds, normal_product

_MAX_STEPS = 200
TYPICAL_PRODUCTS = 15
"""Products with the Hessian in one step, where it is not factorised."""


class Unsolved(ArithmeticError):
    """A solver gave up."""


class Bend(NamedTuple):
    """A part Aᵀ B A of a Hessian."""

    rows: Any
    diagonal: Array
    """B's, with a column for each output if there are several."""
    apply: Callable[[Array], Array] | None = None
    """B times a change of the predictions, where B is not diagonal."""


@dataclass
class Expansion:
    """A gradient, and a Hessian that is Σ bends + diag(diagonal) + spike·spikeᵀ. All have the model's shape."""

    gradient: Array
    diagonal: Any = 0.0
    bends: list[Bend] = field(default_factory=list)
    spike: Array | None = None


class Smooth(Protocol):
    def value(self, x: Array) -> float:
        """Infinite outside the domain."""

    def expand(self, x: Array) -> Expansion: ...


def factor_cost(matrices: list[Any], shape: tuple[int, ...]) -> float:
    """Nanoseconds for a step by Cholesky's method."""
    if len(shape) > 1 or shape[0] > 20_000:
        return math.inf
    return sum(map(gram_nanoseconds, matrices)) + shape[0] ** 3 / 100 + 5.0 * shape[0] ** 2


def product_cost(matrices: list[Any], shape: tuple[int, ...]) -> float:
    """Nanoseconds for one product with the Hessian."""
    outputs = math.prod(shape[1:])
    passes = sum(rows.size * (1 + outputs if sparse.issparse(rows) else 0.6 + outputs / 10) for rows in matrices)
    return float(passes + 10 * math.prod(shape) + 20_000)


def _factorised(at: Expansion) -> Callable[[Array], Array]:
    hessian = sum(gram(rows * np.sqrt(diagonal)[:, None]) for rows, diagonal, _ in at.bends)
    assert isinstance(hessian, np.ndarray)
    diagonal = hessian.diagonal() + at.diagonal
    # Dependent columns make it singular. The least damping that Cholesky's method accepts is used.
    for damping in (1e-14, 1e-12, 1e-9):
        np.fill_diagonal(hessian, np.where(diagonal > 0, diagonal * (1 + damping), 1))
        try:
            factor = linalg.cho_factor(hessian, check_finite=False)
        except linalg.LinAlgError:
            continue
        return lambda vector: linalg.cho_solve(factor, vector, check_finite=False)
    raise Unsolved


class Newton:
    """`products` limits conjugate gradients' products with the Hessian, over all calls. None means factorising."""

    def __init__(self, products: float | None) -> None:
        self.products = products

    def _iterative(self, at: Expansion, tolerance: float) -> Callable[[Array], Array]:
        from scipy.sparse.linalg import LinearOperator, cg

        shape, size = at.gradient.shape, at.gradient.size

        def product(flat: Array) -> Array:
            assert self.products is not None
            self.products -= 1
            if self.products < 0:
                raise Unsolved
            v = flat.reshape(shape)
            total = at.diagonal * v
            for rows, diagonal, apply in at.bends:
                total += rows.T @ apply(rows @ v) if apply else normal_product(rows, diagonal, v)
            return total.ravel()  # type: ignore[no-any-return]

        scale = at.diagonal + sum(
            rows.power(2).T @ diagonal if sparse.issparse(rows) else np.einsum("ij,ij,i...->j...", rows, rows, diagonal)
            for rows, diagonal, _ in at.bends
        )
        hessian = LinearOperator((size, size), product, dtype=float)
        jacobi = sparse.diags_array(1 / np.where(scale > 0, scale, 1).ravel())
        return lambda vector: cg(hessian, vector.ravel(), rtol=tolerance, maxiter=2000, M=jacobi)[0].reshape(shape)

    def _step(self, at: Expansion, tolerance: float) -> Array:
        solve = _factorised(at) if self.products is None else self._iterative(at, tolerance)
        step = solve(-at.gradient)
        if at.spike is not None:
            # Sherman and Morrison's formula keeps this term, which can be huge, out of the solver.
            along = solve(at.spike)
            step -= along * (np.vdot(at.spike, step) / (1 + np.vdot(at.spike, along)))
        return step

    def minimise(
        self, f: Smooth, x: Array, scale: float, tolerance: float, enough: float = -math.inf
    ) -> tuple[Array, Array]:
        """A point within about `tolerance` · `scale` of the infimum, or below `enough`, and the last step to it."""
        value, decrement, step = f.value(x), 1.0, np.zeros(x.shape)
        for _ in range(_MAX_STEPS):
            if value < enough:
                return x, step
            at = f.expand(x)
            step = self._step(at, min(1e-2, max(math.sqrt(decrement), 1e-6)))
            decrement = abs(float(np.vdot(at.gradient, step))) / scale
            # So close to the optimum that values cannot be told apart, the whole step is taken unless it does harm.
            slack = 1e-14 * scale
            length = 1.0
            while not (lower := f.value(x + length * step)) <= value - 1e-2 * length * decrement * scale + slack:
                if (length := length / 2) < 1e-15:
                    raise Unsolved
            x, value = x + length * step, lower
            if decrement <= tolerance:
                return x, step
        raise Unsolved
