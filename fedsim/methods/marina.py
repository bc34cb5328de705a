"""Methods that compress the change in the gradient, for nonconvex problems."""

import math
from dataclasses import dataclass

from fedsim.compressors.codec import Unbiased
from fedsim.core.arrays import Array
from fedsim.core.components import Fraction
from fedsim.core.state import PerWorker
from fedsim.links import ServerLink, WorkerLinks
from fedsim.methods.base import AUTO, FLOAT32, Bound
from fedsim.methods.ef21 import Estimates, MeanEstimate, Tracking
from fedsim.methods.starts import InitialShift
from fedsim.problems.base import Oracle
from fedsim.problems.facts import Facts


@dataclass
class EstimatesAndGradients(Estimates):
    latest: PerWorker
    """Each worker's gradient at x."""


@dataclass(frozen=True, kw_only=True)
class GradientChanges(Tracking):
    uplink: Unbiased = FLOAT32
    initial_shift: InitialShift = "gradient"
    same_sample: bool = AUTO
    """Whether to take the old gradient again, on this round's minibatch. Otherwise the change is mostly noise."""

    def auto_same_sample(self, facts: Facts) -> bool:
        return bool(facts.batch)

    def move(self, s: EstimatesAndGradients, local: Oracle, server: ServerLink) -> tuple[Array, Array]:
        """Follow the server's step. Returns the gradients before and after it."""
        old = local.grad_f(s.x) if self.same_sample else s.latest
        self.follow(s, server)
        s.latest = local.grad_f(s.x)
        return old, s.latest

    def worker_start(self, x0: Array, local: Oracle, server: ServerLink) -> EstimatesAndGradients:
        g = self.send_first_shifts(x0, local, server)
        return EstimatesAndGradients(x0, g, g.copy())


@dataclass(frozen=True, kw_only=True)
class MARINA(GradientChanges):
    """On a shared coin p, g_i ← ∇f_i(x⁺); otherwise g_i ← g_i + Q(∇f_i(x⁺) − ∇f_i(x)) (Gorbunov et al., 2021).

    The dense gradient travels as its difference from g_i.
    """

    p: Fraction = AUTO

    def worker_round(self, s: EstimatesAndGradients, local: Oracle, server: ServerLink) -> None:
        old, new = self.move(s, local, server)
        if server.coin(self.p):
            server.send_adding(new - s.g, self.dense, s.g)
        else:
            server.send_adding(new - old, self.uplink, s.g)

    def server_round(self, s: MeanEstimate, workers: WorkerLinks) -> None:
        self.descend(s, s.g, workers)
        s.g += workers.mean(self.dense if workers.coin(self.p) else self.uplink)

    def theory_p(self, facts: Facts) -> float:
        return 1 / (1 + self.uplink.omega)

    def _step(self, factor: int, facts: Facts) -> float:
        return 1 / (facts.L + facts.L_tilde * math.sqrt(factor * (1 - self.p) / self.p * self.uplink.omega_mean))

    def largest_step(self, facts: Facts) -> float:
        return min(self._step(2, facts), self.p / (2 * facts.mu)) if facts.strongly_convex else self._step(1, facts)

    def practical_step(self, facts: Facts) -> float:
        return self._step(1, facts)

    def bound(self, facts: Facts) -> Bound | None:
        if self.initial_shift != "gradient" or not self.within_theorem(facts):
            return None
        # f(x⁰) − f* ≤ L·R²/2.
        return Bound("gap", facts.L * facts.R**2 / 2, 1 - self.step * facts.mu)


@dataclass(frozen=True, kw_only=True)
class DASHA(GradientChanges):
    """g_i ← g_i + Q(∇f_i(x⁺) − ∇f_i(x) − a(g_i − ∇f_i(x))), with no dense rounds (Tyurin and Richtárik, 2023)."""

    a: Fraction = AUTO

    def worker_round(self, s: EstimatesAndGradients, local: Oracle, server: ServerLink) -> None:
        old, new = self.move(s, local, server)
        correction = old - s.g
        correction *= self.a
        correction += new
        correction -= old
        server.send_adding(correction, self.uplink, s.g)

    def theory_a(self, facts: Facts) -> float:
        return 1 / (2 * self.uplink.omega + 1)

    def largest_step(self, facts: Facts) -> float:
        return 1 / (facts.L + facts.L_tilde * math.sqrt(16 * self.uplink.omega_mean * (2 * self.uplink.omega + 1)))
