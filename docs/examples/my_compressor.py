from dataclasses import dataclass

import numpy as np

import fedsim


@dataclass(frozen=True)
class BestBlock(fedsim.VectorCompressor):
    """Sends the block of `width` consecutive entries with the largest norm: one index for many values."""

    width: fedsim.Count = 4

    def encode(self, x, rng):
        starts = np.arange(0, x.size, self.width)
        start = starts[np.add.reduceat(x**2, starts).argmax()]
        return np.uint32(start).tobytes() + x[start : start + self.width].astype(np.float32).tobytes()

    def decode(self, payload, size, rng):
        start = np.frombuffer(payload, np.uint32, count=1)[0]
        x = np.zeros(size)
        x[start : start + self.width] = np.frombuffer(payload, np.float32, offset=4)
        return x

    def delta(self, space):
        return 1 / np.ceil(space.size / self.width)  # the best block holds at least its share of ‖x‖²
