"""A quasi-Newton method on quantised differences. It is fedsim's own: no paper, and no theorem."""

import math
from dataclasses import dataclass
from typing import Any, Final

import numpy as np

from fedsim.compressors.codec import Contractive
from fedsim.core.arrays import Array
from fedsim.core.components import NonNegative, Positive
from fedsim.core.state import PerWorker, Shared
from fedsim.links import Link, ServerLink, WorkerLinks
from fedsim.methods.base import AUTO, Method, ServerState, WorkerState
from fedsim.methods.parts.curvature import Curvature
from fedsim.methods.parts.precision import UplinkCell, downlink_cell, uplink_cell, with_cell
from fedsim.methods.parts.trust import TrustRegion
from fedsim.methods.theory.newton import QuasiNewtonTheory
from fedsim.problems.base import Oracle

PREDICTIVE: Final[Any] = "predictive"


@dataclass
class Estimates(WorkerState):
    g: PerWorker
    grid: UplinkCell
    values: bool
    accepted: Shared
    """Until there are values, the server's trusted point."""


@dataclass
class Model(ServerState):
    g: Array
    grid: UplinkCell
    values: bool
    curvature: Curvature
    trusted: TrustRegion

    @property
    def reported(self) -> Array:
        return self.trusted.safest(self.x)


@dataclass(frozen=True, kw_only=True)
class QuasiNewton(Method):
    """L-BFGS on quantised differences, which chooses its own steps and precision. For smooth f and exact gradients.

    g_i += C(∇f_i(x) − g_i); s = C₀(−B⁻¹·mean g_i), within a trust region; x += s; g_i += μs.
    """

    theory = QuasiNewtonTheory

    uplink: Contractive = PREDICTIVE
    downlink: Contractive = PREDICTIVE
    first_step: Positive = AUTO
    mu: NonNegative = AUTO
    """The curvature that every f_i is known to have, whose effect on a gradient need not be sent."""
    values: bool = AUTO
    """Whether workers send f_i(x) from the start. Otherwise they do once a point has been refused."""

    def first_grid(self, link: Link) -> UplinkCell:
        return UplinkCell(0.1 * math.sqrt(link.n) / self.first_step)

    def worker_start(self, x0: Array, local: Oracle, server: ServerLink) -> Estimates:
        g = np.zeros((server.workers.size, x0.size), x0.dtype)
        return Estimates(x0, g, self.first_grid(server), self.values, x0.copy())

    def server_start(self, x0: Array, workers: WorkerLinks) -> Model:
        curvature = Curvature.unknown(x0.size, self.first_step, self.mu)
        trusted = TrustRegion(x0.copy(), 0 * x0)
        return Model(x0, np.zeros(x0.size), self.first_grid(workers), self.values, curvature, trusted)

    def worker_round(self, s: Estimates, local: Oracle, server: ServerLink) -> None:
        server.send_adding(local.grad_f(s.x) - s.g, with_cell(self.uplink, s.grid.cell), to=s.g)
        if s.values:
            server.send(local.f(s.x))
        elif server.receive_flag():
            s.accepted[:] = s.x
        else:
            server.send(local.f(s.accepted))
            s.values = True
        self.advance(s, server.receive(self.downlink))
        s.grid.steer(finer=server.receive_flag())

    def server_round(self, s: Model, workers: WorkerLinks) -> None:
        differences = workers.stack(self.uplink)
        s.g += differences.mean(axis=0, dtype=float)
        s.curvature.add_spread(differences)
        s.curvature.add_pair(s.x - s.trusted.x, s.g - s.trusted.g)
        accepted = s.trusted.judge(s.x, s.g, float(workers.mean()) if s.values else None)
        if not s.values:
            workers.send_flag(accepted)
            if not accepted:
                s.trusted.f, s.values = float(workers.mean()), True

        step = s.curvature.step(s.trusted.g)
        share = s.trusted.share_of(step.vector)
        move = s.trusted.x - s.x + share * step.vector
        self.advance(s, workers.send(move, with_cell(self.downlink, share * downlink_cell(step))))

        finer = s.grid.cell > uplink_cell(step, workers.n)
        workers.send_flag(finer)
        s.grid.steer(finer)

    def advance(self, s: Estimates | Model, move: Array) -> None:
        s.x += move
        s.g += self.mu * move
        s.grid.follow(move)
