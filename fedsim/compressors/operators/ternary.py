"""The nearest vector whose entries are 0 or ± one scale."""

import math
from dataclasses import dataclass

import numpy as np

from fedsim.compressors.base import Memory
from fedsim.compressors.entries import Entries
from fedsim.compressors.kernels.norms import Precision, share_kept
from fedsim.compressors.kernels.selection import largest
from fedsim.compressors.operators.sparsifiers import Counted
from fedsim.core.arrays import Array
from fedsim.core.jit import kernel
from fedsim.core.randomness import Draws
from fedsim.core.space import Space
from fedsim.wire.frames import Reader, Writer
from fedsim.wire.scales import FULL_PRECISION, max_scale_bits, read_scales, write_scales
from fedsim.wire.signs import read_signs, write_signs
from fedsim.wire.subsets import max_subset_bits, read_subsets, write_subsets


@kernel
def _thin(indices: Array, values: Array, ascending: Array, counts: Array, scales: Array) -> None:
    """Move to the front of each row the j largest that maximise (their sum of magnitudes)² / j."""
    most = values.shape[1]
    for row in range(len(values)):
        top = np.float64(ascending[row, -1])
        if not top < np.inf:
            counts[row], scales[row] = most, top
            continue
        total = best = scales[row] = 0.0
        least = np.inf
        for count in range(1, most + 1 if top else 0):
            magnitude = ascending[row, most - count]
            total += magnitude / top
            # The best j never parts equal magnitudes.
            if total * total > best * count and (count == most or ascending[row, most - count - 1] < magnitude):
                best, least, scales[row] = total * total / count, magnitude, top * (total / count)
        kept = 0
        for slot in range(most):
            passes = abs(values[row, slot]) >= least
            indices[row, kept], values[row, kept] = indices[row, slot], values[row, slot]
            kept += passes
        counts[row] = kept
        for slot in range(kept, most):
            indices[row, slot] = 0


@dataclass(frozen=True, kw_only=True)
class Ternary(Counted):
    """The signs of the j ≤ k largest entries times their mean magnitude, for the j that leaves the least error.

    δ = (k/d) / (1 + ln(k)/4), where `top_k(values=sign)` has 1/d. Without `k` or `ratio`, k = d.
    """

    precision: Precision = FULL_PRECISION
    deterministic = keeps_non_finite = True
    needs_count = False

    def delta(self, space: Space) -> float:
        # The j largest sum to at most √(j·M), M being the energy kept, so the k largest hold M·Σ(√j − √(j−1))² at most.
        count = self.entries(space)
        return share_kept(self.precision) * count / space.size / (1 + math.log(count) / 4)

    def max_bits(self, space: Space) -> int:
        count = self.entries(space)
        return max_scale_bits(self.precision) + max_subset_bits(space.size, count) + count

    def nominal_bits(self, space: Space) -> float:
        return 32 + min(2 * space.size, self.entries(space) * (1 + math.ceil(math.log2(space.size))))

    def write(self, rows: Array, out: Writer, space: Space, draws: Draws, memory: Memory | None) -> Entries:
        indices, values = largest(rows, self.entries(space))
        ascending, counts, scales = np.abs(values), np.empty(len(rows), np.int64), np.empty(len(rows))
        ascending.sort()
        _thin(indices, values, ascending, counts, scales)
        write_scales(out, scales, self.precision, False)
        write_subsets(out, indices, counts, space.size)
        return Entries(write_signs(out, values, scales, counts), indices)

    def read(self, source: Reader, space: Space, draws: Draws) -> Entries:
        scales = read_scales(source, self.precision)
        indices, counts = read_subsets(source, self.entries(space), space.size)
        return Entries(read_signs(source, scales, indices.shape[1], space.dtype, counts), indices)
