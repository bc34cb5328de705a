"""Classifiers on the NumPy network."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from fedsim.core.arrays import Array
from fedsim.core.components import Positive
from fedsim.core.errors import InputError
from fedsim.core.randomness import Draws
from fedsim.core.space import Space
from fedsim.data.options import Targets
from fedsim.problems.base import Instance, Oracle
from fedsim.problems.neural.network import Activation, Depth, Network, Width
from fedsim.problems.neural.supervised import Part, PooledRows, Supervised, SupervisedInstance, SupervisedOracle

_MEASURED_ROWS = 4096
"""How many rows are scored at a time."""


def _class_numbers(targets: Array) -> Array:
    """The signs −1 and +1 become 0 and 1."""
    return targets.clip(0).astype(np.int64)


@dataclass(frozen=True, kw_only=True)
class MLP(Supervised):
    """A fully connected network that minimises the cross-entropy of any number of classes."""

    labels: ClassVar[Targets] = "classes"

    width: Width = 64
    depth: Depth = 3
    activation: Activation = "relu"

    def __post_init__(self) -> None:
        if self.budget is not None or self.constraint_batch:
            raise InputError("mlp has no constraint. For a budget on one class's loss, use neural_neyman_pearson.")

    def split(self, rows: PooledRows) -> dict[Part, PooledRows]:
        return {"objective": rows}

    def network(self, features: int, classes: int) -> Network:
        return Network(features, self.width, self.depth, classes, self.activation)

    def prepare(self, workers: int) -> Instance:
        from fedsim.data.loading import load  # workers need no reader

        data = load(self, workers, self.seed, self.labels)
        parts = self.split(PooledRows.of(data.train, _class_numbers))
        if data.test:
            parts["test"] = PooledRows.of(data.test, _class_numbers)
        sizes = [data.train.features.shape[1], data.classes]
        network = self.network(*sizes)
        space = Space(network.size, "float32", workers, tuple(network.shapes))
        x0 = network.initial(np.random.default_rng([self.seed, 1]), last_gain=0.1)
        return SupervisedInstance(parts, x0, space, data.digest, sizes)

    def oracle(self, shard: dict[str, Any], workers: Array, space: Space) -> Oracle:
        return MLPOracle(workers, self, shard, self.network(*shard["model"]))


@dataclass(frozen=True, kw_only=True)
class NeuralNeymanPearson(MLP):
    """A network's cross-entropy on the −1 rows, subject to that on the +1 rows being within `budget`."""

    labels = "signs"

    budget: Positive | None = None

    def __post_init__(self) -> None:
        if self.budget is None:
            raise InputError("'budget' is missing")

    def split(self, rows: PooledRows) -> dict[Part, PooledRows]:
        negative, positive = (PooledRows(*(column[rows.targets == label] for column in rows)) for label in (0, 1))
        return {"objective": negative, "constraint": positive}


def _log_softmax(scores: Array) -> Array:
    scores = scores - scores.max(axis=1, keepdims=True)
    return scores - np.log(np.exp(scores).sum(axis=1, keepdims=True))  # type: ignore[no-any-return]


class MLPOracle(SupervisedOracle):
    def __init__(self, workers: Array, problem: Supervised, shard: dict[str, Any], network: Network) -> None:
        super().__init__(workers, problem, shard)
        self.network = network

    def load(self, x: Array) -> None:
        self._x = x

    def mean_gradient(self, worker: int, part: Part, rows: Array, key: int) -> Array:
        shard, gradient = self.parts[part], np.empty_like(self._x)
        values = self.network.forward(self._x, shard.inputs[rows])
        slopes = np.exp(_log_softmax(values[-1]))
        slopes[np.arange(rows.size), shard.targets[rows]] -= 1
        self.network.backward(self._x, values, slopes / rows.size, gradient)
        return gradient

    def mean_scores(self, worker: int, part: Part, rows: Array) -> dict[str, float]:
        shard, loss, correct = self.parts[part], 0.0, 0
        for start in range(0, rows.size, _MEASURED_ROWS):
            some = rows[start : start + _MEASURED_ROWS]
            scores, targets = self.network.forward(self._x, shard.inputs[some])[-1], shard.targets[some]
            loss -= _log_softmax(scores)[np.arange(some.size), targets].sum(dtype=float)
            correct += int((scores.argmax(axis=1) == targets).sum())
        return {"loss": loss / rows.size, "accuracy": correct / rows.size}

    def measure(self, x: Array, draws: Draws) -> dict[str, Array]:
        measures = {"objective": self._scores(x, "objective", self._rows("objective"))["loss"] + self._penalty(x)}
        if "constraint" in self.parts:
            measures["constraint"] = self._excess(x, self._rows("constraint"))
        if "test" in self.parts:
            measures |= {f"test_{name}": own for name, own in self._scores(x, "test", self._rows("test")).items()}
        return measures

    def measure_gradient(self, x: Array) -> Array:
        return self.gradient(x, "objective", self._rows("objective"))
