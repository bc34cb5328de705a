"""Every entry as an IEEE float."""

from dataclasses import dataclass

from fedsim.compressors.base import Compressor, Memory
from fedsim.compressors.entries import Entries
from fedsim.core.arrays import Array
from fedsim.core.randomness import Draws
from fedsim.core.space import Space
from fedsim.wire.floats import read_float32, write_float32
from fedsim.wire.frames import Reader, Writer


@dataclass(frozen=True)
class Float32(Compressor):
    """No compression: 4 bytes an entry."""

    exact = deterministic = keeps_non_finite = True
    plain_type = "<f4"

    def omega(self, space: Space) -> float:
        return 0.0

    def delta(self, space: Space) -> float:
        return 1.0

    def max_bits(self, space: Space) -> int:
        return 32 * space.size + 7

    def nominal_bits(self, space: Space) -> float:
        return 32 * space.size

    def write(self, rows: Array, out: Writer, space: Space, draws: Draws, memory: Memory | None) -> Entries:
        return Entries(write_float32(out, rows))

    def read(self, source: Reader, space: Space, draws: Draws) -> Entries:
        return Entries(read_float32(source, space.size, space.dtype))


@dataclass(frozen=True)
class Float64(Float32):
    """No compression and no rounding: 8 bytes an entry."""

    plain_type = "<f8"

    def max_bits(self, space: Space) -> int:
        return 64 * space.size + 7

    def write(self, rows: Array, out: Writer, space: Space, draws: Draws, memory: Memory | None) -> Entries:
        out.put_array(rows.astype(self.plain_type, copy=False))
        return Entries(rows.copy() if out.decodes else rows)

    def read(self, source: Reader, space: Space, draws: Draws) -> Entries:
        return Entries(source.take_array(space.size, self.plain_type).astype(space.dtype, copy=False))
