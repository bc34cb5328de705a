"""The 512 distributions under which a uniform quantiser's indices are coded: 8 shapes at 64 widths.

Both ends build the same tables, from arithmetic and square roots alone. docs/wire-format.md has the rule.
"""

import math
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from fedsim.core.arrays import Array
from fedsim.core.jit import borrowing, inline, kernel
from fedsim.wire.bits import bit_length

# P(X > t) = nonzero/2 · (1 + (a·t + b·t²)/n)^−n with n = 2^squarings, as (a, b, squarings, nonzero, zero).
# `zero` is how far zero reaches on the grid of `HALVES`: a trellis does best to leave it out unless the peak is sharp.
_SHAPES = (
    (0.75, 0.40, 6.0, 1.0, 1 / 32),  # Gaussian
    (0.85, 0.35, 2.0, 1.0, 1 / 16),  # logistic
    (1.0, 0.0, 6.0, 1.0, 3 / 8),  # Laplace
    (0.75, 0.55, 0.0, 1.0, 1 / 8),  # Student, 2 degrees of freedom
    (1.0, 0.0, 1.0, 1.0, 3 / 8),  # a sharp peak with the same tail
    (1.0, 0.0, 0.0, 1.0, 3 / 8),  # Cauchy's tail
    (1.0, 0.0, 2.0, 0.5, 3 / 8),  # half zeros
    (1.0, 0.0, 2.0, 0.125, 3 / 8),  # mostly zeros
)
WIDTHS = 64
MODEL_BITS = 9
MODELS = len(_SHAPES) * WIDTHS

DITHERS = 8
"""Contexts 0 … 7 are the sixteenths of a cell by which a dither moves the grid."""
WHOLE, HALVES = DITHERS, DITHERS + 1
"""The contexts of a trellis's two grids: whole cells; and odd halves of a cell, with zero."""
_CONTEXTS = DITHERS + 2

LARGEST_INDEX = 2**24 - 1
SYMBOLS = 183
MOST_BITS = 46
"""The most that an index can cost: 24 bits for its symbol and 21 after it, with the coder's rounding."""
GUIDE_BITS = 6
PER_BIT = 256
"""Lengths are whole numbers of this part of a bit."""
_STRETCH = 2**17
"""The lengths of so many indices add up within an int32."""

NEXT_STATE = np.array([[0, 2], [7, 5], [1, 3], [6, 4], [2, 0], [5, 7], [3, 1], [4, 6]])
"""The trellis, by state and the index's parity. Odd states use `HALVES`."""


class Tables(NamedTuple):
    starts: Array
    """By model, context and symbol: where its range starts, in units of 2⁻³². One more closes the last."""
    guides: Array
    """By model, context and slot of the interval: the symbol at the slot's start."""


@borrowing
def symbol_of(index: Any) -> tuple[Any, Any]:
    """An index's symbol, which names its sign and three leading bits, and how many bits are left."""
    spare = max(bit_length(abs(index)) - 3, 0)
    return 2 * (4 * spare + (abs(index) >> spare)) - (index > 0), spare


@borrowing
def least_of(symbol: Any) -> tuple[Any, Any]:
    """The least magnitude that has this symbol, and how many bits follow the symbol."""
    level = (symbol + 1) >> 1
    spare = max((level >> 2) - 1, 0)
    return (level - 4 * spare) << spare, spare


@borrowing
def shifted(model: Any, shift: Any) -> Any:
    """The model of the same shape that is `shift` quarter-octaves wider, as far as there is one."""
    width = model & (WIDTHS - 1)
    return np.uint64(model - width + min(max(width + shift, 0), WIDTHS - 1))


@borrowing
def _edge(context: int, symbol: int, zero: float) -> Any:
    """How many cells from zero the entries with this symbol begin."""
    least = least_of(symbol)[0]
    if context == HALVES:
        return max(least - 1.0, zero)
    dither = 0.0 if context == WHOLE else (context + 0.5) / (2 * DITHERS)
    return least - 0.5 + (-dither if symbol & 1 else dither)


