"""The Lagrangian rival of Safe-EF."""

from dataclasses import dataclass

import numpy as np

from fedsim.compressors.codec import Contractive
from fedsim.core.arrays import Array
from fedsim.core.components import Positive
from fedsim.core.state import PerWorker
from fedsim.links import ServerLink, WorkerLinks
from fedsim.methods.base import AUTO, FLOAT32, WorkerState
from fedsim.methods.descent import Descent, DescentState
from fedsim.methods.parts.constraints import Constraints, OfEachWorker, numbers, weighted_subgradients
from fedsim.methods.theory.primal_dual import PrimalDualTheory
from fedsim.problems.base import Oracle


@dataclass
class Errors(WorkerState):
    e: PerWorker
    multipliers: PerWorker


@dataclass
class Multipliers(DescentState):
    multipliers: Array


@dataclass(frozen=True, kw_only=True)
class PrimalDual(Descent):
    """Descent on the Lagrangian with error feedback, and ascent on its multipliers.

    λ ← max(0, λ + η·(mean g_i(x) − c)); v_i = C(e_i + f_i′(x) + λ·g_i′(x)); e_i keeps the rest; x ← x − γ·mean v_i.
    `dual_step` is η, and `threshold` c. Where each worker is constrained, each keeps its own λ_i.
    """

    theory = PrimalDualTheory
    handles_constraint = True
    proximal = True

    uplink: Contractive = FLOAT32
    constraints: Constraints = AUTO
    dual_step: Positive = AUTO
    threshold: float = 0.0

    def worker_start(self, x0: Array, local: Oracle, server: ServerLink) -> Errors:
        count = server.workers.size
        return Errors(x0, np.zeros((count, x0.size), x0.dtype), np.zeros((count, self.constraints.count)))

    def server_start(self, x0: Array, workers: WorkerLinks) -> Multipliers:
        return Multipliers(x0, x0.copy(), self.stepper(), np.zeros(self.constraints.count))

    def raised(self, multipliers: Array, values: Array) -> Array:
        return np.maximum(0, multipliers + self.dual_step * (values - self.threshold))

    def worker_round(self, s: Errors, local: Oracle, server: ServerLink) -> None:
        values = self.constraints.report(s.x, local, server)
        if isinstance(self.constraints, OfEachWorker):
            s.multipliers = self.raised(s.multipliers, values)
        else:
            s.multipliers[:] = server.receive(numbers(self.constraints.count, server.n))
        s.e += local.grad_f(s.x) + weighted_subgradients(local, s.multipliers, s.x)
        server.send_adding(s.e, self.uplink, to=s.e, times=-1.0)
        s.x += server.receive(self.downlink)

    def server_round(self, s: Multipliers, workers: WorkerLinks) -> None:
        levels = self.constraints.levels(self.constraints.gather(workers))
        if levels.max() <= max(self.threshold, 0):
            s.output.add(s.x)
        if not isinstance(self.constraints, OfEachWorker):
            s.multipliers = workers.send(self.raised(s.multipliers, levels), numbers(levels.size, workers.n))
        s.descend(workers.mean(self.uplink))
        s.x += workers.send(s.w - s.x, self.downlink)
