"""Fixed-width codes with levels of each block's own."""

from dataclasses import dataclass
from typing import Annotated, Any

import msgspec
import numpy as np

from fedsim.compressors.base import Compressor, Memory
from fedsim.compressors.entries import Entries
from fedsim.compressors.kernels.norms import share_kept
from fedsim.core.arrays import Array
from fedsim.core.jit import borrowing, kernel
from fedsim.core.randomness import Draws
from fedsim.core.space import Space
from fedsim.wire.bits import bits_float, magnitude_bits
from fedsim.wire.fields import FIELD, read_fields, write_fields
from fedsim.wire.frames import Reader, Writer
from fedsim.wire.scales import NEAREST, SMALLEST_SCALE, UP, max_scale_bits, read_scales, rounded, write_scales

_HALF = np.float32(0.5)
_UNIT = 2.0**20
"""A block's largest magnitude while levels are fitted. Sums of whole numbers vectorise, in any order."""


@borrowing
def _level(size: Any, low: float, per_step: float, steps: int) -> Any:
    level = np.int32(min((np.float32(size) - np.float32(low)) * np.float32(per_step) + _HALF, np.float32(steps)))
    return max(level, np.int32(0))


@borrowing
def _try(sizes: Array, total: float, low: float, high: float, steps: int) -> tuple[float, float, float]:
    """The squared error of levels from `low` to `high`, less Σ sizes²; and the least-squares ends for their choices."""
    per_step, packed, products = steps / max(high - low, 1.0), np.int64(0), np.int64(0)
    for slot in range(sizes.size):
        level = _level(sizes[slot], low, per_step, steps)
        # One sum carries both of the levels' sums: a block has at most 2¹⁶ entries.
        packed += np.int64(level) << 32 | np.uint32(level * level)
        products += np.uint32(level * sizes[slot])
    levels, squares = packed >> 32, packed & (2**32 - 1)
    count, step = float(sizes.size), (high - low) / steps
    error = low * (count * low - 2 * total + 2 * step * levels) + step * (step * squares - 2 * products)
    spread = count * squares - float(levels) * levels
    slope = (count * products - levels * total) / spread if spread > 0 else 0.0
    start = (total - slope * levels) / count
    return error, max(start, 0.0), start + slope * steps


@borrowing
def _fit(sizes: Array, top: float, bits: int, precision: int, parts: int) -> tuple[float, int]:
    """The highest level, and the lowest in `parts` of it: a step of Lloyd's method, unless 0 … `top` does better."""
    total = squares = 0
    for slot in range(sizes.size):
        total, squares = total + sizes[slot], squares + sizes[slot] * sizes[slot]
    mean, steps, unit = total / sizes.size, (1 << (bits - 1)) - 1, top / _UNIT
    if not steps:
        return rounded(mean * unit, precision, NEAREST), 0
    reach = (bits - 1) * np.sqrt(max(squares / sizes.size - mean * mean, 0.0))
    _, low, high = _try(sizes, total, max(mean - reach, 0.0), min(mean + reach, _UNIT), steps)
    fitted, widest = rounded(high * unit, precision, NEAREST), rounded(top, precision, UP)
    part = min(int(low * unit / fitted * parts + 0.5), parts - 1)
    error = _try(sizes, total, fitted / unit * part / parts, fitted / unit, steps)[0]
    return (fitted, part) if error < _try(sizes, total, 0.0, widest / unit, steps)[0] else (widest, 0)


@borrowing
def _code_block(x: Array, sizes: Array, bits: int, precision: int, parts: int, codes: Array) -> tuple[float, int]:
    """Fill in the entries' levels and signs. Returns what `_fit` does."""
    largest = 0
    for slot in range(x.size):
        largest = max(largest, magnitude_bits(x[slot]))
    top, steps = bits_float(largest), (1 << (bits - 1)) - 1
    if not SMALLEST_SCALE <= top < np.inf:
        codes[:] = 0
        return 0.0 if top < SMALLEST_SCALE else top, 0
    inverse = 1 / top
    for slot in range(x.size):
        sizes[slot] = np.int32(abs(x[slot]) * inverse * _UNIT + 0.5)
    high, part = _fit(sizes, top, bits, precision, parts)
    low = high / top * _UNIT * part / parts
    per_step = steps / (high / top * _UNIT - low)
    for slot in range(x.size):
        codes[slot] = _level(sizes[slot], low, per_step, steps) << 1 | (x[slot] < 0)
    return high, part


