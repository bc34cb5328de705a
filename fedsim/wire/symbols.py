"""A quantiser's symbols, range-coded under their own histogram, or at fixed width where that is shorter.

Symbol 0 is zero, 2j − 1 is level j and 2j is its negative. The histogram travels as the rounded square roots of its
counts, which is about as much precision as pays for itself. docs/wire-format.md has the layout.
"""

import math
from typing import Any

import numpy as np

from fedsim.core.arrays import Array
from fedsim.core.errors import PayloadError
from fedsim.core.jit import borrowing, kernel
from fedsim.wire.bits import bit_length, peek_bits, put_bits
from fedsim.wire.frames import Reader, Writer
from fedsim.wire.integers import put_number, take_number
from fedsim.wire.ranges import (
    DRAFT_BYTES,
    FULL,
    SPARE_BITS,
    finish_encoder,
    put_range,
    start_encoder,
)
from fedsim.wire.symbol_decoders import (
    LANE_SLOTS,
    SLOTS,
    decode_abreast,
    decode_by_search,
    decode_guided,
    fill_guide,
    fill_lane,
)

SYMBOL = np.dtype(np.uint16)
_LANES = 4
_ABREAST = 8
_WORD = np.dtype(np.uint64)
_MOSTLY = FULL - (FULL >> np.uint64(4))
"""Where the first symbol has this share, a search nearly always ends at once."""


def symbol_width(levels: int) -> int:
    return (2 * levels).bit_length()


def max_symbol_bits(count: int, levels: int) -> int:
    """The room to leave. A histogram or a code runs a little past the fixed-width length before it is given up."""
    return 1 + count * symbol_width(levels) + SPARE_BITS


@borrowing
def _root(count: Any) -> Any:
    return np.int64(math.sqrt(count) + 0.5)


@borrowing
def _pooling_pays(counts: Array) -> bool:
    """Whether to count a level and its negative together. It loses about 0.72·χ² bits, and saves 4 a line."""
    balance = -6.0
    for symbol in range(1, counts.size, 2):
        plus, minus = counts[symbol], counts[symbol + 1]
        balance += 0.72 * (plus - minus) ** 2 / (plus + minus) - 4 if plus and minus else plus + minus
    return balance < 0


@borrowing
def _put_histogram(data: Array, position: int, limit: int, counts: Array, size: int) -> int:
    """Write the histogram, and turn `counts` into the weights that the receiver will find."""
    pooled, width, zeros = _pooling_pays(counts), bit_length(_root(size)), _root(counts[0])
    position = put_bits(data, position, 1 | pooled << 1 | zeros << 2, 2 + width)
    counts[0] = (1 + pooled) * zeros * zeros
    for first in range(1, 3 - pooled):
        lines = skipped = previous = 0
        for symbol in range(first, counts.size, 2):
            counts[symbol] += counts[symbol + 1] if pooled else 0
            lines += counts[symbol] > 0
        position = put_number(data, position, lines)
        for symbol in range(first, counts.size, 2):
            root = _root(counts[symbol])
            counts[symbol] = counts[symbol + pooled] = root * root
            if root == 0:
                skipped += 1
            elif position < limit:
                position = put_number(data, position, skipped)
                if previous:
                    position = put_number(data, position, 2 * abs(root - previous) - (root < previous))
                else:
                    position = put_bits(data, position, root, width)
                skipped, previous = 0, root
    return position


@borrowing
def _take_histogram(data: Array, position: int, weights: Array, size: int) -> tuple[int, int]:
    """Fill in `weights`. Returns how many of them matter, or 0 for nonsense, and the position after."""
    width = bit_length(_root(size))
    pooled, zeros = peek_bits(data, position + 1, 1), peek_bits(data, position + 2, width)
    for symbol in range(weights.size):
        weights[symbol] = 0
    weights[0] = total = (1 + pooled) * zeros * zeros
    position, used = position + 2 + width, 1
    for first in range(1, 3 - pooled):
        lines, position = take_number(data, position)
        symbol, root = first - 2, 0
        for line in range(lines):
            skipped, position = take_number(data, position)
            if line:
                change, position = take_number(data, position)
                root += -((change + 1) >> 1) if change & 1 else change >> 1
            else:
                root, position = peek_bits(data, position, width), position + width
            symbol += 2 * (skipped + 1)
            if symbol >= weights.size or not 0 < root < 1 << width:
                return 0, position
            weights[symbol] = weights[symbol + pooled] = root * root
            used, total = max(used, symbol + pooled + 1), total + (1 + pooled) * root * root
    return used if 0 < total < 2**32 else 0, position


@borrowing
def _fill_shares(weights: Array, starts: Array, shares: Array) -> None:
    """Each symbol's part of the interval, in units of 2⁻⁶⁴."""
    total = 0
    for symbol in range(weights.size):
        total += weights[symbol]
    unit, start = FULL // np.uint64(total), np.uint64(0)
    for symbol in range(weights.size):
        starts[symbol], shares[symbol] = start, unit * np.uint64(weights[symbol])
        start += shares[symbol]


@borrowing
def _encode(data: Array, position: int, limit: int, starts: Array, shares: Array, symbols: Array) -> int:
    """Append the range code. Returns the position after it, or `limit` at least if it would pass that."""
    encoder, last = start_encoder(position), (limit >> 3) + DRAFT_BYTES + 4
    for column in range(symbols.size):
        encoder = put_range(data, encoder, starts[symbols[column]], shares[symbols[column]])
        if encoder[0] > last:
            return limit
    return finish_encoder(data, position, encoder)


