"""Ringmaster ASGD (Maranjyan, Tyurin and Richtárik, 2025)."""

from dataclasses import dataclass

from fedsim.compressors.codec import Codec
from fedsim.core.components import Count
from fedsim.links import AsynchronousLinks, ServerLink
from fedsim.methods.base import AUTO, FLOAT32, WorkerState
from fedsim.methods.descent import Descent, DescentState
from fedsim.methods.theory.asynchronous import RingmasterTheory
from fedsim.problems.base import Oracle


@dataclass(frozen=True, kw_only=True)
class Ringmaster(Descent):
    """x ← x − γ·g for each gradient as it arrives, unless it is R or more steps old (Maranjyan et al., 2025).

    R is `staleness_limit`, and a huge one gives plain asynchronous SGD. All workers must share one distribution.
    """

    theory = RingmasterTheory
    asynchronous = proximal = True

    uplink: Codec = FLOAT32
    staleness_limit: Count = AUTO

    def worker_round(self, s: WorkerState, local: Oracle, server: ServerLink) -> None:
        server.upload(local.grad_f(s.x), self.uplink)
        s.x += server.receive(self.downlink)

    def server_round(self, s: DescentState, workers: AsynchronousLinks) -> None:  # type: ignore[override]
        while True:
            workers.wait(1)
            recent = workers.staleness < self.staleness_limit
            gradient = workers.sum(self.uplink, where=recent)
            if recent.any():
                break
        s.descend(gradient)
        s.x += workers.send(s.w - s.x, self.downlink)
