"""Rows and their targets, held in memory."""

import hashlib
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from fedsim.core.arrays import Array
from fedsim.core.errors import InputError


@dataclass(frozen=True)
class Dataset:
    source: str
    features: Any
    """A CSR array or a dense one, of float64."""
    targets: Array

    def digest(self) -> str:
        """A hash of the content, whatever file it came from."""
        rows = self.features
        parts = (
            (rows.indptr.astype(np.int64), rows.indices.astype(np.int64), rows.data)
            if sparse.issparse(rows)
            else (rows,)
        )
        digest = hashlib.sha256(repr(rows.shape).encode())
        for part in (*parts, self.targets):
            digest.update(np.ascontiguousarray(part).data)
        return digest.hexdigest()

    def signs(self) -> Array:
        """The two labels as −1 (the smaller) and +1."""
        labels = np.unique(self.targets)
        if labels.size != 2:
            raise InputError(f"{self.source} has {labels.size} distinct label(s), and this loss needs exactly 2")
        return np.where(self.targets == labels[0], -1.0, 1.0)

    def standardized(self) -> "Dataset":
        """Columns of unit variance, centred too unless that would fill a sparse matrix."""
        from sklearn.preprocessing import StandardScaler

        scaler = StandardScaler(with_mean=not sparse.issparse(self.features))
        return replace(self, features=scaler.fit_transform(self.features))
