"""Three ways through a range code whose symbols have fixed `starts` and `shares`. All give the same symbols.

Each symbol's step waits for the one before, and that wait is the cost. Several codes abreast fill it with each other's
work. A lone code is searched if it is short or mostly one symbol, and otherwise guessed ahead.
"""

from typing import Any

import numpy as np

from fedsim.core.arrays import Array
from fedsim.core.jit import borrowing
from fedsim.wire.bits import bit_length, high_product, peek_bits, reversed_32
from fedsim.wire.ranges import NARROW, finish_decoder, reaches, start_decoder, take_range

SLOTS, _SLOT_SHIFT = 512, np.uint64(55)
LANE_SLOTS, _LANE_SLOT_SHIFT = 1024, np.uint64(54)
_FIRST, _NEXT, _VALUE, _SPAN, _SLOT = range(5)
"""A lane's state: its first and next word, and its decoder."""
_ONE = np.uint64(1)


@borrowing
def _search(decoder: Any, starts: Array, found: Any, count: int) -> Any:
    """The last of `count` symbols that starts at or before the code, looking on from `found`."""
    while found + _ONE < np.uint64(count) and reaches(decoder, starts[found + _ONE]):
        found += _ONE
    return found


@borrowing
def decode_by_search(data: Array, position: int, present: Array, starts: Array, shares: Array, symbols: Array) -> Any:
    """Fill in `symbols` from those `present`. Returns the position after the code; −1 if it is not one."""
    decoder = start_decoder(data, position)
    for column in range(symbols.size):
        found = _search(decoder, starts, np.uint64(0), present.size)
        symbols[column] = present[found]
        decoder, inside = take_range(data, decoder, starts[found], shares[found])
        if not inside:
            return -1
    return finish_decoder(decoder)


@borrowing
def fill_guide(starts: Array, shares: Array, count: int, guide: Array) -> None:
    """For each slot of the interval, the symbol at its start, that symbol's start, and 1/share as shift and factor."""
    slot = np.uint64(0)
    for found in range(count):
        shift = np.uint64(64 - bit_length(shares[found]))
        factor = np.uint64(2.0**126 / np.float64(shares[found] << shift))
        while slot < np.uint64(len(guide)) and (found == count - 1 or slot << _SLOT_SHIFT < starts[found + 1]):
            guide[slot, 0], guide[slot, 1], guide[slot, 2], guide[slot, 3] = found, starts[found], shift, factor
            slot += _ONE


@borrowing
def _place(decoder: Any) -> Any:
    """About where the code lies in the interval, in units of 2⁻⁶⁴."""
    return np.uint64(np.int64(min(np.float64(decoder[1]) / np.float64(decoder[2]), 1 - 2.0**-53) * 2.0**63)) << _ONE


@borrowing
def decode_guided(
    data: Array, position: int, present: Array, starts: Array, shares: Array, guide: Array, symbols: Array
) -> Any:
    """Without a search or a division for most symbols: an estimate of the code's place guesses each."""
    decoder = start_decoder(data, position)
    place = _place(decoder)
    for column in range(symbols.size):
        slot = place >> _SLOT_SHIFT
        found = guide[slot, 0]
        place = high_product((place - guide[slot, 1]) << guide[slot, 2], guide[slot, 3]) << np.uint64(2)
        after, inside = take_range(data, decoder, starts[found], shares[found])
        if not inside:
            found = _search(decoder, starts, found if reaches(decoder, starts[found]) else np.uint64(0), present.size)
            after, inside = take_range(data, decoder, starts[found], shares[found])
            if not inside:
                return -1
            place = _place(after)
        elif after[0] != decoder[0]:
            place = _place(after)
        symbols[column], decoder = present[found], after
    return finish_decoder(decoder)


@borrowing
def _lane_slot(value: Any, span: Any) -> Any:
    """The slot that holds the code or, by rounding, the one before. Signed integers convert faster."""
    return np.uint64(np.int64(np.int64(value >> _ONE) / np.int64(span >> _ONE) * (LANE_SLOTS - 0.001)))


@borrowing
def fill_lane(present: Array, starts: Array, shares: Array, table: Array, guide: Array) -> None:
    """`table` gets each symbol's start, share and number, then a share of 0. `guide` gets each slot's first line."""
    slot = 0
    for line in range(present.size):
        table[line, 0], table[line, 1], table[line, 2] = starts[line], shares[line], present[line]
        stop = LANE_SLOTS if line == present.size - 1 else int(np.int64(starts[line + 1] >> _LANE_SLOT_SHIFT)) + 1
        guide[slot:stop], slot = line, stop
    table[present.size, 1] = 0


@borrowing
def decode_abreast(
    data: Array, spans: Array, rows: Array, tables: Array, guides: Array, states: Array, words: Array, symbols: Array
) -> bool:
    """Fill in these `rows` of `symbols`, one a lane, and move their spans on. `states` and `words` are scratch."""
    filled = 0
    for lane, row in enumerate(rows):
        state, (_, value, span) = states[lane], start_decoder(data, spans[row, 0])
        state[_FIRST] = state[_NEXT] = filled
        state[_VALUE], state[_SPAN], state[_SLOT] = value, span, _lane_slot(value, span)
        for position in range(spans[row, 0] + 64, spans[row, 1] + 96, 32):
            words[filled] = reversed_32(peek_bits(data, position, 32))
            filled += 1
    for column in range(symbols.shape[1]):
        for lane in range(rows.size):
            state, table = states[lane], tables[lane]
            line = np.uint64(guides[lane, state[_SLOT]])
            while True:
                value = state[_VALUE] - high_product(state[_SPAN], table[line, 0])
                span = high_product(state[_SPAN], table[line, 1])
                if value < span:
                    break
                if not span:
                    return False
                line += _ONE
            symbols[np.uint64(rows[lane]), column] = table[line, 2]
            # `take_range` without its branch, which the processor would not foresee.
            narrow, at = np.uint64(span < NARROW), state[_NEXT]
            word, shift = words[min(at, np.uint64(filled))] & -narrow, narrow << np.uint64(5)
            value, span = value << shift | word, span << shift
            state[_NEXT], state[_VALUE], state[_SPAN], state[_SLOT] = at + narrow, value, span, _lane_slot(value, span)
    for lane, row in enumerate(rows):
        position = spans[row, 0] + 32 * np.int64(states[lane, _NEXT] - states[lane, _FIRST])
        spans[row, 0] = finish_decoder((position, states[lane, _VALUE], states[lane, _SPAN]))
        if spans[row, 0] > spans[row, 1]:
            return False
    return True
