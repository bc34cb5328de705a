"""Accelerated DIANA (Li, Kovalev, Qian and Richtárik, 2020)."""

import math
from dataclasses import dataclass

import numpy as np

from fedsim.compressors.codec import Contractive, Unbiased
from fedsim.core.arrays import Array
from fedsim.core.components import Fraction, Positive
from fedsim.core.errors import InputError
from fedsim.core.state import PerWorker, Shared
from fedsim.links import Link, ServerLink, WorkerLinks
from fedsim.methods.base import AUTO, FLOAT32, Method, ServerState, WorkerState
from fedsim.methods.theory import mu_or_guess, require
from fedsim.problems.base import Oracle
from fedsim.problems.facts import Facts


@dataclass
class WorkerSequences(WorkerState):
    z: Shared
    w: Shared
    h: PerWorker


@dataclass
class ServerSequences(ServerState):
    z: Array
    w: Array
    h: Array
    unsent: Array
    """What the downlink has so far left out of the gradient estimates."""


@dataclass(frozen=True, kw_only=True)
class ADIANA(Method):
    """DIANA with Nesterov's acceleration. `step` is η, and the state's x is the paper's y.

    g = mean(h_i + Q(∇f_i(x) − h_i)) at x = θ₁z + θ₂w + (1 − θ₁ − θ₂)y; h_i ← h_i + αQ(∇f_i(w) − h_i).
    The server broadcasts g, from which everyone updates y, z and w.
    """

    uplink: Unbiased = FLOAT32
    downlink: Contractive = FLOAT32
    step: Positive = AUTO
    alpha: Fraction = AUTO
    p: Fraction = AUTO
    theta1: Fraction = AUTO
    theta2: Fraction = 0.5
    mu: Positive = AUTO

    def check(self, facts: Facts) -> None:
        if self.theta1 + self.theta2 > 1:
            raise InputError("theta1 + theta2 must be at most 1")

    def point(self, s: WorkerSequences | ServerSequences) -> Array:
        return self.theta1 * s.z + self.theta2 * s.w + (1 - self.theta1 - self.theta2) * s.x

    def advance(self, s: WorkerSequences | ServerSequences, x: Array, g: Array, link: Link) -> None:
        gamma = self.step / (2 * (self.theta1 + self.step * self.mu))
        s.z += gamma * (self.mu * (x - s.z) - g)
        if link.coin(self.p):
            s.w = s.x
        s.x = x - self.step * g

    def worker_start(self, x0: Array, local: Oracle, server: ServerLink) -> WorkerSequences:
        return WorkerSequences(x0, x0.copy(), x0.copy(), np.zeros((server.workers.size, x0.size), x0.dtype))

    def server_start(self, x0: Array, workers: WorkerLinks) -> ServerSequences:
        return ServerSequences(x0, x0.copy(), x0.copy(), np.zeros_like(x0), np.zeros_like(x0))

    def worker_round(self, s: WorkerSequences, local: Oracle, server: ServerLink) -> None:
        x = self.point(s)
        server.upload(local.grad_f(x) - s.h, self.uplink)
        server.send_adding(local.grad_f(s.w) - s.h, self.uplink, s.h, self.alpha)
        self.advance(s, x, server.receive(self.downlink), server)

    def server_round(self, s: ServerSequences, workers: WorkerLinks) -> None:
        s.unsent += s.h + workers.mean(self.uplink)
        s.h += self.alpha * workers.mean(self.uplink)
        g = workers.send(s.unsent, self.downlink)
        s.unsent -= g
        self.advance(s, self.point(s), g, workers)

    def theory_alpha(self, facts: Facts) -> float:
        return 1 / (1 + self.uplink.omega)

    def theory_p(self, facts: Facts) -> float:
        variance = self.uplink.omega_mean
        return min(1, max(1, (32 * variance) ** -0.5 - 1) / (2 * (1 + self.uplink.omega))) if variance else 1.0

    def _largest_step(self, facts: Facts) -> float:
        noise = 64 * self.uplink.omega_mean * (2 * self.p * (self.uplink.omega + 1) + 1) ** 2
        return 1 / (max(2, noise) * facts.L_max)

    def theory_step(self, facts: Facts) -> float:
        step = self._largest_step(facts)
        require(facts.convex and facts.strongly_convex, "strong convexity (l2 > 0)")
        require(self.downlink.exact, "an uncompressed downlink")
        require(not facts.batch, "exact gradients, not minibatches")
        return step

    def auto_step(self, facts: Facts) -> float:
        # The theorem's step less its factor 64.
        noise = self.uplink.omega_mean * (2 * self.p * (self.uplink.omega + 1) + 1) ** 2
        return self.downlink.delta / (max(2, noise) * (facts.L_max + facts.L_batch))

    def theory_theta1(self, facts: Facts) -> float:
        return min(0.25, math.sqrt(self.step * self.mu / self.p))

    def theory_mu(self, facts: Facts) -> float:
        return facts.mu

    def auto_mu(self, facts: Facts) -> float:
        return mu_or_guess(facts)
