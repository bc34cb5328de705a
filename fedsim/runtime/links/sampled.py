"""Both ends of the links when only some workers take part in a round.

The server *opens* a round when it first listens: it tells the cohorts concerned which of their workers are in it, and
brings their replicas up to date. Other cohorts hear nothing. A broadcast that updates a replica is only recorded when
it is made, and the workers' `receive` of it gives zero.

An opening is control traffic, since a real worker learns that it was drawn by being addressed. It is an array of
integers: the round; for each replica, the updates so far and how many of them follow; and the workers.
"""

from collections.abc import Iterable
from typing import Any

import numpy as np

from fedsim.compressors.codec import Codec
from fedsim.core.arrays import Array, Mask
from fedsim.core.errors import InputError
from fedsim.core.randomness import Draws, Purpose
from fedsim.core.subsets import sample_without_replacement
from fedsim.methods.base import Method
from fedsim.planning.plan import Plan
from fedsim.runtime.links.catch_up import WHOLE, Backlog, Cost, Replica, replicas_of
from fedsim.runtime.links.cohort_end import CohortEnd
from fedsim.runtime.links.protocol import SERVER, Cohort, LinkEnd, Verdict
from fedsim.runtime.links.server_end import ServerEnd
from fedsim.runtime.mpi.transport import Kind, Transport
from fedsim.wire.frames import frame_bytes

_SERIAL = 0
"""That of verdicts and catching up. A cohort that sits rounds out has no count to check."""


class _Sampled(LinkEnd):
    def sample(self, plan: Plan, method: Method) -> None:
        self.replicas = replicas_of(method, self.seed)
        self._participants = plan.participants
        self._updating = {replica.codec.name: replica for replica in self.replicas}

    def begin(self, round: int) -> None:
        super().begin(round)
        self.share = 1.0
        if round >= 0:
            # The draw of the workers is the round's first toss, and catching up its first exchanges.
            self._coin, self._exchange = 1, len(self.replicas)
            self.share = self._participants / self.n

    def _updated_by(self, codec: Codec, where: Mask | None) -> Replica | None:
        replica = self._updating.get(getattr(codec, "name", "")) if self.round >= 0 else None
        if replica and (where is not None or codec is not replica.codec):
            raise InputError(f"with sampled workers, {codec.name} takes neither `where` nor `using`")
        return replica


