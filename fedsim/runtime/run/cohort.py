"""A cohort's side of a run in which every worker takes part in every round."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import chain
from typing import Any

import numpy as np

from fedsim.core import state
from fedsim.core.arrays import Array
from fedsim.core.randomness import Purpose
from fedsim.core.rows import Rows, in_blocks
from fedsim.core.state import PerWorker
from fedsim.planning.plan import Plan
from fedsim.runtime.faults import naming_the_round
from fedsim.runtime.links.cohort_end import CohortEnd
from fedsim.runtime.links.ends import ends_of
from fedsim.runtime.links.protocol import Cohort, Verdict
from fedsim.runtime.mpi.transport import Transport
from fedsim.runtime.run import snapshots
from fedsim.runtime.run.evaluation import Measures, Visit, measure_cohort
from fedsim.runtime.run.samples import Busiest
from fedsim.runtime.run.stopwatch import compile_seconds


@dataclass
class CohortState:
    method: Any
    problem: Any
    samples: PerWorker
    updates: dict[str, int] = field(default_factory=dict)


class CohortRun:
    def __init__(self, transport: Transport, server: int, cohort: Cohort, plan: Plan, shard: dict[str, Any]) -> None:
        self.transport = transport
        self.server = server
        self.cohort = cohort
        self.plan = plan
        self.shard = shard
        self.method = plan.method()
        self.problem = plan.problem()
        self.busiest = Busiest()
        self._compiled_before = compile_seconds()

    def run(self, resumed_at: int | None, first_new_round: int | None) -> None:
        self.link = link = self._connect(first_new_round)
        link.samples = lambda: self.oracle.samples
        with naming_the_round(self.plan.spec.label, link):
            if resumed_at is not None:
                link.booked_as = "checkpoint"
            self._start()
            if resumed_at is not None:
                self.busiest.take()
                self._resume(resumed_at)
            while (verdict := self._rounds()) != Verdict.STOP:
                if verdict == Verdict.EVALUATE:
                    self._evaluate(*self.transport.receive_value(self.server))
                else:
                    self.transport.send_value(self.server, self.busiest.take(), "checkpoint")
                    shared, blocks = self._snapshot()
                    blocks = chain(blocks, snapshots.table_blocks(link.channels.tables))
                    snapshots.send_cohort(self.transport, self.server, shared, blocks)
            # The server reads up to this, so nothing of this run is left on the way.
            self.transport.send_value(self.server, None, "control")

    def _connect(self, first_new_round: int | None) -> CohortEnd:
        end: type[CohortEnd] = ends_of(self.plan)[1]
        return end(self.transport, self.server, self.cohort, self.plan, first_new_round)

    def _state(self) -> CohortState:
        return CohortState(self.s, self.oracle.state, self.oracle.samples)

    def _start(self) -> None:
        self.oracle = self.problem.oracle(self.shard, self.link.workers, self.plan.space)
        self._start_workers()

    def _first_model(self) -> Array:
        """The plan's own, since a large model should not be held twice."""
        return self.plan.x0

    def _start_workers(self) -> None:
        self.oracle.link = self.link
        self.s = self.method.worker_start(self._first_model(), self.oracle, self.link)
        state.split(self._state(), self.link.workers.size)  # refuses now what the first checkpoint would
        self.busiest.note(-1, self.oracle.samples, np.zeros_like(self.oracle.samples))

    def _rounds(self) -> int:
        """Until the server wants something else, which this returns. This is the hot loop."""
        link, oracle, s, go_on = self.link, self.oracle, self.s, int(Verdict.CONTINUE)
        begin_round, worker_round, note = oracle.begin_round, self.method.worker_round, self.busiest.note
        before = oracle.samples.copy()
        while (verdict := link.verdict()) == go_on:
            link.begin(link.round + 1)
            begin_round(link)
            worker_round(s, oracle, link)
            note(link.round, oracle.samples, before)
        return verdict

    def _state_measures(self) -> Measures:
        return {**self.method.worker_metrics(self.s, self.oracle, self.plan.x_star), "samples": self.oracle.samples}

    def _visits(self) -> Iterator[Visit]:
        yield Visit(self.oracle, self.link.draws(Purpose.EVALUATION), self._state_measures)

    def _evaluate(self, points: list[Array], briefing: dict[str, Any]) -> None:
        def of_cohort() -> Measures:
            compiled = compile_seconds() - self._compiled_before
            return {"compile_seconds": np.array([compiled]), "busiest": self.busiest.take()}

        measure_cohort(self.transport, self.server, points, self._visits, of_cohort, self.cohort.start == 0)

    def _snapshot(self) -> tuple[dict[str, Any], Iterator[snapshots.Block]]:
        shared, rows = state.split(self._state(), self.link.workers.size)
        return shared, in_blocks(self.link.workers, rows)

    def _stored_rows(self) -> Iterator[tuple[Array, Rows]]:
        """The workers and their rows from a checkpoint. All else in it is restored on the way."""
        for block in snapshots.received(self.transport, self.server):
            if "shared" in block:
                state.restore(self._state(), block["shared"])
            elif "table" in block:
                self.link.channels.tables[block["table"]].save(block["workers"], block["rows"])
            else:
                yield block["workers"], block["rows"]

    def _resume(self, round: int) -> None:
        self.link.verdict()
        self.link.channels.tables.clear()
        rows: Rows = {}
        for workers, parts in self._stored_rows():
            for path, part in parts.items():
                if path not in rows:
                    rows[path] = np.empty((self.link.workers.size, *part.shape[1:]), part.dtype)
                rows[path][workers - self.cohort.start] = part
        self._put(rows)
        self.link.begin(round - 1)

    def _put(self, rows: Rows) -> None:
        state.restore(tree := self._state(), rows)
        self.oracle.samples = tree.samples
