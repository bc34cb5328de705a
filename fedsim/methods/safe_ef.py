"""Safe-EF (Islamov, As and Fatkhullin, 2025)."""

import math
from dataclasses import dataclass

import numpy as np

from fedsim.compressors.codec import Contractive
from fedsim.core.arrays import Array
from fedsim.core.state import PerWorker
from fedsim.links import ServerLink, WorkerLinks
from fedsim.methods.base import AUTO, FLOAT32, WorkerState
from fedsim.methods.descent import Descent, DescentState
from fedsim.methods.optimizers import Optimizer
from fedsim.problems.base import Oracle
from fedsim.problems.facts import Facts


@dataclass
class ErrorState(WorkerState):
    e: PerWorker


@dataclass(frozen=True, kw_only=True)
class SafeEF(Descent):
    """Error feedback with a switch between objective and constraint (Islamov et al., 2025, Algorithm 1).

    `step` is γ and `threshold` is c. Without a constraint the switch, and its traffic, is skipped.
    """

    default_output = "mean"
    handles_constraint = True

    uplink: Contractive = FLOAT32
    threshold: float = AUTO
    optimizer: Optimizer = AUTO
    switching: bool = AUTO

    def worker_start(self, x0: Array, local: Oracle, server: ServerLink) -> ErrorState:
        return ErrorState(x0, np.zeros((server.workers.size, x0.size), x0.dtype))

    def worker_round(self, s: ErrorState, local: Oracle, server: ServerLink) -> None:
        feasible = True
        if self.switching:
            server.send(local.g(s.x))
            feasible = server.receive_flag()
        s.e += local.grad_f(s.x) if feasible else local.grad_g(s.x)
        s.e -= server.send(s.e, self.uplink)
        s.x += server.receive(self.downlink)

    def server_round(self, s: DescentState, workers: WorkerLinks) -> None:
        feasible = True
        if self.switching:
            feasible = bool(workers.mean() <= self.threshold)
            workers.send_flag(feasible)
        if feasible:
            s.output.add(s.x)
        self.descend(s, workers.mean(self.uplink), workers)

    def worker_metrics(self, s: ErrorState, local: Oracle, x_star: Array | None) -> dict[str, Array]:
        return {"error_norm": np.sqrt(np.square(s.e).sum(axis=1))}

    def theory_step(self, facts: Facts) -> float:
        return facts.R * math.sqrt(self.uplink.delta * self.downlink.delta / facts.T) / facts.M

    def theory_threshold(self, facts: Facts) -> float:
        return 32 * facts.R * facts.M / math.sqrt(self.uplink.delta * self.downlink.delta * facts.T)

    def auto_step(self, facts: Facts) -> float:
        return 1 / math.sqrt(facts.curvature)

    def auto_threshold(self, facts: Facts) -> float:
        # By convexity the mean of iterates with g ≤ 0 meets the constraint. The theory's c is far too loose.
        return 0.0

    def auto_optimizer(self, facts: Facts) -> str:
        return "adagrad_norm" if "auto" in str(facts.given["step"]) else "sgd"

    def auto_switching(self, facts: Facts) -> bool:
        return facts.constrained
