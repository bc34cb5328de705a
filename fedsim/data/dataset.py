"""Rows and their targets, held in memory."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from fedsim.core.arrays import Array, Mask


@dataclass(frozen=True)
class Dataset:
    source: str
    features: Any
    """A CSR array or a dense one, of float64."""
    targets: Array
    """Numbers or, as read from a file, perhaps words."""
    owners: Array | None = None
    """Each row's worker, once that is settled."""

    def where(self, chosen: Mask) -> "Dataset":
        owners = None if self.owners is None else self.owners[chosen]
        return replace(self, features=self.features[chosen], targets=self.targets[chosen], owners=owners)

    def shards(self, workers: int) -> list[Array]:
        """Each worker's row numbers."""
        assert self.owners is not None
        ends = np.cumsum(np.bincount(self.owners, minlength=workers))
        return np.split(np.argsort(self.owners, kind="stable"), ends[:-1])


@dataclass(frozen=True)
class Dealt:
    """Data that is ready for a model: every row has its worker, and every target is a number."""

    train: Dataset
    test: Dataset | None
    classes: int
    """How many labels there are; 0 in a regression."""
    digest: str


def digest(datasets: Sequence[Dataset]) -> str:
    """A hash of the content, whatever files it came from."""
    found = hashlib.sha256()
    for dataset in datasets:
        rows = dataset.features
        parts = [rows.indptr.astype(int), rows.indices.astype(int), rows.data] if sparse.issparse(rows) else [rows]
        found.update(repr(rows.shape).encode())
        for part in (*parts, dataset.targets, dataset.owners):
            if part is not None:
                found.update(np.ascontiguousarray(part).data)
    return found.hexdigest()
