"""A cohort's side of one run."""

from dataclasses import dataclass
from typing import Any

from fedsim.compressors.codec import Codec
from fedsim.core import state
from fedsim.core.randomness import Purpose
from fedsim.core.state import PerWorker
from fedsim.planning.plan import Plan
from fedsim.runtime.faults import naming_the_round
from fedsim.runtime.links.cohort_end import CohortEnd
from fedsim.runtime.links.protocol import Cohort, Verdict
from fedsim.runtime.mpi.transport import Transport
from fedsim.runtime.run import snapshots
from fedsim.runtime.run.assignment import booking
from fedsim.runtime.run.evaluation import measure_cohort
from fedsim.runtime.run.stopwatch import compile_seconds


@dataclass
class CohortState:
    method: Any
    problem: Any
    compressors: dict[str, Any]
    samples: PerWorker


class CohortRun:
    def __init__(self, transport: Transport, server: int, cohort: Cohort, plan: Plan, shard: dict[str, Any]) -> None:
        self.transport = transport
        self.server = server
        self.cohort = cohort
        self.plan = plan
        self.method = plan.method()
        self.link = CohortEnd(transport, server, cohort, plan.spec.seed, plan.space)
        self.oracle = plan.problem().oracle(shard, self.link.workers, plan.space)
        for name, codec in vars(self.method).items():
            if isinstance(codec, Codec):
                self.link.add_memories(name, codec, self.link.workers.size)

    def _state(self) -> CohortState:
        return CohortState(self.s, self.oracle.state, self.link.memories, self.oracle.samples)

    def run(self, resumed_at: int | None, first_new_round: int | None) -> None:
        link, oracle, method = self.link, self.oracle, self.method
        compiled_before = compile_seconds()
        with naming_the_round(self.plan.spec.label, link):
            link.booked_as = booking(-1, first_new_round) if resumed_at is None else "checkpoint"
            self.s = s = method.worker_start(self.plan.x0.copy(), oracle, link)
            state.split(self._state(), link.workers.size)
            done = resumed_at or 0
            if resumed_at is not None:
                link.verdict()
                snapshots.restore_cohort(self.transport, self.server, self.cohort, restored := self._state())
                oracle.samples = restored.samples
                link.begin(done - 1)
            link.booked_as = booking(done, first_new_round)
            go_on, begin_round, worker_round = int(Verdict.CONTINUE), oracle.begin_round, method.worker_round
            while True:
                while (verdict := link.verdict()) == go_on:
                    if done == first_new_round:
                        link.booked_as = None
                    link.begin(done)
                    begin_round(link)
                    worker_round(s, oracle, link)
                    done += 1
                if verdict == Verdict.EVALUATE:
                    of_state = {**method.worker_metrics(s, oracle, self.plan.x_star), "samples": oracle.samples}
                    measure_cohort(
                        self.transport, self.server, oracle, link.draws(Purpose.EVALUATION), of_state, compiled_before
                    )
                elif verdict == Verdict.CHECKPOINT:
                    snapshots.send_cohort(self.transport, self.server, self.cohort, self._state())
                else:
                    # The server reads up to this, so nothing of this run is left on the way.
                    self.transport.send_value(self.server, None, "control")
                    return