class SampledServerEnd(_Sampled, ServerEnd):
    def __init__(
        self, transport: Transport, cohorts: list[Cohort], plan: Plan, first_new_round: int | None, method: Method
    ) -> None:
        super().__init__(transport, cohorts, plan, first_new_round)
        self.sample(plan, method)
        self.backlogs = {replica.name: Backlog.empty(self.n) for replica in self.replicas}
        self.s: Any = None
        """The method's state, which has the replicas."""
        self.last_active = cohorts[0].rank
        """A rank whose `Shared` state is the latest."""
        self._rounds_together = plan.problem().rounds_together
        self._starts = np.array([cohort.start for cohort in cohorts] + [self.n])
        self._told = {(cohort.rank, name): 0 for cohort in cohorts for name in self.backlogs}
        """How many updates each cohort is known to have."""
        self._unrounded: list[Replica] = []
        self._behind: Replica | None = None
        """One that was updated after the round was opened."""
        self._opened = False

    def state(self) -> dict[str, Any]:
        return {**super().state(), "backlogs": self.backlogs}

    def resume(self) -> None:
        """Go on from restored backlogs, so that a cohort of one is still sent just what is charged."""
        for cohort in self.cohorts:
            for name, backlog in self.backlogs.items():
                self._told[cohort.rank, name] = int(backlog.seen[cohort.start : cohort.stop].max())

    def begin_round(self, round: int) -> None:
        self.begin(round)
        keys = Draws(self.seed, Purpose.COIN, round // self._rounds_together, 1, SERVER).keys()
        workers = sample_without_replacement(keys, self.n, self._participants)[0]
        workers.sort()
        self._invite(workers)

    def _invite(self, workers: Array) -> None:
        self._seat(workers)
        self._opened = False

    def _seat(self, workers: Array) -> None:
        self.workers = workers
        bounds = workers.searchsorted(self._starts).tolist()
        parts = zip(self.cohorts, bounds, bounds[1:], strict=False)
        self._hosts = [(cohort.rank, workers[start:stop]) for cohort, start, stop in parts if start < stop]
        self.last_active = self._hosts[0][0]

    def _places(self, workers: Array) -> Array:
        return self.workers.searchsorted(workers)

    def _hold(self, messages: list[tuple[int, Array, Kind, int]]) -> None:
        self._held += messages

    def _round_replicas(self) -> None:
        while self._unrounded:
            replica = self._unrounded.pop()
            replica.round(getattr(self.s, replica.name))

    def _tell(self, rank: int, verdict: Verdict, counts: list[int], workers: Array) -> None:
        integers = np.concatenate(([self.round, *counts], workers))
        self.transport.send(rank, integers.view(np.uint8), "control", Kind.VERDICT, _SERIAL, verdict)

    def _open(self) -> None:
        self._opened = True
        self._round_replicas()
        wholes: dict[str, Array] = {}
        for rank, members in self._hosts:
            counts: list[int] = []
            buffers = []
            for replica in self.replicas:
                name, backlog = replica.name, self.backlogs[replica.name]
                # Like a broadcast, one message serves a cohort.
                missed, self._told[rank, name] = backlog.updates - self._told[rank, name], backlog.updates
                if missed:
                    if (buffer := backlog.latest(missed)) is None:
                        if name not in wholes:
                            wholes[name] = replica.whole(getattr(self.s, name))
                        missed, buffer = WHOLE, wholes[name]
                    buffers.append(buffer)
                counts += backlog.updates, missed
            self._tell(rank, Verdict.CONTINUE, counts, members)
            for buffer in buffers:
                self.transport.send(rank, buffer, self.booked_as or "downlink", Kind.VECTORS, _SERIAL)
        self._release()
        traffic = self.ledger.downlink
        for replica in self.replicas:
            sizes, total = self.backlogs[replica.name].welcome(self.workers, replica.whole_cost)
            if total.size:
                self.ledger.charge(traffic, replica.codec.name, self.workers, sizes, total.nominal_bits)
                traffic.index_bits += total.index_bits
                traffic.framing_bytes += total.framing_bytes

    def _arrivals(self, kind: Kind, where: Mask | None) -> Iterable[tuple[Array, Array]]:
        if not self._opened:
            self._open()
        elif self._behind:
            raise InputError(
                f"with sampled workers, {self._behind.codec.name} cannot update {self._behind.name} between two "
                "uploads of a round. Send that vector by a codec of its own."
            )
        return super()._arrivals(kind, where)

    def send(self, vector: Array, codec: Codec, where: Mask | None = None) -> Array:
        if (replica := self._updated_by(codec, where)) is None:
            return super().send(vector, codec, where)
        self._round_replicas()
        backlog = self.backlogs[replica.name]
        message, entries = self._encode_broadcast(vector, codec, replica.draws(backlog.updates))
        cost = Cost(message.size, codec.forms[0].nominal_bits, entries.index_bits, frame_bytes(message))
        backlog.record(message, cost, replica.whole_cost.size)
        self._unrounded.append(replica)
        self._behind = replica if self._opened else None
        return entries.dense(vector.size)[0]  # type: ignore[no-any-return]

    def flush(self) -> None:
        """The method has had its turn. A start in which it sent and heard nothing involves no worker."""
        if self.round < 0 and not (self._opened or self._held):
            self._hosts = [(rank, members[:0]) for rank, members in self._hosts]
        if not self._opened:
            self._open()
        self._round_replicas()
        self._release()
        self._behind = None

    def announce(self, verdict: Verdict) -> None:
        for cohort in self.cohorts:
            self._tell(cohort.rank, verdict, [0, 0] * len(self.replicas), self.workers[:0])

    def replica_state(self) -> dict[str, Any]:
        """The replicas as they stand, by their paths in a cohort's state."""
        vectors = {f"method/{name}": getattr(self.s, name) for name in self.backlogs}
        return vectors | {f"updates/{name}": backlog.updates for name, backlog in self.backlogs.items()}


class SampledCohortEnd(_Sampled, CohortEnd):
    def __init__(
        self, transport: Transport, server: int, cohort: Cohort, plan: Plan, first_new_round: int | None, method: Method
    ) -> None:
        super().__init__(transport, server, cohort, plan, first_new_round)
        self.sample(plan, method)
        self.updates = {replica.name: 0 for replica in self.replicas}
        """How many the cohort's one copy of each replica has had."""

    def seat(self, workers: Array) -> None:
        self.workers, self._places = workers, np.arange(workers.size)

    def next_order(self, s: Any) -> tuple[int, int, Array]:
        """The server's verdict, its round, and this cohort's workers in it. The replicas in `s` are caught up."""
        integers = self._receive(Kind.VERDICT, _SERIAL).view(np.int64)
        verdict, self._verdict = self._verdict, 0
        round, *counts = integers[: 1 + 2 * len(self.replicas)].tolist()
        for replica, updates, count in zip(self.replicas, counts[::2], counts[1::2], strict=True):
            if count:
                replica.catch_up(s, self._receive(Kind.VECTORS, _SERIAL), count, self.updates[replica.name], updates)
                self.updates[replica.name] = updates
        return verdict, round, integers[1 + len(counts) :]

    def receive(self, codec: Codec, where: Mask | None = None) -> Array:
        if self._updated_by(codec, where):
            return np.zeros(codec.space.size, codec.space.dtype)
        return super().receive(codec, where)
