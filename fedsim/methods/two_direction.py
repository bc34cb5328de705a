"""2Direction (Tyurin and Richtárik, 2023)."""

import math
from dataclasses import dataclass

from fedsim.compressors.codec import Contractive, Exact, Unbiased
from fedsim.core.arrays import Array
from fedsim.core.components import Fraction, NonNegative, Positive
from fedsim.core.state import PerWorker, Shared
from fedsim.links import ServerLink, WorkerLinks
from fedsim.methods.base import AUTO, FLOAT32, Method, ServerState, WorkerState
from fedsim.methods.theory.two_direction import TwoDirectionTheory
from fedsim.problems.base import Oracle


@dataclass
class WorkerSequences(WorkerState):
    w: Shared
    k: Shared
    h: PerWorker
    inverse_gamma: float = 1.0
    """1/Γ, since Γ overflows."""


@dataclass
class ServerSequences(ServerState):
    w: Array
    k: Array
    h: Array
    u: Array
    v: Array
    inverse_gamma: float = 1.0


@dataclass(frozen=True, kw_only=True)
class TwoDirection(Method):
    """Acceleration with both directions compressed (Tyurin and Richtárik, 2023). `step` is 1/L̄, and x is the paper's z.

    At y = θw + (1 − θ)z the server's u steps along DIANA's estimate. The workers' w steps along an old gradient k, and
    gets C₀ of what is left to u. On a shared coin p, z ← θu + (1 − θ)z and k ← v, a running mean of estimates at z.
    """

    theory = TwoDirectionTheory

    uplink: Unbiased = FLOAT32
    downlink: Contractive = FLOAT32
    dense: Exact = AUTO
    step: Positive = AUTO
    p: Fraction = AUTO
    tau: Fraction = AUTO
    beta: Fraction = AUTO
    mu: NonNegative = AUTO

    def worker_start(self, x0: Array, local: Oracle, server: ServerLink) -> WorkerSequences:
        h = server.send(local.grad_f(x0), self.dense)
        return WorkerSequences(x0, w=x0.copy(), k=server.receive(self.dense), h=h)

    def server_start(self, x0: Array, workers: WorkerLinks) -> ServerSequences:
        h = workers.mean(self.dense)
        return ServerSequences(x0, w=x0.copy(), k=workers.send(h, self.dense), h=h, u=x0.copy(), v=h.copy())

    def worker_round(self, s: WorkerSequences, local: Oracle, server: ServerLink) -> None:
        _, y, step = self.begin(s)
        server.upload(local.grad_f(y) - s.h, self.uplink)
        s.w -= step * (s.k + self.mu * (s.w - y))
        s.w += server.receive(self.downlink)
        if server.coin(self.p):
            s.x += server.receive(self.dense)
            s.k += server.receive(self.dense)
        server.send_adding(local.grad_f(s.x) - s.h, self.uplink, to=s.h, times=self.beta)

    def server_round(self, s: ServerSequences, workers: WorkerLinks) -> None:
        theta, y, step = self.begin(s)
        s.u -= step * (s.h + workers.mean(self.uplink) + self.mu * (s.u - y))
        s.w -= step * (s.k + self.mu * (s.w - y))
        s.w += workers.send(s.u - s.w, self.downlink)
        if workers.coin(self.p):
            s.x += workers.send(theta * (s.u - s.x), self.dense)
            s.k += workers.send(s.v - s.k, self.dense)
        m = workers.mean(self.uplink)
        s.v += self.tau * (s.h + m - s.v)
        s.h += self.beta * m

    def begin(self, s: WorkerSequences | ServerSequences) -> tuple[float, Array, float]:
        """The round's θ, its y, and its step γ/(L̄ + Γ⁺μ). It advances Γ."""
        L, p = 1 / self.step, self.p
        weight = L * s.inverse_gamma + self.mu
        root = 2 / (p + math.sqrt(p * p + 4 * p * L / weight))
        theta = min(root, min(p, self.downlink.delta, self.tau, self.beta) / (4 * p))
        s.inverse_gamma *= 1 - p * theta
        return theta, theta * s.w + (1 - theta) * s.x, p * theta / (L * s.inverse_gamma + self.mu)
