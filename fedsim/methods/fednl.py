"""FedNL (Safaryan, Islamov, Qian and Richtárik, 2022)."""

from dataclasses import dataclass
from typing import Annotated, Literal

import numpy as np

from fedsim.compressors.codec import Contractive, Exact, Shape
from fedsim.core.arrays import Array
from fedsim.core.components import Positive
from fedsim.core.state import PerWorker
from fedsim.links import ServerLink, WorkerLinks
from fedsim.methods.base import AUTO, FLOAT32, Method, ServerState, WorkerState
from fedsim.methods.parts.line_search import conduct_search, follow_search
from fedsim.methods.parts.triangles import clipped_solve, triangle_size, triangles
from fedsim.methods.theory.newton import FedNLTheory
from fedsim.problems.base import Oracle

_TOO_SHORT = 0.55
"""On a quadratic, Newton's step gains half of what its slope promises, and one that the clip shortened gains more."""
_ROUNDING = 1e-13


@dataclass
class Hessians(WorkerState):
    H: PerWorker


@dataclass
class MeanHessian(ServerState):
    H: Array
    f: float
    """The value at x, if there is a line search."""
    mu: float


@dataclass(frozen=True, kw_only=True)
class FedNL(Method):
    """Newton's method with Hessians that are learned from compressed differences (Safaryan et al., 2022).

    x ← x − t·[mean H_i]_μ⁻¹·mean ∇f_i(x), with eigenvalues clipped at μ; then H_i += C(∇²f_i(x) − H_i).
    """

    theory = FedNLTheory

    hessian: Annotated[Contractive, Shape(triangle_size)] = AUTO
    """For the upper triangle, row by row."""
    uplink: Exact = FLOAT32
    downlink: Exact = FLOAT32
    initial_hessian: Literal["zero", "exact"] = "zero"
    line_search: bool = True
    """Without it, t = 1."""
    mu: Positive = AUTO
    adapt_mu: bool = AUTO
    """Whether the line search may lower the clip below `mu`, which is then only a guess."""

    def worker_start(self, x0: Array, local: Oracle, server: ServerLink) -> Hessians:
        H = np.zeros((server.workers.size, self.hessian.space.size), x0.dtype)
        if self.initial_hessian == "exact":
            H += server.send(triangles(local.hessian(x0)), self.hessian.using(str(self.uplink)))
        if self.line_search:
            server.send(local.f(x0))
        return Hessians(x0, H)

    def server_start(self, x0: Array, workers: WorkerLinks) -> MeanHessian:
        H = np.zeros(self.hessian.space.size, x0.dtype)
        if self.initial_hessian == "exact":
            H += workers.mean(self.hessian.using(str(self.uplink)))
        return MeanHessian(x0, H, float(workers.mean()) if self.line_search else np.nan, self.mu)

    def worker_round(self, s: Hessians, local: Oracle, server: ServerLink) -> None:
        server.upload(local.grad_f(s.x), self.uplink)
        server.send_adding(triangles(local.hessian(s.x)) - s.H, self.hessian, to=s.H)
        move = server.receive(self.downlink)
        if self.line_search:
            move = follow_search(s.x, move, local, server)
        s.x += move

    def server_round(self, s: MeanHessian, workers: WorkerLinks) -> None:
        g = workers.mean(self.uplink)
        newton = -clipped_solve(s.H, g, s.mu)
        s.H += workers.mean(self.hessian)
        move = workers.send(newton, self.downlink)
        if self.line_search:
            before, whole = s.f, move
            move, s.f = conduct_search(before, g, whole, workers)
            if self.adapt_mu and not np.array_equal(move, whole):
                s.mu = min(self.mu, 2 * s.mu)
            elif self.adapt_mu and before - s.f > max(-_TOO_SHORT * float(g @ move), _ROUNDING * abs(before)):
                s.mu /= 10
        s.x += move
