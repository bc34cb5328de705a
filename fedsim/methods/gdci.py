"""Gradient descent with compressed iterates, as the shifted compression framework analyses it."""

from dataclasses import dataclass
from typing import ClassVar

from fedsim.compressors.codec import Unbiased
from fedsim.core.arrays import Array
from fedsim.core.components import Fraction
from fedsim.core.errors import InputError
from fedsim.links import ServerLink, WorkerLinks
from fedsim.methods.base import AUTO, FLOAT32, Bound, WorkerState
from fedsim.methods.descent import Descent, DescentState
from fedsim.methods.optimizers import SGD, Stepper
from fedsim.methods.shifted import MeanShift, Shifts
from fedsim.methods.starts import WithShifts
from fedsim.methods.theory import at_most, linear_rate_applies, mu_or_guess, optimal_gradients, squares
from fedsim.problems.base import Oracle
from fedsim.problems.facts import Facts


@dataclass(frozen=True, kw_only=True)
class GDCI(Descent):
    """Workers compress their next iterate: x ← (1 − η)x + η·mean Q(x − γ∇f_i(x)) (Chraibi et al., 2019).

    `step` is γ. The server's optimizer takes steps of size η along x − mean Q(…).
    """

    noise_factor: ClassVar[int] = 2

    uplink: Unbiased = FLOAT32
    eta: Fraction = AUTO

    def stepper(self) -> Stepper:
        return Stepper(self.optimizer, self.eta, self.schedule, self.horizon or 1)

    def next_iterates(self, s: WorkerState, local: Oracle) -> Array:
        iterates = local.grad_f(s.x)
        iterates *= -self.step
        iterates += s.x
        return iterates

    def worker_start(self, x0: Array, local: Oracle, server: ServerLink) -> WorkerState:
        return WorkerState(x0)

    def worker_round(self, s: WorkerState, local: Oracle, server: ServerLink) -> None:
        server.upload(self.next_iterates(s, local), self.uplink)
        self.follow(s, server)

    def server_round(self, s: DescentState, workers: WorkerLinks) -> None:
        self.descend(s, s.x - workers.mean(self.uplink), workers)

    def _eta(self, mu: float, facts: Facts) -> float:
        return min(1, mu / (facts.L + self.noise_factor * self.uplink.omega_mean * (facts.L_max - mu)))

    def theory_eta(self, facts: Facts) -> float:
        return self._eta(facts.mu, facts)

    def auto_eta(self, facts: Facts) -> float:
        return min(1, self.optimizer.auto_step(lambda: self._eta(mu_or_guess(facts), facts), facts))

    def _step(self, eta: float, facts: Facts) -> float:
        noise = self.noise_factor * self.uplink.omega_mean
        return (1 + eta * noise) / (eta * (facts.L + noise * facts.L_max))

    def largest_step(self, facts: Facts) -> float:
        return self._step(self.eta, facts)

    def theory_step(self, facts: Facts) -> float:
        self.theory_eta(facts)
        return super().theory_step(facts)

    def auto_step(self, facts: Facts) -> float:
        # The optimizer's step size is η, so γ is that of the η which plain steps would have.
        eta = self.eta if self.optimizer == SGD() else self._eta(mu_or_guess(facts), facts)
        # The model moves by ηγ times the gradient.
        step = min(self._step(eta, facts), self.downlink.delta / (eta * facts.L))
        return step / self.batch_penalty(facts)

    def auto_optimizer(self, facts: Facts) -> str:
        return "sgd"

    def within_theorem(self, facts: Facts) -> bool:
        if not (self.plain and self.downlink.exact and linear_rate_applies(facts)):
            return False
        step = self.largest_step(facts)
        return at_most(self.eta, self.theory_eta(facts)) and at_most(self.step, step) and at_most(step, self.step)

    def fixed_points(self, facts: Facts) -> Array:
        """What the workers send at the optimum."""
        return facts.x_star - self.step * facts.gradients(facts.x_star)

    def bound(self, facts: Facts) -> Bound | None:
        if not (self.within_theorem(facts) and at_most(self.theory_eta(facts), self.eta)):
            return None
        floor = 2 * self.eta * self.uplink.omega_mean * squares(self.fixed_points(facts)).mean()
        return Bound("distance", 1.0, 1 - self.eta, floor / facts.R**2)


@dataclass(frozen=True, kw_only=True)
class VRGDCI(GDCI, WithShifts):
    """GDCI with learned shifts: d_i = Q(x − γ∇f_i(x) − h_i); x ← (1 − η)x + η·mean(h_i + d_i); h_i ← h_i + α·d_i."""

    noise_factor = 6

    alpha: Fraction = AUTO

    def check(self, facts: Facts) -> None:
        super().check(facts)
        if self.initial_shift == "gradient":
            raise InputError('initial_shift: the shifts of vr_gdci are iterates. Give a number or "vector([…])".')

    def worker_start(self, x0: Array, local: Oracle, server: ServerLink) -> Shifts:
        return Shifts(x0, self.send_first_shifts(x0, local, server))

    def server_start(self, x0: Array, workers: WorkerLinks) -> MeanShift:
        return MeanShift(x0, x0.copy(), self.stepper(), self.receive_first_shifts(x0, workers))

    def worker_round(self, s: Shifts, local: Oracle, server: ServerLink) -> None:  # type: ignore[override]
        difference = self.next_iterates(s, local)
        difference -= s.h
        server.send_adding(difference, self.uplink, s.h, self.alpha)
        self.follow(s, server)

    def server_round(self, s: MeanShift, workers: WorkerLinks) -> None:  # type: ignore[override]
        d = workers.mean(self.uplink)
        self.descend(s, s.x - s.h - d, workers)
        s.h += self.alpha * d

    def theory_alpha(self, facts: Facts) -> float:
        return 1 / (1 + self.uplink.omega)

    @property
    def shift_weight(self) -> float:
        """The weight of mean‖h_i − (x* − γ∇f_i(x*))‖² in the Lyapunov function."""
        return 4 * self.eta**2 * self.uplink.omega_mean / self.alpha

    def bound(self, facts: Facts) -> Bound | None:
        if not (super().bound(facts) and at_most(self.alpha, self.theory_alpha(facts))):
            return None
        shift_error = squares(self.first_shifts(facts) - self.fixed_points(facts)).mean()
        return Bound("distance", 1 + self.shift_weight * shift_error / facts.R**2, 1 - min(self.alpha / 2, self.eta))

    def worker_metrics(self, s: Shifts, local: Oracle, x_star: Array | None) -> dict[str, Array]:
        ideal = optimal_gradients(s, local, x_star)
        return {} if ideal is None or x_star is None else {"shift_error": squares(s.h - (x_star - self.step * ideal))}

    def server_metrics(self, s: MeanShift, means: dict[str, float], x_star: Array | None) -> dict[str, float]:
        if not means:
            return {}
        return {**means, "lyapunov": float(squares(s.w - x_star)) + self.shift_weight * means["shift_error"]}
