"""Ways to deal rows to workers. Every row goes to exactly one."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from fedsim.core.arrays import Array
from fedsim.core.components import Component

NAMES = {"iid": "fedsim.data.partitions:IID", "contiguous": "fedsim.data.partitions:Contiguous"}


class Partition(Component, ABC):
    kind = "partition"
    names = NAMES

    @abstractmethod
    def deal(self, targets: Array, workers: int, rng: np.random.Generator) -> list[Array]:
        """Each worker's row numbers."""


@dataclass(frozen=True)
class IID(Partition):
    """Shuffled, then cut into equal shards."""

    def deal(self, targets: Array, workers: int, rng: np.random.Generator) -> list[Array]:
        return np.array_split(rng.permutation(targets.size), workers)


@dataclass(frozen=True)
class Contiguous(Partition):
    """Cut into equal shards in the file's order."""

    def deal(self, targets: Array, workers: int, rng: np.random.Generator) -> list[Array]:
        return np.array_split(np.arange(targets.size), workers)
