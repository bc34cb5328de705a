"""The shifted compression framework (Shulgin and Richtárik, 2022): one round, and a rule for the shifts."""

from abc import abstractmethod
from dataclasses import dataclass

import numpy as np

from fedsim.compressors.codec import Exact, Unbiased
from fedsim.core.arrays import Array
from fedsim.core.components import Fraction, NonNegative
from fedsim.core.state import PerWorker
from fedsim.links import ServerLink, WorkerLinks
from fedsim.methods.base import AUTO, FLOAT32, WorkerState
from fedsim.methods.descent import Descent, DescentState
from fedsim.problems.base import Oracle
from fedsim.problems.facts import Facts


@dataclass
class Shifts(WorkerState):
    h: PerWorker


@dataclass
class MeanShift(DescentState):
    h: Array


@dataclass(frozen=True, kw_only=True)
class Shifted(Descent):
    """m_i = Q(∇f_i(x) − h_i) goes up; x ← x − γ·mean(h_i + m_i) with the old shifts; then the shifts move."""

    uplink: Unbiased = FLOAT32

    @abstractmethod
    def send_difference(self, difference: Array, server: ServerLink) -> Array:
        """Send what the server needs of ∇f_i − h_i. Returns each shift's move."""

    @abstractmethod
    def receive_difference(self, workers: WorkerLinks) -> tuple[Array, Array]:
        """mean m_i, and the mean shift's move."""

    @abstractmethod
    def largest_step(self, facts: Facts) -> float:
        """The theorem's γ."""

    def worker_start(self, x0: Array, local: Oracle, server: ServerLink) -> Shifts:
        return Shifts(x0, np.zeros((server.workers.size, x0.size), x0.dtype))

    def server_start(self, x0: Array, workers: WorkerLinks) -> MeanShift:
        return MeanShift(x0, x0.copy(), self.stepper(), np.zeros_like(x0))

    def worker_round(self, s: Shifts, local: Oracle, server: ServerLink) -> None:
        difference = local.grad_f(s.x)
        difference -= s.h
        s.h += self.send_difference(difference, server)
        s.x += server.receive(self.downlink)

    def server_round(self, s: MeanShift, workers: WorkerLinks) -> None:
        m, move = self.receive_difference(workers)
        self.descend(s, s.h + m, workers)
        s.h += move

    def theory_step(self, facts: Facts) -> float:
        self.require_exact_downlink()
        return self.largest_step(facts)

    def auto_step(self, facts: Facts) -> float:
        return min(self.largest_step(facts), self.downlink.delta / facts.L)


@dataclass(frozen=True, kw_only=True)
class DIANA(Shifted):
    """Shifts that learn from the messages: h_i ← h_i + α·m_i (Mishchenko et al., 2019)."""

    alpha: Fraction = AUTO

    def send_difference(self, difference: Array, server: ServerLink) -> Array:
        m = server.send(difference, self.uplink)
        m *= self.alpha
        return m

    def receive_difference(self, workers: WorkerLinks) -> tuple[Array, Array]:
        m = workers.mean(self.uplink)
        return m, self.alpha * m

    def theory_alpha(self, facts: Facts) -> float:
        return 1 / (1 + self.uplink.omega)

    def largest_step(self, facts: Facts) -> float:
        return 1 / ((1 + 6 * self.uplink.omega / facts.n) * facts.L_max)


@dataclass(frozen=True, kw_only=True)
class RandDIANA(Shifted):
    """Shifts refreshed at random: h_i ← ∇f_i(x) with probability p.

    On a refresh the worker sends only the dense ∇f_i − h_i, from which the server derives m_i.
    """

    p: Fraction = AUTO
    M: NonNegative = AUTO
    refresh: Exact = FLOAT32

    def send_difference(self, difference: Array, server: ServerLink) -> Array:
        refreshing = server.coins(self.p)
        server.send(difference, self.uplink, where=~refreshing)
        return server.send(difference, self.refresh, where=refreshing)

    def receive_difference(self, workers: WorkerLinks) -> tuple[Array, Array]:
        refreshing = workers.coins(self.p)
        sent = workers.sum(self.uplink, where=~refreshing)
        move, derived = workers.sum_and_compressed(self.refresh, self.uplink, where=refreshing)
        return (sent + derived) / workers.n, move / workers.n

    def theory_p(self, facts: Facts) -> float:
        return 1 / (1 + self.uplink.omega)

    def theory_M(self, facts: Facts) -> float:
        return 4 * self.uplink.omega / (facts.n * self.p)

    def largest_step(self, facts: Facts) -> float:
        return 1 / ((1 + 2 * self.uplink.omega / facts.n + self.M * self.p) * facts.L_max)
