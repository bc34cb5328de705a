"""What a batch of messages decodes to."""

import numpy as np

from fedsim.core.arrays import Array
from fedsim.core.jit import kernel


@kernel
def _scatter(dense: Array, values: Array, indices: Array, scale: float) -> None:
    for row in range(values.shape[0]):
        for slot in range(values.shape[1]):
            dense[row, np.uint64(indices[row, slot])] += values[row, slot] * scale


@kernel
def _add_sparse(total: Array, values: Array, indices: Array, scale: float, weights: Array | None) -> None:
    for row in range(values.shape[0]):
        weight = 1.0 if weights is None else weights[row]
        for slot in range(values.shape[1]):
            total[np.uint64(indices[row, slot])] += weight * (values[row, slot] * scale)


@kernel
def _add_dense(total: Array, values: Array, scale: float, weights: Array | None) -> None:
    for row in range(values.shape[0]):
        weight = 1.0 if weights is None else weights[row]
        for column in range(values.shape[1]):
            total[column] += weight * (values[row, column] * scale)


class Entries:
    """One vector a row: `scale` × `values`, at `indices` or, without them, everywhere. Repeats add up."""

    __slots__ = ("index_bits", "indices", "scale", "values")

    def __init__(self, values: Array, indices: Array | None = None, scale: float = 1.0) -> None:
        self.values = values
        self.indices = indices
        self.scale = scale
        self.index_bits = 0
        """What the messages spent on positions. `Form` fills it in."""

    def dense(self, size: int) -> Array:
        if self.indices is None:
            return self.values if self.scale == 1 else self.values * self.scale
        dense = np.zeros((len(self.values), size), self.values.dtype)
        _scatter(dense, self.values, self.indices, self.values.dtype.type(self.scale))
        return dense

    def add_to(self, total: Array, weights: Array | None = None) -> None:
        """Add the vectors to `total` in row order, with work in proportion to the entries."""
        scale = self.values.dtype.type(self.scale)
        if self.indices is None:
            _add_dense(total, self.values, scale, weights)
        else:
            _add_sparse(total, self.values, self.indices, scale, weights)
