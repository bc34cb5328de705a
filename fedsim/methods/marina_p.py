"""MARINA-P (Gruntkowska, Tyurin and Richtárik, 2024)."""

from dataclasses import dataclass

import numpy as np

from fedsim.compressors.codec import Exact, Unbiased
from fedsim.core.arrays import Array
from fedsim.core.components import Fraction, Positive
from fedsim.core.state import PerWorker
from fedsim.links import ServerLink, WorkerLinks
from fedsim.methods.base import AUTO, FLOAT32, Method, ServerState, WorkerState
from fedsim.methods.theory.estimates import MarinaPTheory
from fedsim.problems.base import Oracle


@dataclass
class OwnModels(WorkerState):
    w: PerWorker


@dataclass(frozen=True, kw_only=True)
class MARINAP(Method):
    """Each worker gets its own compressed update, and so holds its own model w_i (Gruntkowska et al., 2024).

    x⁺ = x − γ·mean ∇f_i(w_i); on a shared coin p, w_i ← x⁺; otherwise w_i ← w_i + Q_i(x⁺ − x).
    With `perm_k` the w_i average to x.
    """

    theory = MarinaPTheory

    step: Positive = AUTO
    p: Fraction = AUTO
    uplink: Exact = FLOAT32
    downlink: Unbiased = FLOAT32
    dense: Exact = AUTO

    def worker_start(self, x0: Array, local: Oracle, server: ServerLink) -> OwnModels:
        return OwnModels(x0, np.tile(x0, (server.workers.size, 1)))

    def server_start(self, x0: Array, workers: WorkerLinks) -> ServerState:
        return ServerState(x0)

    def worker_round(self, s: OwnModels, local: Oracle, server: ServerLink) -> None:
        server.upload(local.grad_f(s.w), self.uplink)
        if server.coin(self.p):
            s.w[:] = server.receive(self.dense)
        else:
            s.w += server.receive_each(self.downlink)

    def server_round(self, s: ServerState, workers: WorkerLinks) -> None:
        move = -self.step * workers.mean(self.uplink)
        s.x += move
        if workers.coin(self.p):
            workers.send(s.x, self.dense)
        else:
            workers.send_each(np.broadcast_to(move, (workers.n, move.size)), self.downlink)
