"""A cohort's end of the link to the server."""

from collections.abc import Callable

import numpy as np

from fedsim.compressors.codec import Codec
from fedsim.compressors.entries import Entries
from fedsim.core.arrays import Array, Mask
from fedsim.core.errors import InputError, ProtocolError
from fedsim.core.randomness import Draws, Purpose
from fedsim.planning.plan import Plan
from fedsim.runtime.links.protocol import SERVER, Cohort, LinkEnd, Verdict, no_codec
from fedsim.runtime.mpi.transport import Kind, Transport
from fedsim.wire import scalars
from fedsim.wire.frames import Frames

_ALL = 1 << 62
_FIRST_FRESH_SAMPLE = 1000
"""Clear of the draws that a problem makes as a round begins."""
_ROUND_IS_OVER = "the workers go on exchanging after the server has ended the round"
# Looking up an enum's member costs as much as a function call.
_UPLINK, _DOWNLINK, _VECTORS = int(Purpose.UPLINK), int(Purpose.DOWNLINK), Kind.VECTORS


class CohortEnd(LinkEnd):
    """`fedsim.links.ServerLink` over MPI."""

    samples: Callable[[], Array]
    """How many each of `workers` has used. The run sets it."""

    def __init__(
        self, transport: Transport, server: int, cohort: Cohort, plan: Plan, first_new_round: int | None
    ) -> None:
        super().__init__(transport, plan, np.arange(cohort.start, cohort.stop), first_new_round)
        self._server = server
        self._places = np.arange(self.workers.size)
        self._verdict: int = Verdict.NONE

    def fresh_sample(self) -> Draws:
        self._samples += 1
        return self.draws(Purpose.SAMPLE, _FIRST_FRESH_SAMPLE + self._samples)

    def _post(self, buffer: Array, kind: Kind, serial: int) -> None:
        if self._verdict:
            raise ProtocolError(_ROUND_IS_OVER)
        self.transport.send(self._server, buffer, self.booked_as or "uplink", kind, serial)

    def _send_vectors(
        self, rows: Array, codec: Codec, where: Mask | None, decodes: bool = True
    ) -> list[tuple[Array, Entries]]:
        """What the server will decode, in batches, each with the rows that it belongs to."""
        if not isinstance(codec, Codec):
            raise no_codec(codec)
        serial = self.next_exchange()
        if rows.shape != (self.workers.size, codec.space.size):
            if rows.ndim > 2:
                raise InputError(f"{codec.name}: rows travel flat, so send rows.reshape(len(rows), -1)")
            raise ProtocolError(f"send needs one row of {codec.space.size} a worker, not shape {rows.shape}")
        places, senders = self._places, self.workers
        if where is not None:
            places = where.nonzero()[0]
            if not places.size:
                return []
            rows, senders = rows[places], senders[places]
        draws = Draws(self.seed, _UPLINK, self.round, self._exchange, senders)
        if not decodes and codec.uniform and codec.forms[0].plain:
            self._post(codec.forms[0].encode(rows, draws, decodes=False)[0], _VECTORS, serial)
            return []
        if codec.uniform:
            buffer, entries = self.channels.encode(codec.forms[0], rows, draws)
            self._post(buffer, _VECTORS, serial)
            return [(places, entries)]
        batches = [
            (places[part], *self.channels.encode(form, rows[part], draws.of(senders[part])))
            for part, form in codec.stretches(senders, _ALL)
        ]
        self._post(np.concatenate([buffer for _, buffer, _ in batches]), _VECTORS, serial)
        return [(places, entries) for places, _, entries in batches]

    def _send_scalars(self, values: Array, where: Mask | None) -> Array:
        serial = self.next_exchange()
        if values.shape != self.workers.shape:
            raise ProtocolError(f"send without a codec needs one number a worker, not shape {values.shape}")
        decoded = values.astype(self.space.dtype)
        if where is None:
            self._post(scalars.pack_floats(decoded, self.space.dtype), Kind.SCALARS, serial)
        else:
            decoded[~where] = 0
            if where.any():
                self._post(scalars.pack_floats(decoded[where], self.space.dtype), Kind.SCALARS, serial)
        return decoded

    def send(self, rows: Array, codec: Codec | None = None, where: Mask | None = None) -> Array:
        if codec is None:
            return self._send_scalars(rows, where)
        batches = self._send_vectors(rows, codec, where)
        if where is None and len(batches) == 1:
            return batches[0][1].dense(codec.space.size)
        decoded = np.zeros(rows.shape, codec.space.dtype)
        for places, entries in batches:
            entries.add_each(decoded, places)
        return decoded

    def upload(self, rows: Array, codec: Codec, where: Mask | None = None) -> None:
        self._send_vectors(rows, codec, where, decodes=False)

    def send_adding(self, rows: Array, codec: Codec, to: Array, times: float = 1.0, where: Mask | None = None) -> None:
        if to.shape != rows.shape:
            raise ProtocolError(f"send_adding needs `to` in the shape of the rows, not {to.shape}")
        for places, entries in self._send_vectors(rows, codec, where):
            entries.add_each(to, places, times)

    def send_flags(self, flags: Mask) -> None:
        if flags.shape != self.workers.shape:
            raise ProtocolError(f"send_flags needs one boolean a worker, not shape {flags.shape}")
        self._post(scalars.pack_flags(flags), Kind.FLAG, self.next_exchange())

    def flush(self) -> None:
        """Send any uploads that are held back."""

    def _receive(self, kind: Kind, serial: int) -> Array:
        if self._verdict:
            raise ProtocolError(_ROUND_IS_OVER)
        got, self._verdict, got_serial, buffer = self.transport.receive(self._server, True)
        if got != kind or got_serial != serial:
            raise self.disagreement(kind, got, self._server)
        return buffer

    def receive(self, codec: Codec, where: Mask | None = None) -> Array:
        if not isinstance(codec, Codec):
            raise no_codec(codec)
        serial = self.next_exchange()
        if where is not None and not where.any():
            return np.zeros(codec.space.size, codec.space.dtype)
        draws = Draws(self.seed, _DOWNLINK, self.round, self._exchange, SERVER)
        return self.channels.decode_one(codec.forms[0], self._receive(_VECTORS, serial), draws)

    def receive_each(self, codec: Codec) -> Array:
        if not isinstance(codec, Codec):
            raise no_codec(codec)
        frames = Frames(self._receive(_VECTORS, self.next_exchange()), self.workers.size)
        rows = np.zeros((self.workers.size, codec.space.size), codec.space.dtype)
        for part, form in codec.stretches(self.workers, _ALL):
            draws = Draws(self.seed, _DOWNLINK, self.round, self._exchange, self.workers[part])
            self.channels.decode(form, frames.reader(part), draws).add_each(rows[part])
        return rows

    def receive_scalar(self) -> float:
        return float(scalars.unpack_floats(self._receive(Kind.SCALARS, self.next_exchange()), 1, self.space.dtype)[0])

    def receive_flag(self) -> bool:
        return scalars.unpack_flag(self._receive(Kind.FLAG, self.next_exchange()))

    def verdict(self) -> int:
        """What the server wants next."""
        serial = self.next_exchange()
        if not self._verdict:
            self._receive(Kind.VERDICT, serial)
        verdict, self._verdict = self._verdict, 0
        return verdict
