"""The cell at which a dithered quantiser's code has a given length, from a histogram of the entries' magnitudes."""

from functools import cache
from typing import Any

import numpy as np

from fedsim.core.arrays import Array
from fedsim.core.jit import borrowing, kernel
from fedsim.core.randomness import random_below
from fedsim.wire.bits import float_bits
from fedsim.wire.cell_models import DITHERS, MODELS, code_lengths, shortest, symbol_of
from fedsim.wire.scales import DOWN, SMALLEST_SCALE, rounded

FINEST = 2.0**-23
"""No cell is a smaller share of the vector's norm, so that every index has a symbol."""
_HEADER_BITS = 24
_SAMPLES, _RUN = 16384, 32
"""A long vector is sampled in runs, one from each of equal stretches of it."""
_CLOSE_ENOUGH = 0.97
# Bin b holds the magnitudes from 2^((b − _UNIT)/4) cells. Those below _NEGLIGIBLE cost what zero does.
_BINS, _UNIT, _NEGLIGIBLE = 256, 160, 128


def code_rate(bits: float, size: int) -> float:
    """What `bits` an entry leave for the indices, after the cell and the model. Those take a quarter at most."""
    return max(bits - _HEADER_BITS / size, 0.75 * bits)


def cell_precision(size: int) -> int:
    """The mantissa bits of a cell. One more costs a bit, and halves the steps in which the length can be set."""
    return min(max(size.bit_length() // 2, 3), 8)


@kernel
def _fill_expected(lengths: Array, expected: Array) -> None:
    for bin in range(_NEGLIGIBLE + 1, _BINS + 1):
        size, sums = 0.0 if bin == _NEGLIGIBLE + 1 else 2.0 ** ((bin - 0.5 - _UNIT) / 4), np.zeros(MODELS)
        for context in range(DITHERS):
            for entry in (size, -size):
                start = entry + 0.5 + context / (2 * DITHERS)
                index = int(np.floor(start))
                below = min(1.0, (index + 1 - start) * 2 * DITHERS)
                lower, upper = lengths[context, symbol_of(index)[0]], lengths[context, symbol_of(index + 1)[0]]
                for model in range(MODELS):
                    sums[model] += below * lower[model] + (1 - below) * upper[model]
        for model in range(MODELS):
            expected[bin - 1 - _NEGLIGIBLE, model] = round(sums[model] / (2 * DITHERS))


@cache
def _expected_lengths() -> Array:
    """What an entry costs on average over the dither, by bin from `_NEGLIGIBLE` on, and model."""
    expected = np.empty((_BINS - _NEGLIGIBLE, MODELS), np.int16)
    _fill_expected(code_lengths(), expected)
    return expected


@borrowing
def _fill_bins(x: Array, start: int, inverse: float, bins: Array, at: int, count: int) -> None:
    for slot in range(count):
        square = (x[np.uint64(start + slot)] * inverse) ** 2
        bins[np.uint64(at + slot)] = min(max((float_bits(square * square) >> 52) - 1023 + _UNIT, 0), _BINS - 1)


@borrowing
def _length(counts: Array, finer: int, expected: Array, totals: Array) -> tuple[Any, Any]:
    """The best model and its bits, with a cell `finer` quarter-octaves below the histogram's."""
    first, negligible = _NEGLIGIBLE - finer, 0
    for bin in range(first + 1):
        negligible += counts[bin]
    for model in range(MODELS):
        totals[model] = negligible * expected[0, model]
    for line in range(1, len(expected)):
        count = counts[np.uint64(first + line)]
        if count:
            for model in range(MODELS):
                totals[model] += count * expected[line, model]
    return shortest(totals)


@kernel
def _search(
    rows: Array, cells: Array, widest: float, rate: float, precision: int, expected: Array, models: Array
) -> None:
    """`cells` comes as the rows' norms."""
    # A low rate is harder to estimate, so it gets more samples.
    size, runs = rows.shape[1], int(_SAMPLES / min(max(4 * rate - 2, 1), 4)) // _RUN
    samples = size if size <= min(2 * runs * _RUN, _SAMPLES) else runs * _RUN
    counts, totals, bins = np.empty(_BINS, np.int32), np.empty(MODELS, np.int32), np.empty(samples, np.uint32)
    finest, budget = min(int(4 * np.log2(widest / FINEST)), _NEGLIGIBLE), rate * samples
    for row in range(len(rows)):
        cell, models[row] = cells[row] * widest, 0
        if not 0 < cell < np.inf:
            cells[row] = cell
            continue
        inverse = 1 / max(cell, SMALLEST_SCALE)
        if samples == size:
            _fill_bins(rows[row], 0, inverse, bins, 0, size)
        else:
            for run in range(runs):
                start = run * size // runs + random_below(1, run, size // runs - _RUN + 1)
                _fill_bins(rows[row], start, inverse, bins, run * _RUN, _RUN)
        counts[:] = 0
        for slot in range(samples):
            counts[bins[slot]] += 1
        # The budget lies between the lengths at `low` and `high` quarter-octaves finer: gallop, then bisect.
        low, high, high_model, high_bits = 0, finest + 1, 0, np.inf
        low_model, low_bits = _length(counts, 0, expected, totals)
        while high - low > 1 and (low or low_bits < _CLOSE_ENOUGH * budget):
            middle = min(2 * low + 1, (low + high) // 2)
            model, bits = _length(counts, middle, expected, totals)
            if bits < budget:
                low, low_model, low_bits = middle, model, bits
            else:
                high, high_model, high_bits = middle, model, bits
        between = max(budget - low_bits, 0.0) / (high_bits - low_bits)
        models[row] = high_model if between > 0.5 else low_model
        cells[row] = rounded(cell * 2.0 ** (-(low + between) / 4), precision, DOWN)


def fit_cells(rows: Array, norms: Array, widest: float, rate: float, precision: int) -> Array:
    """Turn `norms` into cells of at most `widest` × the norm that cost `rate` bits an entry. Returns their models.

    It does not look at the dither, which would bias the quantiser.
    """
    models = np.empty(len(rows), np.int64)
    _search(rows, norms, widest, rate, precision, _expected_lengths(), models)
    return models
