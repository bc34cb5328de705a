"""A trellis quantiser for a stream of related vectors. Both ends learn from each message what the next may be."""

import math
from dataclasses import dataclass
from typing import Annotated

import msgspec
import numpy as np

from fedsim.compressors.base import Compressor, Memory
from fedsim.compressors.entries import Entries
from fedsim.compressors.kernels.norms import EUCLIDEAN, row_norms
from fedsim.compressors.operators.trellis import read_trellis, write_trellis
from fedsim.core.arrays import Array
from fedsim.core.components import Positive
from fedsim.core.randomness import Draws
from fedsim.core.space import Space
from fedsim.wire.cells import max_cell_bits
from fedsim.wire.frames import Reader, Writer
from fedsim.wire.integers import MAX_INTEGER_BITS, read_integers, write_integers
from fedsim.wire.scales import max_scale_bits, read_scales, write_scales

_PRECISION = 2
_FINEST = 2.0**-20
"""The least cell, over the norm."""
_OVERHEAD = 32
"""About the bits of a message that are not entries. A short vector gets as many more for its entries."""


def _dot(left: Array, right: Array) -> Array:
    # Not BLAS, whose rounding depends on how many rows there are.
    return (left * right).sum(axis=-1, keepdims=True)  # type: ignore[no-any-return]


def _unit(rows: Array, least: float) -> Array:
    """The rows at length 1, or zero where they are no longer than `least`."""
    lengths = np.sqrt(_dot(rows, rows))
    return rows / np.where(lengths > least, lengths, np.inf)


def _coded(cells: Array) -> Array:
    """1 for a message that has entries, and 0 for one whose cell is 0 or NaN."""
    return (cells > 0).astype(float)


@dataclass
class Past:
    """What both ends know of each stream."""

    last: Array
    """The direction of the last message."""
    earlier: Array
    """What is orthogonal to that in the direction before it."""
    sizes: Array
    """The usual magnitude of each entry's index, over the mean."""
    count: Array

    def shifts(self, streams: Array) -> Array:
        """4·log₂ of `sizes`, rounded, by arithmetic that is the same on every machine."""
        eighth_power = np.square(np.square(np.square(self.sizes[streams])))
        return (np.frexp(eighth_power)[1] >> 1).astype(np.int8)

    def taps(self, streams: Array, rows: Array) -> Array:
        """How far the rows reach along the two directions, in whole numbers."""
        reaches = [_dot(rows, direction[streams]) for direction in (self.last, self.earlier)]
        return np.round(np.hstack(reaches)).astype(np.int64)

    def predicted(self, streams: Array, taps: Array) -> Array:
        return taps[:, :1] * self.last[streams] + taps[:, 1:] * self.earlier[streams]  # type: ignore[no-any-return]

    def decode(self, streams: Array, cells: Array, taps: Array, points: Array, space: Space) -> Entries:
        """The vectors that these messages stand for. It learns from them."""
        in_cells = self.predicted(streams, taps) + points
        new, old = _unit(in_cells, 0), self.last[streams]
        self.last[streams], self.earlier[streams] = new, _unit(old - _dot(old, new) * new, 1e-6)
        self.count[streams] += 1
        seen = np.abs(points) + 0.15
        weights = np.maximum(0.1, 1 / (self.count[streams, None] + 2))
        self.sizes[streams] += weights * (seen / seen.mean(axis=1, keepdims=True) - self.sizes[streams])
        return Entries((in_cells * cells[:, None]).astype(space.dtype, copy=False))


@dataclass(frozen=True)
class Predictive(Compressor):
    """`trellis` on what the last two messages do not predict, with a code for each entry that follows its past sizes.

    The cell is `cell`, but at most `coarsest` times the vector's root mean square. It travels in the message, so a
    sender may change either at will.
    """

    cell: Positive | None = None
    coarsest: Annotated[float, msgspec.Meta(ge=0.01, le=1.5)] = 1.25
    deterministic = remembers = one_state = True

    def start(self, space: Space, senders: int) -> Past:
        shape = senders, space.size
        return Past(np.zeros(shape), np.zeros(shape), np.ones(shape), np.zeros(senders, np.int64))

    def delta(self, space: Space) -> float:
        return 1 - 0.3 * self.coarsest**2

    def max_bits(self, space: Space) -> int:
        return max_scale_bits(_PRECISION) + 2 * MAX_INTEGER_BITS + max_cell_bits(space.size)

    def nominal_bits(self, space: Space) -> float:
        """The entropy of a Gaussian vector's indices at the coarsest cell, and three numbers."""
        return 96 + space.size * math.log2(math.sqrt(2 * math.pi * math.e) / self.coarsest)

    def _fresh(self, space: Space, count: int) -> Memory:
        return Memory(self.start(space, count), np.arange(count))

    def write(self, rows: Array, out: Writer, space: Space, draws: Draws, memory: Memory | None) -> Entries:
        past, streams = memory or self._fresh(space, len(rows))
        norms, shifts = row_norms(rows, EUCLIDEAN), past.shifts(streams)
        widest = self.coarsest / math.sqrt(space.size) / 2 ** min(8, _OVERHEAD / space.size)
        cells = np.clip(self.cell or np.inf, _FINEST * norms, max(widest, _FINEST) * norms)
        cells[norms > 0] += np.finfo(float).tiny
        starts = out.cursor.copy()
        # The search for a path weighs bits against error, so on odd input a cell must be halved to keep δ.
        while True:
            write_scales(out, cells, _PRECISION, False)
            in_cells = rows / np.where(cells > 0, cells, np.inf)[:, None]
            taps = past.taps(streams, in_cells)
            write_integers(out, taps)
            rest = in_cells - past.predicted(streams, taps)
            points = write_trellis(out, rest, _coded(cells), shifts)
            errors, allowed = _dot(rest - points, rest - points), (1 - self.delta(space)) * _dot(in_cells, in_cells)
            too_coarse = (errors > allowed)[:, 0] & (cells > 2 * np.finfo(float).tiny)
            if not too_coarse.any():
                return past.decode(streams, cells, taps, points, space)  # type: ignore[no-any-return]
            cells[too_coarse] /= 2
            out.cursor[:] = starts

    def read(self, source: Reader, space: Space, draws: Draws) -> Entries:
        return self.read_remembering(source, space, draws, self._fresh(space, len(source.spans)))

    def read_remembering(self, source: Reader, space: Space, draws: Draws, memory: Memory) -> Entries:
        past, streams = memory
        cells, taps = read_scales(source, _PRECISION), read_integers(source, 2)
        points = read_trellis(source, _coded(cells), space, past.shifts(streams)).astype(float)
        return past.decode(streams, cells, taps, points, space)  # type: ignore[no-any-return]
