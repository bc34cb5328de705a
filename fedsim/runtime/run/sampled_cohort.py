"""A cohort's side of a run that samples workers.

The method's state, the oracle and the link are *seated* with the workers of one round at a time. Between rounds, the
rows of those who have taken part wait in a table.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from fedsim.core import state
from fedsim.core.arrays import Array
from fedsim.core.rows import RowTable
from fedsim.problems.some_workers import oracles_of
from fedsim.runtime.links.ends import ends_of
from fedsim.runtime.links.protocol import Verdict
from fedsim.runtime.links.sampled import SampledCohortEnd
from fedsim.runtime.run import snapshots
from fedsim.runtime.run.cohort import CohortRun, CohortState
from fedsim.runtime.run.evaluation import Visit

_MEASURED_ENTRIES = 1 << 19
"""An evaluation takes as many workers at a time as have gradients of about this size."""


class SampledCohortRun(CohortRun):
    link: SampledCohortEnd

    def _connect(self, first_new_round: int | None) -> SampledCohortEnd:
        end: type[SampledCohortEnd] = ends_of(self.plan)[1]
        return end(self.transport, self.server, self.cohort, self.plan, first_new_round, self.method)

    def _state(self) -> CohortState:
        return CohortState(self.s, self.oracle.state, self.oracle.samples, self.link.updates)

    def _start(self) -> None:
        self.oracles = oracles_of(self.problem, self.shard, range(self.cohort.start, self.cohort.stop), self.plan.space)
        self.table = RowTable()
        _, _, everyone = self.link.next_order(None)
        # A start that sends nothing is put off until a worker takes part. One worker's shows what they all share.
        self.link.seat(everyone if everyone.size else np.array([self.cohort.start]))
        self.oracle = self.oracles(self.link.workers)
        self._start_workers()
        self._starts_rows = bool(state.split(self.s, self.link.workers.size)[1])
        self._seated = False
        if everyone.size:
            self._store()
        else:
            self.busiest.take()

    def _first_model(self) -> Array:
        return self.plan.x0.copy()

    def _store(self) -> None:
        self.table.save(self.link.workers, state.split(self._state(), self.link.workers.size)[1])

    def _seat(self, workers: Array) -> None:
        link, previous = self.link, self.oracle
        self.oracle = oracle = self.oracles(workers)
        oracle.link = link
        fresh = {"samples": oracle.samples.copy()}
        if oracle.state is not None:
            state.restore(oracle.state, state.split(previous.state, link.workers.size)[0])
            fresh |= state.split({"problem": oracle.state}, workers.size)[1]
        link.seat(workers)
        if self._starts_rows and not self.table.holds_all(workers):
            round = link.round
            link.begin(-1)
            first = self.method.worker_start(self._first_model(), oracle, link)
            link.begin(round)
            fresh |= state.split({"method": first}, workers.size)[1]
        self._put(self.table.load(workers, fresh))

    def _rounds(self) -> int:
        link = self.link
        while True:
            verdict, round, workers = link.next_order(self.s)
            link.begin(round)
            if verdict != Verdict.CONTINUE:
                return verdict
            if not (self._seated and workers.tobytes() == link.workers.tobytes()):
                self._seat(workers)
                self._seated = True
            before = self.oracle.samples.copy()
            self._work()
            self.busiest.note(round, self.oracle.samples, before)
            self._store()

    def _work(self) -> None:
        self.oracle.begin_round(self.link)
        self.method.worker_round(self.s, self.oracle, self.link)
        self.oracle.end_round(self.link)
        self.link.flush()

    def _visits(self) -> Iterator[Visit]:
        step = max(1, _MEASURED_ENTRIES // self.plan.space.size)
        for start in range(self.cohort.start, self.cohort.stop, step):
            self._seat(np.arange(start, min(start + step, self.cohort.stop)))
            yield from super()._visits()

    def _evaluate(self, points: list[Array], briefing: dict[str, Any]) -> None:
        # What is learnt here is not charged, so it is forgotten again.
        own = state.flatten(self._state())
        state.restore(self._state(), briefing)
        self._seated = False
        super()._evaluate(points, briefing)
        state.restore(self._state(), {path: own[path] for path in briefing})

    def _snapshot(self) -> tuple[dict[str, Any], Iterator[snapshots.Block]]:
        return state.split(self._state(), self.link.workers.size)[0], self.table.blocks()

    def _resume(self, round: int) -> None:
        self.link.next_order(None)
        self.link.channels.tables.clear()
        self.table = RowTable()
        for workers, rows in self._stored_rows():
            self.table.save(workers, rows)
