"""A worker rank: it hosts a cohort for one run after another."""

from dataclasses import dataclass
from typing import Any

from fedsim.compressors.codec import Codec
from fedsim.core import state
from fedsim.core.randomness import Purpose
from fedsim.core.state import PerWorker
from fedsim.runtime import snapshots
from fedsim.runtime.evaluation import measure_cohort
from fedsim.runtime.faults import naming_the_round
from fedsim.runtime.plan import Plan
from fedsim.runtime.protocol import Cohort, Verdict
from fedsim.runtime.server_link import CohortLink
from fedsim.runtime.transport import Transport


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
        self.link = CohortLink(transport, server, cohort, plan.spec.seed, plan.space)
        self.oracle = plan.problem().oracle(shard, self.link.workers, plan.space)
        for name, codec in vars(self.method).items():
            if isinstance(codec, Codec):
                self.link.add_memories(name, codec, self.link.workers.size)

    def _state(self) -> CohortState:
        return CohortState(self.s, self.oracle.state, self.link.memories, self.oracle.samples)

    def run(self, resumed_at: int | None) -> None:
        link, oracle, method = self.link, self.oracle, self.method
        with naming_the_round(self.plan.spec.label, link):
            link.booked_as = None if resumed_at is None else "checkpoint"
            self.s = method.worker_start(self.plan.x0.copy(), oracle, link)
            link.booked_as = None
            state.split(self._state(), link.workers.size)
            done = resumed_at or 0
            if resumed_at is not None:
                link.verdict()
                snapshots.restore_cohort(self.transport, self.server, self.cohort, restored := self._state())
                oracle.samples = restored.samples
                link.begin(done - 1)
            while (verdict := link.verdict()) != Verdict.STOP:
                if verdict == Verdict.CONTINUE:
                    link.begin(done)
                    oracle.begin_round(link)
                    method.worker_round(self.s, oracle, link)
                    done += 1
                elif verdict == Verdict.EVALUATE:
                    of_state = {**method.worker_metrics(self.s, oracle, self.plan.x_star), "samples": oracle.samples}
                    measure_cohort(self.transport, self.server, oracle, link.draws(Purpose.EVALUATION), of_state)
                else:
                    snapshots.send_cohort(self.transport, self.server, self.cohort, self._state())


def serve(transport: Transport, server: int) -> None:
    """Do as the server's `Session` says, until it closes."""
    shard: dict[str, Any] = {}
    while (order := transport.receive_value(server)) is not None:
        if order["new_shard"]:
            shard = {}
            shard = transport.receive_value(server)
        plan = Plan.from_values(order["plan"])
        CohortRun(transport, server, Cohort(*order["cohort"]), plan, shard).run(order["resumed_at"])
