"""Methods whose workers keep what compression left out, and send it later."""

import math
from dataclasses import dataclass

import numpy as np

from fedsim.compressors.codec import Contractive
from fedsim.core.arrays import Array
from fedsim.core.components import Fraction
from fedsim.core.state import PerWorker
from fedsim.links import ServerLink, WorkerLinks
from fedsim.methods.base import AUTO, FLOAT32, WorkerState
from fedsim.methods.descent import Descent, DescentState
from fedsim.methods.shifted import MeanShift
from fedsim.methods.starts import InitialShift, WithShifts
from fedsim.methods.theory import require_subgradient_theorem, squares
from fedsim.problems.base import Oracle
from fedsim.problems.facts import Facts


@dataclass
class Errors(WorkerState):
    e: PerWorker


@dataclass
class ControlledErrors(Errors):
    h: PerWorker


@dataclass(frozen=True, kw_only=True)
class EF14(Descent):
    """Error feedback: v_i = C(e_i + ∇f_i(x)); e_i ← e_i + ∇f_i(x) − v_i; x ← x − γ·mean v_i (Seide et al., 2014)."""

    theorem_allows_batches = True

    uplink: Contractive = FLOAT32

    def worker_start(self, x0: Array, local: Oracle, server: ServerLink) -> Errors:
        return Errors(x0, np.zeros((server.workers.size, x0.size), x0.dtype))

    def worker_round(self, s: Errors, local: Oracle, server: ServerLink) -> None:
        s.e += local.grad_f(s.x)
        server.send_adding(s.e, self.uplink, s.e, -1.0)
        self.follow(s, server)

    def server_round(self, s: DescentState, workers: WorkerLinks) -> None:
        self.descend(s, workers.mean(self.uplink), workers)

    def worker_metrics(self, s: Errors, local: Oracle, x_star: Array | None) -> dict[str, Array]:
        return {"error_norm": np.sqrt(squares(s.e))}

    def largest_step(self, facts: Facts) -> float:
        return self.uplink.delta / (14 * facts.L_max)

    def practical_step(self, facts: Facts) -> float:
        return self.uplink.delta / facts.L

    def theory_step(self, facts: Facts) -> float:
        return super().theory_step(facts) if facts.smooth else self.subgradient_step(facts)

    def subgradient_step(self, facts: Facts) -> float:
        """Safe-EF's γ = R√(δ_s·δ)/(M√T)."""
        require_subgradient_theorem(facts)
        return facts.R * math.sqrt(self.uplink.delta * self.downlink.delta / facts.T) / facts.M


@dataclass(frozen=True, kw_only=True)
class EControl(WithShifts):
    """Error feedback with control (Gao et al., 2024).

    Δ_i = C(ηe_i + ∇f_i(x) − h_i); e_i ← e_i + ∇f_i(x) − h_i − Δ_i; h_i ← h_i + Δ_i; x ← x − γ·mean h_i.
    """

    theorem_needs_convexity = False
    theorem_allows_batches = True

    uplink: Contractive = FLOAT32
    eta: Fraction = AUTO
    initial_shift: InitialShift = "gradient"

    def worker_start(self, x0: Array, local: Oracle, server: ServerLink) -> ControlledErrors:
        h = self.send_first_shifts(x0, local, server)
        return ControlledErrors(x0, np.zeros_like(h), h)

    def server_start(self, x0: Array, workers: WorkerLinks) -> MeanShift:
        return MeanShift(x0, x0.copy(), self.stepper(), self.receive_first_shifts(x0, workers))

    def worker_round(self, s: ControlledErrors, local: Oracle, server: ServerLink) -> None:
        difference = local.grad_f(s.x)
        difference -= s.h
        delta = server.send(self.eta * s.e + difference, self.uplink)
        s.h += delta
        s.e += difference
        s.e -= delta
        self.follow(s, server)

    def server_round(self, s: MeanShift, workers: WorkerLinks) -> None:
        s.h += workers.mean(self.uplink)
        self.descend(s, s.h, workers)

    def worker_metrics(self, s: Errors, local: Oracle, x_star: Array | None) -> dict[str, Array]:
        return {"error_norm": np.sqrt(squares(s.e))}

    def theory_eta(self, facts: Facts) -> float:
        return self.uplink.delta / 400

    def auto_eta(self, facts: Facts) -> float:
        return self.theory_eta(facts) if "theory" in str(facts.given["step"]) else self.uplink.delta / 2

    def largest_step(self, facts: Facts) -> float:
        return self.uplink.delta / (3200 * math.sqrt(2) * facts.L_tilde)

    def practical_step(self, facts: Facts) -> float:
        return self.uplink.delta / (2 * facts.L_tilde)
