"""ProxSkip (Mishchenko, Malinovsky, Stich and Richtárik, 2022). A round is one local step."""

from dataclasses import dataclass

import numpy as np

from fedsim.compressors.codec import Contractive, Exact
from fedsim.core.arrays import Array
from fedsim.core.components import Fraction, Positive
from fedsim.core.state import PerWorker
from fedsim.links import ServerLink, WorkerLinks
from fedsim.methods.base import AUTO, FLOAT32, Method, WorkerState
from fedsim.methods.parts.unsent import Carrying
from fedsim.methods.theory.proxskip import ProxSkipTheory
from fedsim.problems.base import Oracle


@dataclass
class LocalIterates(WorkerState):
    x_i: PerWorker
    h: PerWorker


@dataclass(frozen=True, kw_only=True)
class ProxSkip(Method):
    """x̂_i = x_i − γ(∇f_i(x_i) − h_i); on a shared coin p, x_i = mean x̂ and h_i += (p/γ)(x_i − x̂_i).

    It is Scaffnew (Mishchenko et al., 2022). The model is the last mean, and vectors travel relative to it. What
    rounding leaves out of a broadcast is sent later, which keeps Σ h_i at 0.
    """

    theory = ProxSkipTheory

    step: Positive = AUTO
    p: Fraction = AUTO
    uplink: Exact = FLOAT32
    downlink: Contractive = FLOAT32

    def worker_start(self, x0: Array, local: Oracle, server: ServerLink) -> LocalIterates:
        x_i = np.tile(x0, (server.workers.size, 1))
        return LocalIterates(x0, x_i, np.zeros_like(x_i))

    def server_start(self, x0: Array, workers: WorkerLinks) -> Carrying:
        return Carrying(x0, np.zeros_like(x0))

    def worker_round(self, s: LocalIterates, local: Oracle, server: ServerLink) -> None:
        move = local.grad_f(s.x_i)
        move -= s.h
        move *= self.step
        s.x_i -= move
        if server.coin(self.p):
            own = server.send(s.x_i - s.x, self.uplink)
            mean = server.receive(self.downlink)
            s.h += self.p / self.step * (mean - own)
            s.x += mean
            s.x_i[:] = s.x

    def server_round(self, s: Carrying, workers: WorkerLinks) -> None:
        if workers.coin(self.p):
            s.x += s.broadcast(workers.mean(self.uplink), self.downlink, workers)
