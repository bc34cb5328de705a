"""Trellis-coded quantisation: two interleaved grids, between which each index's parity steers."""

import math
from dataclasses import dataclass
from typing import Annotated

import msgspec
import numpy as np
from numpy.typing import DTypeLike

from fedsim.compressors.base import Compressor, Memory
from fedsim.compressors.entries import Entries
from fedsim.compressors.kernels.norms import EUCLIDEAN, row_norms
from fedsim.compressors.kernels.rates import cell_precision, code_rate, fit_cells
from fedsim.compressors.kernels.viterbi import point_of, tariff, walk_at_cells, walk_at_rate
from fedsim.compressors.operators.dithered import gaussian_error
from fedsim.core.arrays import Array
from fedsim.core.jit import kernel
from fedsim.core.randomness import Draws
from fedsim.core.space import Space
from fedsim.wire.cell_models import WHOLE
from fedsim.wire.cells import CELL_INDEX, CONTEXT, max_cell_bits, read_cells, write_cells
from fedsim.wire.frames import Reader, Writer
from fedsim.wire.scales import max_scale_bits, read_scales, write_scales


@kernel
def _restore(indices: Array, contexts: Array, cells: Array, decoded: Array) -> None:
    for row in range(len(decoded)):
        cell = cells[row]
        for column in range(decoded.shape[1]):
            decoded[row, column] = point_of(indices[row, column], contexts[row, column]) * cell


def _decoded(indices: Array, contexts: Array, cells: Array, dtype: DTypeLike) -> Array:
    decoded = np.empty(indices.shape, dtype)
    _restore(indices, contexts, cells, decoded)
    return decoded


def write_trellis(out: Writer, rows: Array, cells: Array, shifts: Array) -> Array:
    """Append the rows' paths on grids of width `cells`, which both ends must know. Returns what they decode to.

    It takes at most `max_cell_bits`. Entries past 2²⁴ cells are clipped. `fedsim.wire.cells` explains `shifts`.
    """
    indices, contexts = np.empty(rows.shape, CELL_INDEX), np.empty(rows.shape, CONTEXT)
    models = np.empty(len(rows), np.int64)
    walk_at_cells(rows, cells, shifts, tariff(), models, indices, contexts)
    write_cells(out, cells, models, indices, contexts, shifts)
    return _decoded(indices, contexts, cells, rows.dtype)


def read_trellis(source: Reader, cells: Array, size: int, dtype: DTypeLike, shifts: Array | None = None) -> Array:
    contexts = np.full((cells.size, size), WHOLE, CONTEXT)
    return _decoded(read_cells(source, cells, contexts, True, shifts), contexts, cells, dtype)


@dataclass(frozen=True)
class Trellis(Compressor):
    """The path of least error + λ·bits through an eight-state trellis (Marcellin and Fischer, 1990).

    The cell is the one that costs `bits` an entry. Where that would leave more error than δ allows, it is narrowed.
    """

    bits: Annotated[float, msgspec.Meta(ge=0.5, le=8)]
    deterministic = keeps_non_finite = reads_slowly = True

    def delta(self, space: Space) -> float:
        return 1 - 1.5 * math.pow(4, -code_rate(self.bits, space.size))

    def max_bits(self, space: Space) -> int:
        return max_scale_bits(cell_precision(space.size)) + max_cell_bits(space.size)

    def nominal_bits(self, space: Space) -> float:
        return 32 + self.bits * space.size

    def write(self, rows: Array, out: Writer, space: Space, draws: Draws, memory: Memory | None) -> Entries:
        rate, precision = code_rate(self.bits, space.size), cell_precision(space.size)
        norms = row_norms(rows, EUCLIDEAN)
        cells = norms.copy()
        # The first guess is the cell of a dithered quantiser, which needs this rate for it.
        dithered_rate = math.log(4**rate + 2, 4)
        widest = math.sqrt(12 * gaussian_error(dithered_rate) / space.size)
        models = fit_cells(rows, cells, widest, dithered_rate, precision)
        indices, contexts = np.empty(rows.shape, CELL_INDEX), np.empty(rows.shape, CONTEXT)
        allowed = 1 - self.delta(space)
        walk_at_rate(rows, norms, rate, allowed, precision, tariff(), cells, models, indices, contexts)
        write_scales(out, cells, precision, False)
        write_cells(out, cells, models, indices, contexts)
        return Entries(_decoded(indices, contexts, cells, space.dtype) if out.decodes else indices)

    def read(self, source: Reader, space: Space, draws: Draws) -> Entries:
        cells = read_scales(source, cell_precision(space.size))
        return Entries(read_trellis(source, cells, space.size, space.dtype))
