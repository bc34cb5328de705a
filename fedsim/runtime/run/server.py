"""The server's side of one run: the rounds, and after each the verdict."""

import math
from collections.abc import Iterable
from time import perf_counter
from typing import Any

import numpy as np

from fedsim.core import state
from fedsim.core.arrays import Array
from fedsim.core.errors import InputError
from fedsim.launch.signals import Interruption
from fedsim.methods.base import ServerState
from fedsim.runtime.faults import naming_the_round
from fedsim.runtime.links.ends import ends_of
from fedsim.runtime.links.ledger import Ledger
from fedsim.runtime.links.protocol import Cohort, Verdict
from fedsim.runtime.links.server_end import ServerEnd
from fedsim.runtime.mpi.transport import Transport
from fedsim.runtime.run import snapshots
from fedsim.runtime.run.assignment import Assignment, Outcome, Row
from fedsim.runtime.run.evaluation import measure_workers
from fedsim.runtime.run.samples import sum_over_rounds
from fedsim.runtime.run.schedule import HistorySchedule
from fedsim.runtime.run.stopping import StopRule
from fedsim.runtime.run.stopwatch import Stopwatch
from fedsim.runtime.run.summary import Summary

_PROGRESS_SECONDS = 0.2
_VARIED = "chosen by the method"
_CONTINUE = Verdict.CONTINUE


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
        state.restore(self.coordinator.state, plan.coordinator_state)
        self.summary = Summary(plan, self.coordinator)
        self.links = self._connect()
        self.rule = StopRule(plan)
        self.schedule = HistorySchedule(plan)
        self.round = 0
        self.history: list[Row] = []
        self._slowest_samples: int | None = 0
        """None in a run that began at format 1, which did not count them."""
        self._stopwatch = Stopwatch()
        self._next_progress = self._next_checkpoint = 0.0

    def _connect(self) -> ServerEnd:
        end: type[ServerEnd] = ends_of(self.plan)[0]
        return end(self.transport, self.cohorts, self.plan, self.assignment.first_new_round)

    def _state(self) -> dict[str, Any]:
        return {"method": self.s, "problem": self.coordinator.state, **self.links.state()}

    def _briefing(self) -> dict[str, Any]:
        """The shared state that some cohorts may lack, by its paths in theirs."""
        return {}

    def _speaker(self) -> int:
        """A rank whose shared state is the latest."""
        return self.cohorts[0].rank

    def run(self, head: Row | None, blocks: Iterable[Row]) -> Outcome:
        """From a checkpoint's head and blocks, or else from round 0."""
        with naming_the_round(self.plan.spec.label, self.links):
            if head is not None:
                self.links.booked_as = "checkpoint"
            self._start()
            self.links.ledger.end_round()
            if head is not None:
                self.links.announce(Verdict.CONTINUE)
                self._restore(head)
                snapshots.distribute(self.transport, self.cohorts, blocks, self._briefing())
            self._next_checkpoint = perf_counter() + self.plan.spec.checkpoint_seconds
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

    def _start(self) -> None:
        self.s = self.method.server_start(self.plan.x0.copy(), self.links)
        if not isinstance(self.s, ServerState):
            raise InputError("server_start must return a fedsim.ServerState, or a dataclass derived from it")
        state.flatten(self._state())  # refuses now what the first checkpoint would
        self.s.output.kind, self.s.prox_term = self.plan.output, self.summary.prox_term

    def _restore(self, head: Row) -> None:
        links = self.links
        # The start was done again, and charged the first time.
        links.ledger = Ledger.empty(links.n)
        links.channels.tables.clear()
        state.restore(self._state(), head["server"])
        for block in head["tables"]:
            links.channels.tables[block["table"]].save(block["workers"], block["rows"])
        self.round, self._slowest_samples = head["round"], head["slowest_samples"]
        # The row that closed the earlier launch is not one that an unbroken run would have.
        self.history = [row for row in head["history"] if row["round"] < self.round]
        if self.history:
            self.schedule.recorded(self.history[-1])
        self._stopwatch = Stopwatch(head["seconds"])
        links.begin(self.round - 1)

    def _decide(self) -> str | None:
        """Between rounds: evaluate and save as is due. Returns why the run ends here, if it does."""
        rule, s, referee, total_bytes = self.rule, self.s, self.assignment.referee, self.links.ledger.total_bytes
        ending, seconds = None, self.links.seconds()
        if rule.blown_up(s.x):
            ending = "diverged"
        elif self.round >= self.plan.spec.rounds or self.plan.spec.stop.used(total_bytes, seconds) >= 1:
            ending = "finished"
        elif self.interruption.signal:
            ending = "interrupted"
        tested = rule.next_test(self.round) == self.round
        recorded = ending or self.schedule.due(self.round, total_bytes, seconds) or (tested and self.schedule.dense)
        judged = referee is not None and referee.due(self.round, total_bytes, seconds)
        row = None
        if recorded or judged or tested or (rule.watches_distance and rule.near(s.output.value(s.reported))):
            row = self._evaluate()
            if not math.isfinite(row["objective"]):
                ending = "diverged"
            elif ending != "diverged" and rule.reached(row):
                ending = "reached"
            if judged and referee and referee.drops(row) and not ending:
                ending = "dropped"
            if recorded or ending:
                self.history.append(row)
                self.schedule.recorded(row)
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

    def _count_iterate(self, round: int) -> None:
        self.s.output.round = round
        if not self.method.handles_constraint:
            self.s.output.add(self.s.reported)

    def _round(self, round: int) -> None:
        links = self.links
        links.announce(_CONTINUE)
        links.begin(round)
        self._count_iterate(round)
        self.coordinator.begin_round(links)
        self.method.server_round(self.s, links)

    def _rounds(self) -> None:
        """One round, and then more until `_decide` may have something to do. This is the hot loop."""
        s, rule, ledger, interruption, output = self.s, self.rule, self.links.ledger, self.interruption, self.s.output
        done = self.round
        until_time = min(self._next_progress, self._next_checkpoint)
        until_round = min(self.plan.spec.rounds, self.schedule.next_round, rule.next_test(done + 1))
        until_bytes = self.schedule.bytes_limit(done)
        if self.assignment.referee or self.plan.spec.stop.seconds:
            until_round = done + 1
        while True:
            self._round(done)
            ledger.end_round()
            self.round = done = done + 1
            if done >= until_round or ledger.total_bytes > until_bytes or perf_counter() >= until_time:
                return
            if (
                interruption.signal
                or rule.blown_up(s.x)
                or (rule.watches_distance and rule.near(output.value(s.reported)))
            ):
                return

    def _status(self, ending: str) -> str:
        if ending != "finished":
            return ending
        first, last = self.history[0], self.history[-1]
        never_feasible = self.method.handles_constraint and not self.s.output.count
        # A run that only ever lowered its constraint has not diverged, whatever that did to the objective.
        chasing = never_feasible and self.plan.constrained and last["constraint"] <= first["constraint"]
        if not chasing and self.rule.far_worse(first, last):
            return "diverged"
        return "infeasible" if never_feasible else ending

    def _outcome(self, status: str, history: list[Row]) -> Outcome:
        x, ledger, codecs = self.s.output.value(self.s.reported), self.links.ledger, self.method.codecs()
        traffic = {
            "channels": {name: _VARIED if name in ledger.varied else self.plan.settings[name] for name in codecs},
            "uncompressed": not ledger.compressed and all(codec.exact for codec in codecs.values()),
            **self.links.breakdown(),
        }
        return Outcome(self.plan, status, history, x, traffic, self.coordinator.artifacts())

    def _count_samples(self, busiest: Array) -> None:
        if self._slowest_samples is not None:
            self._slowest_samples += sum_over_rounds(busiest)

    def _store(self, outcome: Outcome) -> None:
        # A run that is only catching up must not replace the later results that are stored.
        catching_up = outcome.status == "interrupted" and self.round < (self.assignment.stored_round or 0)
        if self.assignment.store and not catching_up:
            self.assignment.store(outcome)

    def _evaluate(self) -> Row:
        plan, s = self.plan, self.s
        x = s.output.value(s.reported)
        self.links.announce(Verdict.EVALUATE)
        points = [x] if x is s.reported else [x, s.reported]
        at_points, of_state, gradient = measure_workers(self.transport, self.cohorts, points, self._briefing())
        self._count_samples(of_state.pop("busiest"))
        self._stopwatch.read(float(of_state.pop("compile_seconds").max()))
        if self.round == 0:
            self._stopwatch.seconds = 0.0
        measured = self.summary.columns(x, at_points[0])
        last = measured if x is s.reported else self.summary.columns(s.reported, at_points[1])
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
            "grad_norm": None if gradient is None else self.summary.grad_norm(x, gradient),
            "bound": plan.bound and plan.bound.at(self.round),
            **self.links.columns(),
            "samples": samples,
            **({} if self._slowest_samples is None else {"slowest_samples": self._slowest_samples}),
            "seconds": self._stopwatch.seconds,
            **measured,
            **self.method.server_metrics(s, means, plan.x_star),
        }

    def _checkpoint(self) -> None:
        if self.assignment.checkpoints is None:
            return
        self.links.announce(Verdict.CHECKPOINT)
        self._count_samples(np.concatenate([self.transport.receive_value(cohort.rank) for cohort in self.cohorts]))
        head = {
            "plan": {key: value for key, value in self.plan.as_values().items() if key != "x0"},
            "round": self.round,
            "seconds": self._stopwatch.read(),
            "history": self.history,
            "server": state.flatten(self._state()),
            "tables": list(snapshots.table_blocks(self.links.channels.tables)),
            "slowest_samples": self._slowest_samples,
        }
        self.assignment.checkpoints.save(head, snapshots.collect(self.transport, self.cohorts, self._speaker()))
