"""The server's side of one run: the rounds, and after each the verdict."""

import math
from collections.abc import Iterable
from time import perf_counter
from typing import Any

from fedsim.compressors.codec import Codec
from fedsim.core import state
from fedsim.core.errors import InputError
from fedsim.launch.signals import Interruption
from fedsim.methods.base import ServerState
from fedsim.runtime.faults import naming_the_round
from fedsim.runtime.links.protocol import Cohort, Verdict
from fedsim.runtime.links.server_end import ServerEnd
from fedsim.runtime.mpi.transport import Transport
from fedsim.runtime.run import snapshots
from fedsim.runtime.run.assignment import Assignment, Outcome, Row, booking
from fedsim.runtime.run.evaluation import measure_fleet
from fedsim.runtime.run.stopping import StopRule
from fedsim.runtime.run.stopwatch import Stopwatch

_PROGRESS_SECONDS = 0.2


class ServerRun:
    def __init__(
        self, transport: Transport, cohorts: list[Cohort], assignment: Assignment, interruption: Interruption
    ) -> None:
        self.transport = transport
        self.cohorts = cohorts
        self.assignment = assignment
        self.interruption = interruption
        self.plan = plan = assignment.plan
        self.method = plan.method()
        self.coordinator = plan.problem().coordinator(plan.space)
        self.links = ServerEnd(transport, cohorts, plan.spec.seed, plan.space)
        for name, codec in vars(self.method).items():
            if isinstance(codec, Codec):
                self.links.add_memories(name, codec, 1)
        self.rule = StopRule(plan)
        self.every = plan.spec.evaluate_every or max(1, round(plan.spec.rounds / 200))
        self.round = 0
        self.history: list[Row] = []
        self._stopwatch = Stopwatch()
        self._next_progress = self._next_checkpoint = 0.0

    def _state(self) -> dict[str, Any]:
        return {
            "method": self.s,
            "problem": self.coordinator.state,
            "compressors": self.links.memories,
            "ledger": self.links.ledger,
        }

    def run(self, head: Row | None, blocks: Iterable[Row]) -> Outcome:
        """From a checkpoint's head and blocks, or else from round 0."""
        with naming_the_round(self.plan.spec.label, self.links):
            self._start(head, blocks)
            while not (ending := self._decide()):
                self._rounds()
            outcome = self._outcome(self._status(ending), self.history)
            self._store(outcome)
            if ending != "diverged":
                self._checkpoint()
            self.links.announce(Verdict.STOP)
            for cohort in self.cohorts:
                self.transport.receive_value(cohort.rank)
        return outcome

    def _start(self, head: Row | None, blocks: Iterable[Row]) -> None:
        links = self.links
        links.booked_as = booking(-1, self.assignment.first_new_round) if head is None else "checkpoint"
        self.s = self.method.server_start(self.plan.x0.copy(), links)
        if not isinstance(self.s, ServerState):
            raise InputError("server_start must return a fedsim.ServerState, or a dataclass derived from it")
        state.flatten(self._state())  # refuses now what the first checkpoint would
        self.s.output.kind = self.plan.output
        links.ledger.end_round()
        if head is not None:
            links.announce(Verdict.CONTINUE)
            snapshots.distribute(self.transport, self.cohorts, blocks)
            state.restore(self._state(), head["server"])
            self.round = head["round"]
            # The row that closed the earlier launch is not one that an unbroken run would have.
            self.history = [row for row in head["history"] if row["round"] < self.round]
            self._stopwatch = Stopwatch(head["seconds"])
            links.begin(self.round - 1)
        self._next_checkpoint = perf_counter() + self.plan.spec.checkpoint_seconds

    def _decide(self) -> str | None:
        """Between rounds: evaluate and save as is due. Returns why the run ends here, if it does."""
        rule, s, referee, total_bytes = self.rule, self.s, self.assignment.referee, self.links.ledger.total_bytes
        ending = (
            "diverged" if rule.blown_up(s.x)
            else "finished" if self.round >= self.plan.spec.rounds or rule.spent(total_bytes)
            else "interrupted" if self.interruption.signal
            else None
        )  # fmt: skip
        recorded = ending or self.round % self.every == 0
        judged = referee is not None and referee.due(self.round, total_bytes)
        tested = rule.next_test(self.round) == self.round or (rule.watches_distance and rule.near(s.output.value(s.x)))
        row = None
        if recorded or judged or tested:
            row = self._evaluate()
            if not math.isfinite(row["objective"]):
                ending = "diverged"
            elif ending != "diverged" and rule.reached(row):
                ending = "reached"
            if judged and referee and referee.drops(row) and not ending:
                ending = "dropped"
            if recorded or ending:
                self.history.append(row)
            if ending:
                return ending
        if (now := perf_counter()) >= self._next_progress:
            self.assignment.progress(self.round)
            self._next_progress = now + _PROGRESS_SECONDS
        if now >= self._next_checkpoint:
            if self.assignment.store:
                latest = [] if recorded else [row or self._evaluate()]
                self._store(self._outcome("interrupted", self.history + latest))
            self._checkpoint()
            self._next_checkpoint = perf_counter() + self.plan.spec.checkpoint_seconds
        return None

    def _rounds(self) -> None:
        """One round, and then more until there may be something to decide. This is the hot loop."""
        links, s, rule, interruption, output = self.links, self.s, self.rule, self.interruption, self.s.output
        begin_round, server_round = self.coordinator.begin_round, self.method.server_round
        counts_all, limit, go_on = not self.method.handles_constraint, rule.limit, Verdict.CONTINUE
        watches = rule.watches_distance or rule.watches_bytes
        done, first_new = self.round, self.assignment.first_new_round
        booked_as = booking(done, first_new)
        until_time = min(self._next_progress, self._next_checkpoint)
        until_round = min(self.plan.spec.rounds, done - done % self.every + self.every, rule.next_test(done + 1))
        if self.assignment.referee or (booked_as and first_new is not None):
            until_round = done + 1
        while True:
            links.announce(go_on)
            links.booked_as = booked_as
            links.begin(done)
            output.round = done
            if counts_all:
                output.add(s.x)
            begin_round(links)
            server_round(s, links)
            links.ledger.end_round()
            self.round = done = done + 1
            if done >= until_round or interruption.signal or perf_counter() >= until_time or not s.x.dot(s.x) <= limit:
                return
            if watches and (rule.spent(links.ledger.total_bytes) or rule.near(output.value(s.x))):
                return

    def _status(self, ending: str) -> str:
        out_of_budget = ending == "finished" or (ending == "reached" and not self.plan.spec.stop.targets())
        if out_of_budget and self.rule.far_worse(self.history[0], self.history[-1]):
            return "diverged"
        if ending == "finished" and self.method.handles_constraint and not self.s.output.count:
            return "infeasible"
        return ending

    def _outcome(self, status: str, history: list[Row]) -> Outcome:
        x = self.s.output.value(self.s.x)
        return Outcome(self.plan, status, history, x, self.links.ledger.breakdown(), self.coordinator.artifacts())

    def _store(self, outcome: Outcome) -> None:
        # A run that is only catching up must not replace the later results that are stored.
        catching_up = outcome.status == "interrupted" and self.round < (self.assignment.stored_round or 0)
        if self.assignment.store and not catching_up:
            self.assignment.store(outcome)

    def _evaluate(self) -> Row:
        plan, s = self.plan, self.s
        x = s.output.value(s.x)
        self.links.announce(Verdict.EVALUATE)
        at_points, of_state, gradient = measure_fleet(self.transport, self.cohorts, [x] if x is s.x else [x, s.x])
        self._stopwatch.read(float(of_state.pop("compile_seconds").max()))
        if self.round == 0:
            self._stopwatch.seconds = 0.0
        measured = self.coordinator.summarise(at_points[0])
        last = measured if x is s.x else self.coordinator.summarise(at_points[1])
        samples = int(of_state.pop("samples").sum())
        means = {name: float(values.sum() / values.size) for name, values in of_state.items()}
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
            "grad_norm": None if gradient is None else math.sqrt(gradient.dot(gradient)) / plan.space.workers,
            "bound": plan.bound and plan.bound.at(self.round),
            **self.links.ledger.columns(),
            "samples": samples,
            "seconds": self._stopwatch.seconds,
            **measured,
            **self.method.server_metrics(s, means, plan.x_star),
        }

    def _checkpoint(self) -> None:
        if self.assignment.checkpoints is None:
            return
        self.links.announce(Verdict.CHECKPOINT)
        head = {
            "plan": self.plan.as_values(),
            "round": self.round,
            "seconds": self._stopwatch.read(),
            "history": self.history,
            "server": state.flatten(self._state()),
        }
        self.assignment.checkpoints.save(head, snapshots.collect(self.transport, self.cohorts))
