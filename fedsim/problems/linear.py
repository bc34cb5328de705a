"""Linear models on a data set: their options. Preparation imports SciPy, which workers do without."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import Any, Literal

from fedsim.core.arrays import Array
from fedsim.core.components import NonNegative
from fedsim.core.space import Space
from fedsim.data.partitions import IID, Partition
from fedsim.problems.base import Instance, Oracle, Problem
from fedsim.problems.linear_oracle import LinearOracle
from fedsim.problems.losses import LOSSES, Loss


@dataclass(frozen=True, kw_only=True)
class LinearProblem(Problem):
    data: str
    l2: NonNegative = 0.0
    partition: Partition = IID()  # noqa: RUF009
    standardize: bool = False

    @abstractmethod
    def loss_function(self) -> Loss: ...

    def class_budget(self) -> float | None:
        """The budget on the +1 rows' mean loss, if they are a constraint and not part of the objective."""
        return None

    def prepare(self, workers: int) -> Instance:
        from fedsim.data.sources import load
        from fedsim.problems.linear_instance import LinearInstance

        dataset = load(self.data)
        if self.standardize:
            dataset = dataset.standardized()
        return LinearInstance(
            dataset, self.loss_function(), self.l2, self.class_budget(), self.partition, workers, self.seed
        )

    def oracle(self, shard: dict[str, Any], workers: Array, space: Space) -> Oracle:
        return LinearOracle(workers, self.loss_function(), shard)


@dataclass(frozen=True, kw_only=True)
class Logistic(LinearProblem):
    """Logistic regression: the mean of log(1 + e^(−y a·x)), plus (l2/2)‖x‖²."""

    def loss_function(self) -> Loss:
        return LOSSES["logistic"]


@dataclass(frozen=True, kw_only=True)
class NeymanPearson(LinearProblem):
    """The mean loss of the −1 rows, subject to that of the +1 rows being within `budget`."""

    budget: float
    loss: Literal["logistic", "hinge"] = "logistic"

    def loss_function(self) -> Loss:
        return LOSSES[self.loss]

    def class_budget(self) -> float:
        return self.budget
