"""Arrays of IEEE floats, rounded and written in one pass."""

import numpy as np

from fedsim.core.arrays import Array
from fedsim.core.errors import PayloadError
from fedsim.core.jit import kernel
from fedsim.wire.bits import claim_bytes, load, store
from fedsim.wire.frames import Reader, Writer


@kernel
def _write(data: Array, cursor: Array, rows: Array, decoded: Array) -> None:
    for row in range(cursor.size):
        start = (cursor[row] + 7) >> 3
        for column in range(rows.shape[1]):
            store(data, start + 4 * column, np.float32(rows[row, column]))
        for column in range(decoded.shape[1]):
            decoded[row, column] = np.float32(rows[row, column])
        cursor[row] = 8 * (start + 4 * rows.shape[1])


@kernel
def _read(data: Array, spans: Array, decoded: Array) -> bool:
    for row in range(len(spans)):
        start = claim_bytes(spans, row, 4 * decoded.shape[1])
        if start < 0:
            return False
        for column in range(decoded.shape[1]):
            decoded[row, column] = load(data, start + 4 * column, np.float32(0))
    return True


def write_float32(out: Writer, rows: Array) -> Array:
    """Append each row from the next whole byte. Returns the rounded rows."""
    decoded = out.decoded_like(rows)
    _write(out.data, out.cursor, rows, decoded)
    return decoded


def read_float32(source: Reader, count: int, dtype: str) -> Array:
    decoded = np.empty((len(source.spans), count), dtype)
    if not _read(source.data, source.spans, decoded):
        raise PayloadError("the payload ends before its values do")
    return decoded
