"""The baseline."""

from dataclasses import dataclass

from fedsim.compressors.codec import Exact
from fedsim.core.arrays import Array
from fedsim.links import ServerLink, WorkerLinks
from fedsim.methods.base import FLOAT32, Bound, WorkerState
from fedsim.methods.descent import Descent, DescentState, gradients
from fedsim.problems.base import Oracle
from fedsim.problems.facts import Facts


@dataclass(frozen=True, kw_only=True)
class GD(Descent):
    """Gradient descent, uncompressed: x ← x − γ·mean ∇f_i(x)."""

    samples_workers = True
    theorem_needs_convexity = False
    theorem_allows_batches = True

    uplink: Exact = FLOAT32

    def worker_start(self, x0: Array, local: Oracle, server: ServerLink) -> WorkerState:
        return WorkerState(x0, replicas=self.replicas(x0, server))

    def worker_round(self, s: WorkerState, local: Oracle, server: ServerLink) -> None:
        present = self.attend(s, server)
        server.upload(gradients(local, s.x, present), self.uplink, present)
        self.follow(s, server)

    def server_round(self, s: DescentState, workers: WorkerLinks) -> None:
        present = self.summon(s, workers)
        self.descend(s, workers.mean(self.uplink, present), workers)

    def largest_step(self, facts: Facts) -> float:
        variance = self.sampling_variance(facts)
        return 1 / (facts.L + 2 * variance * facts.L_max) if variance else 1 / facts.L

    def largest_bidirectional_step(self, facts: Facts) -> float | None:
        return self.downlink.delta / (16 * facts.L) if self.share(facts) == 1 and facts.convex else None

    def bound(self, facts: Facts) -> Bound | None:
        if self.share(facts) < 1 or not self.within_theorem(facts):
            return None
        return Bound("distance", 1.0, 1 - self.step * facts.mu)