@kernel
def _fill(starts: Array, guides: Array) -> None:
    tails = np.empty(SYMBOLS + 2)
    for model in range(MODELS):
        a, b, squarings, nonzero, zero = _SHAPES[model // WIDTHS]
        width, power = math.sqrt(math.sqrt(2.0 ** (model % WIDTHS - 24))), 2.0**squarings
        for context in range(_CONTEXTS):
            for symbol in range(1, SYMBOLS + 2):
                t = _edge(context, symbol, zero) / width
                tail = 1 / (1 + (a * t + b * (t * t)) / power)
                for _ in range(int(squarings)):
                    tail = tail * tail if tail > 2.0**-64 else 0.0
                tails[symbol] = nonzero / 2 * tail
            start = slot = 0
            for symbol in range(SYMBOLS):
                chance = tails[symbol] - tails[symbol + 2] if symbol else 1 - tails[1] - tails[2]
                starts[model, context, symbol] = start
                start += 256 + int(chance * (2**32 - 2**16))
                while slot << (32 - GUIDE_BITS) < start:
                    guides[model, context, slot] = symbol
                    slot += 1
            starts[model, context, SYMBOLS] = start
            guides[model, context, slot:] = SYMBOLS - 1


@cache
def tables() -> Tables:
    starts = np.empty((MODELS, _CONTEXTS, SYMBOLS + 1), np.uint32)
    guides = np.empty((MODELS, _CONTEXTS, 1 << GUIDE_BITS), np.uint8)
    _fill(starts, guides)
    return Tables(starts, guides)


@kernel
def _fill_lengths(starts: Array, lengths: Array) -> None:
    for model in range(MODELS):
        for context in range(_CONTEXTS):
            for symbol in range(SYMBOLS):
                share = starts[model, context, symbol + 1] - starts[model, context, symbol]
                lengths[context, symbol, model] = round(PER_BIT * (32 - math.log2(share) + least_of(symbol)[1]))


@cache
def code_lengths() -> Array:
    """What an index costs, by context, symbol and model."""
    lengths = np.empty((_CONTEXTS, SYMBOLS, MODELS), np.int16)
    _fill_lengths(tables().starts, lengths)
    return lengths


@borrowing
def shortest(totals: Array) -> tuple[Any, Any]:
    """The model with the least total, and that total in bits."""
    best: Any = 2**62
    for model in range(MODELS):
        best = min(best, np.int64(totals[model]) << MODEL_BITS | model)
    return best & (MODELS - 1), (best >> MODEL_BITS) / PER_BIT


@inline
def _tally(indices: Array, contexts: Array, shifts: Array | None, start: int) -> tuple[Array, Any]:
    """A stretch's counts by shift, grid and symbol; and the shift at which they begin."""
    columns = range(np.uint64(start), np.uint64(min(start + _STRETCH, indices.size)))
    least, most, largest = np.int8(0), np.int8(0), np.int32(0)
    for column in columns:
        largest = max(largest, np.int32(abs(indices[column])))
        if shifts is not None:
            least, most = min(least, shifts[column]), max(most, shifts[column])
    counts = np.zeros((most - least + 1, 2, symbol_of(-np.int64(largest))[0] + 1), np.int32)
    for column in columns:
        line = 0 if shifts is None else shifts[column] - least
        symbol = symbol_of(np.int64(indices[column]))[0]
        counts[np.uint64(line), np.uint64(contexts[column] - WHOLE), np.uint64(symbol)] += 1
    return counts, least


@kernel
def best_model(indices: Array, contexts: Array, shifts: Array | None, lengths: Array) -> tuple[Any, Any]:
    """The model that codes a path through the trellis in the fewest bits, and how many those are."""
    totals, unshifted = np.zeros(MODELS, np.int64), np.empty(MODELS, np.int32)
    for start in range(0, indices.size, _STRETCH):
        counts, least = _tally(indices, contexts, shifts, start)
        for line in range(len(counts)):  # The entries of one shift, as if they had none; then moved by it.
            unshifted[:] = 0
            for grid, symbol in np.ndindex(2, counts.shape[2]):
                count = counts[line, grid, symbol]
                if count:
                    for model in range(MODELS):
                        unshifted[model] += count * lengths[WHOLE + grid, symbol, model]
            for width in range(WIDTHS):
                wider = shifted(width, least + line)
                for first in range(0, MODELS, WIDTHS):
                    totals[np.uint64(first + width)] += unshifted[np.uint64(first) + wider]
    return shortest(totals)
