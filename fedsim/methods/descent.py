"""The server's half of every method whose workers use the model only as the point of a gradient."""

from dataclasses import dataclass

from fedsim.compressors.codec import Contractive
from fedsim.core.arrays import Array
from fedsim.core.components import Count, Positive
from fedsim.core.errors import InputError
from fedsim.links import WorkerLinks
from fedsim.methods.base import AUTO, FLOAT32, Method, ServerState
from fedsim.methods.optimizers import SGD, Optimizer, Schedule, Stepper
from fedsim.problems.facts import Facts


@dataclass
class DescentState(ServerState):
    w: Array
    """The exact iterate, which the workers' x follows."""
    optimizer: Stepper


@dataclass(frozen=True, kw_only=True)
class Descent(Method):
    """w ← w − γ·g; u = C₀(w − x) goes down; everyone sets x ← x + u. With C₀ compressing, this is EF21-P."""

    step: Positive = AUTO
    downlink: Contractive = FLOAT32
    optimizer: Optimizer = SGD()  # noqa: RUF009
    schedule: Schedule = "constant"
    horizon: Count | None = AUTO
    """The number of steps over which a linear or cosine schedule falls to zero."""

    def auto_horizon(self, facts: Facts) -> int | None:
        return facts.T if self.schedule in ("linear", "cosine") else None

    def require_exact_downlink(self) -> None:
        if not self.downlink.exact:
            raise InputError('no theorem covers this method with a compressed downlink. Give a number or "auto".')

    def stepper(self) -> Stepper:
        return Stepper(self.optimizer, self.step, self.schedule, self.horizon or 1)

    def server_start(self, x0: Array, workers: WorkerLinks) -> DescentState:
        return DescentState(x0, x0.copy(), self.stepper())

    def descend(self, s: DescentState, gradient: Array, workers: WorkerLinks) -> None:
        s.w -= s.optimizer.step(gradient)
        s.x += workers.send(s.w - s.x, self.downlink)
