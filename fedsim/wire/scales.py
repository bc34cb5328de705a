"""A message's scale: a float64 without its sign, with a short form for everyday exponents and a chosen precision."""

from typing import Any

import numpy as np

from fedsim.core.arrays import Array
from fedsim.core.errors import PayloadError
from fedsim.core.jit import borrowing, inline, kernel
from fedsim.wire.bits import bits_float, float_bits, peek_bits, put_bits
from fedsim.wire.frames import Reader, Writer

FULL_PRECISION = 23
"""Mantissa bits, as many as float32 has."""
_LONG_PRECISION = 21
_LOWEST_SHORT = 1023 - 48
_NOT_FINITE = 2047
SMALLEST_SCALE = 2.0**-1022
"""Below this, a reciprocal may not be finite."""
DOWN, NEAREST, UP = range(3)


def max_scale_bits(precision: int) -> int:
    return 12 + min(precision, _LONG_PRECISION)


@borrowing
def rounded(number: Any, precision: int, way: int) -> Any:
    """A finite number ≥ 0 as a scale of this `precision` ≤ 21 can say it, and `SMALLEST_SCALE` at least."""
    dropped = 52 - precision
    bits = float_bits(number) + (way * ((1 << dropped) - 1) >> 1)
    return max(bits_float(bits >> dropped << dropped), SMALLEST_SCALE)


@inline
def _is_short(exponent: int) -> bool:
    return 0 <= exponent - _LOWEST_SHORT < 64


@inline
def _kept(exponent: int, precision: int) -> int:
    return precision if _is_short(exponent) else min(precision, _LONG_PRECISION)


@kernel
def _write(data: Array, cursor: Array, scales: Array, precision: int, upwards: bool) -> None:
    each = scales.size // cursor.size
    for slot in range(scales.size):
        row = slot // each
        bits = float_bits(scales[slot]) if scales[slot] < np.inf else _NOT_FINITE << 52
        if upwards and bits > 0:
            bits = max(bits, 1 << 52)  # so that its reciprocal is finite
        dropped = 52 - _kept(bits >> 52, precision)
        bits = (bits + ((1 << dropped) - 1 if upwards else 1 << (dropped - 1))) >> dropped << dropped
        exponent = bits >> 52
        head, width = ((exponent - _LOWEST_SHORT) << 1, 7) if _is_short(exponent) else (exponent << 1 | 1, 12)
        kept = _kept(exponent, precision)
        mantissa = (bits & (2**52 - 1)) >> (52 - kept)
        cursor[row] = put_bits(data, cursor[row], head | mantissa << width, width + kept)
        scales[slot] = np.nan if exponent == _NOT_FINITE else bits_float(bits)


@kernel
def _read(data: Array, spans: Array, scales: Array, precision: int) -> bool:
    each = scales.size // len(spans)
    for slot in range(scales.size):
        row = slot // each
        field = peek_bits(data, spans[row, 0], 40)
        exponent, width = ((field >> 1) & 2047, 12) if field & 1 else (((field >> 1) & 63) + _LOWEST_SHORT, 7)
        kept = _kept(exponent, precision)
        mantissa = (field >> width) & ((1 << kept) - 1)
        scales[slot] = np.nan if exponent == _NOT_FINITE else bits_float(exponent << 52 | mantissa << (52 - kept))
        spans[row, 0] += width + kept
        if spans[row, 0] > spans[row, 1]:
            return False
    return True


def write_scales(out: Writer, scales: Array, precision: int, upwards: bool) -> None:
    """Append as many numbers ≥ 0 to each message, and round them in place, up or to the nearest. ∞ becomes NaN."""
    _write(out.data, out.cursor, scales, precision, upwards)


def read_scales(source: Reader, precision: int, each: int = 1) -> Array:
    scales = np.empty(each * len(source.spans))
    if not _read(source.data, source.spans, scales, precision):
        raise PayloadError("the payload ends before its scale does")
    return scales