@borrowing
def _count(symbols: Array, lanes: Array, counts: Array) -> Any:
    """Fill in `counts` as far as the highest level that occurs. Returns how far that is."""
    highest = np.uint16(0)
    for column in range(symbols.size):
        highest = max(highest, symbols[column])
    used = (highest + 1) | 1
    for lane in range(_LANES * used):
        lanes[np.uint64(lane)] = 0
    for column in range(0, symbols.size - _LANES + 1, _LANES):  # in lanes, so that repeats do not wait for each other
        for lane in range(_LANES):
            lanes[np.uint64(_LANES * symbols[np.uint64(column + lane)] + lane)] += 1
    for symbol in range(used):
        counts[symbol] = 0
        for lane in range(_LANES):
            counts[symbol] += lanes[np.uint64(_LANES * symbol + lane)]
    for lane in range(symbols.size % _LANES):
        counts[symbols[symbols.size - 1 - lane]] += 1
    return used


@kernel
def _write(data: Array, cursor: Array, symbols: Array, alphabet: int) -> None:
    size, width = symbols.shape[1], bit_length(alphabet - 1)
    tallies, parts = np.empty(alphabet * (1 + _LANES), np.int64), np.empty(2 * alphabet, np.uint64)
    counts, lanes, starts, shares = tallies[:alphabet], tallies[alphabet:], parts[:alphabet], parts[alphabet:]
    for row in range(cursor.size):
        used = counts[: _count(symbols[row], lanes, counts)]
        limit = cursor[row] + 1 + size * width
        position = _put_histogram(data, cursor[row], limit, used, size)
        _fill_shares(used, starts, shares)
        if position < limit:
            position = _encode(data, position, limit, starts, shares, symbols[row])
        if position >= limit:
            position = put_bits(data, cursor[row], 0, 1)
            for column in range(size):
                position = put_bits(data, position, symbols[row, column], width)
        cursor[row] = position


@borrowing
def _take_model(data: Array, position: int, size: int, model: Array, starts: Array, shares: Array) -> tuple[int, int]:
    """The symbols that occur go to the front of `model[0]`. Returns their number, or 0, and the position after."""
    present, weights, count = model[0], model[1], 0
    used, position = _take_histogram(data, position, weights, size)
    for symbol in range(used):
        present[count], weights[count] = symbol, weights[symbol]
        count += weights[symbol] > 0
    if count:
        _fill_shares(weights[:count], starts, shares)
    return count, position


@borrowing
def _take_fixed(data: Array, position: int, alphabet: int, symbols: Array) -> int:
    width = bit_length(alphabet - 1)
    for column in range(symbols.size):
        symbols[column] = peek_bits(data, position + column * width, width)
        if symbols[column] >= alphabet:
            return -1
    return position + symbols.size * width  # type: ignore[no-any-return]


@kernel
def _read(data: Array, spans: Array, symbols: Array, alphabet: int) -> bool:
    size, lanes = symbols.shape[1], _ABREAST if len(spans) >= 3 and symbols.shape[1] >= 64 else 0
    model, starts, shares = np.empty((2, alphabet), np.int64), np.empty(alphabet, _WORD), np.empty(alphabet, _WORD)
    guide = np.empty((SLOTS if size >= SLOTS // 2 else 0, 4), _WORD)
    tables, guides = np.empty((lanes, alphabet + 1, 4), _WORD), np.empty((lanes, LANE_SLOTS), SYMBOL)
    rows, states, waiting = np.empty(lanes, np.int64), np.empty((lanes, 8), _WORD), 0
    words = np.empty(lanes * (((spans[:, 1] - spans[:, 0]).max() >> 5) + 3) + 1, np.uint32)
    for row in range(len(spans)):
        position = spans[row, 0]
        if not peek_bits(data, position, 1):
            position = _take_fixed(data, position + 1, alphabet, symbols[row])
        else:
            count, position = _take_model(data, position, size, model, starts, shares)
            present = model[0, :count]
            if not count:
                return False
            if shares[0] >= _MOSTLY or count == 1 or not (lanes or len(guide)):
                position = decode_by_search(data, position, present, starts, shares, symbols[row])
            elif lanes:
                fill_lane(present, starts, shares, tables[waiting], guides[waiting])
                rows[waiting], waiting = row, waiting + 1
            else:
                fill_guide(starts, shares, count, guide)
                position = decode_guided(data, position, present, starts, shares, guide, symbols[row])
        if not 0 <= position <= spans[row, 1]:
            return False
        spans[row, 0] = position
        if waiting and (waiting == lanes or row == len(spans) - 1):
            if not decode_abreast(data, spans, rows[:waiting], tables, guides, states, words, symbols):
                return False
            waiting = 0
    return True


def write_symbols(out: Writer, symbols: Array, levels: int) -> None:
    _write(out.data, out.cursor, symbols, 2 * levels + 1)


def read_symbols(source: Reader, count: int, levels: int) -> Array:
    symbols = np.empty((len(source.spans), count), SYMBOL)
    if not _read(source.data, source.spans, symbols, 2 * levels + 1):
        raise PayloadError("the payload's levels are cut short or out of range")
    return symbols
