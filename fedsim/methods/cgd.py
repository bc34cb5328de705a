"""Safe-EF's switch without error feedback."""

from dataclasses import dataclass

from fedsim.compressors.codec import Contractive
from fedsim.core.arrays import Array
from fedsim.links import ServerLink, WorkerLinks
from fedsim.methods.base import AUTO, FLOAT32, WorkerState
from fedsim.methods.descent import Descent
from fedsim.methods.parts.switch import Risk, Slack, Switch
from fedsim.methods.theory.switching import CGDTheory
from fedsim.problems.base import Oracle


@dataclass(frozen=True, kw_only=True)
class CGD(Descent):
    """Compressed gradient descent: x ← x − γ·mean C(h_i), with Safe-EF's switch and no error buffer."""

    theory = CGDTheory
    handles_constraint = True

    uplink: Contractive = FLOAT32
    threshold: float = AUTO
    slack: Slack = AUTO
    beta: Risk = 0.05
    switching: bool = AUTO

    def server_start(self, x0: Array, workers: WorkerLinks) -> Switch:
        return Switch(x0, x0.copy(), self.stepper())

    def worker_round(self, s: WorkerState, local: Oracle, server: ServerLink) -> None:
        feasible = True
        if self.switching:
            server.send(local.g(s.x))
            feasible = server.receive_flag()
        server.upload(local.grad_f(s.x) if feasible else local.grad_g(s.x), self.uplink)
        s.x += server.receive(self.downlink)

    def server_round(self, s: Switch, workers: WorkerLinks) -> None:
        feasible = True
        if self.switching:
            feasible = s.admits(float(workers.mean()), self.threshold, self.slack)
            workers.send_flag(feasible)
        if feasible:
            s.output.add(s.x)
        s.w -= s.optimizer.step(workers.mean(self.uplink))
        s.x += workers.send(s.w - s.x, self.downlink)
