"""The path through the trellis with the least error + λ·bits, and the cell at which it has a given length."""

from functools import cache
from typing import Any, NamedTuple

import numpy as np

from fedsim.compressors.kernels.rates import FINEST
from fedsim.core.arrays import Array
from fedsim.core.jit import borrowing, inline, kernel
from fedsim.core.randomness import random_below
from fedsim.wire.cell_models import (
    HALVES,
    LARGEST_INDEX,
    MODELS,
    NEXT_STATE,
    PER_BIT,
    WHOLE,
    best_model,
    code_lengths,
    shifted,
    symbol_of,
)
from fedsim.wire.scales import DOWN, NEAREST, rounded

_PRICE = 0.095 / PER_BIT
"""λ, in squared cells: the slope of the error against the rate."""
_FAR = 0.2
_SAMPLES = 4096
_MOST_TRIALS, _WHOLE_TRIALS = 10, 3
_NEAR = 16
_EARLIER, _PARITY = np.array([np.argwhere(np.equal(NEXT_STATE, state)) for state in range(8)]).transpose(2, 0, 1).copy()
"""For each state's two ways in: the state before, and the parity of the index that leads here."""


@borrowing
def point_of(index: Any, context: Any) -> Any:
    """Where an index lies, in cells."""
    return index - 0.5 * np.int32(np.sign(index) * (context - WHOLE))


@borrowing
def _in_cells(entry: Any, inverse: float) -> Any:
    size = abs(entry) * inverse
    return size if size < LARGEST_INDEX - 2 else LARGEST_INDEX - 2.0  # NaN too


@borrowing
def _below(size: Any, context: Any) -> Any:
    """The last index whose point is not past `size`. In whole numbers, or the grid would cost a branch."""
    return (np.int64(2 * size) + context - WHOLE) >> 1


@borrowing
def _neighbours(below: Any, context: int, model: Any, lengths: Array) -> tuple[Any, Any, Any, Any]:
    """Of the indices `below` and the next, the even one's point and length, then the odd one's."""
    even, odd = (below + 1) & ~1, below | 1
    return (
        point_of(even, context),
        float(lengths[context, np.uint64(symbol_of(even)[0]), model]),
        point_of(odd, context),
        float(lengths[context, np.uint64(symbol_of(odd)[0]), model]),
    )


@kernel
def _fill_near(lengths: Array, near: Array) -> None:
    for model, grid, below in np.ndindex(near.shape[:3]):
        for slot, number in enumerate(_neighbours(below, WHOLE + grid, model, lengths)):
            near[model, grid, below, slot] = number


class Tariff(NamedTuple):
    """What a walk looks up."""

    lengths: Array
    """`code_lengths`."""
    near: Array
    """`_neighbours` near zero, by model, grid and `_below`."""


@cache
def tariff() -> Tariff:
    near = np.empty((MODELS, 2, _NEAR, 4))
    _fill_near(code_lengths(), near)
    return Tariff(code_lengths(), near)


@borrowing
def _costs(size: Any, context: int, model: Any, price: float, tariff: Tariff) -> tuple[Any, Any]:
    """Of the two points around `size` on one grid, what the even and the odd one cost."""
    below = _below(size, context)
    if below < _NEAR:
        line = tariff.near[model, context - WHOLE, np.uint64(below)]
        even, even_length, odd, odd_length = line[0], line[1], line[2], line[3]
    else:
        even, even_length, odd, odd_length = _neighbours(below, context, model, tariff.lengths)
    return (size - even) ** 2 + price * even_length, (size - odd) ** 2 + price * odd_length


@borrowing
def _butterfly(first: Any, second: Any, even: Any, odd: Any) -> tuple[Any, Any, Any, Any]:
    """Two states' successors, by the first's parity: their least costs, and whether they come from the second."""
    return (
        min(first + even, second + odd),
        min(first + odd, second + even),
        np.int64(second + odd < first + even),
        np.int64(second + even < first + odd),
    )


@kernel
def _walk(
    x: Array, cell: float, model: int, shifts: Array | None, tariff: Tariff, indices: Array, contexts: Array
) -> None:
    """Fill in the best path. Model −1 prices no bits."""
    inverse, price, own = 1 / cell, _PRICE * (model >= 0), np.uint64(max(model, 0))
    c0, c1, c2, c3, c4, c5, c6, c7 = 0.0, np.inf, np.inf, np.inf, np.inf, np.inf, np.inf, np.inf
    for column in range(x.size):
        size = _in_cells(x[column], inverse)
        if shifts is not None:
            own = shifted(max(model, 0), shifts[column])
        whole = _costs(size, WHOLE, own, price, tariff)
        halves = _costs(size, HALVES, own, price, tariff)
        n0, n2, b0, b2 = _butterfly(c0, c4, *whole)
        n1, n3, b1, b3 = _butterfly(c2, c6, *whole)
        n7, n5, b7, b5 = _butterfly(c1, c5, *halves)
        n6, n4, b6, b4 = _butterfly(c3, c7, *halves)
        c0, c1, c2, c3, c4, c5, c6, c7 = n0, n1, n2, n3, n4, n5, n6, n7
        contexts[column] = b0 | b1 << 1 | b2 << 2 | b3 << 3 | b4 << 4 | b5 << 5 | b6 << 6 | b7 << 7
    state = np.argmin(np.array([c0, c1, c2, c3, c4, c5, c6, c7]))
    for back in range(x.size):
        at = np.uint64(x.size - 1 - back)
        way = np.uint64(state), np.uint64((contexts[at] >> state) & 1)
        state = _EARLIER[way]
        context = WHOLE + (state & 1)
        index = _below(_in_cells(x[at], inverse), context)
        index += (index & 1) ^ _PARITY[way]
        indices[at], contexts[at] = -index if x[at] < 0 else index, context


