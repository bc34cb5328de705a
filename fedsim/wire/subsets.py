"""Sets of up to k positions, each with its own count. Rows hold k slots, of which the first `counts[row]` are used."""

import numpy as np

from fedsim.core.arrays import Array
from fedsim.core.jit import kernel
from fedsim.wire.bits import peek_bits, put_bits
from fedsim.wire.combinations import MAX_RANKED_SIZE, binomials, read_ranks, write_ranks
from fedsim.wire.frames import Reader, Writer
from fedsim.wire.indices import INDEX, counted, max_index_bits, read_indices, write_indices


def _width(most: int) -> int:
    return (most - 1).bit_length()


def max_subset_bits(size: int, most: int) -> int:
    # A smaller set may get a Rice parameter that suits it less well, by under a bit a position.
    count = min(most, size // 2)
    return 1 + _width(most) + max_index_bits(size, count) + count + 64


@kernel
def _write_counts(data: Array, cursor: Array, counts: Array, most: int, width: int) -> int:
    bits = 0
    for row in range(cursor.size):
        field, length = (0, 1) if counts[row] == most else (1 | counts[row] << 1, 1 + width)
        cursor[row] = put_bits(data, cursor[row], field, length)
        bits += length
    return bits


@kernel
def _read_counts(data: Array, spans: Array, counts: Array, most: int, width: int) -> int:
    bits = 0
    for row in range(counts.size):
        field = peek_bits(data, spans[row, 0], 1 + width)
        counts[row], length = (field >> 1, 1 + width) if field & 1 else (most, 1)
        spans[row, 0] += length
        bits += length
        if counts[row] > most or spans[row, 0] > spans[row, 1]:
            return -1
    return bits


def write_subsets(out: Writer, indices: Array, counts: Array, size: int) -> None:
    most = indices.shape[1]
    out.index_bits += _write_counts(out.data, out.cursor, counts, most, _width(most))
    if size <= MAX_RANKED_SIZE:
        out.index_bits += write_ranks(out.data, out.cursor, indices, counts, binomials(size, most))
        return
    for count in set(counts.tolist()):
        part = out.part(rows := counts == count)
        write_indices(part, indices[:, :count] if counts.size == 1 else indices[rows, :count].copy(), size)
        out.rejoin(rows, part)


def read_subsets(source: Reader, most: int, size: int) -> tuple[Array, Array]:
    """The positions, with 0 in unused slots, and the counts."""
    indices, counts = np.zeros((len(source.spans), most), INDEX), np.empty(len(source.spans), np.int64)
    source.index_bits += counted(_read_counts(source.data, source.spans, counts, most, _width(most)))
    if size <= MAX_RANKED_SIZE:
        source.index_bits += counted(read_ranks(source.data, source.spans, indices, counts, binomials(size, most)))
        return indices, counts
    for count in set(counts.tolist()):
        part = source.part(rows := counts == count)
        indices[rows, :count] = read_indices(part, count, size)
        source.rejoin(rows, part)
    return indices, counts
