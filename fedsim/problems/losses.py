"""Losses of a linear model's prediction z = a·x against a target y."""

from abc import ABC, abstractmethod

import numpy as np

from fedsim.core.arrays import Array


class Loss(ABC):
    smooth: bool
    curvature: float
    """The largest second derivative or, for a nonsmooth loss, that of its smooth kin."""

    @abstractmethod
    def value(self, z: Array, y: Array) -> Array: ...

    @abstractmethod
    def slope(self, z: Array, y: Array) -> Array:
        """A subgradient in z."""

    def second_derivative(self, z: Array, y: Array) -> Array:
        raise NotImplementedError


class LogisticLoss(Loss):
    smooth = True
    curvature = 0.25

    def value(self, z: Array, y: Array) -> Array:
        margin = y * z
        return np.log1p(np.exp(-np.abs(margin))) - np.minimum(margin, 0)  # type: ignore[no-any-return]

    def slope(self, z: Array, y: Array) -> Array:
        return y / (-1 - np.exp(y * z))  # type: ignore[no-any-return]

    def second_derivative(self, z: Array, y: Array) -> Array:
        small = np.exp(-np.abs(z))
        return small / (1 + small) ** 2  # type: ignore[no-any-return]


class HingeLoss(Loss):
    smooth = False
    curvature = 0.25

    def value(self, z: Array, y: Array) -> Array:
        return np.maximum(0, 1 - y * z)  # type: ignore[no-any-return]

    def slope(self, z: Array, y: Array) -> Array:
        return np.where(y * z < 1, -y, 0.0)


LOSSES = {"logistic": LogisticLoss(), "hinge": HingeLoss()}
