"""The one module that calls MPI: point-to-point byte messages, each counted as it is handed over."""

from enum import IntEnum
from functools import partial
from typing import Any, NamedTuple, NoReturn

import numpy as np
from mpi4py import MPI

from fedsim.core import packing
from fedsim.core.arrays import Array
from fedsim.core.errors import ProtocolError
from fedsim.runtime.waiting import Waiter

PURPOSES = ("uplink", "downlink", "evaluation", "control", "checkpoint", "discarded")
PIECE_BYTES = 1 << 30
"""Longer messages go in pieces, since Open MPI refuses 2 GiB."""
EMPTY = np.empty(0, np.uint8)


class Kind(IntEnum):
    VECTORS = 0
    SCALARS = 1
    FLAG = 2
    VERDICT = 3
    VALUE = 4
    """A msgpack value: everything that is not a method's traffic."""
    PIECE = 5
    """More of this message follows."""
    STALLED = 6
    """Empty: its sender has waited long. Its serial is how many messages it has received."""


# A tag has 20 bits: serial, verdict and kind. Every MPI in use allows at least 21.
SERIALS = 1 << 14


class Message(NamedTuple):
    kind: int
    verdict: int
    serial: int
    buffer: Array


class Transport:
    def __init__(self, communicator: MPI.Comm | None = None) -> None:
        self._comm = communicator or MPI.COMM_WORLD
        self.rank = self._comm.Get_rank()
        self.size = self._comm.Get_size()
        self.sent_bytes = dict.fromkeys(PURPOSES, 0)
        self._sent = [0] * self.size
        self._received = [0] * self.size
        self._sending: list[MPI.Request] = []
        self._wait = Waiter().wait
        self._status = MPI.Status()
        self._probes = [partial(self._comm.Improbe, peer, MPI.ANY_TAG, self._status) for peer in range(self.size)]
        self._stall_reports = [partial(self._report_stall, peer) for peer in range(self.size)]

    def _post(self, peer: int, tag: int, buffer: Any, purpose: str) -> None:
        self.sent_bytes[purpose] += len(buffer)
        request = self._comm.Isend((buffer, MPI.BYTE), peer, tag)
        if not request.Test():
            self._sending.append(request)

    def send(self, peer: int, buffer: Any, purpose: str, kind: Kind, serial: int = 0, verdict: int = 0) -> None:
        """Start sending bytes, which must stay unchanged from here on."""
        while len(buffer) > PIECE_BYTES:
            buffer = memoryview(buffer)
            self._post(peer, Kind.PIECE, buffer[:PIECE_BYTES], purpose)
            buffer = buffer[PIECE_BYTES:]
        self._post(peer, serial % SERIALS << 6 | verdict << 3 | kind, buffer, purpose)
        self._sent[peer] += 1

    def flush(self) -> None:
        """Wait until MPI is done with every buffer."""
        self._wait(lambda: MPI.Request.Testall(self._sending))
        self._sending.clear()

    def _report_stall(self, peer: int) -> None:
        self._post(peer, self._received[peer] % SERIALS << 6 | Kind.STALLED, EMPTY, "control")

    def _next(self, peer: int, may_stall: bool) -> tuple[int, Array]:
        status = self._status
        matched = self._wait(self._probes[peer], self._stall_reports[peer] if may_stall else None)
        buffer = np.empty(status.Get_count(), np.uint8)
        request = matched.Irecv((buffer, MPI.BYTE))
        if not request.Test():
            self._wait(request.Test)
        if self._sending and MPI.Request.Testall(self._sending):
            self._sending.clear()
        return status.Get_tag(), buffer

    def receive(self, peer: int, may_stall: bool = False) -> Message:
        """The next message from `peer`. With `may_stall`, a peer that is waiting for this rank finds out."""
        pieces: list[Array] = []
        while True:
            tag, buffer = self._next(peer, may_stall)
            kind = tag & 7
            if kind < Kind.PIECE:
                self._received[peer] += 1
                return Message(kind, tag >> 3 & 7, tag >> 6, np.concatenate([*pieces, buffer]) if pieces else buffer)
            if kind == Kind.PIECE:
                pieces.append(buffer)
            elif tag >> 6 == self._sent[peer] % SERIALS:
                raise ProtocolError(f"rank {self.rank} and rank {peer} are each waiting for the other to send")

    def send_value(self, peer: int, value: Any, purpose: str) -> None:
        self.send(peer, packing.pack(value), purpose, Kind.VALUE)

    def receive_value(self, peer: int) -> Any:
        message = self.receive(peer)
        if message.kind != Kind.VALUE:
            raise ProtocolError(f"rank {peer} sent a message that rank {self.rank} never asked for")
        return packing.unpack(message.buffer)

    def abort(self, status: int) -> NoReturn:
        """End every rank of the job."""
        self._comm.Abort(status)
