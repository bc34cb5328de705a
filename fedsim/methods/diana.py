"""Shift rules that learn the gradients at the optimum, and so converge to it."""

from abc import abstractmethod
from dataclasses import dataclass

import numpy as np

from fedsim.core.arrays import Array, Mask
from fedsim.core.components import Fraction, NonNegative
from fedsim.core.errors import InputError
from fedsim.links import ServerLink, WorkerLinks
from fedsim.methods.base import AUTO, Bound
from fedsim.methods.shifted import MeanShift, Shifted, Shifts
from fedsim.methods.theory import at_most, optimal_gradients, squares
from fedsim.problems.base import Oracle
from fedsim.problems.facts import Facts


@dataclass(frozen=True, kw_only=True)
class LearnedShifts(Shifted):
    """V = ‖x − x*‖² + Mγ²·mean‖h_i − ∇f_i(x*)‖² falls by max(1 − γμ, 1 − r + 2ω/(nM)) a round.

    r is the share of its error that the slowest shift loses in a round.
    """

    M: NonNegative = AUTO

    @abstractmethod
    def shift_rates(self, facts: Facts) -> Array:
        """Each worker's r."""

    def theory_M(self, facts: Facts) -> float:
        return 4 * self.variance(facts) / float(self.shift_rates(facts).min())

    def largest_step(self, facts: Facts) -> float:
        drift = self.M * float((self.shift_rates(facts) * facts.L_i).max())
        return 1 / ((1 + 2 * self.variance(facts)) * facts.L_max + drift)

    def bound(self, facts: Facts) -> Bound | None:
        variance, slowest = self.variance(facts), float(self.shift_rates(facts).min())
        if (variance and self.M * slowest <= 2 * variance) or not self.within_theorem(facts):
            return None
        rate = max(1 - self.step * facts.mu, 1 - slowest + 2 * variance / self.M if self.M else 0)
        return Bound("distance", 1 + self.M * self.step**2 * self.shift_errors(facts).mean() / facts.R**2, rate)

    def worker_metrics(self, s: Shifts, local: Oracle, x_star: Array | None) -> dict[str, Array]:
        ideal = optimal_gradients(s, local, x_star)
        return {} if ideal is None else {"shift_error": squares(s.h - ideal)}

    def server_metrics(self, s: MeanShift, means: dict[str, float], x_star: Array | None) -> dict[str, float]:
        if not means:
            return {}
        return {**means, "lyapunov": float(squares(s.w - x_star)) + self.M * self.step**2 * means["shift_error"]}


@dataclass(frozen=True, kw_only=True)
class DIANA(LearnedShifts):
    """Shifts that learn from the messages: h_i ← h_i + α·m_i (Mishchenko et al., 2019).

    With `induced(biased=C, unbiased=Q)` it is generalised DIANA; with a compressed downlink, EF21-P + DIANA.
    """

    samples_workers = True
    theorem_allows_batches = True

    alpha: Fraction = AUTO

    def send_difference(self, s: Shifts, difference: Array, server: ServerLink, present: Mask | None) -> None:
        server.send_adding(difference, self.uplink, s.h, self.alpha, present)

    def receive_difference(self, s: MeanShift, workers: WorkerLinks, present: Mask | None) -> Array:
        m = workers.mean(self.uplink, present)
        estimate: Array = s.h + m
        m *= self.alpha if present is None else self.alpha * self.participants(workers.n) / workers.n
        s.h += m
        return estimate

    def theory_alpha(self, facts: Facts) -> float:
        return 1 / (1 + self.uplink.omega)

    def shift_rates(self, facts: Facts) -> Array:
        return np.full(facts.n, self.alpha * self.share(facts))

    def largest_bidirectional_step(self, facts: Facts) -> float | None:
        if self.share(facts) < 1:
            return None
        limits = [160 * self.variance(facts) * facts.L_max, 100 * facts.L / self.downlink.delta]
        return 1 / max(*limits, facts.mu / self.alpha if facts.strongly_convex else 0)

    def bound(self, facts: Facts) -> Bound | None:
        return super().bound(facts) if at_most(self.alpha, self.theory_alpha(facts)) else None


@dataclass(frozen=True, kw_only=True)
class EF21P(DIANA):
    """Gradient descent with a compressed downlink (Gruntkowska et al., 2023). A compressed uplink is DIANA's."""

    samples_workers = False

    def largest_step(self, facts: Facts) -> float:
        return 1 / facts.L if self.uplink.exact else super().largest_step(facts)

    def largest_bidirectional_step(self, facts: Facts) -> float | None:
        return self.downlink.delta / (16 * facts.L) if self.uplink.exact else super().largest_bidirectional_step(facts)


@dataclass(frozen=True, kw_only=True)
class RandDIANA(LearnedShifts):
    """Shifts refreshed at random: h_i ← ∇f_i(x) with probability p, which may differ by worker.

    On a refresh the worker sends only the dense ∇f_i − h_i, from which the server derives m_i.
    """

    p: Fraction | list[Fraction] = AUTO

    def send_difference(self, s: Shifts, difference: Array, server: ServerLink, present: Mask | None) -> None:
        refreshing = server.coins(self.p)
        server.upload(difference, self.uplink, where=~refreshing)
        server.send_adding(difference, self.dense, s.h, where=refreshing)

    def receive_difference(self, s: MeanShift, workers: WorkerLinks, present: Mask | None) -> Array:
        refreshing = workers.coins(self.p)
        sent = workers.sum(self.uplink, where=~refreshing)
        move, derived = workers.sum_and_compressed(self.dense, self.uplink, where=refreshing)
        estimate: Array = s.h + (sent + derived) / workers.n
        s.h += move / workers.n
        return estimate

    def check(self, facts: Facts) -> None:
        super().check(facts)
        self.shift_rates(facts)

    def theory_p(self, facts: Facts) -> float | list[float]:
        return 1 / (1 + self.uplink.omega) if self.uplink.uniform else (1 / (1 + self.uplink.omegas)).tolist()

    def shift_rates(self, facts: Facts) -> Array:
        if isinstance(self.p, list) and len(self.p) != facts.n:
            raise InputError(f"p needs {facts.n} values, one a worker")
        return np.broadcast_to(self.p, facts.n)
