"""Safe-EF's switch without error feedback."""

from dataclasses import dataclass

from fedsim.compressors.codec import Contractive
from fedsim.core.arrays import Array
from fedsim.core.components import Positive
from fedsim.links import ServerLink, WorkerLinks
from fedsim.methods.base import AUTO, FLOAT32, WorkerState
from fedsim.methods.descent import Descent
from fedsim.methods.parts.constraints import Constraints
from fedsim.methods.parts.polyak import Pace, Polyak, agreed_step
from fedsim.methods.parts.switch import Risk, Slack, Switch, switched
from fedsim.methods.theory.switching import CGDTheory
from fedsim.problems.base import Oracle


@dataclass(frozen=True, kw_only=True)
class CGD(Descent):
    """Compressed gradient descent: x ← x − γ·mean C(h_i), with Safe-EF's switch and no error buffer."""

    theory = CGDTheory
    handles_constraint = True

    uplink: Contractive = FLOAT32
    threshold: float = AUTO
    slack: Slack = AUTO
    reach: Positive | None = AUTO
    beta: Risk = 0.05
    switching: bool = AUTO
    constraints: Constraints = AUTO

    def server_start(self, x0: Array, workers: WorkerLinks) -> Switch:
        return Switch.start(self, x0, workers.n)

    def worker_round(self, s: WorkerState, local: Oracle, server: ServerLink) -> None:
        subgradient = switched(self, s.x, local, server)
        h = subgradient(s.x)
        if type(self.optimizer) is Polyak:
            h *= agreed_step(h, server)
        server.upload(h, self.uplink)
        s.x += server.receive(self.downlink)

    def server_round(self, s: Switch, workers: WorkerLinks) -> None:
        excess = s.excess(self, workers)
        if excess is None:
            s.output.add(s.x)
        if isinstance(s.optimizer, Pace):
            s.optimizer.announce(excess, workers)
        s.w -= s.optimizer.step(workers.mean(self.uplink))
        s.x += workers.send(s.w - s.x, self.downlink)
