"""A linear model's losses and gradients for a whole cohort, in one compiled call.

Worker i holds rows `bounds[i]` up to `bounds[i + 1]`. Its arithmetic depends on nothing but those rows, so it rounds
alike in any cohort. `points` has one model for all workers, or one each: a vector or, for softmax, a matrix.
A sweep leaves the predictions in `z`, and fills `values` and `gradients` unless they are empty.
"""

import math
from typing import Any

import numpy as np

from fedsim.core.arrays import Array
from fedsim.core.jit import inline, kernel

LOGISTIC, SQUARED, ABSOLUTE, HINGE, SOFTMAX = range(5)
_CACHED_ENTRIES = 1 << 16
"""Dense rows are taken in blocks of this size, so that the second product finds them in the core's cache."""

# The C library's exp and log1p take one number at a time, and would cost as much as the products with a sparse row.
# These series are as accurate, to a few units in the last place, and the compiler vectorises them.
_EXP_SERIES = tuple(1 / math.factorial(power) for power in range(13, -1, -1))
_ATANH_SERIES = tuple(1 / power for power in range(35, 0, -2))
_LOG_2_HIGH = round(math.log(2) * 2**32) / 2**32
_LOG_2_LOW = -4.2009150726810846e-11
_ROUNDER = 1.5 * 2**52


