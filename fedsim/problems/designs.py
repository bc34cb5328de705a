"""A cohort's feature rows. Each worker's products are its own, so they round alike in any cohort.

`points` has one row for all workers, or one each. With several outputs, a point is a features × outputs matrix.
"""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from fedsim.core.arrays import Array
from fedsim.core.jit import kernel


class Design(ABC):
    @abstractmethod
    def predict(self, points: Array) -> Array:
        """a·x for every row."""

    @abstractmethod
    def add_combinations(self, totals: Array, coefficients: Array) -> None:
        """Add Σ coefficient · a over each worker's rows to its row of `totals`."""

    @abstractmethod
    def take(self, bounds: Array, chosen: Array) -> "Design":
        """The design of some rows."""


@kernel
def _predict(bounds: Array, starts: Array, stops: Array, columns: Array, values: Array, points: Array) -> Array:
    predictions = np.empty(starts.size)
    for worker in range(bounds.size - 1):
        x = points[worker if points.shape[0] > 1 else 0]
        for row in range(bounds[worker], bounds[worker + 1]):
            total = 0.0
            for entry in range(starts[row], stops[row]):
                total += values[entry] * x[columns[entry]]
            predictions[row] = total
    return predictions


@kernel
def _combine(
    bounds: Array, starts: Array, stops: Array, columns: Array, values: Array, totals: Array, weights: Array
) -> None:
    for worker in range(bounds.size - 1):
        total = totals[worker]
        for row in range(bounds[worker], bounds[worker + 1]):
            weight = weights[row]
            for entry in range(starts[row], stops[row]):
                total[columns[entry]] += weight * values[entry]


@kernel
def _predict_many(bounds: Array, starts: Array, stops: Array, columns: Array, values: Array, points: Array) -> Array:
    predictions = np.zeros((starts.size, points.shape[2]))
    for worker in range(bounds.size - 1):
        x = points[worker if points.shape[0] > 1 else 0]
        for row in range(bounds[worker], bounds[worker + 1]):
            for entry in range(starts[row], stops[row]):
                column, value = columns[entry], values[entry]
                for output in range(points.shape[2]):
                    predictions[row, output] += value * x[column, output]
    return predictions


@kernel
def _combine_many(
    bounds: Array, starts: Array, stops: Array, columns: Array, values: Array, totals: Array, weights: Array
) -> None:
    for worker in range(bounds.size - 1):
        total = totals[worker]
        for row in range(bounds[worker], bounds[worker + 1]):
            for entry in range(starts[row], stops[row]):
                column, value = columns[entry], values[entry]
                for output in range(weights.shape[1]):
                    total[column, output] += value * weights[row, output]


class SparseDesign(Design):
    def __init__(self, bounds: Array, starts: Array, stops: Array, columns: Array, values: Array) -> None:
        self._arrays = (bounds, starts, stops, columns, values)

    def predict(self, points: Array) -> Array:
        return (_predict if points.ndim == 2 else _predict_many)(*self._arrays, points)

    def add_combinations(self, totals: Array, coefficients: Array) -> None:
        (_combine if totals.ndim == 2 else _combine_many)(*self._arrays, totals, coefficients)

    def take(self, bounds: Array, chosen: Array) -> Design:
        _, starts, stops, columns, values = self._arrays
        return SparseDesign(bounds, starts[chosen], stops[chosen], columns, values)


@kernel
def _dense_predict(bounds: Array, rows: Array, points: Array) -> Array:
    predictions = np.zeros((rows.shape[0],) + points.shape[2:])  # noqa: RUF005
    for worker in range(bounds.size - 1):
        start, stop = bounds[worker], bounds[worker + 1]
        if stop > start:
            np.dot(rows[start:stop], points[worker if points.shape[0] > 1 else 0], predictions[start:stop])
    return predictions


@kernel
def _dense_combine(bounds: Array, rows: Array, totals: Array, weights: Array) -> None:
    for worker in range(bounds.size - 1):
        start, stop = bounds[worker], bounds[worker + 1]
        if stop > start:
            total, part = totals[worker].ravel(), np.dot(rows[start:stop].T, weights[start:stop]).ravel()
            for entry in range(total.size):
                total[entry] += part[entry]


class DenseDesign(Design):
    def __init__(self, bounds: Array, rows: Array) -> None:
        self._arrays = (bounds, rows)

    def predict(self, points: Array) -> Array:
        return _dense_predict(*self._arrays, points)

    def add_combinations(self, totals: Array, coefficients: Array) -> None:
        _dense_combine(*self._arrays, totals, coefficients)

    def take(self, bounds: Array, chosen: Array) -> Design:
        return DenseDesign(bounds, self._arrays[1][chosen])


def design_arrays(rows: Any) -> dict[str, Array]:
    """A dense or CSR matrix as the arrays that `design` takes. Unsigned indices skip Numba's wraparound."""
    if isinstance(rows, np.ndarray):
        return {"rows": np.ascontiguousarray(rows)}
    edges = rows.indptr.astype(np.uint64)
    return {"starts": edges[:-1], "stops": edges[1:], "columns": rows.indices.astype(np.uint32), "values": rows.data}


def design(bounds: Array, arrays: dict[str, Array]) -> Design:
    """Worker i holds rows `bounds[i]` up to `bounds[i + 1]`."""
    return (DenseDesign if "rows" in arrays else SparseDesign)(bounds, **arrays)
