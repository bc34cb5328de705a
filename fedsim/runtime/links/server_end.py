"""The server's end of the links to all workers. It keeps the run's ledger."""

from collections.abc import Iterable, Iterator

import numpy as np

from fedsim.compressors.codec import Codec
from fedsim.compressors.entries import Entries
from fedsim.core.arrays import Array, Mask
from fedsim.core.errors import ProtocolError
from fedsim.core.randomness import SHARED, Draws, Purpose
from fedsim.core.space import Space
from fedsim.links import Backlog
from fedsim.runtime.links import catch_up as backlogs
from fedsim.runtime.links.ledger import Ledger
from fedsim.runtime.links.protocol import BLOCK_ENTRIES, SERVER, Cohort, LinkEnd, Verdict
from fedsim.runtime.mpi.transport import EMPTY, Kind, Transport
from fedsim.wire import scalars
from fedsim.wire.frames import Frames, frame_bytes

_JOIN_BYTES = 1 << 14
_WHOLE = slice(None)
# Looking up an enum's member costs as much as a function call.
_UPLINK, _DOWNLINK, _VECTORS = int(Purpose.UPLINK), int(Purpose.DOWNLINK), Kind.VECTORS


class ServerEnd(LinkEnd):
    """`fedsim.links.WorkerLinks` over MPI."""

    def __init__(self, transport: Transport, cohorts: list[Cohort], seed: int, space: Space) -> None:
        super().__init__(transport, seed, space, np.arange(space.workers))
        self.cohorts = cohorts
        self.ledger = Ledger.empty(space.workers)
        self._ranks = [cohort.rank for cohort in cohorts]
        self._size = np.zeros(1, np.int64)
        self._everyone = [(cohort.rank, self.workers[cohort.start : cohort.stop]) for cohort in cohorts]
        # The last broadcast waits here until it is known whether the round's verdict can ride on it.
        self._held: tuple[list[int], Array, Kind, int] | None = None

    def _taking_part(self, where: Mask) -> list[tuple[int, Array]]:
        chosen = ((rank, members[where[members]]) for rank, members in self._everyone)
        return [(rank, members) for rank, members in chosen if members.size]

    def _release(self, verdict: int = 0) -> list[int]:
        """Send the held broadcast. Returns the ranks that got it."""
        if self._held is None:
            return []
        (ranks, buffer, kind, serial), self._held = self._held, None
        for rank in ranks:
            self.transport.send(rank, buffer, self.booked_as or "downlink", kind, serial, verdict)
        return ranks

    def announce(self, verdict: Verdict) -> None:
        serial = self.next_exchange()
        told = self._release(verdict)
        if told is not self._ranks:
            for rank in set(self._ranks).difference(told) if told else self._ranks:
                self.transport.send(rank, EMPTY, "control", Kind.VERDICT, serial, verdict)

    def _take(self, rank: int, kind: Kind, serial: int) -> Array:
        got, _, got_serial, buffer = self.transport.receive(rank)
        if got != kind or got_serial != serial:
            raise self.disagreement(kind, got, rank)
        return buffer

    def _arrivals(self, kind: Kind, where: Mask | None) -> Iterable[tuple[Array, Array]]:
        """The senders and their messages, in worker order."""
        serial, cohorts = self.next_exchange(), self._everyone if where is None else self._taking_part(where)
        if cohorts and self._held:
            self._release()
        if len(cohorts) == 1:
            return ((cohorts[0][1], self._take(cohorts[0][0], kind, serial)),)
        return self._joined(cohorts, kind, serial)

    def _joined(self, cohorts: list[tuple[int, Array]], kind: Kind, serial: int) -> Iterator[tuple[Array, Array]]:
        """Short buffers are joined, to be decoded in one go."""
        buffers, first, waiting_bytes = [], 0, 0
        for stop, (rank, _) in enumerate(cohorts, 1):
            buffers.append(self._take(rank, kind, serial))
            waiting_bytes += buffers[-1].size
            if waiting_bytes >= _JOIN_BYTES or stop == len(cohorts):
                if len(buffers) == 1:
                    yield cohorts[first][1], buffers[0]
                else:
                    yield np.concatenate([senders for _, senders in cohorts[first:stop]]), np.concatenate(buffers)
                buffers, first, waiting_bytes = [], stop, 0

    def _vectors(self, codec: Codec, where: Mask | None) -> Iterator[tuple[Draws, Entries]]:
        for senders, buffer in self._arrivals(_VECTORS, where):
            frames = Frames(buffer, senders.size)
            index_bits, nominal_bits = 0, 0
            in_one_go = codec.uniform and senders.size * codec.forms[0].entries <= BLOCK_ENTRIES
            for part, form in ((_WHOLE, codec.forms[0]),) if in_one_go else codec.stretches(senders, BLOCK_ENTRIES):
                draws = self.exchange_draws(_UPLINK, senders if in_one_go else senders[part])
                entries = form.decode(frames.reader(part), draws)
                yield draws, entries
                index_bits += entries.index_bits
                nominal_bits += round(form.nominal_bits) * draws.workers.size
            traffic = self.ledger.charge("uplink", senders, frames.sizes, nominal_bits)
            traffic.index_bits += index_bits
            traffic.framing_bytes += buffer.size - frames.payload_bytes

    def sum(self, codec: Codec, where: Mask | None = None, weights: Array | None = None) -> Array:
        if weights is not None and weights.shape != self.workers.shape:
            raise ProtocolError(f"sum needs one weight for each of the {self.n} workers, not shape {weights.shape}")
        total = np.zeros(codec.space.size, codec.space.dtype)
        for draws, entries in self._vectors(codec, where):
            entries.add_to(total, None if weights is None else weights[draws.workers])
        return total

    def sum_and_compressed(self, codec: Codec, then: Codec, where: Mask | None = None) -> tuple[Array, Array]:
        total, compressed = np.zeros((2, codec.space.size), codec.space.dtype)
        for draws, entries in self._vectors(codec, where):
            entries.add_to(total)
            rows = entries.dense(codec.space.size)
            for part, form in then.stretches(draws.workers, BLOCK_ENTRIES):
                form.encode(rows[part], draws.of(draws.workers[part]).child(6))[1].add_to(compressed)
        return total, compressed

    def scalars(self, where: Mask | None = None) -> Array:
        values = np.zeros(self.n)
        for senders, buffer in self._arrivals(Kind.SCALARS, where):
            values[senders] = scalars.unpack_floats(buffer, senders.size, self.space.dtype)
            self._size[0] = buffer.size // senders.size
            traffic = self.ledger.charge("uplink", senders, self._size, 32 * senders.size)
            traffic.scalar_bytes += buffer.size - senders.size
            traffic.framing_bytes += senders.size
        return values

    def mean(self, codec: Codec | None = None, where: Mask | None = None) -> Array:
        total = self.scalars(where).sum() if codec is None else self.sum(codec, where)
        total /= self.n if where is None else max(1, int(np.count_nonzero(where)))
        return total

    def _broadcast(self, buffer: Array, kind: Kind, serial: int, where: Mask | None, nominal_bits: int) -> int:
        """Returns the number of receivers."""
        receivers = self.workers if where is None else self.workers[where]
        if receivers.size:
            if self._held:
                self._release()
            ranks = self._ranks if where is None else [rank for rank, _ in self._taking_part(where)]
            self._held = (ranks, buffer, kind, serial)
            self._size[0] = buffer.size
            self.ledger.charge("downlink", receivers, self._size, nominal_bits * receivers.size)
        return receivers.size

    def send(self, vector: Array, codec: Codec, where: Mask | None = None) -> Array:
        if vector.shape != (codec.space.size,):
            raise ProtocolError(f"a broadcast needs one vector of {codec.space.size}, not shape {vector.shape}")
        serial, form = self.next_exchange(), codec.forms[0]
        buffer, entries = self.encode(form, vector[None], _DOWNLINK, SERVER, SHARED)
        count = self._broadcast(buffer, _VECTORS, serial, where, round(form.nominal_bits))
        self.ledger.downlink.index_bits += count * entries.index_bits
        self.ledger.downlink.framing_bytes += count * frame_bytes(buffer)
        return entries.dense(vector.size)[0]  # type: ignore[no-any-return]

    def post(self, backlog: Backlog, replica: Array, update: Array, codec: Codec, dense: Codec) -> None:
        form, draws = codec.forms[0], backlogs.update_draws(self.seed, backlog.channel, backlog.updates)
        message, entries = form.encode(update[None], draws, self.memory(form, SERVER, SHARED))
        whole, replica[:] = backlogs.whole(replica + entries.dense(replica.size)[0], dense)
        cost = backlogs.Cost(message.size, round(form.nominal_bits), entries.index_bits, frame_bytes(message))
        backlogs.record(backlog, message, cost, whole.size)

    def catch_up(self, backlog: Backlog, replica: Array, dense: Codec, where: Mask) -> None:
        serial, present = self.next_exchange(), self.workers[where]
        missed = backlog.updates - backlog.seen[present]
        backlog.seen[present] = backlog.updates
        if not missed.any():
            return
        whole = backlogs.whole(replica, dense)[0]
        costs = backlogs.costs_of_return(backlog, missed, whole, dense)
        sizes = np.zeros(self.n, np.int64)
        sizes[present] = costs[:, 0]
        self._release()
        for rank, members in self._taking_part(where):
            # All end up with the same vector, so like a broadcast one message serves a cohort.
            if size := sizes[members].min():
                buffer = whole if size == whole.size else backlog.messages[-size:]
                self.transport.send(rank, buffer, self.booked_as or "downlink", Kind.VECTORS, serial)
        total = backlogs.Cost(*costs.sum(axis=0).tolist())
        traffic = self.ledger.charge("downlink", present, sizes[present], total.nominal_bits)
        traffic.index_bits += total.index_bits
        traffic.framing_bytes += total.framing_bytes

    def send_scalar(self, value: float) -> float:
        buffer = scalars.pack_floats(np.array([value]), self.space.dtype)
        self._broadcast(buffer, Kind.SCALARS, self.next_exchange(), None, 32)
        self.ledger.downlink.scalar_bytes += self.n * (buffer.size - 1)
        self.ledger.downlink.framing_bytes += self.n
        return float(scalars.unpack_floats(buffer, 1, self.space.dtype)[0])

    def send_flag(self, flag: bool | Array) -> None:
        self._broadcast(scalars.pack_flag(bool(flag)), Kind.FLAG, self.next_exchange(), None, 1)
        self.ledger.downlink.scalar_bytes += self.n
