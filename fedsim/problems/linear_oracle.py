"""The workers' side of a linear model."""

from typing import Any

import numpy as np

from fedsim.core.arrays import Array
from fedsim.core.randomness import Draws
from fedsim.problems.base import Oracle
from fedsim.problems.designs import design
from fedsim.problems.losses import Loss


class LossTerm:
    """weight · Σ loss(a·x, y) over each worker's rows, + (l2/2)‖x‖² + offset."""

    def __init__(self, loss: Loss, shard: dict[str, Any]) -> None:
        self.loss = loss
        self.design = design(shard["bounds"], shard["design"])
        self.targets, self.weight, self.l2, self.offset = (shard[key] for key in ("targets", "weight", "l2", "offset"))
        self.counts = np.diff(shard["bounds"])
        self.owners = np.repeat(np.arange(self.counts.size), self.counts)

    def value(self, x: Array) -> Array:
        losses = self.loss.value(self.design.predict(x.reshape(-1, x.shape[-1])), self.targets)
        totals = np.bincount(self.owners, losses, self.counts.size)
        return self.weight * totals + (self.l2 / 2 * np.square(x).sum(axis=-1) + self.offset)  # type: ignore[no-any-return]

    def gradient(self, x: Array) -> Array:
        slopes = self.loss.slope(self.design.predict(x.reshape(-1, x.shape[-1])), self.targets)
        slopes *= self.weight
        gradients = np.empty((self.counts.size, x.shape[-1]))
        gradients[:] = self.l2 * x
        self.design.add_combinations(gradients, slopes)
        return gradients


class LinearOracle(Oracle):
    def __init__(self, workers: Array, loss: Loss, shard: dict[str, Any]) -> None:
        super().__init__(workers)
        self.terms = {name: LossTerm(loss, term) for name, term in shard.items()}

    def _counted(self, name: str) -> LossTerm:
        self.samples += self.terms[name].counts
        return self.terms[name]

    def grad_f(self, x: Array) -> Array:
        return self._counted("objective").gradient(x)

    def g(self, x: Array) -> Array:
        return self._counted("constraint").value(x)

    def grad_g(self, x: Array) -> Array:
        return self._counted("constraint").gradient(x)

    def measure(self, x: Array, draws: Draws) -> dict[str, Array]:
        return {name: term.value(x) for name, term in self.terms.items()}

    def measure_gradient(self, x: Array) -> Array:
        return self.terms["objective"].gradient(x)
