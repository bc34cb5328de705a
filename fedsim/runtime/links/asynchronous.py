"""Both ends of the links of an asynchronous method.

The ranks stay in lock step. A worker does its round as soon as it is *dispatched*, and its messages are charged then.
The server keeps them unread until the clock says that they have arrived. A round may dispatch several times, and each
such *turn* has random streams of its own.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from fedsim.compressors.codec import Codec
from fedsim.compressors.entries import Entries
from fedsim.core.arrays import Array, Mask
from fedsim.core.errors import InputError, ProtocolError
from fedsim.core.jit import kernel
from fedsim.core.randomness import Draws, Purpose, random_below
from fedsim.methods.base import Method
from fedsim.planning.plan import Plan
from fedsim.runtime.links.protocol import BLOCK_ENTRIES, SERVER, Cohort, LinkEnd, Verdict
from fedsim.runtime.links.selective import NOT_ALL, Fate, SelectiveCohortEnd, SelectiveServerEnd
from fedsim.runtime.links.timed import KINDS, TimedCohortEnd, Upload, channel_names
from fedsim.runtime.mpi.transport import SERIALS, Kind, Transport
from fedsim.wire.frames import Frames

_DISPATCH = -3
"""Clear of a method's coins and of the clock's."""
_ONLY_UPDATES = (
    "in an asynchronous round only a codec that is marked Updates can go down. Other broadcasts, such as a "
    "problem's BatchNorm or observation statistics, need a synchronous method."
)


def _seed_of(seed: int, turn: int) -> int:
    return (seed + turn * 0x9E3779B97F4A7C15) % 2**63


@kernel
def _draw_from_end(idle: Array, size: int, count: int, key: Any) -> Array:
    """Take `count` of the first `size` at random, and close up the others."""
    for top in range(size - 1, size - 1 - count, -1):
        pick = random_below(key, top, top + 1)
        idle[pick], idle[top] = idle[top], idle[pick]
    return np.sort(idle[size - count : size])


@dataclass
class Flight:
    """Who is at work, and what they have sent."""

    idle: Array
    """Its first `idle_count` entries are the workers that can be dispatched."""
    idle_count: int
    sent_at: Array
    """For each worker: the round and turn of its last dispatch, and how many uploads it made."""
    messages: dict[str, Array] = field(default_factory=dict)
    """By "worker upload"."""
    arrivals: int = 0
    total_staleness: int = 0
    max_staleness: int = 0

    def set_idle(self, workers: Array) -> None:
        self.idle[self.idle_count : self.idle_count + workers.size] = workers
        self.idle_count += workers.size


class _Asynchronous(LinkEnd):
    def _begin_turn(self, seed: int, turn: int) -> None:
        self.seed = _seed_of(seed, turn)
        self._exchange = self._coin = 0

    def next_exchange(self) -> int:
        """Its serial leaves the coins out, since only the workers toss them."""
        self._exchange += 1
        return (self.round * 101 + self._exchange) % SERIALS


class AsynchronousServerEnd(_Asynchronous, SelectiveServerEnd):
    """`fedsim.links.AsynchronousLinks`. The start is synchronous."""

    def __init__(
        self, transport: Transport, cohorts: list[Cohort], plan: Plan, first_new_round: int | None, method: Method
    ) -> None:
        super().__init__(transport, cohorts, plan, first_new_round, method)
        self._run_seed, self._names, self._turn, self._unread = plan.spec.seed, channel_names(plan), 0, 0
        self._flight = Flight(np.arange(self.n), self.n, np.zeros((self.n, 3), np.int64))

    def state(self) -> dict[str, Any]:
        return {**super().state(), "flight": self._flight}

    def columns(self) -> dict[str, float]:
        flight = self._flight
        mean = flight.total_staleness / max(1, flight.arrivals)
        return {**super().columns(), "staleness": mean, "max_staleness": flight.max_staleness}

    def begin_round(self, round: int) -> None:
        self.begin(round)
        self.workers, self.staleness, self._turn = self.workers[:0], self.workers[:0], 0
        self.seed, self.share = self._run_seed, min(self.share, NOT_ALL)

    def _toss(self, workers: Array) -> Array:
        if self.round >= 0:
            raise InputError("an asynchronous server cannot know the workers' coins. Let them send flags.")
        return super()._toss(workers)

    def _tell(self, rank: int, verdict: Verdict, counts: list[int], workers: Array) -> None:
        super()._tell(rank, verdict, counts, np.concatenate(([self._turn], workers)))

    def _dispatch(self, count: int) -> None:
        flight, ledger = self._flight, self.ledger
        self._begin_turn(self._run_seed, self._turn)
        key = Draws(self.seed, Purpose.COIN, self.round, _DISPATCH, SERVER).keys()[0]
        self._seat(_draw_from_end(flight.idle, flight.idle_count, count, key))
        flight.idle_count -= count
        self._open()
        downloads, report, draws = self._downloads(), self._report(), self.draws(Purpose.COIN)
        if self._selects:
            gone = self.clock.drop_outs(draws)
            self._send_receipts(report, np.where(gone, Fate.GONE, Fate.USED).astype(np.uint8))
            report.sizes[:, gone] = report.nominal_bits[:, gone] = 0
        for number, (channel, sizes) in enumerate(zip(report.channels, report.sizes, strict=True), 1):
            serial = self.next_exchange()
            for rank, members in self._hosts:
                if (own := sizes[self._places(members)]).any():
                    buffer, start = self._take(rank, KINDS[min(channel, 2)], serial), 0
                    for worker, stop in zip(members.tolist(), own.cumsum().tolist(), strict=True):
                        if stop > start:
                            flight.messages[f"{worker} {number}"], start = buffer[start:stop].copy(), stop
            bits = int(report.nominal_bits[number - 1].sum())
            ledger.charge(ledger.uplink, self._names[channel], self.workers, sizes, bits)
        flight.sent_at[self.workers] = self.round, self._turn, len(report.channels)
        self.clock.launch(draws, downloads, report.samples, report.sizes.sum(0))
        self._turn += 1

    def _require_all_read(self) -> None:
        if self._unread:
            raise InputError("the method left arrivals unread. Read every upload, and leave workers out by `where`.")

    def wait(self, count: int = 1) -> None:
        if self.round < 0 or not 1 <= count <= self._participants:
            raise InputError(f"wait belongs in server_round, for 1 to {self._participants} workers, not {count}")
        self._require_all_read()
        flight, arrived = self._flight, self.workers[:0]
        flight.set_idle(self.workers)
        while arrived.size < count:
            if vacant := self._participants - (self.n - flight.idle_count):
                self._dispatch(vacant)
            answered, ended = self.clock.wait(count - arrived.size)
            if answered.size < ended.size:
                flight.set_idle(np.setdiff1d(ended, answered))
            arrived = np.concatenate([arrived, answered])
        arrived.sort()
        backlog = self.backlogs["x"]
        self.workers, self.share, self.staleness = arrived, count / self.n, backlog.updates - backlog.seen[arrived]
        self._exchange, self._unread = 0, int(flight.sent_at[arrived, 2].max())
        flight.arrivals += count
        flight.total_staleness += int(self.staleness.sum())
        flight.max_staleness = max(flight.max_staleness, int(self.staleness.max()))

    def flush(self) -> None:
        if self.round < 0:
            return super().flush()
        self._require_all_read()
        self._round_replicas()
        self._flight.set_idle(self.workers)
        self.workers = self.workers[:0]
        return None

    def _hold(self, messages: list[tuple[int, Array, Kind, int]]) -> None:
        if self.round >= 0:
            raise InputError(_ONLY_UPDATES)
        super()._hold(messages)

    def _present(self, *arrays: Any) -> list[Any]:
        return super()._present(*arrays) if self.round < 0 else list(arrays)

    def _arrived(self, where: Mask | None) -> tuple[Array, list[Array], Mask]:
        """The next upload's senders and their messages, and which of those the method wants."""
        if not self._unread:
            raise InputError("an asynchronous method reads what has arrived, once: call workers.wait first")
        self._unread -= 1
        self._exchange += 1
        messages: list[Any] = [self._flight.messages.pop(f"{i} {self._exchange}", None) for i in self.workers.tolist()]
        sent = np.array([message is not None for message in messages])
        wanted = np.ones(sent.size, bool) if where is None else where
        if (wanted & ~sent).any():
            raise ProtocolError(f"worker {self.workers[wanted & ~sent][0]} had no part in upload {self._exchange}")
        return self.workers[sent], [message for message in messages if message is not None], wanted[sent]

    def _arrivals(self, kind: Kind, where: Mask | None) -> Iterable[tuple[Array, Array]]:
        if self.round < 0:
            return super()._arrivals(kind, where)
        senders, messages, wanted = self._arrived(where)
        return [(senders[wanted], np.concatenate([messages[i] for i in wanted.nonzero()[0]]))] if wanted.any() else []

    def _charge_upload(self, channel: str, senders: Array, size: int, nominal_bits: int) -> None:
        if self.round < 0:
            super()._charge_upload(channel, senders, size, nominal_bits)

    def _vectors(self, codec: Codec, where: Mask | None) -> Iterator[tuple[Draws, Entries]]:
        if self.round < 0:
            yield from super()._vectors(codec, where)
            return
        senders, messages, wanted = self._arrived(where)
        # Messages are decoded together unless their draws differ. The unwanted are too, as a decoder may remember.
        sent_at = self._flight.sent_at[senders, :2] * (not codec.deterministic)
        batches: dict[tuple[int, ...], list[int]] = {}
        for place, kind in enumerate(zip(wanted.tolist(), *sent_at.T.tolist(), strict=True)):
            batches.setdefault(kind, []).append(place)
        for (is_wanted, round, turn), places in batches.items():
            for part, form in codec.stretches(senders[places], BLOCK_ENTRIES):
                own, buffer = senders[places[part]], np.concatenate([messages[place] for place in places[part]])
                frames = Frames(buffer, own.size)
                draws = Draws(_seed_of(self._run_seed, turn), Purpose.UPLINK, round, self._exchange, own)
                entries = self.channels.decode(form, frames.reader(), draws)
                self.ledger.uplink.index_bits += entries.index_bits
                self.ledger.uplink.framing_bytes += buffer.size - frames.payload_bytes
                if is_wanted:
                    yield draws, entries


class AsynchronousCohortEnd(_Asynchronous, SelectiveCohortEnd):
    def __init__(
        self, transport: Transport, server: int, cohort: Cohort, plan: Plan, first_new_round: int | None, method: Method
    ) -> None:
        self._run_seed, self._turn, self._selects = plan.spec.seed, 0, plan.selects_workers
        super().__init__(transport, server, cohort, plan, first_new_round, method)

    def begin(self, round: int) -> None:
        super().begin(round)
        self._begin_turn(self._run_seed, self._turn if round >= 0 else 0)

    def next_order(self, s: Any) -> tuple[int, int, Array]:
        verdict, round, integers = super().next_order(s)
        self._turn = int(integers[0]) if verdict == Verdict.CONTINUE else 0
        return verdict, round, integers[1:]

    def _hand_over(self, uploads: list[Upload]) -> None:
        (SelectiveCohortEnd if self._selects else TimedCohortEnd)._hand_over(self, uploads)
