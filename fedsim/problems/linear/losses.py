"""Losses of a linear model's prediction z = a·x against a target y, a row at a time."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from fedsim.core.arrays import Array
from fedsim.problems.linear import kernels


class Loss:
    targets: Literal["signs", "numbers", "classes"]
    code: int
    """Its number in `kernels`, which has its formula."""
    smooth: bool = True
    curvature: float
    """The largest second derivative or, for a nonsmooth loss, that of its smooth kin."""

    def value(self, z: Array, y: Array) -> Array:
        kernels.apply_loss(self.code, z, y, losses := np.empty(y.size), np.empty(z.shape))
        return losses

    def slope(self, z: Array, y: Array) -> Array:
        """A subgradient in z."""
        kernels.apply_loss(self.code, z, y, np.empty(0), slopes := np.empty(z.shape))
        return slopes

    def bend(self, z: Array, y: Array) -> Array:
        """The second derivative in z; for several outputs, its diagonal."""
        raise NotImplementedError

    def hessian(self, rows: Array, z: Array, y: Array) -> Array:
        """That of the sum of the rows' losses, in x."""
        scaled = np.sqrt(self.bend(z, y))[:, None] * rows
        return scaled.T @ scaled  # type: ignore[no-any-return]

    def steepest(self, z: Array, y: Array, reach: Array) -> Any:
        """A bound on each row's slope, for predictions within `reach` of z."""
        return 1.0

    def correct(self, z: Array, y: Array) -> Array:
        """Whether each row's label is predicted. A prediction of 0 counts as the smaller label."""
        return (z > 0) == (y > 0)  # type: ignore[no-any-return]

    def rounded(self, width: float) -> "Loss":
        """A smooth loss that exceeds this one by at most `width`."""
        return self


class LogisticLoss(Loss):
    targets = "signs"
    code = kernels.LOGISTIC
    curvature = 0.25

    def bend(self, z: Array, y: Array) -> Array:
        small = np.exp(-np.abs(z))
        return small / (1 + small) ** 2  # type: ignore[no-any-return]


class SquaredLoss(Loss):
    targets = "numbers"
    code = kernels.SQUARED
    curvature = 1.0

    def bend(self, z: Array, y: Array) -> Array:
        return np.ones(z.shape)

    def steepest(self, z: Array, y: Array, reach: Array) -> Any:
        return np.abs(z - y) + reach


class SoftmaxLoss(Loss):
    """z has a column for each class, and y is the class's number."""

    targets = "classes"
    code = kernels.SOFTMAX
    curvature = 0.5

    def probabilities(self, z: Array, y: Array) -> Array:
        found = self.slope(z, y)
        found[np.arange(y.size), y] += 1
        return found

    def bend(self, z: Array, y: Array) -> Array:
        p = self.probabilities(z, y)
        return p * (1 - p)  # type: ignore[no-any-return]

    def hessian(self, rows: Array, z: Array, y: Array) -> Array:
        p = self.probabilities(z, y)
        weighted = (rows[:, :, None] * p[:, None]).reshape(y.size, rows.shape[1] * p.shape[1])
        hessian: Array = -weighted.T @ weighted
        for output in range(p.shape[1]):
            own = slice(output, None, p.shape[1])
            hessian[own, own] += rows.T @ weighted[:, own]
        return hessian

    def steepest(self, z: Array, y: Array, reach: Array) -> Any:
        return 2**0.5

    def correct(self, z: Array, y: Array) -> Array:
        return z.argmax(axis=1) == y  # type: ignore[no-any-return]


class KinkedLoss(Loss, ABC):
    """Linear on either side of z = y, where it is zero."""

    smooth = False

    @abstractmethod
    def sides(self, y: Array) -> tuple[Array, Array]:
        """The slopes below and above the kink."""

    def rounded(self, width: float) -> Loss:
        return RoundedLoss(self, width)


class HingeLoss(KinkedLoss):
    targets = "signs"
    code = kernels.HINGE
    curvature = 0.25

    def sides(self, y: Array) -> tuple[Array, Array]:
        return np.minimum(-y, 0), np.maximum(-y, 0)


class AbsoluteLoss(KinkedLoss):
    targets = "numbers"
    code = kernels.ABSOLUTE
    curvature = 1.0

    def sides(self, y: Array) -> tuple[Array, Array]:
        return np.full(y.shape, -1.0), np.ones(y.shape)


@dataclass(frozen=True)
class RoundedLoss(Loss):
    """A kinked loss with √(r² + width²) in place of |r|, for r = z − y."""

    kinked: KinkedLoss
    width: float

    def _parts(self, z: Array, y: Array) -> tuple[Array, Array, Array]:
        below, above = self.kinked.sides(y)
        return (above - below) / 2, z - y, np.hypot(z - y, self.width)

    def value(self, z: Array, y: Array) -> Array:
        half, r, root = self._parts(z, y)
        return self.kinked.value(z, y) + half * self.width**2 / (root + np.abs(r))  # type: ignore[no-any-return]

    def slope(self, z: Array, y: Array) -> Array:
        below, above = self.kinked.sides(y)
        half, r, root = self._parts(z, y)
        easing = half * self.width**2 / (root * (root + np.abs(r)))
        return np.where(r > 0, above - easing, below + easing)  # type: ignore[no-any-return]

    def bend(self, z: Array, y: Array) -> Array:
        half, _, root = self._parts(z, y)
        return half * self.width**2 / root**3  # type: ignore[no-any-return]


LOSSES: dict[str, Loss] = {
    "logistic": LogisticLoss(),
    "ridge": SquaredLoss(),
    "absolute": AbsoluteLoss(),
    "hinge": HingeLoss(),
    "softmax": SoftmaxLoss(),
}
