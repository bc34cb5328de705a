"""Counter-based randomness: a draw depends on (seed, purpose, round, draw, worker), never on a rank."""

from enum import IntEnum
from typing import Any

import numpy as np

from fedsim.core.arrays import Array
from fedsim.core.jit import inline, kernel

_GOLDEN = np.uint64(0x9E3779B97F4A7C15)
_PATHS = 2**61 - 1
SHARED = -1
"""The worker number under which the server, and draws common to all workers, are keyed."""


class Purpose(IntEnum):
    UPLINK = 1
    DOWNLINK = 2
    COIN = 3
    SAMPLE = 4
    EVALUATION = 5
    START = 6


@inline
def random_bits(key: Any, counter: Any) -> Any:
    """Output number `counter` of SplitMix64 seeded with `key`."""
    z = np.uint64(key) + np.uint64(counter + 1) * _GOLDEN
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return z ^ (z >> np.uint64(31))


@inline
def random_unit(key: Any, counter: Any) -> Any:
    """Uniform on [0, 1)."""
    return np.int64(random_bits(key, counter) >> np.uint64(11)) * 2.0**-53


@inline
def random_below(key: Any, counter: Any, bound: Any) -> Any:
    """Uniform on 0 … bound − 1."""
    return np.int64(random_unit(key, counter) * bound)


@inline
def worker_key(address: tuple[int, ...], worker: int) -> Any:
    """The key of a worker's stream at `Draws.address`."""
    seed, purpose, round, draw, part = address
    stream = random_bits(random_bits(random_bits(random_bits(seed, purpose), round), draw), part)
    return random_bits(stream, worker + 1)


@kernel
def _keys(address: tuple[int, ...], workers: Array) -> Array:
    keys = np.empty(workers.size, np.uint64)
    for row in range(workers.size):
        keys[row] = worker_key(address, workers[row])
    return keys


@kernel
def _uniform(keys: Array, count: int) -> Array:
    values = np.empty((keys.size, count))
    for row in range(keys.size):
        for column in range(count):
            values[row, column] = random_unit(keys[row], column)
    return values


class Draws:
    """One independent random stream for each of `workers`."""

    __slots__ = ("draw", "part", "purpose", "round", "seed", "workers")

    def __init__(self, seed: int, purpose: int, round: int, draw: int, workers: Array, part: int = 0) -> None:
        self.seed = seed
        self.purpose = int(purpose)
        self.round = round
        self.draw = draw
        self.workers = workers
        self.part = part

    @property
    def address(self) -> tuple[int, ...]:
        """For `worker_key`, in a kernel that saves the call to `keys`."""
        return self.seed, self.purpose, self.round, self.draw, self.part

    def keys(self) -> Array:
        """A 64-bit key a worker, for `random_bits` and its kin in a kernel."""
        return _keys(self.address, self.workers)

    def uniform(self, count: int) -> Array:
        """`count` numbers in [0, 1) a worker, one row each."""
        return _uniform(self.keys(), count)

    def generators(self) -> list[np.random.Generator]:
        """A NumPy generator a worker. Each costs about 17 µs: use them for large draws only."""
        return [np.random.default_rng(key) for key in self.keys()]

    def of(self, workers: Array) -> "Draws":
        """The same draw's streams for other workers."""
        return Draws(self.seed, self.purpose, self.round, self.draw, workers, self.part)

    def shared(self) -> "Draws":
        """As many streams, all the same."""
        return self.of(np.full(self.workers.size, SHARED))

    def child(self, number: int) -> "Draws":
        """Independent streams for part `number` of whatever these are for."""
        # The first seven parts are octal digits of the path. Later ones are hashed into it.
        path = 8 * self.part + number + 1 if number < 7 else (self.part + 1 << 32 | number) * int(_GOLDEN)
        return Draws(self.seed, self.purpose, self.round, self.draw, self.workers, path % _PATHS)
