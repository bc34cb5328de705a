"""A cohort's feature rows. Each worker's products are its own, so they round alike in any cohort."""

from typing import Any, Protocol

import numpy as np

from fedsim.core.arrays import Array
from fedsim.core.jit import kernel


class Design(Protocol):
    def predict(self, points: Array) -> Array:
        """a·x for every row. `points` has one row for all workers, or one each."""

    def add_combinations(self, totals: Array, coefficients: Array) -> None:
        """Add Σ coefficient · a over each worker's rows to its row of `totals`."""


@kernel
def _predict(bounds: Array, starts: Array, columns: Array, values: Array, points: Array) -> Array:
    predictions = np.empty(starts.size - 1)
    for worker in range(bounds.size - 1):
        x = points[worker if points.shape[0] > 1 else 0]
        for row in range(bounds[worker], bounds[worker + 1]):
            total = 0.0
            for entry in range(starts[row], starts[row + 1]):
                total += values[entry] * x[columns[entry]]
            predictions[row] = total
    return predictions


@kernel
def _combine(bounds: Array, starts: Array, columns: Array, values: Array, totals: Array, weights: Array) -> None:
    for worker in range(bounds.size - 1):
        total = totals[worker]
        for row in range(bounds[worker], bounds[worker + 1]):
            weight = weights[row]
            for entry in range(starts[row], starts[row + 1]):
                total[columns[entry]] += weight * values[entry]


class SparseDesign:
    def __init__(self, bounds: Array, starts: Array, columns: Array, values: Array) -> None:
        self._arrays = (bounds, starts, columns, values)

    def predict(self, points: Array) -> Array:
        return _predict(*self._arrays, points)

    def add_combinations(self, totals: Array, coefficients: Array) -> None:
        _combine(*self._arrays, totals, coefficients)


@kernel
def _dense_predict(bounds: Array, rows: Array, points: Array) -> Array:
    predictions = np.zeros(rows.shape[0])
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
            totals[worker] += np.dot(weights[start:stop], rows[start:stop])


class DenseDesign:
    def __init__(self, bounds: Array, rows: Array) -> None:
        self._arrays = (bounds, rows)

    def predict(self, points: Array) -> Array:
        return _dense_predict(*self._arrays, points)

    def add_combinations(self, totals: Array, coefficients: Array) -> None:
        _dense_combine(*self._arrays, totals, coefficients)


def design_arrays(rows: Any) -> dict[str, Array]:
    """A dense or CSR matrix as the arrays that `design` takes. Unsigned indices skip Numba's wraparound."""
    if isinstance(rows, np.ndarray):
        return {"rows": np.ascontiguousarray(rows)}
    return {"starts": rows.indptr.astype(np.uint64), "columns": rows.indices.astype(np.uint32), "values": rows.data}


def design(bounds: Array, arrays: dict[str, Array]) -> Design:
    """Worker i holds rows `bounds[i]` up to `bounds[i + 1]`."""
    return (DenseDesign if "rows" in arrays else SparseDesign)(bounds, **arrays)
