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
from fedsim.core.jit import borrowing, kernel
from fedsim.core.randomness import Draws
from fedsim.core.space import Space
from fedsim.core.sums import squared_distances
from fedsim.wire.bits import float_bits
from fedsim.wire.cells import max_cell_bits
from fedsim.wire.frames import Reader, Writer
from fedsim.wire.integers import MAX_INTEGER_BITS, read_integers, write_integers
from fedsim.wire.scales import SMALLEST_SCALE, max_scale_bits, read_scales, write_scales

_PRECISION = 2
_FINEST = 2.0**-20
"""The least cell, over the norm."""
_OVERHEAD = 32
"""About the bits of a message that are not entries. A short vector gets as many more for its entries."""
_PARALLEL = 1e-6
"""Two directions that are no further apart than this are one."""
_LEAST_SEEN = 0.15
"""Added to each point's magnitude, so that no size is zero."""


def _coded(cells: Array) -> Array:
    """1 for a message that has entries, and 0 for one whose cell is 0 or NaN."""
    return (cells > 0).astype(float)


# Not BLAS: these kernels add in the order of the entries, so a stream rounds alike in any batch and on any machine.
@kernel
def _fill_shifts(sizes: Array, streams: Array, shifts: Array) -> None:
    for row, stream in enumerate(streams):
        for column in range(shifts.shape[1]):
            eighth_power = ((sizes[stream, column] ** 2) ** 2) ** 2
            shifts[row, column] = ((float_bits(eighth_power) >> 52) - 1022) >> 1


@kernel
def _take_prediction(last: Array, earlier: Array, streams: Array, rows: Array, taps: Array) -> None:
    for row, stream in enumerate(streams):
        x, u, v = rows[row], last[stream], earlier[stream]
        a = b = 0.0
        for column in range(x.size):
            a, b = a + x[column] * u[column], b + x[column] * v[column]
        taps[row, 0], taps[row, 1] = a, b = np.rint(a), np.rint(b)
        for column in range(x.size):
            x[column] -= a * u[column] + b * v[column]


@borrowing
def _turn(u: Array, v: Array, y: Array) -> None:
    """u becomes y's direction, and v what is orthogonal to that in the old u."""
    energy = overlap = rest = 0.0
    for column in range(y.size):
        energy, overlap = energy + y[column] ** 2, overlap + y[column] * u[column]
    to_unit = 1 / np.sqrt(energy) if energy > 0 else 0.0
    for column in range(y.size):
        new = y[column] * to_unit
        u[column], v[column] = new, u[column] - overlap * to_unit * new
        rest += v[column] ** 2
    to_unit = 1 / np.sqrt(rest) if rest > _PARALLEL**2 else 0.0
    for column in range(y.size):
        v[column] *= to_unit


@kernel
def _decode(
    last: Array, earlier: Array, sizes: Array, count: Array, streams: Array, cells: Array, taps: Array, points: Array
) -> None:
    """`points` become the vectors."""
    for row, stream in enumerate(streams):
        y, u, v, usual = points[row], last[stream], earlier[stream], sizes[stream]
        a, b, cell, halves = float(taps[row, 0]), float(taps[row, 1]), cells[row], 0
        for column in range(y.size):
            halves += int(np.int32(2 * abs(y[column])))  # Whole numbers add up in any order, so this vectorises.
        count[stream] += 1
        weight, over_mean = max(0.1, 1 / (count[stream] + 2)), 1 / (halves / 2 / y.size + _LEAST_SEEN)
        for column in range(y.size):
            usual[column] += weight * ((abs(y[column]) + _LEAST_SEEN) * over_mean - usual[column])
            y[column] += a * u[column] + b * v[column]
        _turn(u, v, y)
        for column in range(y.size):
            y[column] *= cell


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
        shifts = np.empty((streams.size, self.sizes.shape[1]), np.int8)
        _fill_shifts(self.sizes, streams, shifts)
        return shifts

    def take_prediction(self, streams: Array, rows: Array) -> Array:
        """How far the rows reach along the two directions, in whole numbers. That much is taken off them."""
        taps = np.empty((streams.size, 2), np.int64)
        _take_prediction(self.last, self.earlier, streams, rows, taps)
        return taps

    def decode(self, streams: Array, cells: Array, taps: Array, points: Array, space: Space) -> Entries:
        """The vectors that these messages stand for, in place of their `points`. It learns from them."""
        _decode(self.last, self.earlier, self.sizes, self.count, streams, cells, taps, points)
        return Entries(points.astype(space.dtype, copy=False))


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
        cells = np.maximum(np.minimum(self.cell or np.inf, widest * norms), _FINEST * norms)
        cells[norms > 0] += SMALLEST_SCALE
        starts = out.cursor.copy()
        # The search for a path weighs bits against error, so on odd input a cell must be halved to keep δ.
        while True:
            write_scales(out, cells, _PRECISION, False)
            rest = rows / np.where(cells > 0, cells, np.inf)[:, None]
            allowed = (1 - self.delta(space)) * squared_distances(rest, None)
            taps = past.take_prediction(streams, rest)
            write_integers(out, taps)
            points = write_trellis(out, rest, _coded(cells), shifts)
            too_coarse = (squared_distances(rest, points) > allowed) & (cells > 2 * SMALLEST_SCALE)
            if not too_coarse.any():
                return past.decode(streams, cells, taps, points, space)  # type: ignore[no-any-return]
            cells[too_coarse] /= 2
            out.cursor[:] = starts

    def read(self, source: Reader, space: Space, draws: Draws) -> Entries:
        return self.read_remembering(source, space, draws, self._fresh(space, len(source.spans)))

    def read_remembering(self, source: Reader, space: Space, draws: Draws, memory: Memory) -> Entries:
        past, streams = memory
        cells, taps = read_scales(source, _PRECISION), read_integers(source, 2)
        points = read_trellis(source, _coded(cells), space.size, float, past.shifts(streams))
        return past.decode(streams, cells, taps, points, space)  # type: ignore[no-any-return]
