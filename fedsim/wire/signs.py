"""One bit an entry: whether it is negative."""

import numpy as np

from fedsim.core.arrays import Array
from fedsim.core.errors import PayloadError
from fedsim.core.jit import kernel
from fedsim.wire.bits import peek_bits, put_bits
from fedsim.wire.frames import Reader, Writer

_BLOCK = 32


@kernel
def _write(data: Array, cursor: Array, rows: Array, scales: Array, counts: Array | None, decoded: Array) -> None:
    for row in range(cursor.size):
        size = rows.shape[1] if counts is None else counts[row]
        for start in range(0, size, _BLOCK):
            count, negative = min(_BLOCK, size - start), np.int64(0)
            for bit in range(count):
                negative |= np.int64(rows[row, np.uint64(start + bit)] < 0) << bit
            cursor[row] = put_bits(data, cursor[row], negative, count)
        scale = scales[row]
        for column in range(decoded.shape[1]):
            decoded[row, column] = (-scale if rows[row, column] < 0 else scale) if column < size else 0


@kernel
def _read(data: Array, spans: Array, scales: Array, counts: Array | None, decoded: Array) -> bool:
    for row in range(len(spans)):
        size = decoded.shape[1] if counts is None else counts[row]
        position, scale = spans[row, 0], scales[row]
        if position + size > spans[row, 1]:
            return False
        for start in range(0, size, _BLOCK):
            negative = peek_bits(data, position + start, _BLOCK)
            for bit in range(min(_BLOCK, size - start)):
                decoded[row, np.uint64(start + bit)] = -scale if (negative >> bit) & 1 else scale
        for column in range(size, decoded.shape[1]):
            decoded[row, column] = 0
        spans[row, 0] += size
    return True


def write_signs(out: Writer, rows: Array, scales: Array, counts: Array | None = None) -> Array:
    """Append each row's signs, or its first `counts[row]`, with zero as +. Returns them times the row's scale."""
    decoded = out.decoded_like(rows)
    _write(out.data, out.cursor, rows, scales, counts, decoded)
    return decoded


def read_signs(source: Reader, scales: Array, count: int, dtype: str, counts: Array | None = None) -> Array:
    decoded = np.empty((scales.size, count), dtype)
    if not _read(source.data, source.spans, scales, counts, decoded):
        raise PayloadError("the payload ends before its signs do")
    return decoded
