"""Safe-EF (Islamov, As and Fatkhullin, 2025), and the same switch without error feedback."""

import math
from dataclasses import dataclass
from typing import Annotated

import msgspec

from fedsim.compressors.codec import Contractive
from fedsim.core.arrays import Array
from fedsim.core.errors import InputError
from fedsim.links import ServerLink, WorkerLinks
from fedsim.methods.base import AUTO, FLOAT32, Bound, WorkerState
from fedsim.methods.descent import Descent, DescentState
from fedsim.methods.error_feedback import EF14, Errors
from fedsim.methods.theory import at_most, require, require_subgradient_theorem
from fedsim.problems.base import Oracle
from fedsim.problems.facts import Facts


@dataclass
class Switch(DescentState):
    spare: float = 0.0
    """Σ weight·(c − g) over the iterates in the output. While it is not negative, convexity gives g(output) ≤ c."""


@dataclass(frozen=True, kw_only=True)
class Switching(Descent):
    """Follow the objective's subgradient while mean g_i(x) ≤ c, and otherwise the constraint's.

    `threshold` is c. Without a constraint the switch, and its traffic, is skipped.
    """

    handles_constraint = True

    uplink: Contractive = FLOAT32
    threshold: float = AUTO
    slack: Annotated[float, msgspec.Meta(ge=0, le=1)] = AUTO
    """An iterate may pass c by this share of what the iterates in a mean output have left unused."""
    beta: Annotated[float, msgspec.Meta(gt=0, lt=0.5)] = 0.05
    """With noisy oracles, the theorem holds with probability 1 − 2β."""
    switching: bool = AUTO

    def check(self, facts: Facts) -> None:
        if self.switching != facts.constrained:
            raise InputError("switching follows from the problem. To skip a constraint, set ignore_constraint = true.")

    def subgradients(self, s: WorkerState, local: Oracle, server: ServerLink) -> Array:
        if self.switching:
            server.send(local.g(s.x))
            if not server.receive_flag():
                return local.grad_g(s.x)
        return local.grad_f(s.x)

    def server_start(self, x0: Array, workers: WorkerLinks) -> Switch:
        return Switch(x0, x0.copy(), self.stepper())

    def server_round(self, s: Switch, workers: WorkerLinks) -> None:
        feasible = True
        if self.switching:
            feasible = self.admits(s, float(workers.mean()))
            workers.send_flag(feasible)
        if feasible:
            s.output.add(s.x)
        self.descend(s, workers.mean(self.uplink), workers)

    def admits(self, s: Switch, g: float) -> bool:
        if not self.slack or s.output.kind == "last":
            return g <= self.threshold
        excess = s.output.weight * (g - self.threshold)
        if feasible := excess <= self.slack * s.spare:
            s.spare -= excess
        return feasible

    def auto_slack(self, facts: Facts) -> float:
        # Iterates that bounce off the boundary have a mean well inside it, which costs objective.
        defaults = all("auto" in str(facts.given[key]) for key in ("step", "threshold"))
        return 0.01 if defaults and facts.constrained and facts.convex and not facts.constraint_batch else 0.0

    def _radius(self, facts: Facts) -> float:
        """The theorems' R, after a check of their assumptions."""
        require_subgradient_theorem(facts)
        if facts.batch or facts.constraint_batch:
            require(self.downlink.exact, "an uncompressed downlink when the oracles are noisy")
            require(self.uplink.deterministic, "a deterministic compressor, such as top_k, when the oracles are noisy")
        return math.hypot(facts.R, facts.sigma / (facts.M * math.sqrt(6 * (facts.constraint_batch or 1))))

    def _scale(self, facts: Facts) -> float:
        """RM/√(δ_s·δ·T)."""
        return self._radius(facts) * facts.M / math.sqrt(self.uplink.delta * self.downlink.delta * facts.T)

    def theory_threshold(self, facts: Facts) -> float:
        if not (facts.batch or facts.constraint_batch):
            return 32 * self._scale(facts)
        c = 128 * (1 - math.log(self.beta)) * self._scale(facts)
        b = math.sqrt(3 * math.log(facts.T / self.beta))
        needed = math.ceil(2 * ((1 + b) * facts.sigma / c) ** 2 / facts.n)
        require((facts.constraint_batch or 0) >= needed, f"a constraint_batch of at least {needed}")
        return c

    def auto_threshold(self, facts: Facts) -> float:
        # By convexity the mean of iterates with g ≤ 0 meets the constraint. The theory's c is far too loose.
        return 0.0

    def auto_switching(self, facts: Facts) -> bool:
        return facts.constrained


@dataclass(frozen=True, kw_only=True)
class CGD(Switching):
    """Compressed gradient descent: x ← x − γ·mean C(h_i), with Safe-EF's switch and no error buffer."""

    def worker_start(self, x0: Array, local: Oracle, server: ServerLink) -> WorkerState:
        return WorkerState(x0)

    def worker_round(self, s: WorkerState, local: Oracle, server: ServerLink) -> None:
        server.upload(self.subgradients(s, local, server), self.uplink)
        self.follow(s, server)

    def theory_step(self, facts: Facts) -> float:
        raise InputError('cgd need not converge, so it has no theorem. Give a number or "auto", or use safe_ef.')

    def practical_step(self, facts: Facts) -> float:
        return 1 / facts.L_max


@dataclass(frozen=True, kw_only=True)
class SafeEF(Switching, EF14):  # type: ignore[misc]
    """Error feedback with a switch between objective and constraint (Islamov et al., 2025, Algorithm 1).

    v_i = C(e_i + h_i); e_i ← e_i + h_i − v_i; w ← w − γ·mean v_i. Without compression it is Parallel-CRPO.
    """

    default_output = "mean"

    def worker_round(self, s: Errors, local: Oracle, server: ServerLink) -> None:
        s.e += self.subgradients(s, local, server)
        server.send_adding(s.e, self.uplink, s.e, -1.0)
        self.follow(s, server)

    def theory_step(self, facts: Facts) -> float:
        return self._radius(facts) * math.sqrt(self.uplink.delta * self.downlink.delta / facts.T) / facts.M

    def bound(self, facts: Facts) -> Bound | None:
        if "theory" not in str(facts.given["step"]) or self.slack or not self.plain or facts.given["output"] != "mean":
            return None
        if facts.instance.constrained and not (self.switching and "theory" in str(facts.given["threshold"])):
            return None
        chosen = [(self.step, self.theory_step(facts))]
        if self.switching:
            chosen.append((self.threshold, self.theory_threshold(facts)))
        if not all(at_most(value, theory) and at_most(theory, value) for value, theory in chosen):
            return None
        factor = 128 - 48 * math.log(self.beta) if facts.batch or facts.constraint_batch else 32
        return Bound("gap", floor=factor * self._scale(facts), only_at=facts.T)
