"""The shifted compression framework (Shulgin and Richtárik, 2022): one round, and a rule for the shifts."""

from dataclasses import dataclass

from fedsim.compressors.codec import Unbiased
from fedsim.core.arrays import Array, Mask
from fedsim.core.errors import InputError
from fedsim.core.state import PerWorker
from fedsim.links import ServerLink, WorkerLinks
from fedsim.methods.base import AUTO, FLOAT32, Bound, WorkerState
from fedsim.methods.descent import DescentState, gradients
from fedsim.methods.starts import InitialShift, WithShifts
from fedsim.methods.theory import squares
from fedsim.problems.base import Oracle
from fedsim.problems.facts import Facts


@dataclass
class Shifts(WorkerState):
    h: PerWorker


@dataclass
class MeanShift(DescentState):
    h: Array


@dataclass(frozen=True, kw_only=True)
class Shifted(WithShifts):
    """m_i = Q(∇f_i(x) − h_i) goes up; x ← x − γ·mean(h_i + m_i) with the old shifts; then the shifts move.

    A shift rule overrides `send_difference` and `receive_difference`. Here the shifts stay where they start.
    """

    uplink: Unbiased = FLOAT32

    def worker_start(self, x0: Array, local: Oracle, server: ServerLink) -> Shifts:
        return Shifts(x0, self.send_first_shifts(x0, local, server), replicas=self.replicas(x0, server))

    def server_start(self, x0: Array, workers: WorkerLinks) -> MeanShift:
        h = self.receive_first_shifts(x0, workers)
        return MeanShift(x0, x0.copy(), self.stepper(), h, backlog=self.backlog(workers))

    def worker_round(self, s: Shifts, local: Oracle, server: ServerLink) -> None:
        present = self.attend(s, server)
        difference = gradients(local, s.x, present)
        difference -= s.h
        self.send_difference(s, difference, server, present)
        self.follow(s, server)

    def server_round(self, s: MeanShift, workers: WorkerLinks) -> None:
        self.descend(s, self.receive_difference(s, workers, self.summon(s, workers)), workers)

    def send_difference(self, s: Shifts, difference: Array, server: ServerLink, present: Mask | None) -> None:
        """Send what the server needs of ∇f_i − h_i, and move the shifts."""
        server.upload(difference, self.uplink, present)

    def receive_difference(self, s: MeanShift, workers: WorkerLinks, present: Mask | None) -> Array:
        """Move the mean shift. Returns mean(h_i + m_i), with the old shifts."""
        return s.h + workers.mean(self.uplink, present)

    def variance(self, facts: Facts) -> float:
        """The papers' ω/n, with what partial participation adds."""
        return self.uplink.omega_mean / self.share(facts) + self.sampling_variance(facts)

    def weighted_variance(self, facts: Facts) -> float:
        """max(L_i·ω_i)/n, likewise."""
        if self.uplink.uniform or self.share(facts) < 1 or not self.uplink.independent:
            return self.variance(facts) * facts.L_max
        return float((facts.L_i * self.uplink.omegas).max()) / facts.n

    def shift_errors(self, facts: Facts) -> Array:
        """Each ‖h_i − ∇f_i(x*)‖² at the start."""
        return squares(self.first_shifts(facts) - facts.gradients(facts.x_star))


@dataclass(frozen=True, kw_only=True)
class DCGD(Shifted):
    """Compressed gradient descent with no shifts, so it converges to a neighbourhood (Khirirat et al., 2018)."""

    samples_workers = True
    theorem_allows_batches = True

    def largest_step(self, facts: Facts) -> float:
        return 1 / (facts.L + 2 * self.weighted_variance(facts))

    def largest_bidirectional_step(self, facts: Facts) -> float | None:
        if self.share(facts) < 1:
            return None
        return 1 / max(160 * self.variance(facts) * facts.L_max, 100 * facts.L / self.downlink.delta)

    def bound(self, facts: Facts) -> Bound | None:
        if not self.within_theorem(facts):
            return None
        floor = 2 * self.step * self.variance(facts) / facts.mu * self.shift_errors(facts).mean()
        return Bound("distance", 1.0, 1 - self.step * facts.mu, floor / facts.R**2)


@dataclass(frozen=True, kw_only=True)
class DCGDShift(DCGD):
    """DCGD with fixed shifts, by default the gradients at x⁰."""

    initial_shift: InitialShift = "gradient"


@dataclass(frozen=True, kw_only=True)
class DCGDStar(Shifted):
    """The ideal shifts, h_i = ∇f_i(x*). It is handed x*, so it is a yardstick and is never ranked.

    With `induced(biased=C, unbiased=Q)` the shift is ∇f_i(x*) + C(∇f_i(x) − ∇f_i(x*)), of the same round.
    """

    uses_optimum = True

    x_star: Array = AUTO

    def check(self, facts: Facts) -> None:
        if facts.given["x_star"] != AUTO:
            raise InputError("x_star is the problem's reference optimum, and cannot be set")
        if not self.starts_at_zero:
            raise InputError("initial_shift: dcgd_star's shifts are the gradients at x*. For others, use dcgd_shift.")
        if facts.instance.constrained or not facts.smooth:
            raise InputError("dcgd_star needs mean ∇f_i(x*) = 0, so a smooth problem without a constraint. Use diana.")

    def worker_start(self, x0: Array, local: Oracle, server: ServerLink) -> Shifts:
        # Their mean is zero, so the server needs no upload.
        shifts = local.measure_gradient(self.x_star)
        assert shifts is not None
        return Shifts(x0, shifts)

    def auto_x_star(self, facts: Facts) -> Array:
        if facts.instance.optimum() is None:
            raise InputError("dcgd_star needs a reference optimum, which this problem lacks. Use diana.")
        return facts.x_star.astype(facts.space.dtype)

    def largest_step(self, facts: Facts) -> float:
        return 1 / (facts.L + self.weighted_variance(facts))

    def bound(self, facts: Facts) -> Bound | None:
        return Bound("distance", 1.0, 1 - self.step * facts.mu) if self.within_theorem(facts) else None
