"""The constraint g(x) = ‖x‖ − radius."""

from dataclasses import dataclass

import numpy as np

from fedsim.core.arrays import Array
from fedsim.problems.prox import Norm


@dataclass(frozen=True)
class Ball:
    """Its methods take points as rows, and answer for each."""

    norm: Norm
    radius: float

    def value(self, points: Array) -> Array:
        if self.norm == "l2":
            return np.sqrt(np.square(points).sum(axis=1)) - self.radius  # type: ignore[no-any-return]
        sizes = np.abs(points)
        return (sizes.sum(axis=1) if self.norm == "l1" else sizes.max(axis=1)) - self.radius  # type: ignore[no-any-return]

    def gradient(self, points: Array) -> Array:
        if self.norm == "l1":
            return np.sign(points)
        if self.norm == "l2":
            lengths = np.sqrt(np.square(points).sum(axis=1, keepdims=True))
            return points / np.where(lengths > 0, lengths, 1)
        largest = np.arange(len(points)), np.abs(points).argmax(axis=1)
        gradients = np.zeros(points.shape)
        gradients[largest] = np.sign(points[largest])
        return gradients

    def reach(self, size: int) -> float:
        """The distance from the centre to the farthest point."""
        return self.radius * (float(np.sqrt(size)) if self.norm == "linf" else 1.0)

    def steepest(self, size: int) -> float:
        return float(np.sqrt(size)) if self.norm == "l1" else 1.0
