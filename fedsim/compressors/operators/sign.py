"""The scaled sign."""

from dataclasses import dataclass

from fedsim.compressors.base import Compressor, Memory
from fedsim.compressors.entries import Entries
from fedsim.compressors.kernels.norms import MEAN_MAGNITUDE, Precision, row_norms, share_kept
from fedsim.core.arrays import Array
from fedsim.core.randomness import Draws
from fedsim.core.space import Space
from fedsim.wire.frames import Reader, Writer
from fedsim.wire.scales import FULL_PRECISION, max_scale_bits, read_scales, write_scales
from fedsim.wire.signs import read_signs, write_signs


@dataclass(frozen=True)
class Sign(Compressor):
    """sign(x)·‖x‖₁/d, with zero sent as +. δ = 1/d. The scale has `precision` mantissa bits."""

    precision: Precision = FULL_PRECISION
    deterministic = keeps_non_finite = True

    def delta(self, space: Space) -> float:
        return share_kept(self.precision) / space.size

    def max_bits(self, space: Space) -> int:
        return max_scale_bits(self.precision) + space.size

    def nominal_bits(self, space: Space) -> float:
        return 32 + space.size

    def write(self, rows: Array, out: Writer, space: Space, draws: Draws, memory: Memory | None) -> Entries:
        scales = row_norms(rows, MEAN_MAGNITUDE)
        write_scales(out, scales, self.precision, False)
        return Entries(write_signs(out, rows, scales))

    def read(self, source: Reader, space: Space, draws: Draws) -> Entries:
        return Entries(read_signs(source, read_scales(source, self.precision), space.size, space.dtype))
