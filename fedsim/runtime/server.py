"""The server's side of one run: the rounds, and after each the verdict."""

import math
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from fedsim.compressors.codec import Codec
from fedsim.core import state
from fedsim.core.arrays import Array
from fedsim.runtime import snapshots
from fedsim.runtime.evaluation import measure_fleet
from fedsim.runtime.faults import Interruption, naming_the_round
from fedsim.runtime.plan import Plan
from fedsim.runtime.protocol import Cohort, Verdict
from fedsim.runtime.stopping import StopRule
from fedsim.runtime.transport import Transport
from fedsim.runtime.worker_links import FleetLinks

Row = dict[str, Any]
Progress = Callable[[int], None]
_PROGRESS_SECONDS = 0.2


class Checkpoints(Protocol):
    def save(self, head: dict[str, Any], blocks: Iterable[snapshots.Block]) -> None: ...

    def load(self) -> Iterator[dict[str, Any]]:
        """The head, then the blocks. Nothing if there is no checkpoint."""


class Referee(Protocol):
    """Ends a hopeless run early."""

    def due(self, round: int, total_bytes: int) -> bool:
        """Whether it wants to see this round evaluated. Asked once a round."""

    def drops(self, row: Row) -> bool:
        """Whether the run should end here, as "dropped"."""


@dataclass(frozen=True)
class Outcome:
    plan: Plan
    status: str
    history: list[Row]
    x: Array
    traffic: dict[str, Any]
    """Bytes by worker and by kind."""
    artifacts: dict[str, Array]


class ServerRun:
    def __init__(
        self,
        transport: Transport,
        cohorts: list[Cohort],
        plan: Plan,
        checkpoints: Checkpoints | None,
        referee: Referee | None,
    ) -> None:
        self.referee = referee
        self.transport = transport
        self.cohorts = cohorts
        self.plan = plan
        self.checkpoints = checkpoints
        self.method = plan.method()
        self.coordinator = plan.problem().coordinator(plan.space)
        self.links = FleetLinks(transport, cohorts, plan.spec.seed, plan.space)
        for name, codec in vars(self.method).items():
            if isinstance(codec, Codec):
                self.links.add_memories(name, codec, 1)
        self.rule = StopRule(plan)
        self.every = plan.spec.evaluate_every or max(1, plan.spec.rounds // 200)
        self.round = 0
        self.history: list[Row] = []
        self._origin = 0.0

    def _state(self) -> dict[str, Any]:
        return {
            "method": self.s,
            "problem": self.coordinator.state,
            "compressors": self.links.memories,
            "ledger": self.links.ledger,
        }

    def run(self, head: Row | None, blocks: Iterable[Row], interruption: Interruption, progress: Progress) -> Outcome:
        with naming_the_round(self.plan.spec.label, self.links):
            self._start(head, blocks)
            status = self._rounds(interruption, progress)
            if status != "diverged":
                self._checkpoint()
            self.links.announce(Verdict.STOP)
        if status == "finished" and self.method.handles_constraint and not self.s.output.count:
            status = "infeasible"
        x = self.s.output.value(self.s.x)
        return Outcome(self.plan, status, self.history, x, self.links.ledger.breakdown(), self.coordinator.artifacts())

    def _start(self, head: Row | None, blocks: Iterable[Row]) -> None:
        links = self.links
        links.booked_as = None if head is None else "checkpoint"
        self.s = self.method.server_start(self.plan.x0.copy(), links)
        self.s.output.kind = self.plan.output
        links.ledger.end_round()
        self._origin = time.perf_counter()
        if head is not None:
            links.announce(Verdict.CONTINUE)
            snapshots.distribute(self.transport, self.cohorts, blocks)
            state.restore(self._state(), head["server"])
            self.round = head["round"]
            # The row that closed the earlier launch is not one that an unbroken run would have.
            self.history = [row for row in head["history"] if row["round"] < self.round]
            self._origin = time.perf_counter() - head["seconds"]
            links.begin(self.round - 1)
        links.booked_as = None

    def _rounds(self, interruption: Interruption, progress: Progress) -> str:
        links, spec, rule, s = self.links, self.plan.spec, self.rule, self.s
        next_progress, next_checkpoint = 0.0, time.perf_counter() + spec.checkpoint_seconds
        while True:
            ending = (
                "diverged" if rule.blown_up(s.x)
                else "finished" if self.round >= spec.rounds or rule.spent(links.ledger.total_bytes)
                else "interrupted" if interruption.signal
                else None
            )  # fmt: skip
            recorded = ending or self.round % self.every == 0
            judged = self.referee is not None and self.referee.due(self.round, links.ledger.total_bytes)
            if (
                recorded
                or judged
                or rule.test_due(self.round)
                or (rule.watches_distance and rule.near(s.output.value(s.x)))
            ):
                row = self._evaluate()
                if not math.isfinite(row["objective"]):
                    ending = "diverged"
                elif ending != "diverged" and rule.reached(row):
                    ending = "reached"
                if judged and self.referee and self.referee.drops(row) and not ending:
                    ending = "dropped"
                if recorded or ending:
                    self.history.append(row)
                if ending:
                    return ending
            if (now := time.perf_counter()) >= next_checkpoint:
                self._checkpoint()
                next_checkpoint = time.perf_counter() + spec.checkpoint_seconds
            if now >= next_progress:
                progress(self.round)
                next_progress = now + _PROGRESS_SECONDS
            links.announce(Verdict.CONTINUE)
            self._round()

    def _round(self) -> None:
        links, s = self.links, self.s
        links.begin(self.round)
        s.output.round = self.round
        if not self.method.handles_constraint:
            s.output.add(s.x)
        self.coordinator.begin_round(links)
        self.method.server_round(s, links)
        links.ledger.end_round()
        self.round += 1

    def _evaluate(self) -> Row:
        plan, s = self.plan, self.s
        x = s.output.value(s.x)
        self.links.announce(Verdict.EVALUATE)
        at_points, of_state, gradient = measure_fleet(self.transport, self.cohorts, [x] if x is s.x else [x, s.x])
        if not self.history and self.round == 0:
            self._origin = time.perf_counter()
        measured, last = (self.coordinator.summarise(at_points[point]) for point in (0, -1))
        samples = int(of_state.pop("samples").sum())
        means = {name: float(values.mean()) for name, values in of_state.items()}
        averaged = plan.output != "last"
        return {
            "round": self.round,
            "objective": measured["objective"],
            "constraint": measured.get("constraint"),
            "objective_last": last["objective"] if averaged else None,
            "constraint_last": last.get("constraint") if averaged else None,
            "feasible_rounds": s.output.count if self.method.handles_constraint else None,
            "gap": plan.optimum and measured["objective"] - plan.optimum.value,
            "distance": self.rule.distance(x),
            "grad_norm": None if gradient is None else float(np.linalg.norm(gradient)) / plan.space.workers,
            "bound": plan.bound and plan.bound.at(self.round),
            **self.links.ledger.columns(),
            "samples": samples,
            "seconds": time.perf_counter() - self._origin,
            **measured,
            **self.method.server_metrics(s, means, plan.x_star),
        }

    def _checkpoint(self) -> None:
        if self.checkpoints is None:
            return
        self.links.announce(Verdict.CHECKPOINT)
        head = {
            "plan": self.plan.as_values(),
            "round": self.round,
            "seconds": time.perf_counter() - self._origin,
            "history": self.history,
            "server": state.flatten(self._state()),
        }
        self.checkpoints.save(head, snapshots.collect(self.transport, self.cohorts))
