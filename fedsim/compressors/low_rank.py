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
def _blocks(space: Space, rank: int) -> list[Block]:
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


def _factors(matrix: Array, rank: int) -> tuple[Array, Array]:
    """L and R, of `rank` rows each, such that LᵀR is the projection of a wide `matrix` onto L's orthonormal rows.

    Subspace iteration from the matrix's longest rows. They alone hold a share rank/rows of its energy, and no step
    loses any, so δ holds for every input. With few rows the result is the truncated SVD.
    """
    longest = np.argsort(-np.einsum("ij,ij->i", matrix, matrix), kind="stable")[: rank + _SPARE_DIRECTIONS]
    basis, projected = np.eye(longest.size, dtype=matrix.dtype), matrix[longest]
    for _ in range(_POWER_STEPS if longest.size < len(matrix) else 0):
        basis = np.linalg.qr(matrix @ np.linalg.qr(projected.T).Q).Q
        projected = basis.T @ matrix
    if longest.size == len(matrix):
        projected = matrix
    strongest = np.linalg.eigh(projected @ projected.T.astype(np.float64)).eigenvectors[:, -rank:].T
    return strongest @ basis.T, strongest @ projected


def _factor_floats(entries: Array, block: Block, rank: int) -> Array:
    """The block's left factor, then its right one."""
    largest = max(entries.max(), -entries.min())
    if not 0 < largest < np.inf:
        return np.full(block.floats, abs(largest))
    matrix = np.zeros((block.rows, block.columns), entries.dtype)
    np.divide(entries, largest, out=matrix.reshape(-1)[: entries.size])
    left, right = _factors(matrix, rank) if block.rows <= block.columns else _factors(matrix.T, rank)[::-1]
    return np.append(left * math.sqrt(largest), right * math.sqrt(largest))


@kernel
def _multiply(floats: Array, rows: int, columns: int, entries: Array) -> None:
    """Not BLAS, whose rounding may differ between the sender's machine and the receiver's."""
    rank = floats.size // (rows + columns)
    sums = np.empty(columns)
    for row in range(rows):
        sums[:] = 0
        for term in range(rank):
            left, right = floats[term * rows + row], floats[rank * rows + term * columns :]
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
        sides = [min(block.rows, block.columns) for block in _blocks(space, self.rank) if block.factored]
        return self.rank / max(sides, default=self.rank)

    def _floats(self, space: Space) -> int:
        return sum(block.floats for block in _blocks(space, self.rank))

    def max_bits(self, space: Space) -> int:
        return 32 * self._floats(space) + 7

    def nominal_bits(self, space: Space) -> float:
        return 32 * self._floats(space)

    def write(self, rows: Array, out: Writer, space: Space, draws: Draws, memory: Memory | None) -> Entries:
        floats = np.empty((len(rows), self._floats(space)))
        for vector, message in zip(rows, floats, strict=True):
            at = 0
            for block in _blocks(space, self.rank):
                entries = vector[block.start : block.stop]
                message[at : at + block.floats] = (
                    _factor_floats(entries, block, self.rank) if block.factored else entries
                )
                at += block.floats
        rounded = write_float32(out, floats)
        return self._products(rounded, space) if out.decodes else Entries(rounded)

    def read(self, source: Reader, space: Space, draws: Draws) -> Entries:
        return self._products(read_float32(source, self._floats(space), "float64"), space)

    def _products(self, floats: Array, space: Space) -> Entries:
        decoded, at = np.empty((len(floats), space.size), space.dtype), 0
        for block in _blocks(space, self.rank):
            sent, entries = floats[:, at : at + block.floats], decoded[:, block.start : block.stop]
            if block.factored:
                for factors, product in zip(sent, entries, strict=True):
                    _multiply(factors, block.rows, block.columns, product)
            else:
                entries[:] = sent
            at += block.floats
        return Entries(decoded)
