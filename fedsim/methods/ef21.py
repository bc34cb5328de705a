"""EF21 (Richtárik, Sokolov and Fatkhullin, 2021)."""

from dataclasses import dataclass

from fedsim.compressors.codec import Contractive
from fedsim.core.arrays import Array
from fedsim.core.state import PerWorker
from fedsim.links import ServerLink, WorkerLinks
from fedsim.methods.base import FLOAT32, WorkerState
from fedsim.methods.descent import Descent, DescentState
from fedsim.methods.parts.shifts import InitialShift, receive_first_shifts, send_first_shifts
from fedsim.methods.theory.estimates import EF21Theory
from fedsim.problems.base import Oracle


@dataclass
class Estimates(WorkerState):
    g: PerWorker


@dataclass
class MeanEstimate(DescentState):
    g: Array


@dataclass(frozen=True, kw_only=True)
class EF21(Descent):
    """x ← x − γ·mean g_i; g_i ← g_i + C(∇f_i(x) − g_i) (Richtárik et al., 2021). `initial_shift` is g⁰."""

    theory = EF21Theory
    proximal = True

    uplink: Contractive = FLOAT32
    initial_shift: InitialShift = "zero"

    def worker_start(self, x0: Array, local: Oracle, server: ServerLink) -> Estimates:
        return Estimates(x0, send_first_shifts(self.initial_shift, self.dense, x0, local, server))

    def server_start(self, x0: Array, workers: WorkerLinks) -> MeanEstimate:
        g = receive_first_shifts(self.initial_shift, self.dense, workers)
        return MeanEstimate(x0, x0.copy(), self.stepper(), g)

    def worker_round(self, s: Estimates, local: Oracle, server: ServerLink) -> None:
        s.x += server.receive(self.downlink)
        difference = local.grad_f(s.x)
        difference -= s.g
        server.send_adding(difference, self.uplink, to=s.g)

    def server_round(self, s: MeanEstimate, workers: WorkerLinks) -> None:
        s.descend(s.g)
        s.x += workers.send(s.w - s.x, self.downlink)
        s.g += workers.sum(self.uplink) / workers.n
