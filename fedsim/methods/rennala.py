"""Rennala SGD (Tyurin and Richtárik, 2023)."""

from dataclasses import dataclass

import numpy as np

from fedsim.compressors.codec import Codec
from fedsim.core.components import Count
from fedsim.links import AsynchronousLinks, ServerLink
from fedsim.methods.base import AUTO, FLOAT32, WorkerState
from fedsim.methods.descent import Descent, DescentState
from fedsim.methods.theory.asynchronous import RennalaTheory
from fedsim.problems.base import Oracle


@dataclass(frozen=True, kw_only=True)
class Rennala(Descent):
    """x ← x − γ·mean of the first `buffer` gradients taken at x, whoever sends them (Tyurin and Richtárik, 2023).

    A worker begins another as soon as one has arrived, so the fast count more: all must share one distribution.
    """

    theory = RennalaTheory
    asynchronous = proximal = True

    uplink: Codec = FLOAT32
    buffer: Count = AUTO

    def worker_round(self, s: WorkerState, local: Oracle, server: ServerLink) -> None:
        server.upload(local.grad_f(s.x), self.uplink)
        s.x += server.receive(self.downlink)

    def server_round(self, s: DescentState, workers: AsynchronousLinks) -> None:  # type: ignore[override]
        total, count = np.zeros_like(s.w), 0
        while count < self.buffer:
            workers.wait(1)
            fresh = workers.staleness == 0
            total += workers.sum(self.uplink, where=fresh)
            count += int(fresh.sum())
        s.descend(total / count)
        s.x += workers.send(s.w - s.x, self.downlink)
