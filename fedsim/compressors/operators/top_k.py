"""The entries of largest magnitude, in the whole vector or in each chunk of it."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fedsim.compressors.base import Contraction, Memory
from fedsim.compressors.entries import Entries
from fedsim.compressors.kernels.selection import largest, largest_in_chunks
from fedsim.compressors.operators.sparsifiers import Counted, Sparsifier
from fedsim.core.arrays import Array
from fedsim.core.components import Count
from fedsim.core.errors import InputError
from fedsim.core.randomness import Draws
from fedsim.core.space import Space
from fedsim.wire.combinations import MAX_RANKED_SIZE, ranked_limit
from fedsim.wire.frames import Reader, Writer
from fedsim.wire.indices import INDEX, max_index_bits, read_indices, write_indices


class Run(NamedTuple):
    """`chunks` chunks of one `length` from entry `start`, each of which `keeps` so many."""

    start: int
    chunks: int
    length: int
    keeps: int

    def placed(self, indices: Array) -> Array:
        """Positions within chunks, as one row of positions in the vector for each message."""
        indices = indices.reshape(-1, self.chunks, self.keeps)
        indices += self.start + self.length * np.arange(self.chunks, dtype=INDEX)[:, None]
        return indices.reshape(len(indices), -1)


def _side_by_side(parts: list[Array]) -> Array:
    return parts[0] if len(parts) == 1 else np.hstack(parts)


@dataclass(frozen=True, kw_only=True)
class TopK(Sparsifier, Counted):
    """The k entries of largest magnitude, with coded indices. δ = k/d, times the δ of `values`.

    With `chunk`, it keeps k of each `chunk` entries in a row, and that takes the place of d.
    """

    chunk: Count | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.k and self.chunk and self.k > self.chunk:
            raise InputError(f"k = {self.k} is more than the chunk, {self.chunk}")

    @property
    def deterministic(self) -> bool:
        return self.values.deterministic

    @property
    def keeps_non_finite(self) -> bool:
        return self.values.keeps_non_finite

    @property
    def _ranked_to(self) -> int:
        """Ranking saves a few bits and takes longer, so it is for messages whose values are compressed too."""
        return 0 if self.values.exact else MAX_RANKED_SIZE

    def _runs(self, space: Space) -> list[Run]:
        """The whole chunks, then the shorter one at the end."""
        if not self.chunk:
            return [Run(0, 1, space.size, self.count_of(space.size))]
        whole, rest = divmod(space.size, self.chunk)
        runs = [(0, whole, self.chunk), (space.size - rest, 1, rest)]
        return [Run(at, chunks, size, min(self.count_of(size), size)) for at, chunks, size in runs if chunks * size]

    def entries(self, space: Space) -> int:
        return sum(run.chunks * run.keeps for run in self._runs(space))

    def delta(self, space: Space) -> float | None:
        divisor, delta = self.contraction(space)
        return delta if divisor == 1 else None

    def contraction(self, space: Space) -> Contraction:
        divisor, delta = self.values.contraction(self.kept(space))
        return Contraction(divisor, min(delta * run.keeps / run.length for run in self._runs(space)))

    def max_bits(self, space: Space) -> int:
        positions = sum(run.chunks * max_index_bits(run.length, run.keeps) for run in self._runs(space))
        return super().max_bits(space) + positions

    def nominal_bits(self, space: Space) -> float:
        positions = sum(run.chunks * run.keeps * math.ceil(math.log2(run.length)) for run in self._runs(space))
        return super().nominal_bits(space) + positions

    def write(self, rows: Array, out: Writer, space: Space, draws: Draws, memory: Memory | None) -> Entries:
        if self.chunk:
            return self._write_chunks(rows, out, space, draws, memory)
        kept = self.fit(space).kept
        indices, values = largest(rows, kept.size)
        entries = self.values.write(values, out, kept, draws, memory)
        del values  # a large message's peak of memory is here
        write_indices(out, indices, space.size, self._ranked_to)
        entries.indices = indices
        return entries

    def _write_chunks(self, rows: Array, out: Writer, space: Space, draws: Draws, memory: Memory | None) -> Entries:
        runs = self._runs(space)
        indices, values = zip(*(largest_in_chunks(rows, *run) for run in runs), strict=True)
        joined = _side_by_side([part.reshape(len(rows), -1) for part in values])
        del values
        entries = self.values.write(joined, out, self.fit(space).kept, draws, memory)
        for run, own in zip(runs, indices, strict=True):
            write_indices(out, own.reshape(-1, run.keeps), run.length, ranked_limit(run.keeps))
        if out.decodes:
            entries.indices = _side_by_side([run.placed(own) for run, own in zip(runs, indices, strict=True)])
        return entries

    def read(self, source: Reader, space: Space, draws: Draws) -> Entries:
        kept = self.fit(space).kept
        entries = self.values.read(source, kept, draws)
        if not self.chunk:
            entries.indices = read_indices(source, kept.size, space.size, self._ranked_to)
            return entries
        parts = [
            run.placed(read_indices(source, run.keeps, run.length, ranked_limit(run.keeps), run.chunks))
            for run in self._runs(space)
        ]
        entries.indices = _side_by_side(parts)
        return entries
