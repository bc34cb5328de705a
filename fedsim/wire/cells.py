"""A uniform quantiser's indices, range-coded under a model that nine bits name.

Each index has a context that the receiver knows: its dither, or the grid that a trellis is on. `shifts`, if given, is
an int8 for each entry that both ends know, and makes its model that many quarter-octaves wider. A message whose cell is
0 or NaN has no code, and its indices are zeros.
"""

from typing import Any

import numpy as np

from fedsim.core.arrays import Array
from fedsim.core.errors import PayloadError
from fedsim.core.jit import borrowing, kernel
from fedsim.wire.bits import peek_bits, put_bits
from fedsim.wire.cell_models import (
    GUIDE_BITS,
    MODEL_BITS,
    MOST_BITS,
    NEXT_STATE,
    SYMBOLS,
    WHOLE,
    least_of,
    shifted,
    symbol_of,
    tables,
)
from fedsim.wire.frames import Reader, Writer
from fedsim.wire.ranges import (
    SPARE_BITS,
    finish_decoder,
    finish_encoder,
    put_range,
    reaches,
    slot_of,
    start_decoder,
    start_encoder,
    take_range,
)

CELL_INDEX, CONTEXT = np.dtype(np.int32), np.dtype(np.uint8)
_ONE, _UP = np.uint64(1), np.uint64(32)
_SMALL_SYMBOLS = np.array([2 * abs(index) - (index > 0) for index in range(-7, 8)])


def max_cell_bits(count: int) -> int:
    return MODEL_BITS + MOST_BITS * count + SPARE_BITS


@borrowing
def _put_symbol(data: Array, encoder: Any, starts: Array, symbol: Any) -> Any:
    start, stop = np.uint64(starts[np.uint64(symbol)]), np.uint64(starts[np.uint64(symbol + 1)])
    return put_range(data, encoder, start << _UP, (stop - start) << _UP)


@borrowing
def _encode(
    data: Array, position: int, model: int, indices: Array, contexts: Array, shifts: Array | None, starts: Array
) -> int:
    encoder, own = start_encoder(position), starts[model]
    for column in range(indices.size):
        if shifts is not None:
            own = starts[shifted(model, shifts[column])]
        index, context = np.int64(indices[column]), contexts[column]
        if -8 < index < 8:
            encoder = _put_symbol(data, encoder, own[context], _SMALL_SYMBOLS[np.uint64(index + 7)])
        else:
            symbol, spare = symbol_of(index)
            encoder, unit = _put_symbol(data, encoder, own[context], symbol), np.uint64(64 - spare)
            encoder = put_range(data, encoder, np.uint64(abs(index)) << unit, _ONE << unit)
    return finish_encoder(data, position, encoder)


@kernel
def _write(
    data: Array,
    cursor: Array,
    cells: Array,
    models: Array,
    indices: Array,
    contexts: Array,
    shifts: Array | None,
    starts: Array,
) -> None:
    for row in range(cursor.size):
        if cells[row] > 0:
            position = put_bits(data, cursor[row], models[row], MODEL_BITS)
            if shifts is None:
                cursor[row] = _encode(data, position, models[row], indices[row], contexts[row], None, starts)
            else:
                cursor[row] = _encode(data, position, models[row], indices[row], contexts[row], shifts[row], starts)


@kernel
def _read(
    data: Array,
    spans: Array,
    cells: Array,
    indices: Array,
    contexts: Array,
    walks: bool,
    shifts: Array | None,
    starts: Array,
    guides: Array,
) -> bool:
    for row in range(len(spans)):
        if not cells[row] > 0:
            indices[row] = 0
            continue
        named = peek_bits(data, spans[row, 0], MODEL_BITS)
        model, state, decoder = np.uint64(named), 0, start_decoder(data, spans[row, 0] + MODEL_BITS)
        for column in range(indices.shape[1]):
            if shifts is not None:
                model = shifted(named, shifts[row, column])
            if walks:
                contexts[row, column] = WHOLE + (state & 1)
            context = contexts[row, column]
            symbol = np.uint64(guides[model, context, slot_of(decoder, GUIDE_BITS)])
            while symbol < SYMBOLS - 1 and reaches(decoder, np.uint64(starts[model, context, symbol + _ONE]) << _UP):
                symbol += _ONE
            start, stop = np.uint64(starts[model, context, symbol]), np.uint64(starts[model, context, symbol + _ONE])
            decoder, inside = take_range(data, decoder, start << _UP, (stop - start) << _UP)
            magnitude, spare = least_of(np.int64(symbol))
            if spare and inside:
                unit, rest = np.uint64(64 - spare), slot_of(decoder, spare)
                while rest + _ONE < _ONE << np.uint64(spare) and reaches(decoder, (rest + _ONE) << unit):
                    rest += _ONE
                decoder, inside = take_range(data, decoder, rest << unit, _ONE << unit)
                magnitude += np.int64(rest)
            if not inside:
                return False
            indices[row, column] = magnitude if symbol & _ONE else -magnitude
            state = NEXT_STATE[np.uint64(state), np.uint64(magnitude & 1)]
        spans[row, 0] = finish_decoder(decoder)
        if spans[row, 0] > spans[row, 1]:
            return False
    return True


def write_cells(
    out: Writer, cells: Array, models: Array, indices: Array, contexts: Array, shifts: Array | None = None
) -> None:
    """Append each row's model and indices, whose magnitudes are at most `LARGEST_INDEX`."""
    _write(out.data, out.cursor, cells, models, indices, contexts, shifts, tables().starts)


def read_cells(source: Reader, cells: Array, contexts: Array, walks: bool, shifts: Array | None = None) -> Array:
    """The indices. If `walks`, the contexts follow from them along the trellis, and are filled in."""
    indices = np.empty(contexts.shape, CELL_INDEX)
    if not _read(source.data, source.spans, cells, indices, contexts, walks, shifts, *tables()):
        raise PayloadError("the payload's cells are cut short or out of range")
    return indices
