"""The norms that scale a message. They neither overflow nor underflow on the way, and keep NaN."""

from typing import Annotated, TypeAlias

import msgspec
import numpy as np

from fedsim.core.arrays import Array
from fedsim.core.jit import kernel
from fedsim.wire.bits import bits_float, magnitude_bits
from fedsim.wire.scales import FULL_PRECISION

Precision: TypeAlias = Annotated[int, msgspec.Meta(ge=0, le=FULL_PRECISION)]
"""The mantissa bits with which a norm is sent."""

LARGEST, MEAN_MAGNITUDE, EUCLIDEAN = range(3)
_LANES = 64


@kernel
def _fill(rows: Array, kind: int, norms: Array) -> None:
    size = rows.shape[1]
    sums = np.empty(min(size, _LANES))
    for row in range(norms.size):
        top = 0
        for column in range(size):
            top = max(top, magnitude_bits(rows[row, column]))
        norms[row] = bits_float(top)
        if kind == LARGEST or not 0 < norms[row] < np.inf:
            continue
        unit = bits_float(max(top >> 52, 1) << 52)
        inverse, total = 1 / unit, 0.0
        for lane in range(sums.size):
            sums[lane] = 0
        for start in range(0, size, _LANES):  # a fixed order of additions that still vectorises
            for lane in range(min(_LANES, size - start)):
                magnitude = abs(rows[row, np.uint64(start + lane)]) * inverse
                sums[lane] += magnitude * magnitude if kind == EUCLIDEAN else magnitude
        for lane in range(sums.size):
            total += sums[lane]
        norms[row] = unit * (np.sqrt(total) if kind == EUCLIDEAN else total / size)


def share_kept(precision: int) -> float:
    """Missing the least-squares scale by the factor 1 + ε multiplies δ by 1 − ε²."""
    return 1.0 if precision == FULL_PRECISION else 1 - (2.0 ** (precision + 1) + 1) ** -2


def row_norms(rows: Array, kind: int) -> Array:
    norms = np.empty(len(rows))
    _fill(rows, kind, norms)
    return norms
