"""The codecs on their own, without MPI."""

from typing import Any

import numpy as np

from fedsim.compressors.base import Compressor
from fedsim.compressors.codec import Form, Role
from fedsim.core.arrays import Array
from fedsim.core.randomness import Draws, Purpose
from fedsim.core.space import Space

_FIRST_WORKER = np.zeros(1, np.int64)


class Standalone:
    """A compressor, in its unbiased form where it has one. Both ends need the same `seed`."""

    def __init__(self, compressor: Compressor) -> None:
        self.compressor = compressor

    def encode(self, x: Any, seed: int = 0) -> bytes:
        """One whole message."""
        rows = np.asarray(x).reshape(1, -1)
        form = Form(self.compressor, Space(rows.size, "float32" if rows.dtype == np.float32 else "float64"), Role.ANY)
        return form.encode(rows, Draws(seed, Purpose.UPLINK, 0, 0, _FIRST_WORKER))[0].tobytes()

    def decode(self, payload: bytes, size: int, seed: int = 0) -> Array:
        form = Form(self.compressor, Space(size), Role.ANY)
        return form.decode_one(np.frombuffer(payload, np.uint8), Draws(seed, Purpose.UPLINK, 0, 0, _FIRST_WORKER))


def compressor(description: str) -> Standalone:
    """The codec that a study would name as `description`, such as "top_k(k=30)"."""
    return Standalone(Compressor.create(description))