@borrowing
def _products(x: Array, cell: float, indices: Array, contexts: Array) -> tuple[float, float, float]:
    """⟨x, x⟩, ⟨x, points⟩ and ⟨points, points⟩, in cells."""
    inverse, energy, overlap, spent = 1 / cell, 0.0, 0.0, 0.0
    for column in range(x.size):
        size, point = _in_cells(x[column], inverse), point_of(abs(indices[column]), contexts[column])
        energy, overlap, spent = energy + size * size, overlap + size * point, spent + point * point
    return energy, overlap, spent


@kernel
def walk_at_cells(
    rows: Array, cells: Array, shifts: Array, tariff: Tariff, models: Array, indices: Array, contexts: Array
) -> None:
    """Fill in each row's path and model, fitting each to the other in turn."""
    for row in range(len(rows)):
        path, grids = indices[row], contexts[row]
        path[:], grids[:], models[row] = 0, WHOLE, -1
        for _ in range(3 if cells[row] > 0 else 0):
            model = models[row]
            _walk(rows[row], cells[row], model, shifts[row], tariff, path, grids)
            models[row] = best_model(path, grids, shifts[row], tariff.lengths)[0]
            if models[row] == model:
                break


@inline
def _sample(x: Array) -> Array:
    sample = np.empty(_SAMPLES, x.dtype)
    for slot in range(_SAMPLES):
        sample[slot] = x[np.uint64(random_below(1, slot, x.size))]
    return sample


@kernel
def _steer(
    x: Array,
    cell: float,
    model: int,
    rate: float,
    finest: float,
    precision: int,
    trials: int,
    tariff: Tariff,
    path: Array,
    grids: Array,
) -> tuple[Any, Any, Any]:
    """Walk until the path costs `rate`. Returns the last walk's cell and model, and the model that suits it."""
    tolerance = 0.004 + 0.3 / np.sqrt(x.size)
    pace, earlier = min(rate, 1.0), 0.0  # An octave of the cell is worth about a bit an entry; more at low rates.
    for trial in range(trials):
        _walk(x, cell, model, None, tariff, path, grids)
        suited, bits = best_model(path, grids, None, tariff.lengths)
        excess = bits / x.size - rate - tolerance / 2
        if trial:
            pace = 0.6 * pace if excess * earlier < 0 else min(1.4 * pace, 1 / min(rate, 1.0))
        closer, earlier = max(rounded(cell * 2.0 ** (pace * excess), precision, NEAREST), finest), excess
        # A change of model moves the rate by a jump, so near the goal only the cell is changed.
        refit = abs(excess) > _FAR or (trials == _MOST_TRIALS and trial < 2 and suited != model)
        if trial == trials - 1 or not (refit or (abs(excess) >= tolerance and closer != cell)):
            break
        cell, model = closer, suited if refit else model
    return cell, model, suited


@kernel
def walk_at_rate(
    rows: Array,
    norms: Array,
    rate: float,
    allowed: float,
    precision: int,
    tariff: Tariff,
    cells: Array,
    models: Array,
    indices: Array,
    contexts: Array,
) -> None:
    """Fill in paths of about `rate` bits an entry that leave at most the share `allowed` of each row's energy.

    `cells` and `models` come as first guesses. The cells leave as the least-squares ones for the paths.
    """
    for row in range(len(rows)):
        x, path, grids, cell, model = rows[row], indices[row], contexts[row], cells[row], models[row]
        if not 0 < cell < np.inf:
            path[:], grids[:] = 0, WHOLE
            continue
        finest, trials = rounded(FINEST * norms[row], precision, DOWN), _MOST_TRIALS
        if x.size > 2 * _SAMPLES:
            room = path[:_SAMPLES], grids[:_SAMPLES]
            cell, model, _ = _steer(_sample(x), cell, model, rate, finest, precision, trials, tariff, *room)
            trials = _WHOLE_TRIALS
        while True:
            cell, model, models[row] = _steer(x, cell, model, rate, finest, precision, trials, tariff, path, grids)
            energy, overlap, spent = _products(x, cell, path, grids)
            cells[row] = rounded(cell * (overlap / spent), precision, NEAREST) if overlap > 0 else cell
            gain = cells[row] / cell
            if energy - 2 * gain * overlap + gain * gain * spent <= allowed * energy or cell <= finest:
                break
            cell, trials = max(rounded(0.95 * cell, precision, DOWN), finest), 1
