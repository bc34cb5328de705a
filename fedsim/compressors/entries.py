"""What a batch of messages decodes to."""

import numpy as np

from fedsim.core.arrays import Array
from fedsim.core.jit import kernel


@kernel
def _add_each(
    to: Array, places: Array | None, values: Array, indices: Array | None, scale: float, times: float
) -> None:
    factor, weight = values.dtype.type(scale), values.dtype.type(times)
    for row in range(values.shape[0]):
        target = to[row] if places is None else to[places[row]]
        for slot in range(values.shape[1]):
            if indices is None:
                target[slot] += weight * (values[row, slot] * factor)
            else:
                target[indices[row, slot]] += weight * (values[row, slot] * factor)


@kernel
def _add_sparse(total: Array, values: Array, indices: Array, scale: float, weights: Array | None) -> None:
    factor = values.dtype.type(scale)
    for row in range(values.shape[0]):
        weight = 1.0 if weights is None else weights[row]
        for slot in range(values.shape[1]):
            total[indices[row, slot]] += weight * (values[row, slot] * factor)


@kernel
def _add_dense(total: Array, values: Array, scale: float, weights: Array | None) -> None:
    factor = values.dtype.type(scale)
    for row in range(values.shape[0]):
        weight = 1.0 if weights is None else weights[row]
        for column in range(values.shape[1]):
            total[column] += weight * (values[row, column] * factor)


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
            return self.values if self.scale == 1 else self.values * float(self.scale)
        dense = np.zeros((len(self.values), size), self.values.dtype)
        self.add_each(dense)
        return dense

    def add_each(self, to: Array, places: Array | None = None, times: float = 1.0) -> None:
        """Add `times` each vector to its own row of `to`: that at its place, or else in order."""
        _add_each(to, places, self.values, self.indices, self.scale, times)

    def plus(self, other: "Entries", size: int) -> "Entries":
        """The sum of two batches, sparse if both are."""
        if self.indices is None or other.indices is None:
            return Entries(self.dense(size) + other.dense(size))
        values = np.concatenate((self.values * float(self.scale), other.values * float(other.scale)), axis=1)
        return Entries(values, np.concatenate((self.indices, other.indices), axis=1))

    def add_to(self, total: Array, weights: Array | None = None) -> None:
        """Add the vectors to `total` in row order, with work in proportion to the entries."""
        if self.indices is None:
            _add_dense(total, self.values, self.scale, weights)
        else:
            _add_sparse(total, self.values, self.indices, self.scale, weights)
