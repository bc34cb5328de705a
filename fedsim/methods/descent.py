"""What is common to every method whose workers use the model only as the point of a gradient."""

from dataclasses import dataclass
from typing import ClassVar

from fedsim.compressors.codec import Contractive, Exact
from fedsim.core.arrays import Array, Mask
from fedsim.core.components import Count, Positive
from fedsim.core.errors import InputError
from fedsim.links import Backlog, Link, Replicas, ServerLink, WorkerLinks
from fedsim.methods.adaptive import Adaptive
from fedsim.methods.base import AUTO, FLOAT32, Method, ServerState, WorkerState
from fedsim.methods.optimizers import SGD, Optimizer, Schedule, Stepper
from fedsim.methods.theory import at_most, linear_rate_applies, require
from fedsim.problems.base import Oracle
from fedsim.problems.facts import Facts


@dataclass
class DescentState(ServerState):
    w: Array
    """The exact iterate, which the workers' x follows."""
    optimizer: Stepper


def widest_float(facts: Facts) -> str:
    """float64 if the study asks for it in either direction, and otherwise float32."""
    return "float64" if any("float64" in str(facts.given.get(key)) for key in ("uplink", "downlink")) else "float32"


def gradients(local: Oracle, x: Array, present: Mask | None) -> Array:
    """∇f_i(x), of which only the workers that are present use theirs, and count its samples."""
    if present is None:
        return local.grad_f(x)
    before = local.samples.copy()
    result = local.grad_f(x)
    local.samples[~present] = before[~present]
    return result


@dataclass(frozen=True, kw_only=True)
class Descent(Method):
    """w ← w − γ·g; u = C₀(w − x) goes down; everyone sets x ← x + u. With C₀ compressing, this is EF21-P.

    Under partial participation u waits on the server until a worker takes part: see `attend` and `summon`.
    """

    theorem_needs_convexity: ClassVar[bool] = True
    theorem_allows_batches: ClassVar[bool] = False

    step: Positive = AUTO
    downlink: Contractive = FLOAT32
    dense: Exact = AUTO
    """How whole vectors travel besides: starts, refreshes, and the model for a worker that returns."""
    optimizer: Optimizer = AUTO
    schedule: Schedule = "constant"
    horizon: Count | None = AUTO
    """The number of steps over which a linear or cosine schedule falls to zero."""

    def stepper(self) -> Stepper:
        return Stepper(self.optimizer, self.step, self.schedule, self.horizon or 1)

    def server_start(self, x0: Array, workers: WorkerLinks) -> DescentState:
        return DescentState(x0, x0.copy(), self.stepper(), backlog=self.backlog(workers))

    def descend(self, s: DescentState, gradient: Array, workers: WorkerLinks) -> None:
        s.w -= s.optimizer.step(gradient)
        if s.backlog is None:
            s.x += workers.send(s.w - s.x, self.downlink)
        else:
            workers.post(s.backlog, s.x, s.w - s.x, self.downlink, self.dense)

    def follow(self, s: WorkerState, server: ServerLink) -> None:
        """The workers' end of `descend`."""
        if s.replicas is None:
            s.x += server.receive(self.downlink)
        else:
            s.replicas.updates += 1

    def participants(self, n: int) -> int:
        return max(1, round(self.participation * n))

    def backlog(self, workers: Link, channel: int = 0) -> Backlog | None:
        return Backlog.empty(workers.n, channel) if self.participants(workers.n) < workers.n else None

    def replicas(self, vector: Array, server: Link, channel: int = 0) -> Replicas | None:
        return Replicas.of(vector, server.workers.size, channel) if self.participants(server.n) < server.n else None

    def summon(self, s: ServerState, workers: WorkerLinks) -> Mask | None:
        """Draw this round's workers and bring their x up to date. None stands for all."""
        if s.backlog is None:
            return None
        present = workers.sample(self.participants(workers.n))
        workers.catch_up(s.backlog, s.x, self.dense, present)
        return present

    def attend(self, s: WorkerState, server: ServerLink) -> Mask | None:
        """The workers' end of `summon`."""
        if s.replicas is None:
            return None
        present = server.sample(self.participants(server.n))
        s.x = server.catch_up(s.replicas, self.downlink, self.dense, present)
        return present

    def share(self, facts: Facts) -> float:
        """The probability that a worker takes part in a round."""
        return self.participants(facts.n) / facts.n

    def sampling_variance(self, facts: Facts) -> float:
        """What drawing the workers without replacement adds to the papers' ω/n."""
        return (1 / self.share(facts) - 1) / max(1, facts.n - 1)

    def largest_step(self, facts: Facts) -> float:
        """The theorem's γ on a smooth problem, with an exact downlink."""
        raise InputError("this method has no rule for its step. Give a number.")

    def largest_bidirectional_step(self, facts: Facts) -> float | None:
        """The same with a compressed downlink, if a theorem covers that."""
        return None

    def practical_step(self, facts: Facts) -> float:
        """The default γ on a smooth problem, with exact gradients and an exact downlink."""
        return self.largest_step(facts)

    def theory_step(self, facts: Facts) -> float:
        step = self.largest_step(facts) if self.downlink.exact else self.largest_bidirectional_step(facts)
        require(step is not None, "an uncompressed downlink")
        require(facts.convex or not self.theorem_needs_convexity, "a convex problem")
        require(not facts.batch or self.theorem_allows_batches, "exact gradients, not minibatches")
        assert step is not None
        return step

    def auto_step(self, facts: Facts) -> float:
        return self.optimizer.auto_step(lambda: self.plain_step(facts), facts)

    def plain_step(self, facts: Facts) -> float:
        """The default γ for a step along the gradient estimate itself."""
        step = self.practical_step(facts)
        if not self.downlink.exact:
            step = min(step, self.downlink.delta / facts.L)
        return step / self.batch_penalty(facts)

    def batch_penalty(self, facts: Facts) -> float:
        """How much less smooth minibatches are: in the mean over the workers, and to each one's compressor."""
        if not facts.batch:
            return 1.0
        in_mean = facts.L_batch / (facts.L * self.participants(facts.n))
        return 1 + max(in_mean, 0 if getattr(self, "uplink", self.dense).exact else facts.L_batch / facts.L_max)

    def auto_optimizer(self, facts: Facts) -> str:
        adapts = "auto" in str(facts.given["step"]) and (self.handles_constraint or not facts.smooth)
        return str(Adaptive.for_links(getattr(self, "uplink", self.dense), self.downlink)) if adapts else "sgd"

    def auto_dense(self, facts: Facts) -> str:
        return widest_float(facts)

    def auto_horizon(self, facts: Facts) -> int | None:
        return facts.T if self.schedule in ("linear", "cosine") else None

    @property
    def plain(self) -> bool:
        """Whether the server steps as the papers do."""
        return self.optimizer == SGD() and self.schedule == "constant"

    def within_theorem(self, facts: Facts) -> bool:
        """Whether the problem and the step are those of the method's linear rate."""
        covered = self.plain and self.downlink.exact and linear_rate_applies(facts)
        return covered and at_most(self.step, self.largest_step(facts))
