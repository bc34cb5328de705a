"""The first value of a vector that each worker keeps, and whose mean the server tracks."""

from dataclasses import dataclass
from typing import Literal, TypeAlias

import numpy as np

from fedsim.core.arrays import Array
from fedsim.core.errors import InputError
from fedsim.links import ServerLink, WorkerLinks
from fedsim.methods.descent import Descent
from fedsim.problems.base import Oracle
from fedsim.problems.facts import Facts

InitialShift: TypeAlias = Literal["zero", "gradient"] | float | list[float]


@dataclass(frozen=True, kw_only=True)
class WithShifts(Descent):
    initial_shift: InitialShift = "zero"
    """One of "zero", "gradient" for ∇f_i(x⁰), a number for every entry, or "vector([…])". All but zero are uploaded."""

    def check(self, facts: Facts) -> None:
        if "per_worker" in str(facts.given["initial_shift"]):
            raise InputError('initial_shift is the same for all workers: give a number, "vector([…])" or "gradient"')
        if isinstance(self.initial_shift, list) and len(self.initial_shift) != facts.d:
            raise InputError(
                f"initial_shift has {len(self.initial_shift)} entries, and the problem's dimension is {facts.d}"
            )

    @property
    def starts_at_zero(self) -> bool:
        return self.initial_shift == "zero" if isinstance(self.initial_shift, str) else not np.any(self.initial_shift)

    def send_first_shifts(self, x0: Array, local: Oracle, server: ServerLink) -> Array:
        shifts = np.zeros((server.workers.size, x0.size), x0.dtype)
        if self.starts_at_zero:
            return shifts
        shifts[:] = local.grad_f(x0) if self.initial_shift == "gradient" else self.initial_shift
        return server.send(shifts, self.dense)

    def receive_first_shifts(self, x0: Array, workers: WorkerLinks) -> Array:
        """Their mean."""
        return np.zeros_like(x0) if self.starts_at_zero else workers.mean(self.dense)

    def first_shifts(self, facts: Facts) -> Array:
        """For the constants in theorems."""
        if self.initial_shift == "gradient":
            return facts.gradients(facts.x0)
        return np.broadcast_to(0.0 if self.starts_at_zero else self.initial_shift, (facts.n, facts.d))
