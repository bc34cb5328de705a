"""What the server can learn of the Hessian from the workers' gradient differences alone."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from fedsim.core.arrays import Array

PAIRS = 30
SAMPLES, SAMPLES_A_ROUND = 64, 16
_FITTED_PAIRS = 3
_PRIOR_SHARE = 0.25


class Step(NamedTuple):
    """−B⁻¹g, with what is needed to tell how much noise it can bear."""

    vector: Array
    decrement: float
    """√(gᵀB⁻¹g)."""
    diagonal: Array
    """B's, roughly."""
    least: Array
    """A diagonal matrix below B, roughly."""


class Guess:
    """The matrix diag(`least`) + `rows`ᵀ`rows`."""

    def __init__(self, least: Array, rows: Array) -> None:
        self.least, self.rows = least, rows
        self._scaled = rows / least
        self._inner = np.eye(len(rows)) + self._scaled @ rows.T

    def form(self, vectors: Array) -> Array:
        return np.square(vectors) @ self.least + np.square(vectors @ self.rows.T).sum(axis=-1)  # type: ignore[no-any-return]

    def solve(self, vectors: Array) -> Array:
        """For a vector, or each row, by Woodbury's identity."""
        return vectors / self.least - np.linalg.solve(self._inner, self._scaled @ vectors.T).T @ self._scaled


@dataclass
class Curvature:
    """L-BFGS, from a first matrix that has the shape of the workers' disagreement.

    A worker's ∇f_i(x + s) − ∇f_i(x) is a sum over its own rows, so the workers differ most along the directions in
    which the loss curves most. Their spread is a sample of the Hessian's shape that costs no traffic.
    """

    moves: Array
    """The last moves s, at length 1."""
    changes: Array
    """What each did to the gradient: y, in the same scale."""
    samples: Array
    first_step: float
    """The step along the gradient until there is a pair."""
    mu: float

    @classmethod
    def unknown(cls, size: int, first_step: float, mu: float) -> Self:
        return cls(np.empty((0, size)), np.empty((0, size)), np.empty((0, size)), first_step, mu)

    def add_spread(self, messages: Array) -> None:
        """A lone worker differs from nobody, but its message is itself largest along the steep directions."""
        spread = messages - messages.mean(axis=0, dtype=float) if len(messages) > 1 else messages.astype(float)
        if len(spread) > SAMPLES_A_ROUND:
            spread = np.array([spread[group::SAMPLES_A_ROUND].sum(axis=0) for group in range(SAMPLES_A_ROUND)])
        norm = np.linalg.norm(spread)
        if 1e-6 * np.linalg.norm(messages) < norm < np.inf:
            self.samples = np.vstack([self.samples, spread / norm])[-SAMPLES:]

    def add_pair(self, move: Array, change: Array) -> None:
        """A pair that shows too little curvature is noise, or a place where f is not convex, and is dropped."""
        length = float(np.linalg.norm(move))
        if not length > 0:
            return
        move, change = move / length, change / length
        if max(self.mu / 2, 1e-8 * float(np.linalg.norm(change))) < move @ change < np.inf:
            self.moves = np.vstack([self.moves, move])[-PAIRS:]
            self.changes = np.vstack([self.changes, change])[-PAIRS:]
        elif not len(self.moves):
            self.first_step *= 2

    def _guess(self, moves: Array, changes: Array) -> Guess:
        """μI + aI + b·diag(C) + cC, for the samples' covariance C, with a, b, c ≥ 0 fitted to these pairs."""
        from scipy.optimize import nnls  # Workers do without SciPy.

        variances = np.square(self.samples).sum(axis=0)
        typical = np.median(variances[variances > 0]) if len(self.samples) else 1.0
        # By pair, what each of the three terms makes of the move, and what they should make together.
        terms = np.stack([moves, variances * moves, moves @ self.samples.T @ self.samples], axis=-1)
        wanted, curvatures = changes - self.mu * moves, (moves * changes).sum(axis=1)
        # A fit to so few pairs can drop a term that matters, so a fixed mixture keeps a share.
        prior = np.array([0.1 * typical, 0.7, 0.3])
        prior *= np.mean(np.maximum(curvatures - self.mu, curvatures / 10) / (moves * (terms @ prior)).sum(axis=1))
        weights = (curvatures[:, None] * (self.mu + prior[0] + (prior[1] + prior[2]) * variances)) ** -0.5
        design = (weights[..., None] * terms * prior).reshape(-1, 3)
        fitted = prior * nnls(design, (weights * wanted).ravel(), maxiter=100)[0]
        a, b, c = (1 - _PRIOR_SHARE) * fitted + _PRIOR_SHARE * prior
        return Guess(self.mu + a + b * variances, np.sqrt(c) * self.samples)

    def step(self, gradient: Array) -> Step:
        if not len(self.moves):
            flat = np.full(gradient.size, 1 / self.first_step)
            return Step(-gradient / flat, float(np.sqrt(gradient @ (gradient / flat))), flat, flat)
        moves, changes = self.moves[-_FITTED_PAIRS:], self.changes[-_FITTED_PAIRS:]
        guess = self._guess(moves, changes)
        # The geometric mean of Barzilai and Borwein's two scalings.
        scale = np.sqrt(guess.form(moves) / np.vecdot(changes, guess.solve(changes))).mean()
        pairs = list(zip(self.moves, self.changes, np.vecdot(self.moves, self.changes), strict=True))
        vector, alphas = -gradient.astype(float), []
        for s, y, curvature in reversed(pairs):
            alphas.append(s @ vector / curvature)
            vector -= alphas[-1] * y
        vector = scale * guess.solve(vector)
        for s, y, curvature in pairs:
            vector += (alphas.pop() - y @ vector / curvature) * s
        diagonal = guess.least + np.square(guess.rows).sum(axis=0)
        return Step(vector, float(np.sqrt(abs(gradient @ vector))), diagonal / scale, guess.least / scale)
