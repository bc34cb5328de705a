"""16-bit floats, behind a power of two that keeps a vector of any size within their range."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from fedsim.compressors.base import Compressor, Memory
from fedsim.compressors.entries import Entries
from fedsim.compressors.kernels.norms import LARGEST, row_norms
from fedsim.core.arrays import Array
from fedsim.core.jit import kernel
from fedsim.core.randomness import Draws
from fedsim.core.space import Space
from fedsim.wire.frames import Reader, Writer
from fedsim.wire.halves import BFLOAT16, FLOAT16, read_halves, write_halves
from fedsim.wire.scales import SMALLEST_SCALE, max_scale_bits, read_scales, write_scales


@kernel
def _scales(largest: Array, least: float, most: float) -> Array:
    return np.where((least <= largest) & (largest <= most), 1.0, np.maximum(largest * 2.0**-14, SMALLEST_SCALE))


@dataclass(frozen=True)
class Float16(Compressor):
    """Rounding to IEEE half precision: 2 bytes an entry. δ = 1 − 2⁻²² − d·2⁻³⁶."""

    deterministic = keeps_non_finite = True
    precision: ClassVar[int] = FLOAT16
    unscaled: ClassVar[tuple[float, float]] = (2.0**-7, 65504.0)
    """A vector whose largest magnitude lies between these is sent as it is."""

    def delta(self, space: Space) -> float:
        return 1 - 2.0**-22 - space.size * 2.0**-36

    def max_bits(self, space: Space) -> int:
        return max_scale_bits(0) + 7 + 16 * space.size

    def nominal_bits(self, space: Space) -> float:
        return 16 * space.size

    def write(self, rows: Array, out: Writer, space: Space, draws: Draws, memory: Memory | None) -> Entries:
        scales = _scales(row_norms(rows, LARGEST), *self.unscaled)
        write_scales(out, scales, 0, True)
        return Entries(write_halves(out, rows, self.precision, scales))

    def read(self, source: Reader, space: Space, draws: Draws) -> Entries:
        return Entries(read_halves(source, space.size, space.dtype, self.precision, read_scales(source, 0)))


@dataclass(frozen=True)
class BFloat16(Float16):
    """Rounding to the upper half of a float32: 2 bytes an entry. δ = 1 − 2⁻¹⁶."""

    precision = BFLOAT16
    unscaled = (2.0**-64, 2.0**127)

    def delta(self, space: Space) -> float:
        return 1 - 2.0**-16
