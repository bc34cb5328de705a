"""Every entry as an IEEE float."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from fedsim.compressors.base import Compressor, Memory
from fedsim.compressors.entries import Entries
from fedsim.core.arrays import Array
from fedsim.core.randomness import Draws
from fedsim.core.space import Space
from fedsim.wire.frames import Reader, Writer


@dataclass(frozen=True)
class Float32(Compressor):
    """No compression: 4 bytes an entry."""

    exact = True
    wire_type: ClassVar[np.dtype[np.floating]] = np.dtype("<f4")

    def omega(self, space: Space) -> float:
        return 0.0

    def delta(self, space: Space) -> float:
        return 1.0

    def max_bits(self, space: Space) -> int:
        return 8 * self.wire_type.itemsize * space.size + 7

    def nominal_bits(self, space: Space) -> float:
        return 32 * space.size

    def write(self, rows: Array, out: Writer, space: Space, draws: Draws, memory: Memory | None) -> Entries:
        rounded = rows.astype(self.wire_type)
        out.put_array(rounded)
        return Entries(rounded.astype(space.dtype, copy=False))

    def read(self, source: Reader, space: Space, draws: Draws) -> Entries:
        return Entries(source.take_array(space.size, self.wire_type).astype(space.dtype, copy=False))


@dataclass(frozen=True)
class Float64(Float32):
    """No compression and no rounding: 8 bytes an entry."""

    wire_type = np.dtype("<f8")
