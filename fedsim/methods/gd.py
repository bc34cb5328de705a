"""The baseline."""

from dataclasses import dataclass

from fedsim.compressors.codec import Exact
from fedsim.links import ServerLink, WorkerLinks
from fedsim.methods.base import FLOAT32, WorkerState
from fedsim.methods.descent import Descent, DescentState
from fedsim.methods.theory.descent import GDTheory
from fedsim.problems.base import Oracle


@dataclass(frozen=True, kw_only=True)
class GD(Descent):
    """Gradient descent, uncompressed: x ← x − γ·mean ∇f_i(x)."""

    theory = GDTheory
    proximal = True

    uplink: Exact = FLOAT32

    def worker_round(self, s: WorkerState, local: Oracle, server: ServerLink) -> None:
        server.upload(local.grad_f(s.x), self.uplink)
        s.x += server.receive(self.downlink)

    def server_round(self, s: DescentState, workers: WorkerLinks) -> None:
        s.descend(workers.mean(self.uplink))
        s.x += workers.send(s.w - s.x, self.downlink)
