"""What a policy is trained on."""

from abc import ABC, abstractmethod
from typing import Any, NamedTuple

import numpy as np

from fedsim.core.arrays import Array, Mask
from fedsim.core.jit import kernel
from fedsim.core.randomness import random_unit


class Step(NamedTuple):
    """What a step brought each robot."""

    signals: Array
    """Reward and cost, along the last axis."""
    terminated: Mask
    truncated: Mask | bool = False
    """Cut short by the robot's own time limit."""


class Robots(ABC):
    """Copies of each worker's robot. Arrays are (workers, copies, …), and no robot's path depends on another's."""

    state: Any
    """A dataclass of `PerWorker` arrays that decides all that follows."""

    @abstractmethod
    def reset(self, where: Mask, seeds: Array) -> None:
        """Start new episodes. There is a seed for each robot in `where`, in order."""

    @abstractmethod
    def observe(self) -> Array: ...

    @abstractmethod
    def step(self, actions: Array, where: Mask) -> Step:
        """Move the robots in `where`; the others' signals are zero. Actions beyond ±1 act as ±1."""

    @abstractmethod
    def picture(self) -> Array:
        """The first robot as an RGB image."""

    @property
    @abstractmethod
    def step_seconds(self) -> float: ...

    def close(self) -> None:  # noqa: B027
        """Release what the robots hold, such as a renderer."""


@kernel
def jitter(seeds: Array, count: int, reach: float) -> Array:
    """For each seed, `count` numbers uniform within ±reach."""
    values = np.empty((seeds.size, count))
    for row in range(seeds.size):
        for column in range(count):
            values[row, column] = reach * (2 * random_unit(seeds[row], column) - 1)
    return values
