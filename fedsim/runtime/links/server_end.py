"""The server's end of the links to the workers. It keeps the run's ledger."""

from collections.abc import Iterable, Iterator
from itertools import starmap
from typing import Any

import numpy as np

from fedsim.compressors.codec import Codec, Form
from fedsim.compressors.entries import Entries
from fedsim.core.arrays import Array, Mask
from fedsim.core.errors import InputError, ProtocolError
from fedsim.core.randomness import Draws, Purpose
from fedsim.core.threads import in_threads
from fedsim.planning.plan import Plan
from fedsim.runtime.links.ledger import Ledger
from fedsim.runtime.links.protocol import BLOCK_ENTRIES, SERVER, Cohort, LinkEnd, Verdict, no_codec
from fedsim.runtime.mpi.transport import EMPTY, Kind, Transport
from fedsim.wire import scalars
from fedsim.wire.frames import Frames, Reader, frame_bytes

_JOIN_BYTES = 1 << 14
_ROUNDS_AHEAD = 64
"""In rounds without messages the server waits for nobody, and MPI slows down under the verdicts that pile up."""
_WHOLE = slice(None)
# Looking up an enum's member costs as much as a function call.
_UPLINK, _DOWNLINK, _VECTORS = int(Purpose.UPLINK), int(Purpose.DOWNLINK), Kind.VECTORS


