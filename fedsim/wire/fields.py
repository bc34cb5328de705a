"""Small unsigned numbers, all of one width."""

import numpy as np

from fedsim.core.arrays import Array
from fedsim.core.errors import PayloadError
from fedsim.core.jit import kernel
from fedsim.wire.bits import peek_bits, pending_bits, push_bits
from fedsim.wire.frames import Reader, Writer

FIELD = np.dtype(np.uint8)
_GROUP = 7
"""So many fields of up to 8 bits fit in one read or write."""


@kernel
def _write(data: Array, cursor: Array, fields: Array, width: int) -> None:
    for row in range(cursor.size):
        position, pending = cursor[row], pending_bits(data, cursor[row])
        whole = fields.shape[1] - fields.shape[1] % _GROUP
        for start in range(0, whole, _GROUP):
            word = np.int64(0)
            for slot in range(_GROUP):
                word |= np.int64(fields[row, np.uint64(start + slot)]) << (slot * width)
            position, pending = push_bits(data, position, pending, word, _GROUP * width)
        for column in range(whole, fields.shape[1]):
            position, pending = push_bits(data, position, pending, fields[row, column], width)
        cursor[row] = position


@kernel
def _read(data: Array, spans: Array, fields: Array, width: int) -> bool:
    for row in range(len(spans)):
        position = spans[row, 0]
        spans[row, 0] += width * fields.shape[1]
        if spans[row, 0] > spans[row, 1]:
            return False
        whole = fields.shape[1] - fields.shape[1] % _GROUP
        for start in range(0, whole, _GROUP):
            word = peek_bits(data, position + start * width, _GROUP * width)
            for slot in range(_GROUP):
                fields[row, np.uint64(start + slot)] = (word >> (slot * width)) & ((1 << width) - 1)
        for column in range(whole, fields.shape[1]):
            fields[row, column] = peek_bits(data, position + column * width, width)
    return True


def write_fields(out: Writer, fields: Array, width: int) -> None:
    """Append each row's numbers in `width` ≤ 8 bits each."""
    _write(out.data, out.cursor, fields, width)


def read_fields(source: Reader, count: int, width: int) -> Array:
    fields = np.empty((len(source.spans), count), FIELD)
    if not _read(source.data, source.spans, fields, width):
        raise PayloadError("the payload ends before its values do")
    return fields
