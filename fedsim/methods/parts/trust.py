"""A trust region that can do without values of f."""

from dataclasses import dataclass, field

import numpy as np

from fedsim.core.arrays import Array

GROWTH = 4
_MOST_REFUSALS = 4
"""In a row. The trusted point's gradient is itself an estimate, and must not be relied on for ever."""


@dataclass
class TrustRegion:
    """Steps start from the last point that was accepted, and are at most `radius` long."""

    x: Array
    g: Array
    f: float = np.inf
    radius: float = np.inf
    lengths: Array = field(default_factory=lambda: np.zeros(3))
    """Of the last moves that were accepted since a refusal."""
    refusals: int = 0

    def judge(self, x: Array, g: Array, f: float) -> None:
        """Refuse a point at which f climbs over twice as steeply as it fell at the trusted one, or is higher.

        An `f` of NaN is unknown.
        """
        move = x - self.x
        length = float(np.linalg.norm(move))
        steep = g @ move > 2 * abs(self.g @ move)
        higher = f > self.f + 64 * float(np.finfo(x.dtype).eps) * abs(self.f)
        if (steep or higher) and self.refusals < _MOST_REFUSALS:
            self.radius, self.lengths, self.refusals = length / 2, np.zeros(3), self.refusals + 1
            return
        self.x, self.g, self.f, self.refusals = x.copy(), g.copy(), f, 0
        if length > 0:
            self.lengths = np.append(self.lengths[1:], length)
            self.radius = GROWTH * float(self.lengths.max())

    def share_of(self, step: Array) -> float:
        """How much of a step is within the radius."""
        length = float(np.linalg.norm(step))
        return self.radius / length if length > self.radius else 1.0
