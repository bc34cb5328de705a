"""The workers' side of a linear model."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from fedsim.core.arrays import Array
from fedsim.core.randomness import Draws, Purpose
from fedsim.links import ServerLink
from fedsim.problems.base import Oracle
from fedsim.problems.linear.balls import Ball
from fedsim.problems.linear.kernels import dense_sweep, sparse_sweep
from fedsim.problems.linear.losses import Loss
from fedsim.problems.sampling import Sampled, choose_rows

_NO_VALUES, _NO_GRADIENTS = np.empty(0), np.empty((0, 0))


class LossTerm:
    """Σ weight · loss(a·x, y) over each worker's rows, plus a penalty. With `batch`, an unbiased estimate of that."""

    def __init__(self, loss: Loss, shard: dict[str, Any], batch: int | None = None) -> None:
        self.loss, self.shard, self.batch = loss, shard, batch
        held = np.diff(shard["bounds"])
        self.counts = held if batch is None else np.minimum(held, batch)
        self.weights = np.repeat(shard["weight"] * (held / np.maximum(self.counts, 1)), self.counts)
        self.predictions = np.empty((self.weights.size, *shard["shape"][1:]))
        """Those of the last call."""
        self._bounds = np.cumsum([0, *self.counts.tolist()], dtype=np.uint64)
        self._shape = (held.size, math.prod(shard["shape"]))
        self._use(slice(None))

    def _use(self, chosen: Array | slice) -> None:
        shard = self.shard
        rest: Any = (shard["targets"][chosen], self.weights, self.predictions, self.loss.code, shard["penalty"])
        if "rows" in shard:
            self._sweep: Callable[..., None] = partial(dense_sweep, self._bounds, shard["rows"][chosen], *rest)
        else:
            rows: Any = (shard["spans"][chosen], shard["columns"], shard["entries"])
            self._sweep = partial(sparse_sweep, self._bounds, *rows, *rest)

    def draw(self, draws: Draws) -> None:
        """Choose the minibatch. A term with a `batch` may be used only after this."""
        assert self.batch
        self._use(choose_rows(draws.keys(), self.shard["bounds"], self.batch))

    def _points(self, x: Array) -> Array:
        # The kernels check no bounds.
        if x.shape != self._shape and x.shape != self._shape[1:] and x.shape != (1, self._shape[1]):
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

    def accuracy(self) -> Array:
        """Each worker's weighted count of the labels that the last call predicted."""
        correct = self.loss.correct(self.predictions, self.shard["targets"])
        return self.shard["weight"] * np.diff(np.concatenate([[0], np.cumsum(correct)])[self.shard["bounds"]])  # type: ignore[no-any-return]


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
"""The oracle's calls, each of which has random streams of its own."""


class LinearOracle(Oracle):
    def __init__(self, workers: Array, options: Sampled, loss: Loss, ball: Ball | None, shard: dict[str, Any]) -> None:
        super().__init__(workers)
        self.options = options
        self.objective = LossTerm(loss, shard["objective"])
        self.test = LossTerm(loss, shard["test"]) if "test" in shard else None
        self.constraint: LossTerm | BallTerm | None = BallTerm(ball, workers.size) if ball else None
        if "constraint" in shard:
            self.constraint = LossTerm(loss, shard["constraint"])
        calls = {
            _GRAD_F: ("objective", options.batch),
            _GRAD_G: ("constraint", options.batch),
            _G: ("constraint", options.constraint_batch),
        }
        self.minibatches = {
            call: LossTerm(loss, shard[name], batch) for call, (name, batch) in calls.items() if batch and name in shard
        }
        self.noisy = bool(self.minibatches or options.constraint_noise)
        self.draws: Draws | None = None

    def begin_round(self, server: ServerLink) -> None:
        if self.noisy:
            self.draws = server.draws(Purpose.SAMPLE)

    def resample(self, draws: Draws) -> None:
        if self.noisy:
            self.draws = draws

    def _counted(self, term: LossTerm | BallTerm | None, call: int) -> LossTerm | BallTerm:
        if self.draws and call in self.minibatches:
            (term := self.minibatches[call]).draw(self.draws.child(call))
        if term is None:
            raise NotImplementedError("this problem has no constraint")
        self.samples += term.counts
        return term

    def grad_f(self, x: Array) -> Array:
        return self._counted(self.objective, _GRAD_F).gradient(x)

    def g(self, x: Array) -> Array:
        values = self._counted(self.constraint, _G).value(x)
        if self.draws and self.options.constraint_noise:
            values += self.options.noise_on_g(self.draws.child(_NOISE))
        return values

    def grad_g(self, x: Array) -> Array:
        return self._counted(self.constraint, _GRAD_G).gradient(x)

    def _measures(self, x: Array, objective: Array) -> dict[str, Array]:
        measures = {"objective": objective}
        if self.constraint:
            measures["constraint"] = self.constraint.value(x)
        if self.test:
            measures["test_loss"] = self.test.value(x)
            if self.test.loss.targets != "numbers":
                measures["test_accuracy"] = self.test.accuracy()
        return measures

    def measure(self, x: Array, draws: Draws) -> dict[str, Array]:
        return self._measures(x, self.objective.value(x))

    def measure_gradient(self, x: Array) -> Array:
        return self.objective.gradient(x)

    def measure_with_gradient(self, x: Array, draws: Draws) -> tuple[dict[str, Array], Array]:
        values, gradients = self.objective.value_and_gradient(x)
        return self._measures(x, values), gradients
