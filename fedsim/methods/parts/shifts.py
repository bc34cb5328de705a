"""The first value of a vector that each worker keeps, and whose mean the server tracks."""

from typing import Literal, TypeAlias

import numpy as np

from fedsim.compressors.codec import Codec
from fedsim.core.arrays import Array
from fedsim.links import ServerLink, WorkerLinks
from fedsim.problems.base import Oracle

InitialShift: TypeAlias = Literal["zero", "gradient"] | float | list[float]
"""One of "zero", "gradient" for ∇f_i(x⁰), a number for every entry, or "vector([…])". All but zero are uploaded."""


def starts_at_zero(first: InitialShift) -> bool:
    return first == "zero" if isinstance(first, str) else not np.any(first)


def send_first_shifts(first: InitialShift, codec: Codec, x0: Array, local: Oracle, server: ServerLink) -> Array:
    shifts = np.zeros((server.workers.size, x0.size), x0.dtype)
    if starts_at_zero(first):
        return shifts
    shifts[:] = local.grad_f(x0) if first == "gradient" else first
    return server.send(shifts, codec)


def receive_first_shifts(first: InitialShift, codec: Codec, workers: WorkerLinks) -> Array:
    """Their mean."""
    return np.zeros(codec.space.size, codec.space.dtype) if starts_at_zero(first) else workers.mean(codec)
