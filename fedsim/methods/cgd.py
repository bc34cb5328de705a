"""Safe-EF's switch without error feedback."""

from dataclasses import dataclass

from fedsim.compressors.codec import Contractive
from fedsim.core.components import Positive
from fedsim.links import ServerLink
from fedsim.methods.base import AUTO, FLOAT32, WorkerState
from fedsim.methods.descent import Descent
from fedsim.methods.parts.constraints import Constraints
from fedsim.methods.parts.polyak import Polyak, agreed_step
from fedsim.methods.parts.switch import Risk, Slack, switched
from fedsim.methods.safe_ef import SafeEF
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

    def worker_round(self, s: WorkerState, local: Oracle, server: ServerLink) -> None:
        subgradient = switched(self, s.x, local, server)
        h = subgradient(s.x)
        if type(self.optimizer) is Polyak:
            h *= agreed_step(h, server)
        server.upload(h, self.uplink)
        s.x += server.receive(self.downlink)

    server_start, server_round = SafeEF.server_start, SafeEF.server_round