class ServerEnd(LinkEnd):
    """`fedsim.links.WorkerLinks` over MPI."""

    def __init__(self, transport: Transport, cohorts: list[Cohort], plan: Plan, first_new_round: int | None) -> None:
        self.cohorts = cohorts
        self.ledger = Ledger.empty(plan.space.workers)
        self._hosts = [(cohort.rank, np.arange(cohort.start, cohort.stop)) for cohort in cohorts]
        """The ranks that host `workers`, each with its own."""
        self._held: list[tuple[int, Array, Kind, int]] = []
        """The last messages down wait until it is known whether the round's verdict can ride on them."""
        super().__init__(transport, plan, np.arange(plan.space.workers), first_new_round)

    def state(self) -> dict[str, Any]:
        """What a checkpoint must hold."""
        self.ledger.settle()
        return {"ledger": self.ledger}

    def columns(self) -> dict[str, float]:
        return self.ledger.columns()

    def breakdown(self) -> dict[str, Any]:
        return self.ledger.breakdown()

    def seconds(self) -> float:
        """The simulated time, between rounds."""
        return 0.0

    def _charge_upload(self, channel: str, senders: Array, size: int, nominal_bits: int) -> None:
        self.ledger.owe(self.ledger.uplink, channel, senders, size, nominal_bits, size * senders.size)

    def _places(self, workers: Array) -> Array:
        """Where these stand in `self.workers`."""
        return workers

    def _hosts_of(self, where: Mask) -> list[tuple[int, Array]]:
        if where.shape != self.workers.shape:
            raise ProtocolError(f"`where` needs one entry for each of {self.workers.size} workers, not {where.shape}")
        chosen = ((rank, members[where[self._places(members)]]) for rank, members in self._hosts)
        return [(rank, members) for rank, members in chosen if members.size]

    def _hold(self, messages: list[tuple[int, Array, Kind, int]]) -> None:
        if self._held:
            self._release()
        self._held = messages

    def _release(self, verdict: int = 0) -> None:
        for rank, buffer, kind, serial in self._held:
            self.transport.send(rank, buffer, self.booked_as or "downlink", kind, serial, verdict)
        self._held = []

    def announce(self, verdict: Verdict) -> None:
        told = self._held
        self._release(verdict)
        serial = self.next_exchange()
        if len(told) < len(self.cohorts):
            for rank in {cohort.rank for cohort in self.cohorts}.difference(message[0] for message in told):
                self.transport.send(rank, EMPTY, "control", Kind.VERDICT, serial, verdict)
            if self.round % _ROUNDS_AHEAD == 0:
                self.transport.flush()

    def _take(self, rank: int, kind: Kind, serial: int) -> Array:
        got, _, got_serial, buffer = self.transport.receive(rank)
        if got != kind or got_serial != serial:
            raise self.disagreement(kind, got, rank)
        return buffer

    def _arrivals(self, kind: Kind, where: Mask | None) -> Iterable[tuple[Array, Array]]:
        """The senders and their messages, in worker order."""
        serial, hosts = self.next_exchange(), self._hosts if where is None else self._hosts_of(where)
        if hosts and self._held:
            self._release()
        self.ledger.settle()
        if len(hosts) == 1:
            return ((hosts[0][1], self._take(hosts[0][0], kind, serial)),)
        return self._joined(hosts, kind, serial)

    def _joined(self, hosts: list[tuple[int, Array]], kind: Kind, serial: int) -> Iterator[tuple[Array, Array]]:
        """Short buffers are joined, to be decoded in one go."""
        buffers, first, waiting_bytes = [], 0, 0
        for stop, (rank, _) in enumerate(hosts, 1):
            buffers.append(self._take(rank, kind, serial))
            waiting_bytes += buffers[-1].size
            if waiting_bytes >= _JOIN_BYTES or stop == len(hosts):
                if len(buffers) == 1:
                    yield hosts[first][1], buffers[0]
                else:
                    yield np.concatenate([senders for _, senders in hosts[first:stop]]), np.concatenate(buffers)
                buffers, first, waiting_bytes = [], stop, 0

    def _use(self, codec: Codec) -> None:
        if not isinstance(codec, Codec):
            raise no_codec(codec)
        if not codec.exact:
            self.ledger.compressed = True
        if codec.variant:
            self.ledger.varied[codec.name] = True

    def _blocks(self, codec: Codec, where: Mask | None) -> Iterator[tuple[Form, Reader, Draws]]:
        """The messages that arrive, as many at a time as are decoded together. It charges them."""
        traffic = self.ledger.uplink
        for senders, buffer in self._arrivals(_VECTORS, where):
            frames, form = Frames(buffer, count := senders.size), codec.forms[0]
            if codec.uniform and count * form.entries <= BLOCK_ENTRIES:  # a short round feels the cost of cutting
                yield form, frames.reader(), Draws(self.seed, _UPLINK, self.round, self._exchange, senders)
                nominal_bits = form.nominal_bits * count
            else:
                nominal_bits = 0
                for part, form in codec.stretches(senders, BLOCK_ENTRIES):
                    yield (
                        form,
                        frames.reader(part),
                        Draws(self.seed, _UPLINK, self.round, self._exchange, senders[part]),
                    )
                    nominal_bits += form.nominal_bits * (part.stop - part.start)
            self.ledger.owe(traffic, codec.name, senders, frames.sizes, nominal_bits, buffer.size)
            traffic.framing_bytes += buffer.size - frames.payload_bytes

    def _vectors(self, codec: Codec, where: Mask | None) -> Iterator[tuple[Draws, Entries]]:
        def decode(form: Form, source: Reader, draws: Draws) -> tuple[Draws, Entries]:
            return draws, self.channels.decode(form, source, draws)

        threaded = codec.slow_entries * self.workers.size > BLOCK_ENTRIES
        for draws, entries in (in_threads if threaded else starmap)(decode, self._blocks(codec, where)):
            yield draws, entries
            self.ledger.uplink.index_bits += entries.index_bits

    def sum(self, codec: Codec, where: Mask | None = None, weights: Array | None = None) -> Array:
        self._use(codec)
        if weights is not None and weights.shape != self.workers.shape:
            raise ProtocolError(f"there must be a weight for each of {self.workers.size} workers, not {weights.shape}")
        total = np.zeros(codec.space.size, codec.space.dtype)
        for draws, entries in self._vectors(codec, where):
            entries.add_to(total, None if weights is None else weights[self._places(draws.workers)])
        return total

    def mean(self, codec: Codec | None = None, where: Mask | None = None, weights: Array | None = None) -> Array:
        if codec is None:
            numbers = self.scalars(where)
            total = np.add.reduce(numbers if weights is None else weights * numbers)
        else:
            total = self.sum(codec, where, weights)
        if weights is None:
            total /= float(self.workers.size) if where is None else max(1, int(np.count_nonzero(where)))
        else:
            total /= float((weights if where is None else weights[where]).sum()) or 1.0
        return total  # type: ignore[no-any-return]

    def stack(self, codec: Codec, where: Mask | None = None) -> Array:
        self._use(codec)
        rows = np.zeros((self.workers.size, codec.space.size), codec.space.dtype)
        for draws, entries in self._vectors(codec, where):
            rows[self._places(draws.workers)] = entries.dense(codec.space.size)
        return rows

    def sum_and_compressed(self, codec: Codec, then: Codec, where: Mask | None = None) -> tuple[Array, Array]:
        self._use(codec)
        total, compressed = np.zeros((2, codec.space.size), codec.space.dtype)
        for draws, entries in self._vectors(codec, where):
            entries.add_to(total)
            rows = entries.dense(codec.space.size)
            for part, form in then.stretches(draws.workers, BLOCK_ENTRIES):
                self.channels.encode(form, rows[part], draws.of(draws.workers[part]).child(6))[1].add_to(compressed)
        return total, compressed

    def scalars(self, where: Mask | None = None) -> Array:
        values, traffic = np.zeros(self.workers.size), self.ledger.uplink
        for senders, buffer in self._arrivals(Kind.SCALARS, where):
            values[_WHOLE if senders.size == values.size else self._places(senders)] = scalars.unpack_floats(
                buffer, senders.size, self.space.dtype
            )
            self._charge_upload("numbers", senders, buffer.size // senders.size, 32 * senders.size)
            traffic.scalar_bytes += buffer.size - senders.size
            traffic.framing_bytes += senders.size
        return values

    def flags(self) -> Mask:
        parts = [scalars.unpack_flags(buffer, senders.size) for senders, buffer in self._arrivals(Kind.FLAG, None)]
        self._charge_upload("flags", self.workers, 1, self.workers.size)
        self.ledger.uplink.scalar_bytes += self.workers.size
        return np.concatenate(parts)

    def _broadcast(self, buffer: Array, kind: Kind, serial: int, channel: str, bits: int, where: Mask | None) -> int:
        """Returns the number of receivers. `bits` is what a paper would charge for each."""
        hosts, receivers = (
            (self._hosts, self.workers) if where is None else (self._hosts_of(where), self.workers[where])
        )
        count = receivers.size
        if hosts:
            self._hold([(rank, buffer, kind, serial) for rank, _ in hosts])
            self.ledger.owe(self.ledger.downlink, channel, receivers, buffer.size, bits * count, buffer.size * count)
        return count

    def _encode_broadcast(self, vector: Array, codec: Codec, draws: Draws) -> tuple[Array, Entries]:
        self._use(codec)
        if not codec.broadcasts:
            codec.require_broadcast()
        if vector.shape != (codec.space.size,):
            raise ProtocolError(f"a broadcast needs one vector of {codec.space.size}, not shape {vector.shape}")
        return self.channels.encode(codec.forms[0], vector[None], draws)

    def send(self, vector: Array, codec: Codec, where: Mask | None = None) -> Array:
        serial, traffic = self.next_exchange(), self.ledger.downlink
        draws = Draws(self.seed, _DOWNLINK, self.round, self._exchange, SERVER)
        buffer, entries = self._encode_broadcast(vector, codec, draws)
        form = codec.forms[0]
        count = self._broadcast(buffer, _VECTORS, serial, codec.name, form.nominal_bits, where)
        if form.remembers and count < self.n:
            raise InputError(f"{codec.name}: {codec} keeps state at both ends, so every worker must get each broadcast")
        traffic.index_bits += count * entries.index_bits
        traffic.framing_bytes += count * frame_bytes(buffer)
        return entries.dense(vector.size)[0]  # type: ignore[no-any-return]

    def send_each(self, rows: Array, codec: Codec) -> Array:
        self._use(codec)
        if rows.shape != (self.workers.size, codec.space.size):
            raise ProtocolError(f"send_each needs one row of {codec.space.size} a worker, not shape {rows.shape}")
        serial, traffic = self.next_exchange(), self.ledger.downlink
        decoded, buffers, nominal_bits = np.zeros(rows.shape, codec.space.dtype), [], 0
        for part, form in codec.stretches(self.workers, BLOCK_ENTRIES):
            draws = Draws(self.seed, _DOWNLINK, self.round, self._exchange, self.workers[part])
            buffer, entries = self.channels.encode(form, rows[part], draws)
            buffers.append(buffer)
            entries.add_each(decoded[part])
            traffic.index_bits += entries.index_bits
            nominal_bits += form.nominal_bits * draws.workers.size
        buffer = np.concatenate(buffers)
        frames = Frames(buffer, self.workers.size)
        ends, messages, start = frames.sizes.cumsum(), [], 0
        for rank, members in self._hosts:
            stop = int(ends[self._places(members[-1])])
            messages.append((rank, buffer[start:stop], _VECTORS, serial))
            start = stop
        self._hold(messages)
        self.ledger.owe(traffic, codec.name, self.workers, frames.sizes, nominal_bits, buffer.size)
        traffic.framing_bytes += buffer.size - frames.payload_bytes
        return decoded

    def send_scalar(self, value: float) -> float:
        buffer = scalars.pack_floats(np.array([value]), self.space.dtype)
        count = self._broadcast(buffer, Kind.SCALARS, self.next_exchange(), "numbers", 32, None)
        self.ledger.downlink.scalar_bytes += count * (buffer.size - 1)
        self.ledger.downlink.framing_bytes += count
        return float(scalars.unpack_floats(buffer, 1, self.space.dtype)[0])

    def send_flag(self, flag: bool | Array) -> None:
        count = self._broadcast(scalars.pack_flag(bool(flag)), Kind.FLAG, self.next_exchange(), "flags", 1, None)
        self.ledger.downlink.scalar_bytes += count
