"""EF21 and its kin: the server steps along mean g_i, and then each worker corrects its estimate g_i."""

import math
from dataclasses import dataclass

from fedsim.compressors.codec import Contractive
from fedsim.core.arrays import Array
from fedsim.core.components import Fraction
from fedsim.core.state import PerWorker
from fedsim.links import ServerLink, WorkerLinks
from fedsim.methods.base import FLOAT32, Bound, WorkerState
from fedsim.methods.descent import DescentState, gradients
from fedsim.methods.starts import WithShifts
from fedsim.methods.theory import squares
from fedsim.problems.base import Oracle
from fedsim.problems.facts import Facts


@dataclass
class Estimates(WorkerState):
    g: PerWorker


@dataclass
class MomentumEstimates(Estimates):
    v: PerWorker


@dataclass
class MeanEstimate(DescentState):
    g: Array


@dataclass(frozen=True, kw_only=True)
class Tracking(WithShifts):
    """x ← x − γ·mean g_i; then each worker sends a correction, which both sides add to g_i."""

    theorem_needs_convexity = False

    uplink: Contractive = FLOAT32

    def server_start(self, x0: Array, workers: WorkerLinks) -> MeanEstimate:
        g = self.receive_first_shifts(x0, workers)
        return MeanEstimate(x0, x0.copy(), self.stepper(), g, backlog=self.backlog(workers))

    def server_round(self, s: MeanEstimate, workers: WorkerLinks) -> None:
        self.descend(s, s.g, workers)
        s.g += workers.sum(self.uplink, self.summon(s, workers)) / workers.n


@dataclass(frozen=True, kw_only=True)
class EF21(Tracking):
    """x ← x − γ·mean g_i; g_i ← g_i + C(∇f_i(x) − g_i) (Richtárik et al., 2021). `initial_shift` is g⁰."""

    samples_workers = True

    def worker_start(self, x0: Array, local: Oracle, server: ServerLink) -> Estimates:
        return Estimates(x0, self.send_first_shifts(x0, local, server), replicas=self.replicas(x0, server))

    def worker_round(self, s: Estimates, local: Oracle, server: ServerLink) -> None:
        self.follow(s, server)
        present = self.attend(s, server)
        difference = gradients(local, s.x, present)
        difference -= s.g
        server.send_adding(difference, self.uplink, s.g, where=present)

    def _theta_beta(self, facts: Facts) -> tuple[float, float]:
        # Sitting out is one more contraction.
        delta = self.uplink.delta * self.share(facts)
        theta = 1 - math.sqrt(1 - delta)
        return theta, (1 - delta) / theta

    def largest_step(self, facts: Facts) -> float:
        theta, beta = self._theta_beta(facts)
        if not facts.strongly_convex:
            return 1 / (facts.L + facts.L_tilde * math.sqrt(beta / theta))
        return min(1 / (facts.L + facts.L_tilde * math.sqrt(2 * beta / theta)), theta / (2 * facts.mu))

    def practical_step(self, facts: Facts) -> float:
        theta, beta = self._theta_beta(facts)
        return 1 / (facts.L + facts.L_tilde * math.sqrt(beta / theta))

    def bound(self, facts: Facts) -> Bound | None:
        if not self.within_theorem(facts):
            return None
        # f(x⁰) − f* ≤ L·R²/2.
        error = squares(self.first_shifts(facts) - facts.gradients(facts.x0)).mean()
        start = facts.L * facts.R**2 / 2 + self.step / self._theta_beta(facts)[0] * error
        return Bound("gap", start, 1 - self.step * facts.mu)


@dataclass(frozen=True, kw_only=True)
class EF21SGDM(Tracking):
    """EF21 on each worker's momentum (Fatkhullin et al., 2023).

    v_i ← (1 − η)v_i + η∇f_i(x); g_i ← g_i + C(v_i − g_i).
    """

    theorem_allows_batches = True

    eta: Fraction = 0.1

    def worker_start(self, x0: Array, local: Oracle, server: ServerLink) -> MomentumEstimates:
        g = self.send_first_shifts(x0, local, server)
        return MomentumEstimates(x0, g, g.copy())

    def worker_round(self, s: MomentumEstimates, local: Oracle, server: ServerLink) -> None:
        self.follow(s, server)
        s.v += self.eta * (local.grad_f(s.x) - s.v)
        server.send_adding(s.v - s.g, self.uplink, s.g)

    def largest_step(self, facts: Facts) -> float:
        return min(self.uplink.delta / (20 * facts.L_tilde), self.eta / (7 * facts.L))

    def practical_step(self, facts: Facts) -> float:
        return min(self.uplink.delta / (2 * facts.L_tilde), 1 / facts.L)
