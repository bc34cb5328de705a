"""The workers' side of a linear model."""

from copy import copy
from typing import Any

import numpy as np

from fedsim.core.arrays import Array
from fedsim.core.randomness import Draws, Purpose
from fedsim.links import ServerLink
from fedsim.problems.balls import Ball
from fedsim.problems.base import Oracle
from fedsim.problems.designs import design
from fedsim.problems.losses import Loss
from fedsim.problems.sampling import Sampled, choose_rows


class LossTerm:
    """weight · Σ loss(a·x, y) over each worker's rows, + (l2/2)‖x‖² + nonconvex · Σ x²/(1 + x²) + offset."""

    def __init__(self, loss: Loss, shard: dict[str, Any]) -> None:
        self.loss = loss
        self.bounds, self.targets = shard["bounds"], shard["targets"]
        self.design = design(self.bounds, shard["design"])
        self.l2, self.nonconvex, self.offset = shard["l2"], shard["nonconvex"], shard["offset"]
        self.shape = (-1, *shard["shape"])
        self._weigh(np.diff(self.bounds), shard["weight"])

    def _weigh(self, counts: Array, weights: Any) -> None:
        self.counts = counts
        self.weights = weights
        self.owners = np.repeat(np.arange(counts.size), counts)
        self.row_weights = np.repeat(np.broadcast_to(weights, counts.size), counts)
        if len(self.shape) == 3:
            self.row_weights = self.row_weights[:, None]

    def predict(self, x: Array) -> Array:
        return self.design.predict(x.reshape(self.shape))

    def total(self, of_rows: Array) -> Array:
        """Each worker's weighted sum of a number a row."""
        return self.weights * np.bincount(self.owners, of_rows, self.counts.size)  # type: ignore[no-any-return]

    def value(self, x: Array) -> Array:
        squares = np.square(x)
        penalty = self.l2 / 2 * squares.sum(axis=-1) + self.offset
        if self.nonconvex:
            penalty += self.nonconvex * (squares / (1 + squares)).sum(axis=-1)
        return self.total(self.loss.value(self.predict(x), self.targets)) + penalty  # type: ignore[no-any-return]

    def gradient(self, x: Array) -> Array:
        slopes = self.loss.slope(self.predict(x), self.targets)
        slopes *= self.row_weights
        gradients = np.empty((self.counts.size, x.shape[-1]))
        gradients[:] = (self.l2 + 2 * self.nonconvex / np.square(1 + x * x)) * x if self.nonconvex else self.l2 * x
        self.design.add_combinations(gradients.reshape(self.shape), slopes)
        return gradients


class Minibatches:
    """Unbiased estimates of a term, from `batch` rows a worker."""

    def __init__(self, whole: LossTerm, batch: int) -> None:
        self.whole, self.batch = whole, batch
        self.part = copy(whole)
        counts = np.minimum(whole.counts, batch)
        self.part.bounds = np.concatenate([[0], np.cumsum(counts)])
        self.part._weigh(counts, whole.weights * (whole.counts / np.maximum(counts, 1)))

    def draw(self, draws: Draws) -> LossTerm:
        whole, part = self.whole, self.part
        chosen = choose_rows(draws.keys(), whole.bounds, self.batch)
        part.design, part.targets = whole.design.take(part.bounds, chosen), whole.targets[chosen]
        return part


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
        self.terms: dict[str, LossTerm | BallTerm] = {"objective": self.objective}
        if "constraint" in shard:
            self.terms["constraint"] = LossTerm(loss, shard["constraint"])
        elif ball:
            self.terms["constraint"] = BallTerm(ball, workers.size)
        calls = {
            _GRAD_F: (self.objective, options.batch),
            _GRAD_G: (self.terms.get("constraint"), options.batch),
            _G: (self.terms.get("constraint"), options.constraint_batch),
        }
        self.minibatches = {
            call: Minibatches(term, batch) for call, (term, batch) in calls.items() if batch and type(term) is LossTerm
        }
        self.noisy = bool(self.minibatches or options.constraint_noise)
        self.draws: Draws | None = None

    def begin_round(self, server: ServerLink) -> None:
        if self.noisy:
            self.draws = server.draws(Purpose.SAMPLE)

    def resample(self, draws: Draws) -> None:
        if self.noisy:
            self.draws = draws

    def _counted(self, name: str, call: int) -> LossTerm | BallTerm:
        term = self.terms[name]
        if self.draws and call in self.minibatches:
            term = self.minibatches[call].draw(self.draws.child(call))
        self.samples += term.counts
        return term

    def grad_f(self, x: Array) -> Array:
        return self._counted("objective", _GRAD_F).gradient(x)

    def g(self, x: Array) -> Array:
        values = self._counted("constraint", _G).value(x)
        if self.draws and self.options.constraint_noise:
            values += self.options.noise_on_g(self.draws.child(_NOISE))
        return values

    def grad_g(self, x: Array) -> Array:
        return self._counted("constraint", _GRAD_G).gradient(x)

    def measure(self, x: Array, draws: Draws) -> dict[str, Array]:
        measures = {name: term.value(x) for name, term in self.terms.items()}
        if test := self.test:
            z = test.predict(x)
            measures["test_loss"] = test.total(test.loss.value(z, test.targets))
            if test.loss.targets != "numbers":
                measures["test_accuracy"] = test.total(test.loss.correct(z, test.targets))
        return measures

    def measure_gradient(self, x: Array) -> Array:
        return self.objective.gradient(x)
