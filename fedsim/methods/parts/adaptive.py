"""The default step along subgradients, where there is no constraint and none follows from smoothness."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from fedsim.compressors.codec import Codec
from fedsim.core.arrays import Array
from fedsim.core.components import NonNegative
from fedsim.core.jit import kernel
from fedsim.methods.parts.optimizers import Optimizer, lag
from fedsim.problems.facts import Facts

_GROWTH = 0.05
"""How much of the distance travelled is added to `step`, which may have been far too short."""
_SETTLING_STEPS, _SETTLING_POWER = 300, 0.75
_FRICTION = 1.75
_DRIFT_LIMIT = 0.5
"""The drift stays within this share of a typical plain step, so that the switch can always overrule it."""
_MAX_DRIFT = 0.1


@kernel
def _direction(gradient: Array, sums: Array, scalars: Array, drift: float, steps: int) -> Array:
    """`sums` has the momentum and the way travelled; `scalars`, Σ‖g‖² and the longest way so far."""
    for column in range(gradient.size):
        scalars[0] += gradient[column] ** 2
    length = (1 + _GROWTH * scalars[1]) / (1 + steps / _SETTLING_STEPS) ** _SETTLING_POWER
    size = length / math.sqrt(scalars[0]) if scalars[0] else 0.0
    kept, momentum, way = steps / (steps + _FRICTION), 0.0, 0.0
    for column in range(gradient.size):
        sums[0, column] = kept * sums[0, column] + drift * size * gradient[column]
        momentum += sums[0, column] ** 2
    limit = _DRIFT_LIMIT * length / math.sqrt(steps)
    cut = limit / math.sqrt(momentum) if momentum > limit**2 else 1.0
    direction = np.empty_like(gradient)
    for column in range(gradient.size):
        sums[0, column] *= cut
        direction[column] = size * gradient[column] + sums[0, column]
        sums[1, column] += direction[column]
        way += sums[1, column] ** 2
    scalars[1] = max(scalars[1], math.sqrt(way))
    return direction


@dataclass(frozen=True)
class Adaptive(Optimizer):
    """A settling AdaGrad-norm step s, plus a slow drift: m ← m·t/(t + 1.75) + drift·s. `step` is a distance.

    The plain steps bounce across a kink or a boundary and cancel. What does not cancel builds up in m,
    and carries the iterate along it.
    """

    drift: NonNegative = _MAX_DRIFT

    @classmethod
    def for_links(cls, *codecs: Codec) -> Self:
        """Compression holds an entry back for about 1/δ rounds, and a drift that builds faster oscillates."""
        return cls(float(f"{min(_MAX_DRIFT, 1.6 / sum(map(lag, codecs))):.3g}"))

    def direction(self, gradient: Array, memory: dict[str, Any], steps: int) -> Array:
        if not memory:
            memory.update(sums=np.zeros((2, gradient.size), gradient.dtype), scalars=np.zeros(2))
        return _direction(gradient, memory["sums"], memory["scalars"], self.drift, steps)

    def auto_step(self, plain_step: Callable[[], float], facts: Facts) -> float:
        # A start far from the origin is likely as far from the optimum, unless it is a network's.
        return 0.7 * facts.length_scale + (0.2 * float(np.linalg.norm(facts.x0)) if facts.convex else 0)
