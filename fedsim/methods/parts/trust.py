"""A trust region that does without values of f until it first has to refuse a point."""

from dataclasses import dataclass, field

import numpy as np

from fedsim.core.arrays import Array

GROWTH = 4
_STEEPEST, _STEEPEST_WITHOUT_VALUES = 2.0, 0.75
"""How steeply f may climb at a point, over how steeply it fell at the trusted one. Up to 1, a quadratic has fallen."""
_MOST_REFUSALS = 4
"""In a row. The trusted point's gradient is itself an estimate, and must not be relied on for ever."""
_NEAR = 0.005
"""A share of the way travelled."""


@dataclass
class TrustRegion:
    """Steps start from the last point that was accepted, and are at most `radius` long."""

    x: Array
    g: Array
    f: float = np.inf
    """Infinite while it is unknown."""
    radius: float = np.inf
    lengths: Array = field(default_factory=lambda: np.zeros(3))
    """Of the last moves that were accepted since a refusal."""
    refusals: int = 0
    travelled: float = 0.0

    def judge(self, x: Array, g: Array, f: float | None) -> bool:
        """Whether the point is accepted. It never is if f is higher than at the trusted one."""
        move = x - self.x
        length = float(np.linalg.norm(move))
        steep = g @ move > (_STEEPEST_WITHOUT_VALUES if f is None else _STEEPEST) * abs(self.g @ move)
        higher = f is not None and not f <= self.f + 64 * float(np.finfo(x.dtype).eps) * abs(self.f)
        doubtful = self.refusals == _MOST_REFUSALS
        if higher or (steep and not doubtful):
            self.radius, self.lengths, self.refusals = length / 2, np.zeros(3), self.refusals + 1
            if doubtful:
                self.g, self.refusals = g.copy(), 0
            return False
        self.x, self.g, self.f, self.refusals = x.copy(), g.copy(), np.inf if f is None else f, 0
        self.travelled += length
        if length > 0:
            self.lengths = np.append(self.lengths[1:], length)
            self.radius = GROWTH * float(self.lengths.max())
        return True

    def safest(self, untried: Array) -> Array:
        """The trusted point or, while no step has gone wrong, a next one that is too near to be much worse."""
        near = self.f == np.inf and np.linalg.norm(untried - self.x) <= _NEAR * self.travelled
        return untried if near else self.x

    def share_of(self, step: Array) -> float:
        """How much of a step is within the radius."""
        length = float(np.linalg.norm(step))
        return self.radius / length if length > self.radius else 1.0
