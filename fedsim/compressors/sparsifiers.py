"""Compressors that keep k entries: which entries × how their values are coded."""

import math
from dataclasses import dataclass
from functools import cache

from fedsim.compressors.base import Compressor, Memory
from fedsim.compressors.entries import Entries
from fedsim.compressors.floats import Float32
from fedsim.compressors.selection import gather, largest
from fedsim.core.arrays import Array
from fedsim.core.components import Count, Fraction
from fedsim.core.errors import InputError
from fedsim.core.randomness import Draws, sample_without_replacement
from fedsim.core.space import Space
from fedsim.wire.frames import Reader, Writer
from fedsim.wire.indices import max_index_bits, read_indices, write_indices

_kept_space = cache(Space)


@dataclass(frozen=True)
class Sparsifier(Compressor):
    k: Count | None = None
    ratio: Fraction | None = None
    values: Compressor = Float32()  # noqa: RUF009

    def check(self, space: Space) -> None:
        if (self.k is None) == (self.ratio is None):
            raise InputError("give either k or ratio, as in (k=30) or (ratio=0.1)")
        if self.entries(space) > space.size:
            raise InputError(f"k = {self.k} is more than the dimension, {space.size}")
        if isinstance(self.values, Sparsifier):
            raise InputError("values must be a dense compressor, such as float32")

    def entries(self, space: Space) -> int:
        return self.k or max(1, round((self.ratio or 1) * space.size))

    def kept(self, space: Space) -> Space:
        """The space of the kept values."""
        return _kept_space(self.entries(space), space.dtype, space.workers)


@dataclass(frozen=True)
class TopK(Sparsifier):
    """The k entries of largest magnitude, with coded indices. δ = k/d."""

    def delta(self, space: Space) -> float:
        return self.entries(space) / space.size

    def max_bits(self, space: Space) -> int:
        return self.values.max_bits(self.kept(space)) + max_index_bits(space.size, self.entries(space))

    def nominal_bits(self, space: Space) -> float:
        index_bits = self.entries(space) * math.ceil(math.log2(space.size))
        return self.values.nominal_bits(self.kept(space)) + index_bits

    def write(self, rows: Array, out: Writer, space: Space, draws: Draws, memory: Memory | None) -> Entries:
        indices = largest(rows, self.entries(space))
        kept = self.values.write(gather(rows, indices), out, self.kept(space), draws, None)
        write_indices(out, indices, space.size)
        return Entries(kept.values, indices, kept.scale)

    def read(self, source: Reader, space: Space, draws: Draws) -> Entries:
        kept = self.values.read(source, self.kept(space), draws)
        return Entries(kept.values, read_indices(source, self.entries(space), space.size), kept.scale)


@dataclass(frozen=True)
class RandK(Sparsifier):
    """k entries drawn without replacement, times d/k. Both ends draw them, so no index is sent. ω = d/k − 1."""

    shared: bool = False

    def omega(self, space: Space) -> float:
        return space.size / self.entries(space) - 1

    def max_bits(self, space: Space) -> int:
        return self.values.max_bits(self.kept(space))

    def nominal_bits(self, space: Space) -> float:
        return self.values.nominal_bits(self.kept(space))

    def _draw(self, space: Space, draws: Draws) -> Array:
        keys = (draws.shared() if self.shared else draws).keys()
        return sample_without_replacement(keys, space.size, self.entries(space))

    def write(self, rows: Array, out: Writer, space: Space, draws: Draws, memory: Memory | None) -> Entries:
        indices = self._draw(space, draws)
        kept = self.values.write(gather(rows, indices), out, self.kept(space), draws.child(0), None)
        return Entries(kept.values, indices, kept.scale * (space.size / indices.shape[1]))

    def read(self, source: Reader, space: Space, draws: Draws) -> Entries:
        indices = self._draw(space, draws)
        kept = self.values.read(source, self.kept(space), draws.child(0))
        return Entries(kept.values, indices, kept.scale * (space.size / indices.shape[1]))
