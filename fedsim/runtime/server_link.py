"""A cohort's end of the link to the server."""

import numpy as np

from fedsim.compressors.codec import Codec
from fedsim.core.arrays import Array, Mask
from fedsim.core.errors import ProtocolError
from fedsim.core.randomness import Purpose
from fedsim.core.space import Space
from fedsim.links import Replicas
from fedsim.runtime import backlogs
from fedsim.runtime.protocol import SERVER, Cohort, LinkEnd, Verdict
from fedsim.runtime.transport import Kind, Transport
from fedsim.wire import scalars

_ALL = 1 << 62


class CohortLink(LinkEnd):
    """`fedsim.links.ServerLink` over MPI."""

    def __init__(self, transport: Transport, server: int, cohort: Cohort, seed: int, space: Space) -> None:
        super().__init__(transport, seed, space, np.arange(cohort.start, cohort.stop))
        self._server = server
        self._first = cohort.start
        self._verdict: int = Verdict.NONE

    def _check_round_goes_on(self) -> None:
        if self._verdict:
            raise ProtocolError("the workers go on exchanging after the server has ended the round")

    def _encode(self, rows: Array, codec: Codec, senders: Array) -> tuple[Array, Array]:
        if rows.shape != (senders.size, codec.space.size):
            raise ProtocolError(f"send needs one row of {codec.space.size} a worker, not shape {rows.shape}")
        buffers, decoded = [], []
        for part, form in codec.stretches(senders, _ALL):
            draws = self.exchange_draws(Purpose.UPLINK, senders[part])
            buffer, entries = form.encode(rows[part], draws, self.memory(form, draws.workers, self._first))
            buffers.append(buffer)
            decoded.append(entries.dense(codec.space.size))
        if len(buffers) == 1:
            return buffers[0], decoded[0]
        return np.concatenate(buffers), np.concatenate(decoded)

    def send(self, rows: Array, codec: Codec | None = None, where: Mask | None = None) -> Array:
        serial = self.next_exchange()
        senders, sent = (self.workers, rows) if where is None else (self.workers[where], rows[where])
        if not senders.size:
            return np.zeros(rows.shape, rows.dtype)
        self._check_round_goes_on()
        if codec is not None:
            kind, (buffer, decoded) = Kind.VECTORS, self._encode(sent, codec, senders)
        elif sent.shape == senders.shape:
            kind, decoded = Kind.SCALARS, sent.astype(self.space.dtype)
            buffer = scalars.pack_floats(decoded, self.space.dtype)
        else:
            raise ProtocolError(f"send without a codec needs one number a worker, not shape {sent.shape}")
        self.transport.send(self._server, buffer, self.booked_as or "uplink", kind, serial)
        if where is None:
            return decoded
        padded = np.zeros(rows.shape, decoded.dtype)
        padded[where] = decoded
        return padded

    def send_adding(self, rows: Array, codec: Codec, to: Array, times: float = 1.0, where: Mask | None = None) -> None:
        to += times * self.send(rows, codec, where)

    def catch_up(self, replicas: Replicas, codec: Codec, dense: Codec, where: Mask) -> Array:
        serial = self.next_exchange()
        present = np.flatnonzero(where)
        if not present.size:
            return replicas.rows[0].copy()  # type: ignore[no-any-return]
        freshest = present[replicas.seen[present].argmax()]
        vector: Array = replicas.rows[freshest].copy()
        if replicas.seen[freshest] < replicas.updates:
            vector = backlogs.replay(replicas, freshest, self._receive(Kind.VECTORS, serial), self.seed, codec, dense)
        replicas.rows[present] = vector
        replicas.seen[present] = replicas.updates
        return vector

    def _receive(self, kind: Kind, serial: int) -> Array:
        self._check_round_goes_on()
        message = self.transport.receive(self._server, may_stall=True)
        self.expect(message, kind, serial, self._server)
        self._verdict = message.verdict
        return message.buffer

    def receive(self, codec: Codec, where: Mask | None = None) -> Array:
        serial = self.next_exchange()
        if where is not None and not where.any():
            return np.zeros(codec.space.size, codec.space.dtype)
        buffer = self._receive(Kind.VECTORS, serial)
        return codec.forms[0].decode_one(buffer, self.exchange_draws(Purpose.DOWNLINK, SERVER))

    def receive_scalar(self) -> float:
        return float(scalars.unpack_floats(self._receive(Kind.SCALARS, self.next_exchange()), 1, self.space.dtype)[0])

    def receive_flag(self) -> bool:
        return scalars.unpack_flag(self._receive(Kind.FLAG, self.next_exchange()))

    def verdict(self) -> int:
        """What the server wants next."""
        serial = self.next_exchange()
        if not self._verdict:
            self._receive(Kind.VERDICT, serial)
        verdict, self._verdict = self._verdict, Verdict.NONE
        return verdict
