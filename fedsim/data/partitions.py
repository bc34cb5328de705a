"""Ways to deal rows to workers. Every row goes to exactly one, and every worker gets at least one."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from fedsim.core.arrays import Array
from fedsim.core.components import Component, Positive

NAMES = {
    "iid": "fedsim.data.partitions:IID",
    "contiguous": "fedsim.data.partitions:Contiguous",
    "by_label": "fedsim.data.partitions:ByLabel",
    "dirichlet": "fedsim.data.partitions:Dirichlet",
}


def _by_row(rows: Array, owners: Array) -> Array:
    placed = np.empty(rows.size, np.int64)
    placed[rows] = owners
    return placed


def _cut(rows: Array, workers: int) -> Array:
    """Each row's worker, when `rows` are cut as `numpy.array_split` cuts them."""
    size, longer = divmod(rows.size, workers)
    everyone = np.arange(workers)
    return _by_row(rows, np.repeat(everyone, size + (everyone < longer)))


def in_order(rows: int, workers: int) -> Array:
    return _cut(np.arange(rows), workers)


class Partition(Component, ABC):
    kind = "partition"
    names = NAMES

    @abstractmethod
    def owners(self, targets: Array, workers: int, rng: np.random.Generator) -> Array:
        """Each row's worker. Class labels come as integers, and a regression's targets as floats."""


@dataclass(frozen=True)
class IID(Partition):
    """Shuffled, then cut into equal shards."""

    def owners(self, targets: Array, workers: int, rng: np.random.Generator) -> Array:
        return _cut(rng.permutation(targets.size), workers)


@dataclass(frozen=True)
class Contiguous(Partition):
    """Cut into equal shards in the file's order."""

    def owners(self, targets: Array, workers: int, rng: np.random.Generator) -> Array:
        return in_order(targets.size, workers)


@dataclass(frozen=True)
class ByLabel(Partition):
    """Sorted by label, then cut into equal shards."""

    def owners(self, targets: Array, workers: int, rng: np.random.Generator) -> Array:
        return _cut(np.argsort(targets, kind="stable"), workers)


@dataclass(frozen=True)
class Dirichlet(Partition):
    """Each class is split in shares drawn from Dirichlet(alpha): the smaller alpha, the fewer workers hold it.

    In a regression the classes are the targets' deciles. A worker left with nothing gets one row at random.
    """

    alpha: Positive = 0.5

    def owners(self, targets: Array, workers: int, rng: np.random.Generator) -> Array:
        if targets.dtype.kind == "f":
            targets = np.searchsorted(np.quantile(targets, np.arange(1, 10) / 10), targets)
        shuffled = rng.permutation(targets.size)
        rows = shuffled[np.argsort(targets[shuffled], kind="stable")]
        # Beyond these the shares are as even, or as uneven, as they can be, and the sampler overflows.
        alphas = np.full(workers, np.clip(self.alpha, 1e-12, 1e24))
        owners = np.concatenate(
            [
                np.searchsorted(np.cumsum(rng.dirichlet(alphas))[:-1], (np.arange(count) + rng.random()) / count)
                for count in np.unique(targets, return_counts=True)[1]
            ]
        )
        holders, kept = np.unique(owners, return_index=True)
        empty = np.setdiff1d(np.arange(workers), holders)
        owners[rng.choice(np.delete(np.arange(owners.size), kept), empty.size, replace=False)] = empty
        return _by_row(rows, owners)
