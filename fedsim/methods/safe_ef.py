"""Safe-EF (Islamov, As and Fatkhullin, 2025)."""

from dataclasses import dataclass

import numpy as np

from fedsim.compressors.codec import Contractive
from fedsim.core.arrays import Array
from fedsim.core.state import PerWorker
from fedsim.links import ServerLink, WorkerLinks
from fedsim.methods.base import AUTO, FLOAT32, WorkerState
from fedsim.methods.descent import Descent
from fedsim.methods.parts.switch import Risk, Slack, Switch
from fedsim.methods.theory.switching import SafeEFTheory
from fedsim.problems.base import Oracle


@dataclass
class Errors(WorkerState):
    e: PerWorker


@dataclass(frozen=True, kw_only=True)
class SafeEF(Descent):
    """Error feedback with a switch between objective and constraint (Islamov et al., 2025, Algorithm 1).

    h_i = f_i′(x) if mean g_i(x) ≤ c, and else g_i′(x); v_i = C(e_i + h_i); e_i ← e_i + h_i − v_i; w ← w − γ·mean v_i.
    `threshold` is c. Without a constraint the switch, and its traffic, is skipped.
    """

    theory = SafeEFTheory
    default_output = "mean"
    handles_constraint = True

    uplink: Contractive = FLOAT32
    threshold: float = AUTO
    slack: Slack = AUTO
    beta: Risk = 0.05
    switching: bool = AUTO

    def worker_start(self, x0: Array, local: Oracle, server: ServerLink) -> Errors:
        return Errors(x0, np.zeros((server.workers.size, x0.size), x0.dtype))

    def server_start(self, x0: Array, workers: WorkerLinks) -> Switch:
        return Switch(x0, x0.copy(), self.stepper())

    def worker_round(self, s: Errors, local: Oracle, server: ServerLink) -> None:
        feasible = True
        if self.switching:
            server.send(local.g(s.x))
            feasible = server.receive_flag()
        s.e += local.grad_f(s.x) if feasible else local.grad_g(s.x)
        server.send_adding(s.e, self.uplink, to=s.e, times=-1.0)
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