@kernel
def _quantise(
    rows: Array, size: int, bits: int, precision: int, parts: int, highs: Array, lows: Array, codes: Array
) -> None:
    sizes = np.empty(min(size, rows.shape[1]), np.int32)
    for row in range(len(rows)):
        x, own = rows[row], codes[row]
        for block in range(highs.shape[1]):
            start, stop = block * size, min((block + 1) * size, x.size)
            ends = _code_block(x[start:stop], sizes[: stop - start], bits, precision, parts, own[start:stop])
            highs[row, block], lows[row, block] = ends


@kernel
def _restore(codes: Array, size: int, steps: int, parts: int, highs: Array, lows: Array, decoded: Array) -> None:
    for row in range(len(decoded)):
        for block in range(highs.shape[1]):
            low = highs[row, block] * (lows[row, block] / parts) if steps else highs[row, block]
            step = (highs[row, block] - low) / max(steps, 1)
            for column in range(block * size, min((block + 1) * size, decoded.shape[1])):
                code = codes[row, np.uint64(column)]
                magnitude = low + step * np.int32(code >> 1)
                decoded[row, np.uint64(column)] = -magnitude if code & 1 else magnitude


@dataclass(frozen=True)
class Blocks(Compressor):
    """Each entry's sign and the nearest of 2^(bits − 1) evenly spaced magnitudes, fitted to each `size` entries.

    The lowest magnitude is fitted too, so the levels suit the values that `top_k` keeps, which lie far from zero.
    """

    bits: Annotated[int, msgspec.Meta(ge=1, le=8)]
    size: Annotated[int, msgspec.Meta(ge=1, le=2**16)] = 64
    deterministic = keeps_non_finite = True

    @property
    def _steps(self) -> int:
        return (1 << (self.bits - 1)) - 1

    @property
    def _precision(self) -> int:
        return self.bits + 2

    @property
    def _low_bits(self) -> int:
        return min(self.bits + 3, 8) if self._steps else 0

    def _count(self, space: Space) -> int:
        return -(-space.size // self.size)

    def delta(self, space: Space) -> float:
        size, rounding = min(self.size, space.size), 2.0**-self._precision
        if not self._steps:
            return share_kept(self._precision) / size
        # With levels from 0 to the largest entry, rounded up, the worst case has all others half a step from 0.
        return (1 - rounding**2) / (1 + (size - 1) * ((1 + rounding) / (2 * self._steps)) ** 2)

    def max_bits(self, space: Space) -> int:
        return self._count(space) * (max_scale_bits(self._precision) + self._low_bits) + self.bits * space.size

    def nominal_bits(self, space: Space) -> float:
        return 32 * self._count(space) + self.bits * space.size

    def write(self, rows: Array, out: Writer, space: Space, draws: Draws, memory: Memory | None) -> Entries:
        shape, parts = (len(rows), self._count(space)), 1 << self._low_bits
        highs, lows, codes = np.empty(shape), np.empty(shape, FIELD), np.empty(rows.shape, FIELD)
        _quantise(rows, self.size, self.bits, self._precision, parts, highs, lows, codes)
        write_scales(out, highs.reshape(-1), self._precision, False)
        write_fields(out, lows, self._low_bits)
        write_fields(out, codes, self.bits)
        return self._values(codes, highs, lows, space) if out.decodes else Entries(codes)

    def read(self, source: Reader, space: Space, draws: Draws) -> Entries:
        count = self._count(space)
        highs = read_scales(source, self._precision, count).reshape(-1, count)
        lows = read_fields(source, count, self._low_bits)
        return self._values(read_fields(source, space.size, self.bits), highs, lows, space)

    def _values(self, codes: Array, highs: Array, lows: Array, space: Space) -> Entries:
        decoded = np.empty(codes.shape, space.dtype)
        _restore(codes, self.size, self._steps, 1 << self._low_bits, highs, lows, decoded)
        return Entries(decoded)
