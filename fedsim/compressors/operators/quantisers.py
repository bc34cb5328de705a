"""Unbiased quantisers: each |x_j| / scale is rounded at random to a neighbouring level, and entropy-coded."""

import math
from dataclasses import dataclass, field
from functools import cached_property
from typing import Annotated, ClassVar, TypeAlias

import msgspec
import numpy as np

from fedsim.compressors.base import Compressor, Memory
from fedsim.compressors.entries import Entries
from fedsim.compressors.kernels.norms import EUCLIDEAN, LARGEST, Precision, row_norms
from fedsim.core.arrays import Array
from fedsim.core.jit import kernel
from fedsim.core.randomness import Draws, random_bits, worker_key
from fedsim.core.space import Space
from fedsim.wire.bits import bits_float, float_bits
from fedsim.wire.frames import Reader, Writer
from fedsim.wire.scales import FULL_PRECISION, max_scale_bits, read_scales, write_scales
from fedsim.wire.symbols import SYMBOL, max_symbol_bits, read_symbols, symbol_width, write_symbols

Levels: TypeAlias = Annotated[int, msgspec.Meta(ge=1, le=127)]


@kernel
def _round(
    rows: Array, scales: Array, levels: int, halving: bool, address: tuple[int, ...], workers: Array, symbols: Array
) -> None:
    """Level j is j/levels, or 2^(1−j) if `halving`. AVX2 cannot convert 64-bit integers, so this loop never does."""
    lowest = bits_float((1024 - levels) << 52)
    for row in range(len(rows)):
        key, inverse, most = worker_key(address, workers[row]), 1 / scales[row], 1.0 if scales[row] > 0 else 0.0
        for column in range(rows.shape[1]):
            share = abs(rows[row, column]) * inverse
            share = share if share < most else most
            bits = np.int64(random_bits(key, column) >> np.uint64(11))
            chance = bits_float(float_bits(1.0) | bits >> 1) - (1 - 2.0**-53 if bits & 1 else 1.0)  # `random_unit`
            if not halving:
                level = min(np.int32(share * levels + chance), np.int32(levels))
            elif share >= lowest:  # a random mantissa carries into the exponent with just the right probability
                level = np.int32(1024 - ((float_bits(share) + (bits >> 1)) >> 52))
            else:
                level = np.int32(levels if chance * lowest < share else 0)
            symbols[row, column] = max(np.int16(2 * level - (rows[row, column] > 0)), np.int16(0))


@kernel
def _look_up(symbols: Array, grid: Array, scales: Array, decoded: Array) -> None:
    for row in range(len(decoded)):
        scale = scales[row]
        for column in range(decoded.shape[1]):
            decoded[row, column] = grid[symbols[row, column]] * scale


@dataclass(frozen=True)
class Quantiser(Compressor):
    """The scale is a norm, rounded up to `precision` mantissa bits before anything is divided by it."""

    levels: Levels
    precision: Precision = FULL_PRECISION
    norm: ClassVar[int] = EUCLIDEAN
    halving: ClassVar[bool] = False
    keeps_non_finite = reads_slowly = True

    @property
    def stretch(self) -> float:
        """The most by which the scale exceeds the norm, as a factor."""
        return 1.0 if self.precision == FULL_PRECISION else 1 + 2.0**-self.precision

    @cached_property
    def _grid(self) -> Array:
        """Each symbol's value at scale 1."""
        levels = np.arange(1, self.levels + 1)
        magnitudes = 2.0 ** (1 - levels) if self.halving else levels / self.levels
        return np.append(0.0, np.outer(magnitudes, (1, -1)))

    def max_bits(self, space: Space) -> int:
        return max_scale_bits(self.precision) + max_symbol_bits(space.size, self.levels)

    def nominal_bits(self, space: Space) -> float:
        return 32 + space.size * symbol_width(self.levels)

    def write(self, rows: Array, out: Writer, space: Space, draws: Draws, memory: Memory | None) -> Entries:
        scales, symbols = row_norms(rows, self.norm), np.empty(rows.shape, SYMBOL)
        write_scales(out, scales, self.precision, True)
        _round(rows, scales, self.levels, self.halving, draws.address, draws.workers, symbols)
        write_symbols(out, symbols, self.levels)
        return self._values(symbols, scales, space) if out.decodes else Entries(symbols)

    def read(self, source: Reader, space: Space, draws: Draws) -> Entries:
        scales = read_scales(source, self.precision)
        return self._values(read_symbols(source, space.size, self.levels), scales, space)

    def _values(self, symbols: Array, scales: Array, space: Space) -> Entries:
        decoded = np.empty(symbols.shape, space.dtype)
        _look_up(symbols, self._grid, scales, decoded)
        return Entries(decoded)


@dataclass(frozen=True)
class QSGD(Quantiser):
    """s = `levels` equal steps of the 2-norm (Alistarh et al., 2017). ω = min(d/s², √d/s)."""

    def omega(self, space: Space) -> float:
        ratio = self.stretch * math.sqrt(space.size) / self.levels
        return min(ratio**2, ratio)


@dataclass(frozen=True)
class TernGrad(Quantiser):
    """Each entry becomes 0 or ± the largest magnitude (Wen et al., 2017). ω = (√d − 1)/2."""

    levels: int = field(default=1, init=False)
    norm = LARGEST

    def omega(self, space: Space) -> float:
        # The variance is scale·‖x‖₁ − ‖x‖², and ‖x‖_∞·‖x‖₁ ≤ (√d + 1)/2 · ‖x‖².
        return self.stretch * (math.sqrt(space.size) + 1) / 2 - 1


@dataclass(frozen=True)
class NaturalDithering(Quantiser):
    """s = `levels` halvings of the 2-norm (Horváth et al., 2022). ω = 1/8 + r·min(1, r), with r = √d·2^(1−s)."""

    halving = True

    def omega(self, space: Space) -> float:
        ratio = self.stretch * math.sqrt(space.size) * 2.0 ** (1 - self.levels)
        return 1 / 8 + ratio * min(1, ratio)


@dataclass(frozen=True)
class Natural(NaturalDithering):
    """Each entry becomes a neighbouring power of two (Horváth et al., 2022). ω = 1/8.

    The 255 exponents that 9 bits can name count down from the largest entry's, so float64's whole range is in reach.
    """

    levels: int = field(default=255, init=False)
    precision: int = field(default=0, init=False)
    norm = LARGEST

    def nominal_bits(self, space: Space) -> float:
        return 9 * space.size
