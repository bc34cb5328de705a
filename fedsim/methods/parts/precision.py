"""How fine the cells of a quasi-Newton method's messages are: as coarse as its next step can bear.

Noise is weighed in the norm of the Hessian's estimate B, in which the step's length is its decrement.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from fedsim.compressors.codec import Codec
from fedsim.compressors.operators.predictive import Predictive
from fedsim.core.arrays import Array
from fedsim.methods.parts.curvature import Step

_ERROR = 0.27
"""A trellis's root mean square error, in cells."""
_DOWNLINK_NOISE, _UPLINK_NOISE = 0.35, 0.11
"""What each direction may add to a step, as a share of it. The uplink's also disturbs the pairs, and the step after."""


def with_cell(codec: Codec, cell: float) -> Codec:
    """A compressor other than `predictive`, or one whose cell the study gave, is left as it is."""
    compressor = codec.forms[0].compressor
    if not (codec.uniform and isinstance(compressor, Predictive) and compressor.cell is None):
        return codec
    if 0 < cell < math.inf:
        return codec.using(str(replace(compressor, cell=cell)))
    # Nothing is known yet of what the step can bear.
    return codec.using(str(replace(compressor, coarsest=max(compressor.coarsest / 2, 0.01))))


def downlink_cell(step: Step) -> float:
    return _DOWNLINK_NOISE / _ERROR * step.decrement / math.sqrt(step.diagonal.sum())


def uplink_cell(step: Step, workers: int) -> float:
    """The mean of the workers' errors is √n times smaller than each."""
    return _UPLINK_NOISE / _ERROR * math.sqrt(workers) * step.decrement / math.sqrt((1 / step.least).sum())


@dataclass
class UplinkCell:
    """A multiple of the last move's size. Both sides keep it, and one flag a round steers the multiple."""

    multiple: float
    size: float = 0.0

    @property
    def cell(self) -> float:
        return self.multiple * self.size

    def follow(self, move: Array) -> None:
        self.size = math.sqrt(np.square(move, dtype=float).mean())

    def steer(self, finer: bool) -> None:
        if self.size:
            self.multiple *= 0.5 if finer else 1.25
