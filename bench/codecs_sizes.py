"""Whole messages, frame included, beside the most that their content justifies. The tests use the same limits."""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

import fedsim
from fedsim.core.arrays import Array

INPUTS: dict[str, Callable[[np.random.Generator, int], Array]] = {
    "Gaussian": lambda rng, size: rng.normal(size=size),
    "Gaussian, mean 2": lambda rng, size: rng.normal(2, size=size),
    "Gaussian, sorted": lambda rng, size: np.sort(rng.normal(size=size)),
    "Laplace": lambda rng, size: rng.laplace(size=size),
    "Student 3": lambda rng, size: rng.standard_t(3, size),
    "Cauchy": lambda rng, size: rng.standard_cauchy(size),
    "log-normal": lambda rng, size: rng.lognormal(sigma=2, size=size),
}
FIXED_WIDTH_BITS = {
    "natural": 9,
    "terngrad": 2,
    "qsgd(levels=1)": 2,
    "qsgd(levels=4)": 4,
    "qsgd(levels=15)": 5,
    "qsgd(levels=127)": 8,
    "natural_dithering(levels=3)": 3,
    "natural_dithering(levels=8)": 5,
    "natural_dithering(levels=127)": 8,
}


class Size(NamedTuple):
    compressor: str
    sent: int
    content: float
    """Bytes of information: the values, log₂ C(d, k) for positions, or the empirical entropy."""
    limit: float


def position_bytes(size: int, count: int) -> float:
    return (math.lgamma(size + 1) - math.lgamma(count + 1) - math.lgamma(size - count + 1)) / math.log(256)


def entropy_bytes(vector: Array) -> float:
    counts = np.unique(vector, return_counts=True)[1]
    return float(counts @ np.log2(vector.size / counts)) / 8


def _sent(description: str, x: Array, workers: int = 1) -> int:
    return len(fedsim.compressor(description, workers=workers).encode(x))


def dense_sizes(x: Array) -> Iterator[Size]:
    yield Size("float32", _sent("float32", x), 4 * x.size, 4 * x.size + 5)
    yield Size("sign", _sent("sign", x), x.size / 8, x.size / 8 + 10)
    share = math.ceil(x.size / 10)
    yield Size("perm_k", _sent("perm_k", x, workers=10), 4 * share, 4 * share + 5)


def sparse_sizes(x: Array, count: int, random_places: bool = True) -> Iterator[Size]:
    positions = position_bytes(x.size, count)
    allowed = (1.05 if random_places else 1.15) * positions
    for description, content, limit in [
        (f"rand_k(k={count})", 4 * count, 4 * count + 5),
        (f"top_k(k={count})", 4 * count + positions, 4 * count + allowed + 7),
        (f"top_k(k={count}, values=sign)", count / 8 + positions, count / 8 + allowed + 10),
    ]:
        yield Size(description, _sent(description, x), content, limit)


def quantiser_sizes(x: Array, seed: int = 0) -> Iterator[Size]:
    for description, width in FIXED_WIDTH_BITS.items():
        codec = fedsim.compressor(description)
        message = codec.encode(x, seed)
        entropy = entropy_bytes(codec.decode(message, x.size, seed))
        limit = min((1.05 if x.size >= 10_000 else 1.15) * entropy + 20, x.size * width / 8 + 10)
        yield Size(description, len(message), entropy, limit)
