"""Linear models on a data set: their options. Preparation imports SciPy, which workers do without."""

from dataclasses import dataclass
from typing import Any, ClassVar, Literal

from fedsim.core.arrays import Array
from fedsim.core.components import NonNegative, Positive
from fedsim.core.errors import InputError
from fedsim.core.space import Space
from fedsim.data.options import DataOptions
from fedsim.problems.base import Constrain, Instance, Oracle
from fedsim.problems.linear.balls import Ball
from fedsim.problems.linear.losses import LOSSES, Loss
from fedsim.problems.linear.oracle import LinearOracle
from fedsim.problems.prox import Domain, Norm, ProxTerm
from fedsim.problems.sampling import Sampled, select_workers


@dataclass(frozen=True, kw_only=True)
class LinearProblem(Sampled, DataOptions):
    l2: NonNegative = 0.0
    l1: NonNegative = 0.0
    domain: Domain | None = None
    constrain: Constrain = "mean"
    nonconvex: NonNegative = 0.0
    """λ, which adds λ·Σ x_j²/(1 + x_j²)."""
    reference: bool | None = None
    """Whether to compute the optimum; by default, if that is estimated to take under 20 s."""

    def loss_function(self) -> Loss:
        raise NotImplementedError

    def class_budgets(self, classes: int) -> list[float]:
        """A budget on the mean loss of each class but the first, if those are constraints and not in the objective."""
        return []

    def prox_term(self) -> ProxTerm | None:
        return ProxTerm(self.l1, self.domain) if self.l1 or self.domain else None

    def ball(self) -> Ball | None:
        return None

    def prepare(self, workers: int) -> Instance:
        from fedsim.problems.linear.instance import LinearInstance

        return LinearInstance(self, workers)

    def oracle(self, shard: dict[str, Any], workers: Array, space: Space) -> Oracle:
        return LinearOracle(workers, self, self.loss_function(), self.ball(), shard)

    def select(self, shard: dict[str, Any], places: Array) -> dict[str, Any]:
        return select_workers(shard, places)


@dataclass(frozen=True, kw_only=True)
class MeanLoss(LinearProblem):
    """The mean loss of all rows, perhaps subject to ‖x‖ ≤ `radius`."""

    loss: ClassVar[str]

    radius: Positive | None = None
    norm: Norm = "l2"

    def __post_init__(self) -> None:
        if self.radius is None and (self.norm != "l2" or self.constraint_batch or self.constraint_noise):
            raise InputError("norm, constraint_batch and constraint_noise describe a constraint. Give its radius.")

    def loss_function(self) -> Loss:
        return LOSSES[self.loss]

    def ball(self) -> Ball | None:
        return Ball(self.norm, self.radius) if self.radius else None


class Logistic(MeanLoss):
    """Logistic regression: the mean of log(1 + e^(−y a·x)), plus (l2/2)‖x‖²."""

    loss = "logistic"


class Ridge(MeanLoss):
    """Least squares: the mean of ½(a·x − y)², plus (l2/2)‖x‖²."""

    loss = "ridge"


class Absolute(MeanLoss):
    """ℓ₁ regression: the mean of |a·x − y|, plus (l2/2)‖x‖²."""

    loss = "absolute"


class Hinge(MeanLoss):
    """A support vector machine: the mean of max(0, 1 − y a·x), plus (l2/2)‖x‖²."""

    loss = "hinge"


class Softmax(MeanLoss):
    """Multinomial logistic regression, with a features × classes matrix as its model."""

    loss = "softmax"


@dataclass(frozen=True, kw_only=True)
class NeymanPearson(LinearProblem):
    """The mean loss of the smallest label's rows, subject to that of every other class being within its `budget`."""

    budget: float | list[float]
    loss: Literal["logistic", "hinge", "softmax"] = "logistic"

    def loss_function(self) -> Loss:
        return LOSSES[self.loss]

    def class_budgets(self, classes: int) -> list[float]:
        budgets = self.budget if isinstance(self.budget, list) else [self.budget] * (classes - 1)
        if len(budgets) != classes - 1:
            raise InputError(f"budget has {len(budgets)} entries. It needs {classes - 1}: one a class, but the first.")
        return budgets
