"""Several steps on each worker's own function, from the server's model."""

from typing import Literal, TypeAlias

import numpy as np

from fedsim.core.arrays import Array
from fedsim.links import WorkerLinks
from fedsim.problems.base import Oracle

Weighting: TypeAlias = Literal["rows", "equal"]
"""Whether the server weights the workers' updates by their rows of data."""


def update_weights(weighting: Weighting, workers: WorkerLinks) -> Array | None:
    return workers.weights if weighting == "rows" else None


def walk(local: Oracle, x: Array, steps: int, step: float, prox: float = 0.0, drift: Array | None = None) -> Array:
    """Each x − y_i, after `steps` steps y ← y − γ(∇F_i(y) + prox·(y − x) + drift_i) from y = x.

    F_i is the worker's own mean loss, so that its step does not depend on how many rows it has.
    """
    moved = np.zeros((local.workers.size, x.size), x.dtype)
    for number in range(steps):
        if number:
            local.resample()
        direction = local.own_grad_f(x - moved if number else x)
        if prox:
            direction -= prox * moved
        if drift is not None:
            direction += drift
        direction *= step
        moved += direction
    return moved
