"""Extreme eigenvalues of AᵀA, from which a linear model's constants follow."""

from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
from scipy import sparse

from fedsim.core.arrays import Array
from fedsim.problems.linear import kernels

_DIRECT = 300
"""The largest Gram matrix for which all eigenvalues are cheaper than Lanczos's one."""
_LARGE = 4_000_000
"""Entries beyond which a matrix does not fit in a processor's cache."""
_TINY = 32
"""Shards with no more rows are handled together."""


def gram(rows: Any) -> Array:
    """AᵀA, dense."""
    product = rows.T @ rows
    return product.toarray() if sparse.issparse(product) else product  # type: ignore[no-any-return]


def gram_nanoseconds(rows: Any) -> float:
    """About how long `gram` takes."""
    if sparse.issparse(rows):
        return 4.0 * float(np.square(np.diff(rows.indptr), dtype=float).sum()) + 3.0 * rows.shape[1] ** 2  # type: ignore[no-any-return]
    return float(rows.size) * float(rows.shape[1]) / 40


def squared_row_norms(rows: Any) -> Array:
    return rows.power(2).sum(axis=1) if sparse.issparse(rows) else np.einsum("ij,ij->i", rows, rows)  # type: ignore[no-any-return]


def normal_product(rows: Any, weights: Array, v: Array) -> Array:
    """Aᵀ diag(weights) A v, for each column of v and of `weights` if they have several."""
    if v.ndim == 1 and isinstance(rows, np.ndarray) and rows.size > _LARGE and rows.flags.c_contiguous:
        return kernels.normal_product(rows, weights, v)
    return rows.T @ (weights * (rows @ v))  # type: ignore[no-any-return]


def largest_eigenvalue(rows: Any) -> float:
    """‖A‖₂²."""
    tall = rows if rows.shape[0] >= rows.shape[1] else rows.T
    size = tall.shape[1]
    if size <= _DIRECT:
        return float(np.linalg.eigvalsh(gram(tall))[-1]) if size else 0.0
    from scipy.sparse.linalg import LinearOperator, eigsh

    large = rows.size > _LARGE
    side = rows if large and isinstance(rows, np.ndarray) else tall
    operator = LinearOperator((side.shape[1],) * 2, partial(normal_product, side, np.ones(side.shape[0])), dtype=float)
    start = operator @ np.random.default_rng(0).normal(size=side.shape[1])
    if not start.any():
        return 0.0
    # The eigenvalue's error is about the square of this tolerance on the residual.
    return float(eigsh(operator, 1, v0=start, tol=1e-3 if large else 1e-6, return_eigenvectors=False)[0])


def largest_variance(rows: Any) -> float:
    """The top eigenvalue of the rows' covariance, to within a few per cent, by the power method."""
    v, variance = np.random.default_rng(0).normal(size=rows.shape[1]), 0.0
    for _ in range(30):
        z = rows @ (v / (np.linalg.norm(v) or 1))
        z -= z.mean()
        previous, variance = variance, float(z @ z) / z.size
        if variance <= 1.005 * previous:
            break
        v = rows.T @ z
    return variance


def smallest_eigenvalue(rows: Any) -> float:
    """That of AᵀA, or 0 if it is lost in rounding or would take over ten seconds to find."""
    count, size = rows.shape
    if count < size or gram_nanoseconds(rows) + size**3 / 10 > 1e10:
        return 0.0
    values = np.linalg.eigvalsh(gram(rows))
    return float(values[0]) if values[0] > 1e-13 * values[-1] else 0.0


def _tiny_grams(rows: Any, count: int) -> Array:
    """A_i A_iᵀ for each run of `count` rows."""
    if not sparse.issparse(rows):
        stacked = rows.reshape(-1, count, rows.shape[1])
        return stacked @ stacked.transpose(0, 2, 1)  # type: ignore[no-any-return]
    # With columns of its own for each shard, one product holds them all on its diagonal.
    shards = np.repeat(np.arange(rows.shape[0]) // count, np.diff(rows.indptr))
    used, columns = np.unique(shards * rows.shape[1] + rows.indices, return_inverse=True)
    apart = sparse.csr_array((rows.data, columns, rows.indptr), (rows.shape[0], used.size + 1))
    product = (apart @ apart.T).tocoo()
    grams = np.zeros((rows.shape[0], count))
    grams[product.row, product.col % count] = product.data
    return grams.reshape(-1, count, count)


def largest_by_shard(rows: Any, order: Array, bounds: Array) -> Array:
    """‖A_i‖₂², where shard i has the rows that `order` lists from `bounds[i]` up to `bounds[i + 1]`."""
    counts = np.diff(bounds)
    largest = np.zeros(counts.size)
    for count in np.unique(counts[(counts > 0) & (counts <= _TINY)]):
        shards = np.flatnonzero(counts == count)
        chosen = order[(bounds[shards, None] + np.arange(count)).ravel()]
        largest[shards] = np.linalg.eigvalsh(_tiny_grams(rows[chosen], count))[:, -1]
    for shard, (start, stop) in enumerate(pairwise(bounds.tolist())):
        if stop - start > _TINY:
            largest[shard] = largest_eigenvalue(rows[order[start:stop]])
    return largest
