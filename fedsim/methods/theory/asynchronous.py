"""Default settings of the asynchronous methods. Their theorems need a noise level, so there is no "theory" step."""

import math

from fedsim.core.errors import InputError
from fedsim.methods.theory.descent import DescentTheory
from fedsim.methods.theory.local_steps import TrainingTheory

_BUFFER = 10
"""FedBuff's paper found this to suit all its tasks."""


class FedBuffTheory(TrainingTheory):
    def check(self) -> None:
        super().check()
        if self.m.buffer > (busy := self.m.participants(self.facts.n)):
            raise InputError(
                f"buffer = {self.m.buffer} can never fill, since only {busy} workers are at work at a time"
            )

    def revision(self) -> None:
        return None

    def kept_vectors(self) -> int:
        return int(self.m.error_feedback)

    @property
    def share(self) -> float:
        return float(min(1, self.m.buffer / self.facts.n))

    def auto_buffer(self) -> int:
        return min(_BUFFER, int(self.m.participants(self.facts.n)))

    def auto_server_step(self) -> float:
        """About τ steps are taken from one point. What the discount leaves of them must add up to one."""
        steps = max(1, self.m.participants(self.facts.n) / self.m.buffer)
        return float(super().auto_server_step() / steps ** max(0, 1 - self.m.discount))


class _GradientsTheory(DescentTheory):
    def noise(self) -> float:
        """The expected smoothness of one worker's compressed gradient."""
        omega = 0 if math.isnan(self.m.uplink.omega) else self.m.uplink.omega
        return float((1 + omega) * (self.facts.L_max + self.facts.L_batch))

    def batch_penalty(self) -> float:
        return 1.0


class RennalaTheory(_GradientsTheory):
    def auto_buffer(self) -> int:
        return int(self.m.participants(self.facts.n))

    def practical_step(self) -> float:
        return float(1 / (self.facts.L + 2 * self.noise() / self.m.buffer))


class RingmasterTheory(_GradientsTheory):
    def auto_staleness_limit(self) -> int:
        """With equal speeds, a gradient is one step less old than this."""
        return int(self.m.participants(self.facts.n))

    def practical_step(self) -> float:
        """The paper's 1/(2RL). No more than that many gradients are under way, whatever R is."""
        delay = min(self.m.staleness_limit, self.m.participants(self.facts.n))
        return float(1 / (2 * delay * self.facts.L + 2 * self.noise()))
