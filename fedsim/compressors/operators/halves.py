"""16-bit floats, behind a power of two that keeps a vector of any size within their range."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from fedsim.compressors.base import Compressor, Memory
from fedsim.compressors.entries import Entries
from fedsim.compressors.kernels.norms import LARGEST, row_norms
from fedsim.core.arrays import Array
from fedsim.core.randomness import Draws
from fedsim.core.space import Space
from fedsim.wire.frames import Reader, Writer
from fedsim.wire.scales import max_scale_bits, read_scales, write_scales


@dataclass(frozen=True)
class Float16(Compressor):
    """Rounding to IEEE half precision: 2 bytes an entry. δ = 1 − 2⁻²² − d·2⁻³⁶."""

    deterministic = keeps_non_finite = True
    unscaled: ClassVar[tuple[float, float]] = (2.0**-7, 65504.0)
    """A vector whose largest magnitude lies between these is sent as it is."""

    def delta(self, space: Space) -> float:
        return 1 - 2.0**-22 - space.size * 2.0**-36

    def max_bits(self, space: Space) -> int:
        return max_scale_bits(0) + 7 + 16 * space.size

    def nominal_bits(self, space: Space) -> float:
        return 16 * space.size

    def narrowed(self, rows: Array, inverses: Array) -> Array:
        """The 16 bits of each entry of `rows` × `inverses`."""
        return np.multiply(rows, inverses, out=np.empty(rows.shape, "<f2"), casting="same_kind")

    def widened(self, halves: Array) -> Array:
        return halves.view("<f2")

    def write(self, rows: Array, out: Writer, space: Space, draws: Draws, memory: Memory | None) -> Entries:
        largest = row_norms(rows, LARGEST)
        fits = (self.unscaled[0] <= largest) & (largest <= self.unscaled[1])
        scales = np.where(fits, 1.0, np.maximum(largest * 2.0**-14, np.finfo(np.float64).tiny))
        write_scales(out, scales, 0, True)
        halves = self.narrowed(rows, 1 / scales[:, None])
        out.put_array(halves)
        return self._values(halves, scales, space) if out.decodes else Entries(halves)

    def read(self, source: Reader, space: Space, draws: Draws) -> Entries:
        scales = read_scales(source, 0)
        return self._values(source.take_array(space.size, "<u2"), scales, space)

    def _values(self, halves: Array, scales: Array, space: Space) -> Entries:
        decoded = np.empty(halves.shape, space.dtype)
        return Entries(np.multiply(self.widened(halves), scales[:, None], out=decoded, casting="same_kind"))


@dataclass(frozen=True)
class BFloat16(Float16):
    """Rounding to the upper half of a float32: 2 bytes an entry. δ = 1 − 2⁻¹⁶."""

    unscaled = (2.0**-64, 2.0**127)

    def delta(self, space: Space) -> float:
        return 1 - 2.0**-16

    def narrowed(self, rows: Array, inverses: Array) -> Array:
        bits = np.multiply(rows, inverses, out=np.empty(rows.shape, "<f4"), casting="same_kind").view("<u4")
        upper = bits.view("<u2")[:, 1::2]
        bits += upper & 1  # ties to even
        bits += 0x7FFF
        return upper.copy()

    def widened(self, halves: Array) -> Array:
        return np.left_shift(halves, 16, dtype="<u4").view("<f4")
