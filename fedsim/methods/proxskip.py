"""Methods whose workers keep their own iterates, and communicate only on a shared coin. A round is one local step."""

import math
from dataclasses import dataclass

import numpy as np

from fedsim.compressors.codec import Contractive, Exact, Unbiased
from fedsim.core.arrays import Array
from fedsim.core.components import Fraction, NonNegative, Positive
from fedsim.core.errors import InputError
from fedsim.core.state import PerWorker, Shared
from fedsim.links import ServerLink, WorkerLinks
from fedsim.methods.base import AUTO, FLOAT32, Bound, Method, ServerState, WorkerState
from fedsim.methods.theory import (
    GUESSED_CONDITION,
    at_most,
    linear_rate_applies,
    optimal_gradients,
    require,
    squares,
)
from fedsim.problems.base import Oracle
from fedsim.problems.facts import Facts


@dataclass
class LocalIterates(WorkerState):
    x_i: PerWorker
    h: PerWorker


@dataclass
class Consensus(ServerState):
    unsent: Array
    """What rounding has left out of the broadcasts. Sending it later keeps the sum of the control variates at 0."""


@dataclass(frozen=True, kw_only=True)
class LocalTraining(Method):
    step: Positive = AUTO
    p: Fraction = AUTO
    downlink: Contractive = FLOAT32

    def check(self, facts: Facts) -> None:
        if not self.downlink.exact:
            raise InputError(
                "downlink: compressing it would break the sum of this method's control variates. "
                "Use float32, or a method such as diana or ef21."
            )

    def step_locally(self, s: LocalIterates, local: Oracle, ridge: float = 0.0) -> None:
        """x_i ← x_i − γ(∇f_i(x_i) − ridge·x_i − h_i)."""
        move = local.grad_f(s.x_i)
        move -= s.h
        move *= self.step
        if ridge:
            s.x_i *= 1 + self.step * ridge
        s.x_i -= move

    def broadcast(self, s: Consensus, vector: Array, workers: WorkerLinks) -> Array:
        s.unsent += vector
        sent = workers.send(s.unsent, self.downlink)
        s.unsent -= sent
        return sent

    def require_theorem(self, facts: Facts) -> None:
        require(facts.locally_strongly_convex, "every f_i strongly convex (l2 > 0)")
        require(not facts.batch, "exact gradients, not minibatches")


@dataclass(frozen=True, kw_only=True)
class ProxSkip(LocalTraining):
    """x̂_i = x_i − γ(∇f_i(x_i) − h_i); on a shared coin p, x_i = mean x̂ and h_i += (p/γ)(x_i − x̂_i).

    It is Scaffnew (Mishchenko et al., 2022). The model is the last mean, and vectors travel relative to it.
    """

    uplink: Exact = FLOAT32

    def worker_start(self, x0: Array, local: Oracle, server: ServerLink) -> LocalIterates:
        x_i = np.tile(x0, (server.workers.size, 1))
        return LocalIterates(x0, x_i, np.zeros_like(x_i))

    def server_start(self, x0: Array, workers: WorkerLinks) -> Consensus:
        return Consensus(x0, np.zeros_like(x0))

    def worker_round(self, s: LocalIterates, local: Oracle, server: ServerLink) -> None:
        self.step_locally(s, local)
        if server.coin(self.p):
            own = server.send(s.x_i - s.x, self.uplink)
            mean = server.receive(self.downlink)
            s.h += self.p / self.step * (mean - own)
            s.x += mean
            s.x_i[:] = s.x

    def server_round(self, s: Consensus, workers: WorkerLinks) -> None:
        if workers.coin(self.p):
            s.x += self.broadcast(s, workers.mean(self.uplink), workers)

    def theory_step(self, facts: Facts) -> float:
        step = 1 / facts.L_max
        self.require_theorem(facts)
        return step

    def auto_step(self, facts: Facts) -> float:
        return 1 / (facts.L_max + facts.L_batch)

    def theory_p(self, facts: Facts) -> float:
        return math.sqrt(facts.mu_min / facts.L_max)

    def auto_p(self, facts: Facts) -> float:
        return self.theory_p(facts) if facts.locally_strongly_convex else GUESSED_CONDITION**-0.5

    def worker_metrics(self, s: LocalIterates, local: Oracle, x_star: Array | None) -> dict[str, Array]:
        if (ideal := optimal_gradients(s, local, x_star)) is None:
            return {}
        return {"lyapunov": squares(s.x_i - x_star) + (self.step / self.p) ** 2 * squares(s.h - ideal)}

    def bound(self, facts: Facts) -> Bound | None:
        if not (linear_rate_applies(facts) and facts.locally_strongly_convex and at_most(self.step * facts.L_max, 1)):
            return None
        start = facts.R**2 + (self.step / self.p) ** 2 * squares(facts.gradients(facts.x_star)).mean()
        return Bound("lyapunov", start, 1 - min(self.step * facts.mu_min, self.p**2))


