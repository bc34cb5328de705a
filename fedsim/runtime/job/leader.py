"""Rank 0's handle on the other ranks, which do one run after another, or several side by side."""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain
from typing import Any

from fedsim.core.errors import InputError, located
from fedsim.launch.signals import Interruption
from fedsim.planning import fingerprints
from fedsim.planning.plan import Plan
from fedsim.planning.prepare import Preparer, data_key
from fedsim.runtime.job import relay
from fedsim.runtime.links.protocol import Cohort, deal_cohorts
from fedsim.runtime.mpi.transport import Transport
from fedsim.runtime.run.assignment import Assignment, Checkpoints, Outcome, Progress, Referee
from fedsim.runtime.run.sides import server_side

_SMALL_DATA_BYTES = 1 << 26
"""Rank 0 keeps pooled data up to this size for the next plan. It frees larger data before round 0."""


class Session:
    """The other ranks are in `follower.serve`."""

    def __init__(self, transport: Transport, ranks: list[int], interruption: Interruption) -> None:
        self.transport = transport
        self.ranks = ranks
        self.interruption = interruption
        self.preparer = Preparer(interruption)
        self.running = False
        self.chooses_ranks = False
        """Whether the user left the number of ranks to fedsim. A light run then takes fewer than it could."""
        self.elsewhere: dict[int, str] = {}
        """A rank, with its host, for each host and folder but rank 0's."""
        self.on_other_hosts: set[int] = set()
        self._checked: set[str] = set()
        self._shards: dict[int, tuple[str, Cohort]] = {}
        self._data_bytes: dict[str, int] = {}

    def check(self, plan: Plan) -> None:
        """Refuse a run that these ranks cannot do."""
        ranks = self.ranks[: self._cohorts_wanted(plan)]
        with located(f"run '{plan.spec.label}'"):
            plan.memory.check(len(ranks), len(set(ranks) - self.on_other_hosts))
        self._check_files(plan)

    def _check_files(self, plan: Plan) -> None:
        """Refuse ranks whose plug-in files differ from rank 0's, or whose data files do if they have any."""
        if not self.elsewhere:
            return
        files = [
            path for path in (*plan.plugins, *fingerprints.data_files(plan.spec.problem)) if path not in self._checked
        ]
        if not files:
            return
        for rank in self.elsewhere:
            self.transport.send_value(rank, {"do": "digest", "files": files}, "control")
        own = [fingerprints.file_digest(path) for path in files]
        answers = {rank: self.transport.receive_value(rank) for rank in self.elsewhere}
        for rank, digests in answers.items():
            for path, ours, theirs in zip(files, own, digests, strict=True):
                if theirs != ours and (theirs or path in plan.plugins):
                    fault = f"a different {path} than rank 0" if theirs else f"no file {path}"
                    raise InputError(f"rank {rank} on {self.elsewhere[rank]} has {fault}. Copy rank 0's there.")
        self._checked.update(files)

    def _cohorts_wanted(self, plan: Plan) -> int:
        return plan.useful_cohorts if self.chooses_ranks else plan.spec.workers

    def _deal(self, plan: Plan, cohort: Cohort) -> None:
        key = data_key(plan.spec)
        shard = self.preparer.instance(plan.spec).shard(range(cohort.start, cohort.stop))
        before = self.transport.sent_bytes["control"]
        self.transport.send_value(cohort.rank, shard, "control")
        self._shards[cohort.rank] = (key, cohort)
        size = self.transport.sent_bytes["control"] - before
        self._data_bytes[key] = size + (self._data_bytes[key] if cohort.start else 0)

    def _begin(
        self, assignment: Assignment, server: int, ranks: list[int], groups: int = 1
    ) -> tuple[Assignment, list[Cohort], dict[str, Any] | None, Iterator[dict[str, Any]]]:
        """Set the workers going. Returns the run as it goes on, its cohorts, and its checkpoint's head and blocks."""
        plan = assignment.plan
        self.check(plan)
        stored = assignment.checkpoints.load() if assignment.checkpoints else iter(())
        if head := next(stored, None):
            plan = plan.continuing(head["plan"])
        cohorts = deal_cohorts(ranks[: self._cohorts_wanted(plan)], plan.spec.workers)
        order = {
            "do": "work",
            "busy_ranks": groups * (1 + len(cohorts)),
            "server": server,
            "plan": plan.as_values(),
            "resumed_at": head and head["round"],
            "first_new_round": assignment.first_new_round,
        }
        key = data_key(plan.spec)
        self.running = True
        for cohort in cohorts:
            new_shard = self._shards.get(cohort.rank) != (key, cohort)
            self.transport.send_value(cohort.rank, {**order, "cohort": cohort, "new_shard": new_shard}, "control")
            if new_shard:
                self._deal(plan, cohort)
        return replace(assignment, plan=plan), cohorts, head, stored

    def _free_large_data(self) -> None:
        if self._data_bytes.get(self.preparer.key, 0) > _SMALL_DATA_BYTES:
            self.preparer.free()

    def _run_here(self, assignment: Assignment) -> Outcome:
        assignment, cohorts, head, blocks = self._begin(assignment, 0, self.ranks)
        self._free_large_data()
        self.transport.expect(1 + len(cohorts), serves=True)
        server = server_side(assignment.plan)(self.transport, cohorts, assignment, self.interruption)
        outcome = server.run(head, blocks)
        self.running = False
        return outcome

    def _hand_over(self, assignment: Assignment, group: list[int], groups: int) -> Assignment:
        assignment, cohorts, head, blocks = self._begin(assignment, group[0], group[1:], groups)
        order = {
            "do": "serve",
            "busy_ranks": groups * (1 + len(cohorts)),
            "plan": assignment.plan.as_values(),
            "cohorts": cohorts,
            "checkpoints": assignment.checkpoints is not None,
            "store": assignment.store is not None,
            "stored_round": assignment.stored_round,
        }
        self.transport.send_value(group[0], order, "control")
        stored: Iterable[dict[str, Any]] = chain([head], blocks) if head else ()
        relay.send_series(self.transport, group[0], stored)
        return assignment

    def run(
        self,
        plan: Plan,
        checkpoints: Checkpoints | None = None,
        progress: Progress = lambda _: None,
        referee: Referee | None = None,
    ) -> Outcome:
        """One run whose results are not stored, with rank 0 as its server."""
        return self._run_here(Assignment(plan, checkpoints, progress, referee))

    def run_many(self, assignments: Sequence[Assignment]) -> Iterator[Outcome]:
        """Outcomes as the runs end, side by side if the ranks suffice for two. After a stop signal none begins."""
        width = 1 + max((self._cohorts_wanted(assignment.plan) for assignment in assignments), default=0)
        count = min(len(self.ranks) // width, len(assignments))
        waiting = deque(assignments)
        if count < 2 or any(assignment.referee for assignment in assignments):
            while waiting and not self.interruption.signal:
                yield self._run_here(waiting.popleft())
            return
        groups = {self.ranks[start]: self.ranks[start : start + width] for start in range(0, count * width, width)}
        under_way: dict[int, Assignment] = {}
        while True:
            for server in groups.keys() - under_way.keys():
                if waiting and not self.interruption.signal:
                    under_way[server] = self._hand_over(waiting.popleft(), groups[server], count)
            self._free_large_data()
            if not under_way:
                break
            server = self.transport.next_sender()
            if outcome := relay.attend(self.transport, server, under_way[server]):
                del under_way[server]
                yield outcome
        self.running = False

    def close(self) -> None:
        for rank in self.ranks:
            self.transport.send_value(rank, None, "control")
