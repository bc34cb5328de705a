"""Symmetric matrices as their upper triangles, row by row."""

import numpy as np

from fedsim.core.arrays import Array


def triangle_size(side: int) -> int:
    return side * (side + 1) // 2


def triangles(matrices: Array) -> Array:
    count, side, _ = matrices.shape
    return matrices.reshape(count, -1).compress(np.tri(side, dtype=bool).T.ravel(), axis=1)


def clipped_solve(triangle: Array, vector: Array, least: float) -> Array:
    """H⁻¹·vector, with H's eigenvalues raised to at least `least`."""
    if not np.isfinite(triangle).all():
        return vector * np.nan
    matrix = np.zeros((vector.size, vector.size))
    matrix[np.triu_indices(vector.size)] = triangle
    values, vectors = np.linalg.eigh(matrix, "U")
    return vectors @ (vector @ vectors / np.maximum(values, least))  # type: ignore[no-any-return]
