"""Rows and their targets, held in memory."""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from fedsim.core.arrays import Array, Mask
from fedsim.core.errors import InputError

LABEL_NAMES = ("label", "labels", "target", "y", "class")


@dataclass(frozen=True)
class Dataset:
    source: str
    features: Any
    """A CSR array or a dense one, of float64."""
    targets: Array
    """Numbers or, as read from a file, perhaps words."""
    owners: Array | None = None
    """Each row's worker: a number in the order of the ids when read, and from 0 once dealt."""

    def with_features(self, features: Any) -> "Dataset":
        return replace(self, features=features)

    def where(self, chosen: Mask | slice) -> "Dataset":
        if isinstance(chosen, slice) and chosen == slice(None):
            return self
        owners = None if self.owners is None else self.owners[chosen]
        return replace(self, features=self.features[chosen], targets=self.targets[chosen], owners=owners)


@dataclass(frozen=True)
class Dealt:
    """Data that is ready for a model: every row has its worker, and every target is a number."""

    train: Dataset
    test: Dataset | None
    classes: int
    """How many labels there are; 0 in a regression."""
    digest: str


def row_number(row: int) -> str:
    return f"row {row + 1}"


def complete_rows(faults: Sequence[tuple[Mask, str]], where: Callable[[int], str], drop: bool) -> Mask | slice:
    """`faults` pairs rows that lack a value with a sentence on them. They are left out, or refused."""
    if not (faults := [fault for fault in faults if fault[0].any()]):
        return slice(None)
    lacking: Mask = np.logical_or.reduce([rows for rows, _ in faults])
    if drop and not lacking.all():
        return ~lacking
    row, cause = min((int(rows.argmax()), cause) for rows, cause in faults)
    advice = (
        "No row is complete." if lacking.all() else f"drop_missing = true leaves out the {lacking.sum()} such row(s)."
    )
    raise InputError(f"{where(row)}: {cause}. {advice}")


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
