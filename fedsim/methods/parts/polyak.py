"""The default step of the methods that switch. It is the same in any units of f, g and x.

Workers scale a subgradient before they compress it, so their messages are steps. One along f′ has a length D that
falls. One along g′ has Polyak's length, which just reaches the constraint's boundary, and together they make a
projected step. bench/balls.py and bench/default_step.py measure the rule.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from fedsim.core.arrays import Array
from fedsim.links import ServerLink, WorkerLinks
from fedsim.methods.parts.optimizers import Optimizer, Stepper
from fedsim.problems.facts import Facts

_STEP = 3.25
_INFEASIBLE_ROUND = 1 / 24
"""What any round adds to the count of steps, so that they fall where no point is feasible too."""
_OVERSHOOT = 0.04
"""A step along g′ passes the boundary by this share of D, since it would otherwise only approach a curved one."""
_MOST_DRIFT = 0.6
_RISE, _GROWTH = 1.25, 0.25
"""From afar, an excess this many times the lowest shows an overshoot. Without one, the gain grows by this in a lag."""


@dataclass(frozen=True)
class Polyak(Optimizer):
    """Falling lengths along f′, Polyak's along g′, and momentum. For safe_ef and cgd; `step` has no unit."""

    def direction(self, gradient: Array, memory: dict[str, Any], steps: int) -> Array:
        return gradient

    def auto_step(self, plain_step: Callable[[], float], facts: Facts) -> float:
        return _STEP


def agreed_step(subgradients: Array, server: ServerLink) -> float:
    """The workers' end of `Pace.announce`."""
    server.send(np.sqrt(np.square(subgradients).sum(axis=1)))
    return server.receive_scalar()


@dataclass(kw_only=True)
class Pace(Stepper):
    radius: float
    """A running mean of the distance from x⁰, or from where the way in from afar ended, over the feasible rounds."""
    lag: float
    """For about how many rounds the links hold an entry back."""
    local_steps: int = 1
    feasible: bool = True
    feasible_steps: int = 0
    slope: float = 0.0
    """A running mean of the norms of f_i′."""
    constraint_slope: float = 0.0
    way: Array | float = 0.0
    momentum: Array | float = 0.0
    trend: Array | float = 0.0
    """The mean of the last `lag` messages or so."""
    first_length: float = 0.0
    """Polyak's, at x⁰."""
    far: bool = False
    """Whether x is on its way in from a start that is farther from the feasible set than the set is wide."""
    rounds_far: int = 0
    gain: float = 0.0
    lowest_excess: float = math.inf

    def announce(self, excess: float | None, workers: WorkerLinks) -> None:
        """Hear the norms of this round's subgradients, and answer with what to multiply them by."""
        norm = float(workers.mean())
        self.feasible = excess is None
        self.feasible_steps += self.feasible
        # Until the first steps have arrived they are asked for again and again, and sampling adds its noise.
        waiting = self.lag / 2 if workers.share == 1 else self.lag
        count = max(waiting, 1 + self.feasible_steps + _INFEASIBLE_ROUND * (self.steps - self.rounds_far))
        length = self.size * self._decay() * self.radius / count
        if excess is None:
            self.far = False
            self.slope += (norm - self.slope) * 4 / (self.feasible_steps + 3)
            norm = max(norm, self.slope)
        elif norm:
            if self.local_steps > 1:
                # The factor also serves later minibatches, whose subgradients may be far longer than this one's.
                self.constraint_slope += (norm - self.constraint_slope) * 4 / (self.steps - self.feasible_steps + 4)
                norm = max(norm, self.constraint_slope)
            if not self.feasible_steps:
                self.first_length = self.first_length or excess / norm
                self.far |= max(self.first_length, float(np.linalg.norm(self.way)) / 2) > self.radius
            beyond = _OVERSHOOT * length
            length = self._from_afar(excess, norm) + beyond if self.far else min(length, excess / norm + beyond)
        workers.send_scalar(length / norm if norm else 0.0)

    def _from_afar(self, excess: float, norm: float) -> float:
        """A share of Polyak's length. Asked for in full while the links still hold earlier steps, it would circle."""
        overshot = excess > _RISE * self.lowest_excess
        self.lowest_excess = excess if overshot else min(excess, self.lowest_excess)
        self.gain *= 0.5 if overshot else 1 + _GROWTH / self.lag
        self.gain = min(1, max(1 / self.lag, self.gain))
        # Where no point is feasible, Polyak's length has no bound.
        longest = self.size * max(self.first_length, self.radius) / (1 + _INFEASIBLE_ROUND * self.steps)
        return min(self.gain * excess / norm, longest)

    def step(self, gradient: Array) -> Array:
        """Steps along f′ and g′ nearly cancel. What is left builds up, and carries the iterate along the boundary."""
        self.steps += 1
        if self.far:
            # The way in says nothing of the set's size, or of where to go in it.
            self.rounds_far += 1
            self.way = self.momentum = 0.0
            return gradient
        self.trend += (gradient - self.trend) / self.lag
        move = gradient
        if self.feasible:
            self.momentum *= self.feasible_steps / (self.feasible_steps + 2)
            move = gradient + self.momentum
            if np.sum(self.trend * self.momentum) < 0:
                self.momentum *= 1 - 1 / self.lag
        # Momentum that builds faster than the links deliver would oscillate.
        cycle = (self.steps - self.rounds_far) / (self.feasible_steps + 1)
        self.momentum += min(_MOST_DRIFT, cycle / self.lag) * gradient
        self.way += move
        if self.feasible:
            self.radius += (math.sqrt(np.dot(self.way, self.way)) - self.radius) * 4 / (self.feasible_steps + 8)
        return move
