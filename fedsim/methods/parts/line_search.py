"""Backtracking by halves, from both sides. Each trial costs a number up and a flag down."""

import numpy as np

from fedsim.core.arrays import Array
from fedsim.links import ServerLink, WorkerLinks
from fedsim.problems.base import Oracle

SUFFICIENT = 0.25
"""Armijo's constant: the share of the slope's promise that a step must keep."""
_MOST_HALVINGS = 50


def follow_search(x: Array, move: Array, local: Oracle, server: ServerLink) -> Array:
    while True:
        server.send(local.f(x + move))
        if server.receive_flag():
            return move
        move = move / 2


def conduct_search(value: float, gradient: Array, move: Array, workers: WorkerLinks) -> tuple[Array, float]:
    """The move that is accepted, and f after it."""
    rounding, halvings = 8 * float(np.finfo(move.dtype).eps) * abs(value), 0
    while True:
        trial = float(workers.mean())
        accepted = trial <= value + SUFFICIENT * float(gradient @ move) + rounding or halvings == _MOST_HALVINGS
        workers.send_flag(accepted)
        if accepted:
            return move, trial
        move, halvings = move / 2, halvings + 1