@inline
def _polynomial(coefficients: tuple[float, ...], t: float) -> float:
    """Highest power first, and an even number of them. Odd and even powers make two chains that run side by side."""
    odd = even = 0.0
    for pair in range(len(coefficients) // 2):
        odd = odd * (t * t) + coefficients[2 * pair]
        even = even * (t * t) + coefficients[2 * pair + 1]
    return odd * t + even


@inline
def _exp(t: float) -> Any:
    t = -700.0 if t < -700 else 700.0 if t > 700 else t
    # Adding the rounder leaves the nearest whole number of doublings in the low bits.
    shifted = np.float64(t * (1 / math.log(2)) + _ROUNDER)
    doublings = shifted - _ROUNDER
    rest = t - doublings * _LOG_2_HIGH - doublings * _LOG_2_LOW
    return _polynomial(_EXP_SERIES, rest) * np.int64((shifted.view(np.int64) + 1023) << 52).view(np.float64)


@inline
def _log1p(t: float) -> float:
    """For t between 0 and 1."""
    s = t / (2 + t)
    return 2 * s * _polynomial(_ATANH_SERIES, s * s)


@inline
def _softmax(z: Array, y: Array, losses: Array, slopes: Array) -> None:
    for row in range(y.size):
        top = z[row, 0]
        for output in range(z.shape[1]):
            top = max(top, z[row, output])
        for output in range(z.shape[1]):
            slopes[row, output] = z[row, output] - top
        if losses.size:
            losses[row] = -slopes[row, y[row]]
    powers = slopes.reshape(-1)
    for entry in range(powers.size):
        powers[entry] = _exp(powers[entry])
    for row in range(y.size):
        total = 0.0
        for output in range(z.shape[1]):
            total += slopes[row, output]
        for output in range(z.shape[1]):
            slopes[row, output] *= 1 / total
        slopes[row, y[row]] -= 1
        if losses.size:
            losses[row] += math.log(total)


@kernel
def apply_loss(loss: int, z: Array, y: Array, losses: Array, slopes: Array) -> None:
    """Each row's slope in z and, unless `losses` is empty, its loss."""
    if z.ndim == 2:
        _softmax(z, y, losses, slopes)
    elif loss == LOGISTIC:
        for row in range(y.size):
            slopes[row] = y[row] / (-1 - _exp(y[row] * z[row]))
        for row in range(losses.size):
            margin = y[row] * z[row]
            losses[row] = _log1p(_exp(-abs(margin))) - (margin if margin < 0 else 0.0)
    else:
        for row in range(y.size):
            miss = z[row] - y[row]
            kinked = np.sign(miss) if loss == ABSOLUTE else -y[row] if y[row] * z[row] < 1 else 0.0
            slopes[row] = miss if loss == SQUARED else kinked
        for row in range(losses.size):
            losses[row] = slopes[row] * (z[row] - y[row]) * (0.5 if loss == SQUARED else 1.0)


# Inlined, these two slow the sweep's own loops by a tenth.
@kernel
def _fill_values(bounds: Array, weights: Array, losses: Array, penalty: Array, points: Array, values: Array) -> None:
    """Each worker's weighted losses, plus (l2/2)‖x‖² + nonconvex · Σ x²/(1 + x²) + offset."""
    l2, nonconvex, offset, of_point = penalty[0], penalty[1], penalty[2], 0.0
    for worker in range(values.size):
        if worker < points.shape[0]:
            of_point = 0.0
            for t in points[worker]:
                of_point += t * t * (l2 / 2 + nonconvex / (1 + t * t) if nonconvex else l2 / 2)
        of_rows = 0.0
        for row in range(bounds[worker], bounds[worker + 1]):
            of_rows += weights[row] * losses[row]
        values[worker] = of_point + offset + of_rows


@kernel
def _start_gradient(penalty: Array, x: Array, gradient: Array) -> None:
    """With the penalty's. Just before the rows' are added, so that they find it in the core's cache."""
    l2, nonconvex = penalty[0], penalty[1]
    if nonconvex:
        for entry in range(x.size):
            gradient[entry] = (l2 + 2 * nonconvex / (1 + x[entry] * x[entry]) ** 2) * x[entry]
    else:
        for entry in range(x.size):
            gradient[entry] = l2 * x[entry]


@kernel
def sparse_sweep(
    bounds: Array,
    spans: Array,
    columns: Array,
    entries: Array | None,
    y: Array,
    weights: Array,
    z: Array,
    loss: int,
    penalty: Array,
    points: Array,
    values: Array,
    gradients: Array,
) -> None:
    """Row r has the entries from `spans[r, 0]` up to `spans[r, 1]`. Without `entries`, they are all 1."""
    for worker in range(bounds.size - 1):
        x = points[min(worker, points.shape[0] - 1)]
        for row in range(bounds[worker], bounds[worker + 1]):
            if z.ndim == 1:
                total = 0.0
                for at in range(spans[row, 0], spans[row, 1]):
                    total += x[columns[at]] if entries is None else entries[at] * x[columns[at]]
                z[row] = total
            else:
                outputs = np.uint64(z.shape[1])
                z[row] = 0
                for at in range(spans[row, 0], spans[row, 1]):
                    first, entry = columns[at] * outputs, 1.0 if entries is None else entries[at]
                    for output in range(outputs):
                        z[row, output] += entry * x[first + output]
    losses, slopes = np.empty(y.size if values.size else 0), np.empty_like(z)
    apply_loss(loss, z, y, losses, slopes)
    _fill_values(bounds, weights, losses, penalty, points, values)
    for worker in range(gradients.shape[0]):
        gradient = gradients[worker]
        _start_gradient(penalty, points[min(worker, points.shape[0] - 1)], gradient)
        for row in range(bounds[worker], bounds[worker + 1]):
            if z.ndim == 1:
                slope = weights[row] * slopes[row]
                for at in range(spans[row, 0], spans[row, 1]):
                    gradient[columns[at]] += slope if entries is None else slope * entries[at]
            else:
                outputs = np.uint64(z.shape[1])
                for at in range(spans[row, 0], spans[row, 1]):
                    first, entry = columns[at] * outputs, weights[row] * (1.0 if entries is None else entries[at])
                    for output in range(outputs):
                        gradient[first + output] += entry * slopes[row, output]


@kernel
def dense_sweep(
    bounds: Array,
    starts: Array,
    rows: Array,
    y: Array,
    weights: Array,
    z: Array,
    loss: int,
    penalty: Array,
    points: Array,
    values: Array,
    gradients: Array,
) -> None:
    """A worker's rows begin at `starts[worker]`, and its part of the other arrays at `bounds[worker]`."""
    width = rows.shape[1]
    # A matrix product does enough with each entry that memory is no limit, and it gains from long blocks.
    block = 4 * max(_CACHED_ENTRIES // (4 * width), 1 if z.ndim == 1 else 64)
    losses, slopes, part = np.empty(y.size if values.size else 0), np.empty_like(z), np.empty(points.shape[1])
    for worker in range(bounds.size - 1):
        x, end = points[min(worker, points.shape[0] - 1)], np.int64(bounds[worker + 1])
        shift = starts[worker] - np.int64(bounds[worker])
        if gradients.size:
            _start_gradient(penalty, x, gradients[worker])
        for start in range(np.int64(bounds[worker]), end, block):
            stop = min(start + block, end)
            some, own = rows[start + shift : stop + shift], slopes[start:stop]
            if z.ndim == 1:
                np.dot(some, x, z[start:stop])
            else:
                np.dot(some, x.reshape(width, -1), z[start:stop])
            apply_loss(loss, z[start:stop], y[start:stop], losses[start:stop], own)
            if not gradients.size:
                continue
            if z.ndim == 1:
                for row in range(own.size):
                    own[row] *= weights[start + row]
                np.dot(own, some, part)
            else:
                for row in range(own.shape[0]):
                    for output in range(own.shape[1]):
                        own[row, output] *= weights[start + row]
                np.dot(some.T, own, part.reshape(width, -1))
            for entry in range(part.size):
                gradients[worker, entry] += part[entry]
    _fill_values(bounds, weights, losses, penalty, points, values)


@kernel
def sparse_gram(spans: Array, columns: Array, entries: Array | None, weights: Array, gram: Array) -> None:
    """Set `gram` to Aᵀ diag(weights) A."""
    gram[:] = 0
    for row in range(weights.size):
        for left in range(spans[row, 0], spans[row, 1]):
            line = gram[columns[left]]
            for right in range(spans[row, 0], spans[row, 1]):
                line[columns[right]] += weights[row] * (1.0 if entries is None else entries[left] * entries[right])


def normal_product(rows: Array, weights: Array, v: Array) -> Array:
    """Aᵀ diag(weights) A v, in one pass over a dense A."""
    count, product = weights.size, np.empty((1, v.size))
    bounds, y, z, point = np.array([0, count], np.uint64), np.zeros(count), np.empty(count), v.reshape(1, -1).copy()
    dense_sweep(bounds, np.zeros(1, np.int64), rows, y, weights, z, SQUARED, np.zeros(3), point, np.empty(0), product)
    return product[0]  # type: ignore[no-any-return]
