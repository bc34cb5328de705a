"""FedAvg (McMahan et al., 2017)."""

from dataclasses import dataclass

from fedsim.compressors.codec import Codec
from fedsim.core.arrays import Array
from fedsim.core.components import Count, NonNegative, Positive
from fedsim.links import ServerLink, WorkerLinks
from fedsim.methods.base import AUTO, FLOAT32, WorkerState
from fedsim.methods.descent import Descent, DescentState
from fedsim.methods.parts.local_steps import Weighting, update_weights, walk
from fedsim.methods.theory.local_steps import FedAvgTheory
from fedsim.problems.base import Oracle


@dataclass(frozen=True, kw_only=True)
class FedAvg(Descent):
    """S local steps y_i ← y_i − γ∇F_i(y_i) from x; then x ← Σ N_i·y_i / Σ N_i (McMahan et al., 2017).

    F_i is the mean loss of the worker's N_i rows. `step` is γ; the server's optimizer takes steps of `server_step`.
    `prox` adds FedProx's (prox/2)‖y − x‖² to each F_i, and `uplink` compresses y_i − x, as FedPAQ does.
    """

    theory = FedAvgTheory

    uplink: Codec = FLOAT32
    local_steps: Count = 10
    server_step: Positive = AUTO
    weighting: Weighting = "rows"
    prox: NonNegative = 0.0

    def server_start(self, x0: Array, workers: WorkerLinks) -> DescentState:
        return DescentState(x0, x0.copy(), self.stepper(self.server_step))

    def worker_round(self, s: WorkerState, local: Oracle, server: ServerLink) -> None:
        server.upload(walk(local, s.x, self.local_steps, self.step, self.prox), self.uplink)
        s.x += server.receive(self.downlink)

    def server_round(self, s: DescentState, workers: WorkerLinks) -> None:
        s.w -= s.optimizer.step(workers.mean(self.uplink, weights=update_weights(self.weighting, workers)))
        s.x += workers.send(s.w - s.x, self.downlink)
