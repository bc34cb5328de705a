"""The path through the trellis with the least error + λ·bits, and the cell at which it has a given length."""

from typing import Any

import numpy as np

from fedsim.compressors.kernels.rates import FINEST
from fedsim.core.arrays import Array
from fedsim.core.jit import borrowing, inline, kernel
from fedsim.core.randomness import random_below
from fedsim.wire.cell_models import HALVES, LARGEST_INDEX, NEXT_STATE, PER_BIT, WHOLE, best_model, shifted, symbol_of
from fedsim.wire.scales import DOWN, NEAREST, rounded

_PRICE = 0.095 / PER_BIT
"""λ, in squared cells: the slope of the error against the rate."""
_FAR = 0.2
_SAMPLES = 4096
_MOST_TRIALS, _WHOLE_TRIALS = 10, 3


@borrowing
def point_of(index: Any, context: Any) -> Any:
    """Where an index lies, in cells."""
    return index - 0.5 * np.sign(index) * (context == HALVES)


@borrowing
def _in_cells(entry: Any, inverse: float) -> Any:
    size = abs(entry) * inverse
    return size if size < LARGEST_INDEX - 2 else LARGEST_INDEX - 2.0  # NaN too


@borrowing
def _below(size: Any, context: Any) -> Any:
    """The last index whose point is not past `size`."""
    return np.int64(size + 0.5 * (context == HALVES))


@borrowing
def _price(index: Any, context: int, model: Any, price: float, lengths: Array) -> Any:
    return price * lengths[context, np.uint64(symbol_of(index)[0]), model]


@borrowing
def _costs(size: Any, context: int, model: Any, price: float, lengths: Array, known: Array) -> tuple[Any, Any]:
    """Of the two points around `size` on one grid, what the even and the odd one cost."""
    below, half = _below(size, context), 0.5 * (context == HALVES)
    if below < known.shape[1]:
        line = known[context - WHOLE, np.uint64(below)]
        return (size - line[0]) ** 2 + line[1], (size - line[2]) ** 2 + line[3]
    even, odd = (below + 1) & ~1, below | 1
    return (
        (size - max(even - half, 0.0)) ** 2 + _price(even, context, model, price, lengths),
        (size - (odd - half)) ** 2 + _price(odd, context, model, price, lengths),
    )


@inline
def _known_points(count: int, model: Any, price: float, lengths: Array) -> Array:
    """By grid and `_below`: the even neighbour's point and price, then the odd one's."""
    known = np.empty((2, count, 4))
    for grid, below in np.ndindex(2, count):
        for slot, index in ((0, (below + 1) & ~1), (2, below | 1)):
            known[grid, below, slot] = point_of(index, WHOLE + grid)
            known[grid, below, slot + 1] = _price(index, WHOLE + grid, model, price, lengths)
    return known


@borrowing
def _butterfly(first: Any, second: Any, even: Any, odd: Any) -> tuple[Any, Any, Any, Any]:
    """Two states' successors, by the first's parity: their least costs, and whether they come from the second."""
    return (
        min(first + even, second + odd),
        min(first + odd, second + even),
        np.int64(second + odd < first + even),
        np.int64(second + even < first + odd),
    )


_EARLIER = np.array([np.nonzero(np.equal(NEXT_STATE, state))[0] for state in range(8)])


