"""Methods whose workers take several steps from the server's model."""

import math
from dataclasses import dataclass

import numpy as np

from fedsim.compressors.codec import Codec, Exact
from fedsim.core.arrays import Array, Mask
from fedsim.core.components import Count, NonNegative, Positive
from fedsim.core.randomness import Purpose
from fedsim.core.state import PerWorker, Shared
from fedsim.links import Backlog, Replicas, ServerLink, WorkerLinks
from fedsim.methods.base import AUTO, FLOAT32, WorkerState
from fedsim.methods.descent import Descent, DescentState, gradients
from fedsim.methods.optimizers import Stepper
from fedsim.methods.theory import require
from fedsim.problems.base import Oracle
from fedsim.problems.facts import Facts

_FIRST_LOCAL_DRAW = 1000
"""Clear of the draws that a problem makes as a round begins."""


@dataclass(frozen=True, kw_only=True)
class LocalSteps(Descent):
    """`step` is the workers' γ. The server's optimizer takes steps of `server_step` along mean(x − y_i)."""

    samples_workers = True
    theorem_allows_batches = True

    local_steps: Count = 10
    server_step: Positive = AUTO

    def stepper(self) -> Stepper:
        return Stepper(self.optimizer, self.server_step, self.schedule, self.horizon or 1)

    def walk(
        self, x: Array, local: Oracle, server: ServerLink, present: Mask | None, prox: float, drift: Array | None
    ) -> Array:
        """Each x − y_i, after S steps y ← y − γ(∇f_i(y) + prox·(y − x) + drift_i) from y = x."""
        moved = np.zeros((server.workers.size, x.size), x.dtype)
        for number in range(self.local_steps):
            if number:
                local.resample(server.draws(Purpose.SAMPLE, _FIRST_LOCAL_DRAW + number))
            direction = gradients(local, x - moved if number else x, present)
            if prox:
                direction -= prox * moved
            if drift is not None:
                direction += drift
            direction *= self.step
            moved += direction
        return moved

    def auto_optimizer(self, facts: Facts) -> str:
        return "sgd"

    def auto_server_step(self, facts: Facts) -> float:
        return self.optimizer.auto_step(lambda: 1.0, facts)

    def auto_step(self, facts: Facts) -> float:
        if not facts.smooth:
            return 1 / (facts.curvature * math.sqrt(self.local_steps * facts.T))
        return self.downlink.delta * self.practical_step(facts) / (1 + facts.L_batch / facts.L_max)


@dataclass(frozen=True, kw_only=True)
class FedAvg(LocalSteps):
    """S local steps y_i ← y_i − γ∇f_i(y_i) from x; then x ← x + mean(y_i − x) (McMahan et al., 2017).

    `prox` adds FedProx's (prox/2)‖y − x‖² to each f_i, and `uplink` compresses y_i − x, as FedPAQ does.
    """

    uplink: Codec = FLOAT32
    prox: NonNegative = 0.0

    def worker_start(self, x0: Array, local: Oracle, server: ServerLink) -> WorkerState:
        return WorkerState(x0, replicas=self.replicas(x0, server))

    def worker_round(self, s: WorkerState, local: Oracle, server: ServerLink) -> None:
        present = self.attend(s, server)
        server.upload(self.walk(s.x, local, server, present, self.prox, None), self.uplink, present)
        self.follow(s, server)

    def server_round(self, s: DescentState, workers: WorkerLinks) -> None:
        self.descend(s, workers.mean(self.uplink, self.summon(s, workers)), workers)

    def largest_step(self, facts: Facts) -> float:
        require(self.uplink.exact and not self.prox and self.share(facts) == 1, "plain FedAvg, with all workers")
        return 1 / (4 * self.local_steps * facts.L_max)

    def practical_step(self, facts: Facts) -> float:
        variance = 0 if math.isnan(self.uplink.omega) else self.uplink.omega_mean / self.share(facts)
        return 1 / (self.local_steps * (1 + 2 * variance) * (facts.L_max + self.prox))


@dataclass
class Controls(WorkerState):
    c: Shared
    c_i: PerWorker
    c_replicas: Replicas | None


@dataclass
class MeanControl(DescentState):
    c: Array
    """What the workers hold of `mean_c_i`."""
    mean_c_i: Array
    c_backlog: Backlog | None


@dataclass(frozen=True, kw_only=True)
class SCAFFOLD(LocalSteps):
    """Local steps with control variates: y_i ← y_i − γ(∇f_i(y_i) − c_i + c) (Karimireddy et al., 2020).

    Then c_i ← c_i + (x − y_i)/(Sγ) − c. Two vectors go each way; `downlink` is for the model's alone.
    """

    uplink: Exact = FLOAT32

    def worker_start(self, x0: Array, local: Oracle, server: ServerLink) -> Controls:
        c, c_i = np.zeros_like(x0), np.zeros((server.workers.size, x0.size), x0.dtype)
        return Controls(x0, c, c_i, self.replicas(c, server, channel=1), replicas=self.replicas(x0, server))

    def server_start(self, x0: Array, workers: WorkerLinks) -> MeanControl:
        c, c_backlog = np.zeros_like(x0), self.backlog(workers, channel=1)
        return MeanControl(x0, x0.copy(), self.stepper(), c, c.copy(), c_backlog, backlog=self.backlog(workers))

    def worker_round(self, s: Controls, local: Oracle, server: ServerLink) -> None:
        present = self.attend(s, server)
        if s.c_replicas and present is not None:
            s.c = server.catch_up(s.c_replicas, self.dense, self.dense, present)
        moved = self.walk(s.x, local, server, present, 0, s.c - s.c_i)
        server.upload(moved, self.uplink, present)
        server.send_adding(moved / (self.local_steps * self.step) - s.c, self.uplink, s.c_i, where=present)
        self.follow(s, server)
        if s.c_replicas:
            s.c_replicas.updates += 1
        else:
            s.c += server.receive(self.dense)

    def server_round(self, s: MeanControl, workers: WorkerLinks) -> None:
        present = self.summon(s, workers)
        if s.c_backlog and present is not None:
            workers.catch_up(s.c_backlog, s.c, self.dense, present)
        moved = workers.mean(self.uplink, present)
        s.mean_c_i += workers.sum(self.uplink, present) / workers.n
        self.descend(s, moved, workers)
        if s.c_backlog:
            workers.post(s.c_backlog, s.c, s.mean_c_i - s.c, self.dense, self.dense)
        else:
            s.c += workers.send(s.mean_c_i - s.c, self.dense)

    def largest_step(self, facts: Facts) -> float:
        sampling = 15 * facts.mu / self.share(facts) if facts.strongly_convex else 0
        return 1 / (max(81 * facts.L_max, sampling) * self.local_steps * self.server_step)

    def practical_step(self, facts: Facts) -> float:
        step = self.share(facts) / (math.sqrt(self.local_steps) * facts.L_max)
        # A lagging x sees the same S steps again and again, so together they may be no longer than gradient descent's.
        return step if self.downlink.exact else min(step, 1 / (self.local_steps * facts.L))
