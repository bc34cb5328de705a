"""Whether a compressor's decoded bytes keep its promises."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from fedsim.compressors.base import Compressor
from fedsim.compressors.channels import Channels
from fedsim.compressors.form import Form, Role
from fedsim.core.arrays import Array
from fedsim.core.errors import InputError
from fedsim.core.randomness import Draws, Purpose
from fedsim.core.space import Space

_DRAWS = 400
_SIGMAS = 6
_ROUNDING = 1e-6
"""The relative error that float32 on the wire may add."""
_WORKER = np.zeros(1, np.int64)


def _vectors(size: int) -> dict[str, Array]:
    rng = np.random.default_rng(size)
    normal = rng.normal(size=size)
    return {
        "a Gaussian vector": normal,
        "a small vector": normal * 1e-3,
        "a heavy-tailed vector": rng.standard_t(2, size),
        "a sparse vector": normal * (rng.random(size) < 0.2),
        "a constant vector": np.full(size, -1.37),
        "a vector with one entry": np.eye(1, size, size - 1)[0] * 0.7,
        "zero": np.zeros(size),
    }


def _draws(seed: int) -> Draws:
    return Draws(seed, Purpose.UPLINK, 0, 0, _WORKER)


def _faults(form: Form, x: Array) -> Iterator[str]:
    given = x[None].copy()
    sent = [Channels().encode(form, given, _draws(seed)) for seed in range(_DRAWS)]
    decoded = np.array([Channels().decode_one(form, message, _draws(seed)) for seed, (message, _) in enumerate(sent)])
    if not np.array_equal(given[0], x):
        yield "it changes its input"
    if not np.isfinite(decoded).all():
        yield "it decodes to numbers that are not finite"
        return
    again = (Channels().encode(form, x[None].copy(), _draws(seed))[0] for seed in range(20))
    if any(message.tobytes() != sent[seed][0].tobytes() for seed, message in enumerate(again)):
        yield "one seed gives different bytes. Draw only from the generator that it is given"
    if not np.array_equal(decoded, [entries.dense(x.size)[0] for _, entries in sent]):
        yield "the sender continues with another vector than the receiver decodes"
    errors, norm = decoded - x, float(x @ x)
    squared = np.square(errors).sum(axis=1)
    least = squared.mean() - _SIGMAS * squared.std() / math.sqrt(_DRAWS)
    for name, constant, limit in (("ω", form.omega, form.omega), ("δ", form.delta, 1 - form.delta)):
        if least > (math.sqrt(max(limit, 0)) + _ROUNDING) ** 2 * norm and not math.isnan(constant):
            measured = f"{squared.mean() / norm:.4g}·‖x‖²" if norm else f"{squared.mean():.4g}"
            yield f"E‖C(x) − x‖² is {measured}, but {name} = {constant:.4g} allows {limit:.4g}·‖x‖²"
    if not math.isnan(form.omega) and norm:
        # An outcome too rare to have been drawn still adds to the variance.
        unseen = 0.05 * form.omega * norm
        along = errors @ x / math.sqrt(norm)
        for bias, variance in ((np.linalg.norm(errors.mean(axis=0)), errors.var(0).sum()), (along.mean(), along.var())):
            if abs(bias) > _SIGMAS * math.sqrt((variance + unseen) / _DRAWS) + _ROUNDING * math.sqrt(norm):
                yield f"it declares ω but is biased, by {abs(bias) / math.sqrt(norm):.3g}·‖x‖"
                return


def compressor_faults(description: Any, size: int) -> list[str]:
    """What is wrong on vectors of `size` entries, each fault with the first vector that showed it. Needs no MPI."""
    compressor = Compressor.create(description)
    try:
        form = Form(compressor, Space(size), Role.ANY)
    except InputError as error:
        return [str(error)]
    if math.isnan(form.omega) and math.isnan(form.delta):
        form = Form(compressor, form.space, Role.CONTRACTIVE)
    found: dict[str, str] = {}
    with np.errstate(all="ignore"):
        for name, x in _vectors(size).items():
            for fault in _faults(form, x):
                found.setdefault(fault[:12], f"on {name} of size {size}, {fault}")
    return list(found.values())
