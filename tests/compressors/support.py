"""Every compressor and composition, and a link without MPI."""

from typing import NamedTuple

import numpy as np

from fedsim.compressors.codec import Codec, Role
from fedsim.core.randomness import Draws, Purpose
from fedsim.core.space import Space
from fedsim.wire.frames import Frames

DENSE = [
    "float64",
    "float32",
    "float16",
    "bfloat16",
    "sign",
    "sign(precision=0)",
    "natural",
    "qsgd(levels=1)",
    "qsgd(levels=5, precision=1)",
    "qsgd(levels=127)",
    "natural_dithering(levels=3)",
    "natural_dithering(levels=127)",
    "terngrad",
    "terngrad(precision=0)",
    "dithered(bits=1.5)",
    "trellis(bits=1.5)",
    "eden(bits=2)",
    "blocks(bits=2, size=8)",
    "bernoulli(p=0.3)",
    "low_rank(rank=1)",
]
EVERY = [
    *DENSE,
    *(
        f"{keeper}values={values})"
        for keeper in ("top_k(ratio=0.3, ", "rand_k(ratio=0.3, ", "perm_k(")
        for values in DENSE
    ),
    "top_k(ratio=0.8)",
    "top_k(ratio=0.8, values=sign)",
    "dithered(bits=0.25)",
    "dithered(bits=8)",
    "trellis(bits=0.5)",
    "trellis(bits=8)",
    "eden(bits=1)",
    "induced(biased=trellis(bits=1), unbiased=dithered(bits=1))",
    "blocks(bits=1, size=5)",
    "blocks(bits=8)",
    "top_k(k=2, chunk=7)",
    "top_k(k=3, chunk=4, values=natural)",
    "top_k(ratio=0.02, chunk=256, values=blocks(bits=2, size=5))",
    "top_k(ratio=0.15, chunk=1025, values=sign)",
    "per_layer(matrices=top_k(ratio=0.3))",
    "power_sgd(rank=1)",
    "power_sgd(rank=3)",
    "ternary",
    "ternary(ratio=0.3, precision=1)",
    "induced(biased=ternary(ratio=0.2), unbiased=rand_k(ratio=0.3))",
    "top_k(ratio=1.0)",
    "rand_k(ratio=1.0)",
    "rand_k(ratio=0.3, shared=true)",
    "rand_k(ratio=0.3, shared=true, values=natural)",
    "bernoulli(p=0.6, values=top_k(ratio=0.3, values=sign))",
    "bernoulli(p=0.6, values=terngrad)",
    "induced(biased=top_k(ratio=0.3), unbiased=rand_k(ratio=0.3))",
    "induced(biased=top_k(ratio=0.3, values=sign), unbiased=qsgd(levels=2))",
    "induced(biased=sign, unbiased=rand_k(ratio=0.5, shared=true))",
    "induced(biased=bernoulli(p=0.5), unbiased=natural)",
    "induced(biased=low_rank(rank=1), unbiased=perm_k)",
    "top_k(ratio=0.5, values=induced(biased=sign, unbiased=terngrad))",
]
REMEMBERING = ["predictive", "predictive(coarsest=1.5)", "predictive(coarsest=0.01)"]
SCALED_INSIDE = [
    "induced(biased=rand_k(ratio=0.3), unbiased=rand_k(ratio=0.3))",
    "induced(biased=top_k(ratio=0.3, values=terngrad), unbiased=natural)",
    "rand_k(ratio=0.5, values=bernoulli(p=0.5, values=qsgd(levels=1)))",
]
SHAPES = ((6, 5), (6,), (2, 3, 2), (1, 4), (), (3, 3), (3,), (2, 2), (4, 3), (5,))
LAYERED = [
    "per_layer(matrices=top_k(ratio=0.3, chunk=8, values=blocks(bits=2)))",
    "per_layer(matrices=rand_k(ratio=0.5), others=dithered(bits=2))",
    "per_layer(matrices=trellis(bits=2), others=top_k(k=1))",
    "per_layer(matrices=float64)",
    "per_layer(matrices=power_sgd(rank=1), others=sign)",
]


class Trip(NamedTuple):
    buffer: np.ndarray
    sent: np.ndarray
    received: np.ndarray
    total: np.ndarray


def fitted(description, size, workers=1, role=Role.ANY, dtype="float64", shapes=()):
    return Codec(description, Space(size, dtype, workers, shapes), role).forms[0]


def round_trip(form, rows, seed=0, workers=None):
    workers = np.arange(len(rows)) if workers is None else np.asarray(workers)
    draws, size = Draws(seed, Purpose.UPLINK, 0, 1, workers), form.space.size
    with np.errstate(all="ignore"):
        buffer, sent = form.encode(rows, draws)
        received = form.decode(Frames(buffer.copy(), len(rows)).reader(), draws)
        assert sent.index_bits == received.index_bits
        received.add_to(total := np.zeros(size, form.space.dtype))
        return Trip(buffer, sent.dense(size), received.dense(size), total)


def awkward_vectors(size):
    rng = np.random.default_rng(size)
    normal = rng.normal(size=size)
    return {
        "normal": normal,
        "heavy": rng.standard_cauchy(size),
        "positive": rng.lognormal(size=size),
        "zeros": np.zeros(size),
        "negative zeros": -np.zeros(size),
        "ties": rng.choice([-1.5, 1.5], size),
        "constant": np.full(size, -0.3),
        "one entry": np.eye(1, size, size - 1)[0] * 1.4,
        "beyond float16": normal * 1e9,
        "below float16": normal * 1e-12,
        "huge": normal * 1e30,
        "many scales": normal * 10.0 ** rng.integers(-30, 30, size),
        "float32's subnormals": rng.integers(-(2**22), 2**22, size) * 2.0**-149,
        "float64's subnormals": normal * 1e-310,
    }
