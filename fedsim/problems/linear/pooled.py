"""A sum of losses over pooled rows, and how those rows are dealt."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from fedsim.core.arrays import Array
from fedsim.problems.linear import spectra
from fedsim.problems.linear.losses import Loss


@dataclass(frozen=True)
class PooledTerm:
    """The mean loss of some rows, + (l2/2)‖x‖² + nonconvex · Σ x²/(1 + x²) + offset."""

    loss: Loss
    shape: tuple[int, ...]
    """The model's: features, and outputs if there are several."""
    features: Any
    targets: Array
    owners: Array
    workers: int
    l2: float = 0.0
    nonconvex: float = 0.0
    offset: float = 0.0

    @property
    def weight(self) -> float:
        """n/N, which makes the mean of the workers' functions the pooled one."""
        return self.workers / self.targets.size

    @cached_property
    def counts(self) -> Array:
        return np.bincount(self.owners, minlength=self.workers)

    @cached_property
    def _layout(self) -> tuple[Array, Array]:
        """Row numbers by worker, and where each worker's begin."""
        # With sparse rows in order of length the processor foresees where each ends, which is three times as fast.
        lengths = [np.diff(self.features.indptr)] if sparse.issparse(self.features) else []
        return np.lexsort([*lengths, self.owners]), np.concatenate([[0], np.cumsum(self.counts)])

    @cached_property
    def _binary(self) -> bool:
        return bool((self.features.data == 1).all())

    def _arrays(self, rows: Any) -> dict[str, Array | None]:
        """Rows as the sweeps take them. Unsigned indices skip Numba's wraparound."""
        if not sparse.issparse(rows):
            return {"rows": np.ascontiguousarray(rows)}
        return {
            "spans": np.column_stack([rows.indptr[:-1], rows.indptr[1:]]).astype(np.uint64),
            "columns": rows.indices.astype(np.uint32),
            "entries": None if self._binary else rows.data,
        }

    def shard(self, workers: range) -> dict[str, Any]:
        order, bounds = self._layout
        bounds = bounds[workers.start : workers.stop + 1]
        rows = order[bounds[0] : bounds[-1]]
        return {
            "starts": bounds[:-1] - bounds[0],
            "counts": np.diff(bounds),
            **self._arrays(self.features[rows]),
            "targets": self.targets[rows],
            "shape": self.shape,
            "weight": self.weight,
            "penalty": np.array([self.l2, self.nonconvex, self.offset], float),
        }

    def by_worker(self) -> list["PooledTerm"]:
        """The same mean over each worker's own rows, for those who have any."""
        order, bounds = self._layout
        return [
            replace(self, features=self.features[rows], targets=self.targets[rows], owners=self.owners[rows])
            for rows in np.split(order, bounds[1:-1])
            if rows.size
        ]

    @cached_property
    def norm(self) -> float:
        """‖A‖₂²/N."""
        return spectra.largest_eigenvalue(self.features) / self.targets.size

    @cached_property
    def floor(self) -> float:
        """The smallest eigenvalue of AᵀA/N, or 0."""
        return spectra.smallest_eigenvalue(self.features) / self.targets.size

    @cached_property
    def worker_norms(self) -> Array:
        """(n/N)‖A_i‖₂²."""
        return self.weight * spectra.largest_by_shard(self.features, *self._layout)

    @cached_property
    def row_norms(self) -> Array:
        return np.sqrt(spectra.squared_row_norms(self.features))

    @property
    def row_weights(self) -> Array:
        """The weight that each row has when it is its worker's whole minibatch."""
        return self.weight * self.counts[self.owners]

    def _predict(self, x: Array) -> Array:
        return self.features @ x.reshape(self.shape)  # type: ignore[no-any-return]

    def subgradient_bound(self, centre: Array, radius: float, sampled: bool) -> float:
        slopes = self.loss.steepest(self._predict(centre), self.targets, radius * self.row_norms)
        one_row = self.row_weights * self.row_norms * slopes
        if sampled:
            of_loss = one_row.max()
        else:
            # ‖Aᵀs‖ is at most ‖A‖₂‖s‖, and at most Σ|s|‖a‖.
            squares = np.bincount(self.owners, np.broadcast_to(slopes, one_row.shape) ** 2, self.workers)
            by_rows = np.bincount(self.owners, one_row, self.workers) / np.maximum(self.counts, 1)
            of_loss = np.minimum(np.sqrt(self.weight * self.worker_norms * squares), by_rows).max()
        # The slope of t²/(1 + t²) is below 0.65.
        of_penalty = self.l2 * (np.linalg.norm(centre) + radius) + 0.65 * self.nonconvex * np.sqrt(centre.size)
        return float(of_loss + of_penalty)

    def largest_sample(self, centre: Array, radius: float) -> float:
        """A bound on one-row estimates of the loss within a ball. They are never negative."""
        z, reach = self._predict(centre), radius * self.row_norms
        if z.ndim == 1:
            largest = np.maximum(self.loss.value(z - reach, self.targets), self.loss.value(z + reach, self.targets))
        else:
            largest = self.loss.value(z, self.targets) + self.loss.steepest(z, self.targets, reach) * reach
        return float((self.row_weights * largest).max())


def matrices_of(*terms: object) -> list[Any]:
    """The features of those that are sums over rows."""
    return [term.features for term in terms if isinstance(term, PooledTerm)]
