"""The baseline."""

from dataclasses import dataclass

from fedsim.compressors.codec import Exact
from fedsim.core.arrays import Array
from fedsim.links import ServerLink, WorkerLinks
from fedsim.methods.base import FLOAT32, WorkerState
from fedsim.methods.descent import Descent, DescentState
from fedsim.problems.base import Oracle
from fedsim.problems.facts import Facts


@dataclass(frozen=True, kw_only=True)
class GD(Descent):
    """Gradient descent, uncompressed: x ← x − γ·mean ∇f_i(x)."""

    uplink: Exact = FLOAT32

    def theory_step(self, facts: Facts) -> float:
        self.require_exact_downlink()
        return 1 / facts.L

    def auto_step(self, facts: Facts) -> float:
        return self.downlink.delta / facts.L

    def worker_start(self, x0: Array, local: Oracle, server: ServerLink) -> WorkerState:
        return WorkerState(x0)

    def worker_round(self, s: WorkerState, local: Oracle, server: ServerLink) -> None:
        server.send(local.grad_f(s.x), self.uplink)
        s.x += server.receive(self.downlink)

    def server_round(self, s: DescentState, workers: WorkerLinks) -> None:
        self.descend(s, workers.mean(self.uplink), workers)