@kernel
def _walk(
    x: Array, cell: float, model: int, shifts: Array | None, lengths: Array, indices: Array, contexts: Array
) -> tuple[float, float, float]:
    """Fill in the best path. Returns ⟨x, x⟩, ⟨x, points⟩ and ⟨points, points⟩, in cells. Model −1 prices no bits."""
    inverse, price, own = 1 / cell, _PRICE * (model >= 0), np.uint64(max(model, 0))
    known = _known_points(16 if shifts is None else 0, own, price, lengths)
    c0, c1, c2, c3, c4, c5, c6, c7 = 0.0, np.inf, np.inf, np.inf, np.inf, np.inf, np.inf, np.inf
    for column in range(x.size):
        size = _in_cells(x[column], inverse)
        if shifts is not None:
            own = shifted(max(model, 0), shifts[column])
        whole = _costs(size, WHOLE, own, price, lengths, known)
        halves = _costs(size, HALVES, own, price, lengths, known)
        n0, n2, b0, b2 = _butterfly(c0, c4, *whole)
        n1, n3, b1, b3 = _butterfly(c2, c6, *whole)
        n7, n5, b7, b5 = _butterfly(c1, c5, *halves)
        n6, n4, b6, b4 = _butterfly(c3, c7, *halves)
        c0, c1, c2, c3, c4, c5, c6, c7 = n0, n1, n2, n3, n4, n5, n6, n7
        contexts[column] = b0 | b1 << 1 | b2 << 2 | b3 << 3 | b4 << 4 | b5 << 5 | b6 << 6 | b7 << 7
    state = np.argmin(np.array([c0, c1, c2, c3, c4, c5, c6, c7]))
    energy = overlap = spent = 0.0
    for back in range(x.size):
        at = np.uint64(x.size - 1 - back)
        earlier = _EARLIER[np.uint64(state), np.uint64((contexts[at] >> state) & 1)]
        context, size = WHOLE + (earlier & 1), _in_cells(x[at], inverse)
        index = _below(size, context)
        index += (index & 1) ^ (NEXT_STATE[np.uint64(earlier), 1] == state)
        point = point_of(index, context)
        energy, overlap, spent = energy + size * size, overlap + size * point, spent + point * point
        indices[at], contexts[at], state = -index if x[at] < 0 else index, context, earlier
    return energy, overlap, spent


@kernel
def walk_at_cells(
    rows: Array, cells: Array, shifts: Array | None, lengths: Array, models: Array, indices: Array, contexts: Array
) -> None:
    """Fill in each row's path and model, fitting each to the other in turn."""
    for row in range(len(rows)):
        indices[row], contexts[row], models[row] = 0, WHOLE, -1
        for _ in range(3 if cells[row] > 0 else 0):
            if shifts is None:
                _walk(rows[row], cells[row], models[row], None, lengths, indices[row], contexts[row])
                models[row] = best_model(indices[row], contexts[row], None, lengths)[0]
            else:
                _walk(rows[row], cells[row], models[row], shifts[row], lengths, indices[row], contexts[row])
                models[row] = best_model(indices[row], contexts[row], shifts[row], lengths)[0]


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
    lengths: Array,
    path: Array,
    grids: Array,
) -> tuple[Any, Any, Any, Any]:
    """Walk until the path costs `rate`. Returns the last walk's cell, model and sums, and the model that suits it."""
    tolerance = 0.004 + 0.3 / np.sqrt(x.size)
    pace, earlier = min(rate, 1.0), 0.0  # An octave of the cell is worth about a bit an entry; more at low rates.
    for trial in range(trials):
        sums = _walk(x, cell, model, None, lengths, path, grids)
        suited, bits = best_model(path, grids, None, lengths)
        excess = bits / x.size - rate - tolerance / 2
        if trial:
            pace = 0.6 * pace if excess * earlier < 0 else min(1.4 * pace, 1 / min(rate, 1.0))
        closer, earlier = max(rounded(cell * 2.0 ** (pace * excess), precision, NEAREST), finest), excess
        # A change of model moves the rate by a jump, so near the goal only the cell is changed.
        refit = abs(excess) > _FAR or (trials == _MOST_TRIALS and trial < 2 and suited != model)
        if trial == trials - 1 or not (refit or (abs(excess) >= tolerance and closer != cell)):
            break
        cell, model = closer, suited if refit else model
    return cell, model, sums, suited


@kernel
def walk_at_rate(
    rows: Array,
    norms: Array,
    rate: float,
    allowed: float,
    precision: int,
    lengths: Array,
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
            cell, model, _, _ = _steer(_sample(x), cell, model, rate, finest, precision, trials, lengths, *room)
            trials = _WHOLE_TRIALS
        while True:
            cell, model, sums, suited = _steer(x, cell, model, rate, finest, precision, trials, lengths, path, grids)
            models[row], (energy, overlap, spent) = suited, sums
            cells[row] = rounded(cell * (overlap / spent), precision, NEAREST) if overlap > 0 else cell
            gain = cells[row] / cell
            if energy - 2 * gain * overlap + gain * gain * spent <= allowed * energy or cell <= finest:
                break
            cell, trials = max(rounded(0.95 * cell, precision, DOWN), finest), 1
