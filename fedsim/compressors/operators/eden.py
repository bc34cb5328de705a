"""EDEN: a random rotation, the best fixed-width quantiser for a Gaussian, and the scale that removes the bias."""

from dataclasses import dataclass
from functools import cache
from statistics import NormalDist
from typing import Annotated, NamedTuple

import msgspec
import numpy as np

from fedsim.compressors.base import Compressor, Memory
from fedsim.compressors.entries import Entries
from fedsim.compressors.kernels.norms import EUCLIDEAN, row_norms
from fedsim.compressors.kernels.rotations import rotate
from fedsim.core.arrays import Array
from fedsim.core.jit import kernel
from fedsim.core.randomness import Draws
from fedsim.core.space import Space
from fedsim.wire.fields import FIELD, read_fields, write_fields
from fedsim.wire.frames import Reader, Writer
from fedsim.wire.scales import FULL_PRECISION, SMALLEST_SCALE, max_scale_bits, read_scales, write_scales

_MARGIN = 1.05
"""Over the error's limit for large d, since the rotation is not quite uniform."""


class Codebook(NamedTuple):
    centroids: Array
    edges: Array
    error: float
    """The mean squared error on a standard Gaussian."""


@cache
def lloyd_max(bits: int) -> Codebook:
    """Newton's method on "each centroid is its cell's mean". Rounding to 2⁻¹⁴ makes every machine agree."""
    count, normal = 2**bits, NormalDist()
    centroids = np.array([3**0.5 * normal.inv_cdf((level + 0.5) / count) for level in range(count)])
    for _ in range(12):
        edges = np.concatenate(([-40], (centroids[:-1] + centroids[1:]) / 2, [40]))
        density, mass = np.array([normal.pdf(edge) for edge in edges]), np.diff([normal.cdf(edge) for edge in edges])
        means = -np.diff(density) / mass
        by_lower, by_upper = density[:-1] * (means - edges[:-1]) / mass, density[1:] * (edges[1:] - means) / mass
        slopes = (np.diag(by_lower + by_upper) + np.diag(by_lower[1:], -1) + np.diag(by_upper[:-1], 1)) / 2
        centroids += np.linalg.solve(np.eye(count) - slopes, means - centroids)
    rounded = np.round(centroids * 2**14) / 2**14
    return Codebook(rounded, (rounded[:-1] + rounded[1:]) / 2, float(1 - mass @ means**2))


@kernel
def _nearest(rotated: Array, centroids: Array, edges: Array, levels: Array, scales: Array) -> None:
    """Each row has a mean square of 1, which `scales` undoes. They become ‖y‖²/⟨c, y⟩."""
    for row in range(len(rotated)):
        overlap = 0.0
        for column in range(rotated.shape[1]):
            entry, level, step = rotated[row, column], 0, centroids.size >> 1
            while step:  # A bit at a time: `level += step * (…)` is compiled to a branch, and takes thrice as long.
                level = 2 * level + (entry >= edges[np.uint64((2 * level + 1) * step - 1)])
                step >>= 1
            levels[row, column] = level
            overlap += entry * centroids[np.uint64(level)]
        if overlap > 0:
            scales[row] *= rotated.shape[1] / overlap


@kernel
def _look_up(centroids: Array, levels: Array) -> Array:
    """`centroids[levels]`, which NumPy would widen first."""
    points = np.empty(levels.shape)
    for row in range(len(levels)):
        for column in range(levels.shape[1]):
            points[row, column] = centroids[levels[row, column]]
    return points


@dataclass(frozen=True)
class Eden(Compressor):
    """Vargaftik et al. (2022), at `bits` an entry. ω is D/(1 − D) and a twentieth, D being Lloyd and Max's error.

    It would be exactly unbiased with a uniform rotation. With this fast one, that holds in the limit of large d.
    """

    bits: Annotated[int, msgspec.Meta(ge=1, le=8)]
    keeps_non_finite = reads_slowly = True

    def omega(self, space: Space) -> float:
        error = lloyd_max(self.bits).error
        return _MARGIN * error / (1 - error)

    def max_bits(self, space: Space) -> int:
        return max_scale_bits(FULL_PRECISION) + self.bits * space.size

    def nominal_bits(self, space: Space) -> float:
        return 32 + self.bits * space.size

    def write(self, rows: Array, out: Writer, space: Space, draws: Draws, memory: Memory | None) -> Entries:
        centroids, edges, _ = lloyd_max(self.bits)
        scales, levels = row_norms(rows, EUCLIDEAN) / np.sqrt(space.size), np.empty(rows.shape, FIELD)
        with np.errstate(invalid="ignore"):
            rotated = np.divide(rows, np.maximum(scales, SMALLEST_SCALE)[:, None], dtype=np.float64)
        rotate(rotated, draws.address, draws.workers, False)
        _nearest(rotated, centroids, edges, levels, scales)
        del rotated
        write_scales(out, scales, FULL_PRECISION, False)
        write_fields(out, levels, self.bits)
        return self._values(levels, scales, space, draws) if out.decodes else Entries(levels)

    def read(self, source: Reader, space: Space, draws: Draws) -> Entries:
        scales = read_scales(source, FULL_PRECISION)
        return self._values(read_fields(source, space.size, self.bits), scales, space, draws)

    def _values(self, levels: Array, scales: Array, space: Space, draws: Draws) -> Entries:
        decoded = _look_up(lloyd_max(self.bits).centroids, levels)
        rotate(decoded, draws.address, draws.workers, True)
        decoded *= scales[:, None]
        return Entries(decoded.astype(space.dtype, copy=False))
