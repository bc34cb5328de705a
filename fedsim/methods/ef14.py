"""Workers keep what compression left out, and send it later."""

from dataclasses import dataclass

import numpy as np

from fedsim.compressors.codec import Contractive
from fedsim.core.arrays import Array
from fedsim.core.state import PerWorker
from fedsim.links import ServerLink, WorkerLinks
from fedsim.methods.base import FLOAT32, WorkerState
from fedsim.methods.descent import Descent, DescentState
from fedsim.methods.theory.error_feedback import EF14Theory
from fedsim.problems.base import Oracle


@dataclass
class Errors(WorkerState):
    e: PerWorker


@dataclass(frozen=True, kw_only=True)
class EF14(Descent):
    """Error feedback: v_i = C(e_i + ∇f_i(x)); e_i ← e_i + ∇f_i(x) − v_i; x ← x − γ·mean v_i (Seide et al., 2014)."""

    theory = EF14Theory

    uplink: Contractive = FLOAT32

    def worker_start(self, x0: Array, local: Oracle, server: ServerLink) -> Errors:
        return Errors(x0, np.zeros((server.workers.size, x0.size), x0.dtype))

    def worker_round(self, s: Errors, local: Oracle, server: ServerLink) -> None:
        s.e += local.grad_f(s.x)
        server.send_adding(s.e, self.uplink, to=s.e, times=-1.0)
        s.x += server.receive(self.downlink)

    def server_round(self, s: DescentState, workers: WorkerLinks) -> None:
        s.w -= s.optimizer.step(workers.mean(self.uplink))
        s.x += workers.send(s.w - s.x, self.downlink)
