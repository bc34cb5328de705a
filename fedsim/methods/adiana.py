"""Accelerated DIANA (Li, Kovalev, Qian and Richtárik, 2020)."""

from dataclasses import dataclass

import numpy as np

from fedsim.compressors.codec import Contractive, Unbiased
from fedsim.core.arrays import Array
from fedsim.core.components import Fraction, Positive
from fedsim.core.state import PerWorker, Shared
from fedsim.links import Link, ServerLink, WorkerLinks
from fedsim.methods.base import AUTO, FLOAT32, Method, WorkerState
from fedsim.methods.parts.unsent import Carrying
from fedsim.methods.theory.adiana import AdianaTheory
from fedsim.problems.base import Oracle


@dataclass
class WorkerSequences(WorkerState):
    z: Shared
    w: Shared
    h: PerWorker


@dataclass
class ServerSequences(Carrying):
    z: Array
    w: Array
    h: Array


@dataclass(frozen=True, kw_only=True)
class ADIANA(Method):
    """DIANA with Nesterov's acceleration. `step` is η, and the state's x is the paper's y.

    g = mean(h_i + Q(∇f_i(x) − h_i)) at x = θ₁z + θ₂w + (1 − θ₁ − θ₂)y; h_i ← h_i + αQ(∇f_i(w) − h_i).
    The server broadcasts g, from which everyone updates y, z and w.
    """

    theory = AdianaTheory

    uplink: Unbiased = FLOAT32
    downlink: Contractive = FLOAT32
    step: Positive = AUTO
    alpha: Fraction = AUTO
    p: Fraction = AUTO
    theta1: Fraction = AUTO
    theta2: Fraction = 0.5
    mu: Positive = AUTO

    def worker_start(self, x0: Array, local: Oracle, server: ServerLink) -> WorkerSequences:
        return WorkerSequences(x0, x0.copy(), x0.copy(), np.zeros((server.workers.size, x0.size), x0.dtype))

    def server_start(self, x0: Array, workers: WorkerLinks) -> ServerSequences:
        return ServerSequences(x0, unsent=np.zeros_like(x0), z=x0.copy(), w=x0.copy(), h=np.zeros_like(x0))

    def worker_round(self, s: WorkerSequences, local: Oracle, server: ServerLink) -> None:
        x = self.point(s)
        server.upload(local.grad_f(x) - s.h, self.uplink)
        server.send_adding(local.grad_f(s.w) - s.h, self.uplink, to=s.h, times=self.alpha)
        self.advance(s, x, server.receive(self.downlink), server)

    def server_round(self, s: ServerSequences, workers: WorkerLinks) -> None:
        g = s.h + workers.mean(self.uplink)
        s.h += self.alpha * workers.mean(self.uplink)
        self.advance(s, self.point(s), s.broadcast(g, self.downlink, workers), workers)

    def point(self, s: WorkerSequences | ServerSequences) -> Array:
        return self.theta1 * s.z + self.theta2 * s.w + (1 - self.theta1 - self.theta2) * s.x

    def advance(self, s: WorkerSequences | ServerSequences, x: Array, g: Array, link: Link) -> None:
        gamma = self.step / (2 * (self.theta1 + self.step * self.mu))
        s.z += gamma * (self.mu * (x - s.z) - g)
        if link.coin(self.p):
            s.w = s.x
        s.x = x - self.step * g
