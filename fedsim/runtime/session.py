"""A server rank and its worker ranks, which do one run after another."""

from dataclasses import replace

from fedsim.runtime.faults import Interruption
from fedsim.runtime.plan import Plan
from fedsim.runtime.preparation import Preparer, data_key
from fedsim.runtime.protocol import Cohort, deal_cohorts
from fedsim.runtime.server import Checkpoints, Outcome, Progress, Referee, ServerRun
from fedsim.runtime.transport import Transport

_LIGHT_WORK = 200_000
"""Nanoseconds a round. Below it, sharing a core with the server costs a cohort more than it gains."""


class Session:
    """The server's handle on ranks that are in `worker.serve`."""

    def __init__(self, transport: Transport, ranks: list[int], interruption: Interruption) -> None:
        self.transport = transport
        self.ranks = ranks
        self.interruption = interruption
        self.preparer = Preparer()
        self.running = False
        self.spare_rank = False
        """Whether there is a rank more than cores, which light runs may leave idle."""
        self._dealt = ""
        self._cohorts: list[Cohort] = []

    def run(
        self,
        plan: Plan,
        checkpoints: Checkpoints | None = None,
        progress: Progress = lambda _: None,
        referee: Referee | None = None,
    ) -> Outcome:
        """Run to the end, from the checkpoint if there is one. The caller sees to it that it is this run's."""
        stored = checkpoints.load() if checkpoints else iter(())
        if head := next(stored, None):
            # Constants can differ in their last bits on another machine, so the stored ones hold.
            plan = replace(Plan.from_values(head["plan"]), spec=plan.spec)
        instance = self.preparer.instance(plan.spec) if self._dealt != data_key(plan.spec) else None
        if instance is not None:
            light = self.spare_rank and instance.work + 2 * plan.space.size * plan.space.workers < _LIGHT_WORK
            self._cohorts = deal_cohorts(self.ranks[:-1] if light else self.ranks, plan.spec.workers)
        cohorts = self._cohorts
        order = {"plan": plan.as_values(), "new_shard": instance is not None, "resumed_at": head and head["round"]}
        self.running = True
        for cohort in cohorts:
            self.transport.send_value(cohort.rank, {**order, "cohort": cohort}, "control")
            if instance is not None:
                self.transport.send_value(cohort.rank, instance.shard(range(cohort.start, cohort.stop)), "control")
            self.transport.flush()
        self._dealt = data_key(plan.spec)
        del instance
        self.preparer.free()
        outcome = ServerRun(self.transport, cohorts, plan, checkpoints, referee).run(
            head, stored, self.interruption, progress
        )
        self.running = False
        return outcome

    def close(self) -> None:
        for rank in self.ranks:
            self.transport.send_value(rank, None, "control")
