"""FedAvg and SCAFFOLD. Their constants are those of the workers' own functions F_i."""

import math
from collections.abc import Mapping
from typing import Any

from fedsim.methods.theory.base import require
from fedsim.methods.theory.descent import DescentTheory
from fedsim.problems.base import Problem


class LocalStepsTheory(DescentTheory):
    allows_batches = allows_sampling = True
    working_vectors = 2

    @staticmethod
    def defaults_on(problem: Problem) -> Mapping[str, Any]:
        return problem.method_defaults if problem.local_defaults is None else problem.local_defaults

    def revision(self) -> str | None:
        facts, own = self.facts, self.defaults_on(self.facts.problem)
        if facts.instance.weights is not None:
            return "the local step and the weights of workers with unequal rows"
        unstated = {"optimizer", "step", "schedule"} - facts.stated
        if any(facts.problem.method_defaults.get(key) != own.get(key) for key in unstated):
            return "the default optimizer and step of local training on a network"
        return None

    def gradients_a_round(self) -> int:
        return int(self.m.local_steps)

    def auto_optimizer(self) -> str:
        return "sgd"

    def auto_server_step(self) -> float:
        return float(self.m.optimizer.auto_step(lambda: 1.0, self.facts))

    def auto_step(self) -> float:
        facts = self.facts
        if not facts.smooth:
            return 1 / (facts.curvature * math.sqrt(self.m.local_steps * facts.T))
        return float(self.m.downlink.delta * self.practical_step() / (1 + facts.L_own_batch / facts.L_own))


class FedAvgTheory(LocalStepsTheory):
    def largest_step(self) -> float:
        require(self.m.uplink.exact and not self.m.prox and self.share == 1, "plain FedAvg, with all workers")
        return float(1 / (4 * self.m.local_steps * self.facts.L_own))

    def practical_step(self) -> float:
        m = self.m
        variance = 0 if math.isnan(m.uplink.omega) else m.uplink.omega_mean / self.share
        return float(1 / (m.local_steps * (1 + 2 * variance) * (self.facts.L_own + m.prox)))


class ScaffoldTheory(LocalStepsTheory):
    def largest_step(self) -> float:
        sampling = 15 * self.facts.mu / self.share if self.facts.strongly_convex else 0
        return float(1 / (max(81 * self.facts.L_own, sampling) * self.m.local_steps * self.m.server_step))

    def practical_step(self) -> float:
        step = self.share / (math.sqrt(self.m.local_steps) * self.facts.L_own)
        # A lagging x sees the same S steps again and again, so together they may be no longer than gradient descent's.
        return step if self.m.downlink.exact else float(min(step, 1 / (self.m.local_steps * self.facts.L)))
