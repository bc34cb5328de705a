"""A uniform quantiser with subtractive dither: exactly unbiased, with an error of cell²/12 an entry on any input."""

import math
from dataclasses import dataclass
from functools import lru_cache
from typing import Annotated, Any

import msgspec
import numpy as np

from fedsim.compressors.base import Compressor, Memory
from fedsim.compressors.entries import Entries
from fedsim.compressors.kernels.norms import EUCLIDEAN, row_norms
from fedsim.compressors.kernels.rates import cell_precision, code_rate, fit_cells
from fedsim.core.arrays import Array
from fedsim.core.jit import borrowing, kernel
from fedsim.core.randomness import Draws, random_bits, worker_key
from fedsim.core.space import Space
from fedsim.wire.bits import bits_float, float_bits
from fedsim.wire.cell_models import LARGEST_INDEX
from fedsim.wire.cells import CELL_INDEX, CONTEXT, max_cell_bits, read_cells, write_cells
from fedsim.wire.frames import Reader, Writer
from fedsim.wire.scales import max_scale_bits, read_scales, write_scales


@borrowing
def _dither(key: Any, column: int) -> tuple[Any, Any, Any]:
    """A sign, an offset in [0, ½), and the sixteenth that the offset lies in."""
    bits = np.int64(random_bits(key, column))
    # As the mantissa of a number in [½, 1): AVX2 cannot convert 64-bit integers.
    offset = bits_float(float_bits(0.5) | (bits >> 11) & (2**52 - 1)) - 0.5
    return -1.0 if bits < 0 else 1.0, offset, (bits >> 60) & 7


@kernel
def _round(
    rows: Array, cells: Array, address: tuple[int, ...], workers: Array, indices: Array, contexts: Array
) -> None:
    for row in range(len(rows)):
        key, inverse = worker_key(address, workers[row]), 1 / cells[row]
        for column in range(rows.shape[1]):
            sign, offset, contexts[row, column] = _dither(key, column)
            index = np.floor(sign * rows[row, column] * inverse + offset + 0.5)
            indices[row, column] = min(index, LARGEST_INDEX) if index > -LARGEST_INDEX else -LARGEST_INDEX
        if not cells[row] > 0:
            indices[row] = 0


@kernel
def _fill_contexts(address: tuple[int, ...], workers: Array, contexts: Array) -> None:
    for row in range(len(contexts)):
        key = worker_key(address, workers[row])
        for column in range(contexts.shape[1]):
            contexts[row, column] = _dither(key, column)[2]


@kernel
def _restore(indices: Array, cells: Array, address: tuple[int, ...], workers: Array, decoded: Array) -> None:
    for row in range(len(decoded)):
        key, cell = worker_key(address, workers[row]), cells[row]
        for column in range(decoded.shape[1]):
            sign, offset, _ = _dither(key, column)
            decoded[row, column] = sign * (indices[row, column] - offset) * cell


def _decoded(indices: Array, cells: Array, space: Space, draws: Draws) -> Entries:
    decoded = np.empty(indices.shape, space.dtype)
    _restore(indices, cells, draws.address, draws.workers, decoded)
    return Entries(decoded)


def gaussian_error(rate: float) -> float:
    """A little more than cell²/12, where a standard Gaussian's indices cost `rate` bits given the dither."""
    return 0.58 / rate**2 if rate <= 1 else 1.48 / (4**rate - 1.45)


@lru_cache(1024)
def _grid(bits: float, size: int) -> tuple[float, float, int]:
    """The widest cell over the norm, the indices' rate, and the cell's precision."""
    rate = code_rate(bits, size)
    return math.sqrt(12 * gaussian_error(rate) / size), rate, cell_precision(size)


@dataclass(frozen=True)
class Dithered(Compressor):
    """Each entry plus a shared random offset, rounded to a grid; the receiver takes the offset off again.

    The cell is the one that costs `bits` an entry, but no wider than a Gaussian vector's, which gives ω.
    """

    bits: Annotated[float, msgspec.Meta(ge=0.25, le=8)]
    keeps_non_finite = reads_slowly = True

    def omega(self, space: Space) -> float:
        return gaussian_error(code_rate(self.bits, space.size))

    def max_bits(self, space: Space) -> int:
        return max_scale_bits(cell_precision(space.size)) + max_cell_bits(space.size)

    def nominal_bits(self, space: Space) -> float:
        return 32 + self.bits * space.size

    def write(self, rows: Array, out: Writer, space: Space, draws: Draws, memory: Memory | None) -> Entries:
        widest, rate, precision = _grid(self.bits, space.size)
        cells = row_norms(rows, EUCLIDEAN)
        models = fit_cells(rows, cells, widest, rate, precision)
        write_scales(out, cells, precision, False)
        indices, contexts = np.empty(rows.shape, CELL_INDEX), np.empty(rows.shape, CONTEXT)
        _round(rows, cells, draws.address, draws.workers, indices, contexts)
        write_cells(out, cells, models, indices, contexts)
        return _decoded(indices, cells, space, draws) if out.decodes else Entries(indices)

    def read(self, source: Reader, space: Space, draws: Draws) -> Entries:
        cells = read_scales(source, cell_precision(space.size))
        contexts = np.empty((cells.size, space.size), CONTEXT)
        _fill_contexts(draws.address, draws.workers, contexts)
        return _decoded(read_cells(source, cells, contexts, False), cells, space, draws)
