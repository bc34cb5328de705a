"""Arrays of 16-bit floats: a sign, an exponent, and `precision` bits of mantissa. NumPy's own take 5 ns an entry."""

from typing import Any

import numpy as np

from fedsim.core.arrays import Array
from fedsim.core.errors import PayloadError
from fedsim.core.jit import borrowing, kernel
from fedsim.wire.bits import bits_float, claim_bytes, float_bits, load, magnitude_bits, store
from fedsim.wire.frames import Reader, Writer

FLOAT16, BFLOAT16 = 10, 7
"""Their precisions."""
_SIGN, _NAN = 0x8000, 0x7FC0


@borrowing
def _lowest_exponent(precision: int) -> int:
    """That of the smallest normal number, as a float64 stores it."""
    return 1025 - (1 << (14 - precision))


@borrowing
def _narrowed(number: Any, precision: int) -> Any:
    """To the nearest, and ties to even: the processor rounds so when it adds a number with this last place."""
    lowest = _lowest_exponent(precision)
    exponent = max(magnitude_bits(number) >> 52, lowest)
    rounder = (exponent + 52 - precision) << 52
    mantissa = float_bits(abs(number) + bits_float(rounder)) - rounder
    half = ((exponent - lowest) << precision) + mantissa if abs(number) < np.inf else _NAN
    return np.uint16(half | (float_bits(number) >> 48) & _SIGN)


@borrowing
def _widened(half: Any, precision: int) -> Any:
    lowest, magnitude = _lowest_exponent(precision), np.int64(half) & (_SIGN - 1)
    bits = (magnitude << (52 - precision)) + ((lowest - 1) << 52)
    if magnitude >> precision:
        number = bits_float(bits) if magnitude >> precision < (_SIGN - 1) >> precision else np.nan
    else:
        number = bits_float(bits + (1 << 52)) - bits_float(lowest << 52)
    return -number if half & _SIGN else number


@borrowing
def _take(data: Array, start: int, precision: int, scale: float, decoded: Array) -> None:
    for column in range(decoded.size):
        decoded[column] = _widened(load(data, start + 2 * column, np.uint16(0)), precision) * scale


@kernel
def _write(data: Array, cursor: Array, rows: Array, precision: int, scales: Array, decoded: Array) -> None:
    for row in range(cursor.size):
        start, inverse = (cursor[row] + 7) >> 3, 1 / scales[row]
        for column in range(rows.shape[1]):
            number = rows[row, column] * inverse
            # A bfloat16 is the rounded upper half of a float32.
            number = np.float64(np.float32(number)) if precision == BFLOAT16 else number
            store(data, start + 2 * column, _narrowed(number, precision))
        _take(data, start, precision, scales[row], decoded[row])
        cursor[row] = 8 * (start + 2 * rows.shape[1])


@kernel
def _read(data: Array, spans: Array, precision: int, scales: Array, decoded: Array) -> bool:
    for row in range(len(spans)):
        start = claim_bytes(spans, row, 2 * decoded.shape[1])
        if start < 0:
            return False
        _take(data, start, precision, scales[row], decoded[row])
    return True


def write_halves(out: Writer, rows: Array, precision: int, scales: Array) -> Array:
    """Append each row over its scale, from the next whole byte. Returns the rounded rows."""
    decoded = out.decoded_like(rows)
    _write(out.data, out.cursor, rows, precision, scales, decoded)
    return decoded


def read_halves(source: Reader, count: int, dtype: str, precision: int, scales: Array) -> Array:
    decoded = np.empty((len(source.spans), count), dtype)
    if not _read(source.data, source.spans, precision, scales, decoded):
        raise PayloadError("the payload ends before its values do")
    return decoded
