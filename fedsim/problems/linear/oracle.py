"""The workers' side of a linear model."""

import math
from collections.abc import Callable
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from fedsim.core.arrays import Array
from fedsim.core.errors import InputError
from fedsim.core.jit import kernel
from fedsim.core.randomness import Draws, Purpose
from fedsim.links import ServerLink
from fedsim.problems.linear.balls import Ball
from fedsim.problems.linear.kernels import dense_sweep, sparse_gram, sparse_sweep
from fedsim.problems.linear.losses import Loss
from fedsim.problems.sampling import Sampled, choose_rows, select_rows
from fedsim.problems.training import Minibatch, OracleOnRows

_ALL = 1 << 62
_NO_VALUES, _NO_GRADIENTS = np.empty(0), np.empty((0, 0))


@kernel
def _layout(held: Array, batch: int, weight: float) -> tuple[Array, Array, Array]:
    """The rows that each worker uses, where they begin among all that are used, and each one's weight."""
    counts = np.minimum(held, batch)
    bounds, weights, slot = np.zeros(held.size + 1, np.uint64), np.empty(counts.sum()), 0
    for worker in range(held.size):
        if counts[worker]:
            weights[slot : slot + counts[worker]] = (weight or 1 / held[worker]) * (held[worker] / counts[worker])
            slot += counts[worker]
        bounds[worker + 1] = slot
    return counts, bounds, weights


class LossTerm:
    """Σ weight · loss(a·x, y) over each worker's rows, plus a penalty. With `batch`, an unbiased estimate of that.

    If it is the workers' `own`, the weight makes the sum a mean.
    """

    def __init__(self, loss: Loss, shard: dict[str, Any], batch: int | None = None, own: bool = False) -> None:
        self.loss, self.shard, self.batch = loss, shard, batch
        self.counts, self._bounds, self.weights = _layout(
            shard["counts"], batch or _ALL, 0.0 if own else shard["weight"]
        )
        self.predictions = np.empty((self.weights.size, *shard["shape"][1:]))
        """Those of the last call."""
        self._shape = (self.counts.size, math.prod(shard["shape"]))
        self._point_shapes = (self._shape[1:], self._shape, (1, self._shape[1]))
        if not batch:
            everyone = self.weights.size == shard["targets"].size
            self._use(slice(None) if everyone else select_rows(shard["starts"], shard["counts"]))

    def _use(self, chosen: Array | slice) -> None:
        shard = self.shard
        self.targets = shard["targets"][chosen]
        rest: Any = (self.targets, self.weights, self.predictions, self.loss.code, shard["penalty"])
        if "rows" not in shard:
            rows: Any = (shard["spans"][chosen], shard["columns"], shard["entries"])
            self._sweep: Callable[..., None] = partial(sparse_sweep, self._bounds, *rows, *rest)
        elif self.batch:
            self._sweep = partial(dense_sweep, self._bounds, self._bounds.view(np.int64), shard["rows"][chosen], *rest)
        else:
            self._sweep = partial(dense_sweep, self._bounds, shard["starts"], shard["rows"], *rest)

    def draw(self, draws: Draws) -> None:
        """Choose the minibatch. A term with a `batch` may be used only after this."""
        assert self.batch
        self._use(choose_rows(draws.keys(), self.shard["starts"], self.shard["counts"], self.batch))

    def _points(self, x: Array) -> Array:
        # The kernels check no bounds.
        if x.shape not in self._point_shapes:
            raise ValueError(f"an oracle takes one point or one a worker, {self._shape}, not shape {x.shape}")
        return np.ascontiguousarray(x if x.ndim == 2 else x[None], np.float64)

    def value(self, x: Array) -> Array:
        self._sweep(self._points(x), values := np.empty(self._shape[0]), _NO_GRADIENTS)
        return values

    def gradient(self, x: Array) -> Array:
        self._sweep(self._points(x), _NO_VALUES, gradients := np.empty(self._shape))
        return gradients

    def value_and_gradient(self, x: Array) -> tuple[Array, Array]:
        self._sweep(self._points(x), values := np.empty(self._shape[0]), gradients := np.empty(self._shape))
        return values, gradients

    def _has_short_rows(self, own: slice) -> bool:
        """Whether their products are quicker entry by entry than by BLAS on dense copies."""
        if "rows" in self.shard:
            return False
        starts, stops = self.shard["spans"][own].T
        return bool(8 * (stops - starts).sum() <= starts.size * self.shard["shape"][0])

    def _dense_rows(self, own: slice) -> Array:
        shard = self.shard
        if "rows" in shard:
            return shard["rows"][own]  # type: ignore[no-any-return]
        starts, stops = shard["spans"][own].astype(np.int64).T
        places = select_rows(starts.copy(), stops - starts)
        rows = np.zeros((starts.size, shard["shape"][0]))
        entries = 1.0 if shard["entries"] is None else shard["entries"][places]
        rows[np.repeat(np.arange(starts.size), stops - starts), shard["columns"][places]] = entries
        return rows

    def hessian(self, x: Array) -> Array:
        if not self.loss.smooth:
            raise InputError("this problem's loss is not smooth, so it has no Hessians")
        self.value(x)
        shard, (count, size) = self.shard, self._shape
        l2, nonconvex, _ = shard["penalty"]
        hessians = np.empty((count, size, size))
        for worker, (start, stop) in enumerate(pairwise(self._bounds.tolist())):
            z, y, first = self.predictions[start:stop], self.targets[start:stop], shard["starts"][worker]
            own = slice(first, first + y.size)
            if z.ndim == 1 and self._has_short_rows(own):
                bends = shard["weight"] * self.loss.bend(z, y)
                sparse_gram(shard["spans"][own], shard["columns"], shard["entries"], bends, hessians[worker])
            else:
                np.multiply(self.loss.hessian(self._dense_rows(own), z, y), shard["weight"], out=hessians[worker])
        hessians[:, np.arange(size), np.arange(size)] += l2 + nonconvex * (2 - 6 * x**2) / (1 + x**2) ** 3
        return hessians

    def accuracy(self) -> Array:
        """Each worker's weighted count of the labels that the last call predicted."""
        correct = self.loss.correct(self.predictions, self.targets)
        return self.shard["weight"] * np.diff(np.concatenate([[0], np.cumsum(correct)])[self._bounds])  # type: ignore[no-any-return]


