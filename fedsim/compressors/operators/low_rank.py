"""Each matrix of the model as the product of two thin factors."""

import math
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np

from fedsim.compressors.base import Compressor, Memory
from fedsim.compressors.entries import Entries
from fedsim.core.arrays import Array
from fedsim.core.components import Count
from fedsim.core.jit import kernel
from fedsim.core.randomness import Draws
from fedsim.core.space import Space
from fedsim.wire.floats import read_float32, write_float32
from fedsim.wire.frames import Reader, Writer

_SPARE_DIRECTIONS = 8
_POWER_STEPS = 2


class Block(NamedTuple):
    """Entries `start` … `stop` of the vector, read row by row as a matrix. The last row may be short."""

    start: int
    stop: int
    rows: int
    columns: int
    factored: bool
    """False where the factors would be no smaller than the entries, which are then sent as they are."""
    floats: int


@cache
def blocks_of(space: Space, rank: int) -> list[Block]:
    blocks, start = [], 0
    # A model without a matrix is folded into one that is nearly square.
    folded = all(math.prod(shape) in (1, *shape) for shape in space.shapes)
    for shape in [(space.size,)] if folded else space.shapes:
        size = math.prod(shape)
        if not size:
            continue
        rows = math.isqrt(size) if folded else math.prod(shape[:1])
        columns = -(-size // rows)
        floats = min(size, rank * (rows + columns))
        blocks.append(Block(start, start + size, rows, columns, floats < size, floats))
        start += size
    return blocks


def _factors(matrices: Array, rank: int) -> tuple[Array, Array]:
    """L and R, of `rank` rows each, such that LᵀR is the projection of each wide matrix onto L's orthonormal rows.

    Subspace iteration from the matrix's longest rows. They alone hold a share rank/rows of its energy, and no step
    loses any, so δ holds for every input. With few rows the result is the truncated SVD. NumPy calls BLAS and LAPACK
    once for each matrix of a stack, so the rounding does not depend on the cohort.
    """
    basis, projected = None, matrices
    if matrices.shape[1] > rank + _SPARE_DIRECTIONS:
        longest = np.argsort(-np.vecdot(matrices, matrices), kind="stable")[:, : rank + _SPARE_DIRECTIONS]
        projected = matrices[np.arange(len(matrices))[:, None], longest]
        for _ in range(_POWER_STEPS):
            basis = np.linalg.qr(matrices @ np.linalg.qr(projected.mT).Q).Q
            projected = basis.mT @ matrices
    strongest = np.linalg.eigh(projected @ projected.mT.astype(np.float64)).eigenvectors[..., -rank:].mT
    return strongest if basis is None else strongest @ basis.mT, strongest @ projected


def _factor_floats(entries: Array, block: Block, rank: int) -> Array:
    """For each row of `entries`, the block's left factor, then its right one."""
    largest = np.maximum(entries.max(axis=1), -entries.min(axis=1))[:, None]
    usable = (largest > 0) & (largest < np.inf)
    matrices = np.zeros((len(entries), block.rows, block.columns), entries.dtype)
    np.divide(entries, largest, out=matrices.reshape(len(entries), -1)[:, : entries.shape[1]], where=usable)
    left, right = _factors(matrices, rank) if block.rows <= block.columns else _factors(matrices.mT, rank)[::-1]
    factors = np.hstack([left.reshape(len(entries), -1), right.reshape(len(entries), -1)])
    floats: Array = np.where(usable, factors, 1.0) * np.sqrt(np.abs(largest), dtype=np.float64)
    return floats


@kernel
def _multiply(
    floats: Array, at: int, rank: int, rows: int, columns: int, start: int, stop: int, decoded: Array
) -> None:
    """Not BLAS, whose rounding may differ between the sender's machine and the receiver's."""
    sums = np.empty(columns)
    for message in range(floats.shape[0]):
        factors, entries = floats[message, at:], decoded[message, start:stop]
        for row in range(rows):
            sums[:] = 0
            for term in range(rank):
                left, right = factors[term * rows + row], factors[rank * rows + term * columns :]
                for column in range(columns):
                    sums[column] += left * right[column]
            line = entries[row * columns :]
            for column in range(min(columns, line.size)):
                line[column] = sums[column]


@dataclass(frozen=True)
class LowRank(Compressor):
    """Each matrix's best approximation of rank r, nearly, as float32 factors. δ = r / min(rows, columns)."""

    rank: Count
    deterministic = keeps_non_finite = True

    def delta(self, space: Space) -> float:
        sides = [min(block.rows, block.columns) for block in blocks_of(space, self.rank) if block.factored]
        return self.rank / max(sides, default=self.rank)

    def _floats(self, space: Space) -> int:
        return sum(block.floats for block in blocks_of(space, self.rank))

    def max_bits(self, space: Space) -> int:
        return 32 * self._floats(space) + 7

    def nominal_bits(self, space: Space) -> float:
        return 32 * self._floats(space)

    def write(self, rows: Array, out: Writer, space: Space, draws: Draws, memory: Memory | None) -> Entries:
        floats, at = np.empty((len(rows), self._floats(space))), 0
        for block in blocks_of(space, self.rank):
            entries = rows[:, block.start : block.stop]
            floats[:, at : at + block.floats] = _factor_floats(entries, block, self.rank) if block.factored else entries
            at += block.floats
        rounded = write_float32(out, floats)
        return self.products(rounded, space) if out.decodes else Entries(rounded)

    def read(self, source: Reader, space: Space, draws: Draws) -> Entries:
        return self.products(read_float32(source, self._floats(space), "float64"), space)

    def products(self, floats: Array, space: Space) -> Entries:
        decoded, at = np.empty((len(floats), space.size), space.dtype), 0
        for block in blocks_of(space, self.rank):
            if block.factored:
                _multiply(floats, at, self.rank, block.rows, block.columns, block.start, block.stop, decoded)
            else:
                decoded[:, block.start : block.stop] = floats[:, at : at + block.floats]
            at += block.floats
        return Entries(decoded)
