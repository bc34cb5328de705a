"""A linear model's pooled data: its shards, its constants and its reference optimum."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import svds

from fedsim.core.arrays import Array
from fedsim.core.errors import InputError
from fedsim.core.space import Space
from fedsim.data.dataset import Dataset
from fedsim.data.partitions import Partition
from fedsim.problems import reference
from fedsim.problems.base import Instance, Optimum, Smoothness
from fedsim.problems.designs import design_arrays
from fedsim.problems.linear_oracle import LossTerm
from fedsim.problems.losses import Loss


def squared_spectral_norm(rows: Any) -> float:
    if min(rows.shape) == 0 or abs(rows).max() == 0:
        return 0.0
    if min(rows.shape) > 100:
        return float(svds(rows, k=1, return_singular_vectors=False, random_state=0)[0] ** 2)
    gram = rows @ rows.T if rows.shape[0] < rows.shape[1] else rows.T @ rows
    return float(np.linalg.eigvalsh(gram.toarray() if sparse.issparse(gram) else gram)[-1])


@dataclass(frozen=True)
class PooledTerm:
    """The mean loss of some rows, + (l2/2)‖x‖² + offset. Worker i holds rows bounds[i] up to bounds[i + 1]."""

    features: Any
    targets: Array
    bounds: Array
    l2: float = 0.0
    offset: float = 0.0

    @property
    def weight(self) -> float:
        """n/N, which makes the mean of the workers' functions the pooled one."""
        return (self.bounds.size - 1) / self.targets.size

    def shard(self, workers: range) -> dict[str, Any]:
        bounds = self.bounds[workers.start : workers.stop + 1]
        rows = slice(bounds[0], bounds[-1])
        return {
            "bounds": bounds - bounds[0],
            "design": design_arrays(self.features[rows]),
            "targets": self.targets[rows],
            "weight": self.weight,
            "l2": self.l2,
            "offset": self.offset,
        }

    @cached_property
    def norm(self) -> float:
        """‖A‖₂²/N."""
        return squared_spectral_norm(self.features) / self.targets.size

    @cached_property
    def worker_norms(self) -> Array:
        """(n/N)‖A_i‖₂²."""
        shards = (self.features[start:stop] for start, stop in zip(self.bounds, self.bounds[1:], strict=False))
        return np.array([self.weight * squared_spectral_norm(shard) for shard in shards])


class LinearInstance(Instance):
    def __init__(
        self,
        dataset: Dataset,
        loss: Loss,
        l2: float,
        budget: float | None,
        partition: Partition,
        workers: int,
        seed: int,
    ) -> None:
        count, size = dataset.features.shape
        if workers > count:
            raise InputError(f"{workers} workers are more than the {count} rows of {dataset.source}")
        signs = dataset.signs()
        dealt = partition.deal(signs, workers, np.random.default_rng(seed))

        def term(shards: list[Array], **constants: float) -> PooledTerm:
            order = np.concatenate(shards)
            return PooledTerm(dataset.features[order], signs[order], np.cumsum([0, *map(len, shards)]), **constants)

        if budget is None:
            self.terms = {"objective": term(dealt, l2=l2)}
        else:
            self.terms = {
                "objective": term([rows[signs[rows] < 0] for rows in dealt], l2=l2),
                "constraint": term([rows[signs[rows] > 0] for rows in dealt], offset=-budget),
            }
        self.loss = loss
        self.l2 = l2
        self.space = Space(size, "float64", workers)
        self.constrained = budget is not None
        self.work = dataset.features.size
        self.data_hash = dataset.digest()

    def shard(self, workers: range) -> dict[str, Any]:
        return {name: term.shard(workers) for name, term in self.terms.items()}

    def smoothness(self) -> Smoothness | None:
        objective, scale = self.terms["objective"], self.loss.curvature
        if not self.loss.smooth:
            return None
        return Smoothness(scale * objective.norm + self.l2, scale * objective.worker_norms + self.l2)

    def curvature(self) -> float:
        return self.loss.curvature * max(term.norm for term in self.terms.values()) + self.l2

    def strong_convexity(self) -> float:
        return self.l2

    @cached_property
    def _optimum(self) -> Optimum | None:
        objective, constraint = self.terms["objective"], self.terms.get("constraint")
        rows = reference.Rows(objective.features, objective.targets)
        if constraint is None:
            return reference.minimise(self.loss, rows, self.l2)
        limited = reference.Rows(constraint.features, constraint.targets)
        return reference.minimise_within_budget(self.loss, rows, self.l2, limited, -constraint.offset)

    def optimum(self) -> Optimum | None:
        return self._optimum

    def subgradient_bound(self, centre: Array, radius: float) -> float:
        # Slopes are at most 1 in size, so ‖w·Aᵀs‖ ≤ w‖A‖₂√rows.
        reach = float(np.linalg.norm(centre)) + radius
        return max(
            float(np.sqrt(term.weight * term.worker_norms * np.diff(term.bounds)).max()) + term.l2 * reach
            for term in self.terms.values()
        )

    def gradients(self, x: Array) -> Array:
        return LossTerm(self.loss, self.terms["objective"].shard(range(self.space.workers))).gradient(x)
