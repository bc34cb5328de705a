"""Constrained problems as users write them."""

from dataclasses import dataclass

import numpy as np

import fedsim

CENTRES = np.random.default_rng(3).normal(1, 1, (4, 10))
SHIFT = np.random.default_rng(4).normal(0, 20, 10)


@dataclass(frozen=True, kw_only=True)
class InUnits(fedsim.SimpleProblem):
    """The point of the unit ℓ₁ ball that is nearest to the workers' centres. It states no constant."""

    size = 10
    f: float = 1.0
    g: float = 1.0
    x: float = 1.0

    def value(self, x, data):
        return self.f * np.sum((x / self.x - CENTRES[data % 4]) ** 2) / 2

    def gradient(self, x, data):
        return self.f * (x / self.x - CENTRES[data % 4]) / self.x

    def constraint(self, x, data):
        return self.g * (np.abs(x / self.x).sum() - 1)

    def constraint_gradient(self, x, data):
        return self.g * np.sign(x) / self.x


class OffCentre(InUnits):
    """The same, moved far from the origin."""

    def value(self, x, data):
        return super().value(x - SHIFT, data)

    def gradient(self, x, data):
        return super().gradient(x - SHIFT, data)

    def constraint(self, x, data):
        return super().constraint(x - SHIFT, data)

    def constraint_gradient(self, x, data):
        return super().constraint_gradient(x - SHIFT, data)


class Shares(fedsim.SimpleProblem):
    """A linear objective in a ball, of which each worker cuts off a half-space, in units of its own."""

    size = 10

    def value(self, x, data):
        return -CENTRES[data % 4] @ x

    def gradient(self, x, data):
        return -CENTRES[data % 4]

    def constraint(self, x, data):
        return np.array([x @ x - 1, 50 * (x[data] + x[5] - 0.1 * data)])

    def constraint_gradient(self, x, data):
        return np.array([2 * x, 50 * np.eye(10)[[data, 5]].sum(axis=0)])


class SecondSlopeWrong(Shares):
    def constraint_gradient(self, x, data):
        return super().constraint_gradient(x, data) * [[1], [2]]


class OneRowShort(Shares):
    def constraint_gradient(self, x, data):
        return 2 * x


@dataclass(frozen=True, kw_only=True)
class OneConstraintOnly(fedsim.Descent):
    handles_constraint = True

    def worker_round(self, s, local, server):
        self.follow(s, server)

    def server_round(self, s, workers):
        self.descend(s, s.x, workers)
