"""DIANA (Mishchenko, Gorbunov, Takáč and Richtárik, 2019)."""

from dataclasses import dataclass

from fedsim.compressors.codec import Unbiased
from fedsim.core.arrays import Array
from fedsim.core.components import Fraction, NonNegative
from fedsim.core.state import PerWorker
from fedsim.links import ServerLink, WorkerLinks
from fedsim.methods.base import AUTO, FLOAT32, WorkerState
from fedsim.methods.descent import Descent, DescentState
from fedsim.methods.parts.shifts import InitialShift, receive_first_shifts, send_first_shifts
from fedsim.methods.theory.shifted import DianaTheory, EF21PTheory
from fedsim.problems.base import Oracle


@dataclass
class Shifts(WorkerState):
    h: PerWorker


@dataclass
class MeanShift(DescentState):
    h: Array


@dataclass(frozen=True, kw_only=True)
class DIANA(Descent):
    """Shifts that learn from the messages: h_i ← h_i + α·m_i (Mishchenko et al., 2019).

    m_i = Q(∇f_i(x) − h_i); x ← x − γ·mean(h_i + m_i). With `induced(biased=C, unbiased=Q)` it is generalised DIANA.
    `M` weighs the shifts in the Lyapunov function.
    """

    theory = DianaTheory
    proximal = True

    uplink: Unbiased = FLOAT32
    alpha: Fraction = AUTO
    M: NonNegative = AUTO
    initial_shift: InitialShift = "zero"

    def worker_start(self, x0: Array, local: Oracle, server: ServerLink) -> Shifts:
        return Shifts(x0, send_first_shifts(self.initial_shift, self.dense, x0, local, server))

    def server_start(self, x0: Array, workers: WorkerLinks) -> MeanShift:
        return MeanShift(x0, x0.copy(), self.stepper(), receive_first_shifts(self.initial_shift, self.dense, workers))

    def worker_round(self, s: Shifts, local: Oracle, server: ServerLink) -> None:
        difference = local.grad_f(s.x)
        difference -= s.h
        server.send_adding(difference, self.uplink, to=s.h, times=self.alpha)
        s.x += server.receive(self.downlink)

    def server_round(self, s: MeanShift, workers: WorkerLinks) -> None:
        m = workers.mean(self.uplink)
        s.descend(s.h + m)
        s.h += self.alpha * workers.share * m
        s.x += workers.send(s.w - s.x, self.downlink)


@dataclass(frozen=True, kw_only=True)
class EF21P(Descent):
    """Gradient descent with a compressed downlink (Gruntkowska et al., 2023). A compressed uplink is DIANA's."""

    theory = EF21PTheory
    proximal = True

    uplink: Unbiased = FLOAT32
    alpha: Fraction = AUTO
    M: NonNegative = AUTO
    initial_shift: InitialShift = "zero"

    worker_start, server_start = DIANA.worker_start, DIANA.server_start
    worker_round, server_round = DIANA.worker_round, DIANA.server_round
