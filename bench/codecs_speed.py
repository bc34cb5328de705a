"""Encoders and the code that they replace, which packs nothing."""

import time
import tracemalloc
from collections.abc import Callable
from typing import Any

import numpy as np

import fedsim
from fedsim.core.arrays import Array

HARD_INPUTS: dict[str, Callable[[int], Array]] = {
    "sorted": lambda size: np.linspace(0, 1, size),
    "reversed": lambda size: np.linspace(1, 0, size),
    "constant": lambda size: np.ones(size),
    "period 7": lambda size: np.arange(size) % 7 - 2.0,
    "period 1024": lambda size: np.sin(np.arange(size) % 1024),
    "mostly zero": lambda size: np.where(np.arange(size) % 997, 0, np.cos(np.arange(size))),
}
SPARSE_LOCO = "top_k(k=64, chunk=4096, values=blocks(bits=2, size=64))"
LEAN = [
    "float32",
    "float16",
    "bfloat16",
    "sign",
    "natural",
    "qsgd(levels=127)",
    "natural_dithering(levels=8)",
    "terngrad",
    "top_k(ratio=0.01)",
    "top_k(ratio=0.1, values=sign)",
    "top_k(ratio=0.5)",
    "top_k(ratio=0.9)",
    "rand_k(ratio=0.1, values=natural)",
    "rand_k(ratio=0.9)",
    "perm_k",
    "bernoulli(p=1.0)",
    "induced(biased=top_k(ratio=0.01), unbiased=rand_k(ratio=0.01))",
    "induced(biased=sign, unbiased=natural)",
    "low_rank(rank=2)",
    "blocks(bits=4)",
    SPARSE_LOCO,
    "per_layer(matrices=top_k(ratio=0.01))",
]


def seconds(*calls: Callable[[int], Any], budget: float = 0.15, turns: int = 5) -> list[float]:
    """The median time of each call, taking turns so that a change in the machine's pace meets all alike."""
    batches = []
    for call in calls:
        call(0)
        start = time.perf_counter()
        call(0)
        batches.append(max(1, round(budget / turns / (time.perf_counter() - start))))
    times = np.empty((turns, len(calls)))
    for turn, number in np.ndindex(times.shape):
        start = time.perf_counter()
        for repeat in range(batches[number]):
            calls[number](repeat)
        times[turn, number] = (time.perf_counter() - start) / batches[number]
    return list(np.median(times, axis=0))


def extra_memory(description: str, x: Array) -> float:
    """The most that encoding holds at once, besides the input and the message, as a multiple of the input."""
    codec = fedsim.compressor(description, workers=10)
    codec.encode(x)
    tracemalloc.start()
    message = codec.encode(x)
    peak = tracemalloc.get_traced_memory()[1] - len(message)
    tracemalloc.stop()
    return peak / x.nbytes


def numpy_top_k(x: Array, count: int) -> bytes:
    indices = np.argpartition(np.abs(x), x.size - count)[x.size - count :]
    return indices.astype(np.int32).tobytes() + x[indices].astype(np.float32).tobytes()


def torch_top_k(x: Array, count: int) -> bytes:
    import torch

    tensor = torch.from_numpy(x)
    indices = torch.topk(tensor.abs(), count, sorted=False).indices
    return indices.int().numpy().tobytes() + tensor[indices].float().numpy().tobytes()


def torch_chunks(x: Array, count: int, chunk: int) -> bytes:
    import torch

    chunks = torch.from_numpy(x).view(-1, chunk)
    indices = torch.topk(chunks.abs(), count, sorted=False).indices
    return indices.short().numpy().tobytes() + chunks.gather(1, indices).numpy().tobytes()


def numpy_blocks(x: Array, steps: int, size: int) -> bytes:
    """Each block over its largest magnitude, rounded to int8."""
    blocks = x.reshape(-1, size)
    scales = np.abs(blocks).max(axis=1, keepdims=True) / steps
    return scales.tobytes() + np.rint(blocks / scales).astype(np.int8).tobytes()


def numpy_rand_k(x: Array, count: int, rng: np.random.Generator) -> bytes:
    return x[rng.choice(x.size, count, replace=False)].astype(np.float32).tobytes()


def numpy_steps(x: Array, levels: int, norm: Any, rng: np.random.Generator) -> bytes:
    steps = np.floor(np.abs(x) * (levels / norm) + rng.random(x.size, x.dtype))
    return np.float32(norm).tobytes() + (np.sign(x) * steps).astype(np.int8).tobytes()


def numpy_halvings(x: Array, levels: int, norm: Any, rng: np.random.Generator) -> bytes:
    mantissas, exponents = np.frexp(np.abs(x) / norm)
    exponents += rng.random(x.size, x.dtype) < 2 * mantissas - 1
    return np.float32(norm).tobytes() + (np.sign(x) * np.maximum(exponents + levels - 1, 0)).astype(np.int8).tobytes()


NUMPY_QUANTISERS: dict[str, Callable[[Array, np.random.Generator], bytes]] = {
    "qsgd(levels=4)": lambda x, rng: numpy_steps(x, 4, np.linalg.norm(x), rng),
    "qsgd(levels=127)": lambda x, rng: numpy_steps(x, 127, np.linalg.norm(x), rng),
    "terngrad": lambda x, rng: numpy_steps(x, 1, np.abs(x).max(), rng),
    "natural_dithering(levels=8)": lambda x, rng: numpy_halvings(x, 8, np.linalg.norm(x), rng),
    "natural": lambda x, rng: numpy_halvings(x, 64, 1.0, rng),
}


def constriction_code(symbols: Array) -> Array:
    """Range coding alone, under a histogram that is not even sent."""
    import constriction

    model = constriction.stream.model.Categorical(np.bincount(symbols) / symbols.size, perfect=False)
    encoder = constriction.stream.queue.RangeEncoder()
    encoder.encode(symbols, model)
    return encoder.get_compressed()