class BallTerm:
    """A norm ball, which all workers share, as a term."""

    def __init__(self, ball: Ball, count: int) -> None:
        self.ball = ball
        self.counts = np.zeros(count, np.int64)

    def value(self, x: Array) -> Array:
        return self.ball.value(np.atleast_2d(x)) + self.counts

    def gradient(self, x: Array) -> Array:
        return self.ball.gradient(np.atleast_2d(x)) + self.counts[:, None]


_GRAD_F, _GRAD_G, _G, _NOISE = range(4)
_CALLS = 4
"""The oracle's calls, each of which has random streams of its own, for each constraint."""


class LinearOracle(OracleOnRows):
    def __init__(self, workers: Array, options: Sampled, loss: Loss, ball: Ball | None, shard: dict[str, Any]) -> None:
        super().__init__(workers)
        self.options, self.loss, self.shard = options, loss, shard
        self.ball = BallTerm(ball, workers.size) if ball else None
        self.noisy = bool(options.batch or options.constraint_batch or options.constraint_noise)
        self._limits = ["constraint"] if ball else [name for name in shard if name.startswith("constraint")]
        self._own_limits = options.binds_each_worker
        self._terms: dict[tuple[str, int | None, bool], LossTerm] = {}

    def _term(self, name: str, batch: int | None = None, own: bool = False) -> LossTerm:
        if (term := self._terms.get((name, batch, own))) is None:
            term = self._terms[name, batch, own] = LossTerm(self.loss, self.shard[name], batch, own)
        return term

    def begin_round(self, server: ServerLink) -> None:
        if self.noisy:
            self.draws = server.draws(Purpose.SAMPLE)

    def resample(self, draws: Draws | None = None) -> None:
        if self.noisy:
            super().resample(draws)

    def _counted(self, name: str, batch: int | None = None, call: int = _GRAD_F, own: bool = False) -> LossTerm:
        if batch and self.draws:
            term = self._term(name, batch, own)
            term.draw(self.draws.child(call))
        else:
            term = self._term(name, None, own)
        self.samples += term.counts
        return term

    def _constraint(self, j: int, batch: int | None, call: int) -> LossTerm | BallTerm:
        if not self._limits:
            raise NotImplementedError("this problem has no constraint")
        return self.ball or self._counted(self._limits[j], batch, call + _CALLS * j, self._own_limits)

    def grad_f(self, x: Array) -> Array:
        return self._counted("objective", self.options.batch).gradient(x)

    def own_grad_f(self, x: Array) -> Array:
        return self._counted("objective", self.options.batch, own=True).gradient(x)

    def own_rows(self) -> tuple[Array, Array, int | None]:
        return self.shard["objective"]["starts"], self.shard["objective"]["counts"], self.options.batch

    def own_grad_on(self, x: Array, batch: Minibatch) -> Array:
        term = LossTerm(self.loss, {**self.shard["objective"], "counts": batch.counts}, _ALL, own=True)
        term._use(batch.rows)
        return term.gradient(x)

    def f(self, x: Array) -> Array:
        return self._counted("objective", self.options.batch).value(x)

    def full_grad_f(self, x: Array) -> Array:
        return self._counted("objective").gradient(x)

    def hessian(self, x: Array) -> Array:
        return self._counted("objective").hessian(x)

    def g(self, x: Array, j: int = 0) -> Array:
        values = self._constraint(j, self.options.constraint_batch, _G).value(x)
        if self.draws and self.options.constraint_noise:
            values += self.options.noise_on_g(self.draws.child(_NOISE + _CALLS * j))
        return values

    def constraints(self, x: Array) -> Array:
        return np.column_stack([self.g(x, j) for j in range(len(self._limits))])

    def grad_constraint(self, x: Array, j: int = 0) -> Array:
        return self._constraint(j, self.options.batch, _GRAD_G).gradient(x)

    grad_g = grad_constraint

    def _measures(self, x: Array, objective: Array) -> dict[str, Array]:
        measures = {"objective": objective}
        for name in self._limits:
            measures[name] = (self.ball or self._term(name, own=self._own_limits)).value(x)
        if "test" in self.shard:
            measures["test_loss"] = self._term("test").value(x)
            if self.loss.targets != "numbers":
                measures["test_accuracy"] = self._term("test").accuracy()
        return measures

    def measure(self, x: Array, draws: Draws) -> dict[str, Array]:
        return self._measures(x, self._term("objective").value(x))

    def measure_gradient(self, x: Array) -> Array:
        return self._term("objective").gradient(x)

    def measure_with_gradient(self, x: Array, draws: Draws) -> tuple[dict[str, Array], Array]:
        values, gradients = self._term("objective").value_and_gradient(x)
        return self._measures(x, values), gradients