@dataclass
class LocalAndShared(LocalIterates):
    v: Shared


@dataclass
class SharedIterate(Consensus):
    v: Array


@dataclass(frozen=True, kw_only=True)
class LoCoDL(LocalTraining):
    """Local training with compression (Condat et al., 2025). The state's x is the paper's y, and h is its u.

    The paper minimises mean f_i + r. Here r = (ridge/2)‖x‖² is split off each worker's function.
    """

    uplink: Unbiased = FLOAT32
    rho: Fraction = AUTO
    chi: Fraction = AUTO
    ridge: NonNegative = AUTO

    @property
    def dual_step(self) -> float:
        return self.p * self.chi / (self.step * (1 + 2 * self.uplink.omega))

    def worker_start(self, x0: Array, local: Oracle, server: ServerLink) -> LocalAndShared:
        x_i = np.tile(x0, (server.workers.size, 1))
        return LocalAndShared(x0, x_i, np.zeros_like(x_i), np.zeros_like(x0))

    def server_start(self, x0: Array, workers: WorkerLinks) -> SharedIterate:
        return SharedIterate(x0, np.zeros_like(x0), np.zeros_like(x0))

    def worker_round(self, s: LocalAndShared, local: Oracle, server: ServerLink) -> None:
        self.step_locally(s, local, self.ridge)
        s.x -= self.step * (self.ridge * s.x - s.v)
        if server.coin(self.p):
            d_i = server.send(s.x_i - s.x, self.uplink)
            d = server.receive(self.downlink)
            s.x_i += self.rho * (s.x + d - s.x_i)
            s.h += self.dual_step * (d - d_i)
            self.meet(s, d)

    def server_round(self, s: SharedIterate, workers: WorkerLinks) -> None:
        s.x -= self.step * (self.ridge * s.x - s.v)
        if workers.coin(self.p):
            self.meet(s, self.broadcast(s, workers.mean(self.uplink) / 2, workers))

    def meet(self, s: LocalAndShared | SharedIterate, d: Array) -> None:
        s.x += self.rho * d
        s.v += self.dual_step * d

    def theory_ridge(self, facts: Facts) -> float:
        return facts.mu_min / 2

    def auto_ridge(self, facts: Facts) -> float:
        return self.theory_ridge(facts) if facts.locally_strongly_convex else 0.0

    def theory_rho(self, facts: Facts) -> float:
        return 1 / (1 + self.uplink.omega_mean)

    theory_chi = theory_rho

    def theory_step(self, facts: Facts) -> float:
        step = self.auto_step(facts)
        self.require_theorem(facts)
        return step

    def auto_step(self, facts: Facts) -> float:
        return 1 / (max(facts.L_max - self.ridge, self.ridge) + facts.L_batch)

    def _p(self, condition: float) -> float:
        return min(1.0, math.sqrt((1 + self.uplink.omega_mean) * (1 + self.uplink.omega) / condition))

    def theory_p(self, facts: Facts) -> float:
        return self._p(2 * facts.L_max / facts.mu_min - 1)

    def auto_p(self, facts: Facts) -> float:
        return self.theory_p(facts) if facts.locally_strongly_convex else self._p(GUESSED_CONDITION)

    def _lyapunov(self, x_i: Array, y: Array, u: Array, v: Array, x_star: Array, ideal: Array) -> Array:
        """The paper's Ψ·γ/n, a term a worker."""
        duals = squares(u - (ideal - self.ridge * x_star)) + squares(v - self.ridge * x_star)
        return squares(x_i - x_star) + squares(y - x_star) + self.step / (self.p * self.dual_step) * duals  # type: ignore[no-any-return]

    def worker_metrics(self, s: LocalAndShared, local: Oracle, x_star: Array | None) -> dict[str, Array]:
        if x_star is None or (ideal := optimal_gradients(s, local, x_star)) is None:
            return {}
        return {"lyapunov": self._lyapunov(s.x_i, s.x, s.h, s.v, x_star, ideal)}

    def bound(self, facts: Facts) -> Bound | None:
        if not (linear_rate_applies(facts) and facts.locally_strongly_convex):
            return None
        mu, L = min(self.ridge, facts.mu_min - self.ridge), max(self.ridge, facts.L_max - self.ridge)
        if mu <= 0 or self.step * L >= 2 or not at_most(self.chi, self.rho * (2 - self.rho / self.theory_rho(facts))):
            return None
        rate = max((1 - self.step * mu) ** 2, (1 - self.step * L) ** 2, 1 - self.p * self.step * self.dual_step)
        zero = np.zeros(facts.d)
        start = self._lyapunov(facts.x0, facts.x0, zero, zero, facts.x_star, facts.gradients(facts.x_star))
        return Bound("lyapunov", float(start.mean()), rate)
