"""Both ends of the links when a round goes on without some of its workers: those who are late, or have dropped out.

The server answers each report with a *receipt* that says whose messages it will use, and from then on its link holds
only those workers. A late worker's messages are still sent and charged, and so is a byte that tells it so. One that has
dropped out sends nothing.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from enum import IntEnum
from typing import Any

import numpy as np

from fedsim.compressors.codec import Codec
from fedsim.core.arrays import Array, Mask
from fedsim.core.randomness import Purpose
from fedsim.methods.base import Method
from fedsim.planning.plan import Plan
from fedsim.runtime.links.protocol import Cohort
from fedsim.runtime.links.timed import UNCOUNTED, Report, TimedSampledCohortEnd, TimedSampledServerEnd, Upload
from fedsim.runtime.mpi.transport import Kind, Transport
from fedsim.wire import scalars

NOT_ALL = math.nextafter(1, 0)
"""The most that `share` may be: a problem decides by it, on both sides, whether it can count on every worker."""


class Fate(IntEnum):
    USED = 0
    LATE = 1
    GONE = 2


class DismissedError(Exception):
    """None of a cohort's workers is left in the round."""


@dataclass
class Losses:
    late_workers: int = 0
    dropped_workers: int = 0


class SelectiveServerEnd(TimedSampledServerEnd):
    def __init__(
        self, transport: Transport, cohorts: list[Cohort], plan: Plan, first_new_round: int | None, method: Method
    ) -> None:
        super().__init__(transport, cohorts, plan, first_new_round, method)
        self._deadline, self._wait_for = method.deadline or math.inf, method.wait_for or self.n
        self._selects = plan.selects_workers
        self._losses = Losses()
        self._earlier: dict[int, Array] = {}
        """What `workers` has been in this round, by its size."""

    def state(self) -> dict[str, Any]:
        return {**super().state(), "losses": self._losses}

    def columns(self) -> dict[str, float]:
        return {**super().columns(), **(vars(self._losses) if self._selects else {})}

    def begin_round(self, round: int) -> None:
        super().begin_round(round)
        self._earlier, self.share = {}, min(self.share, NOT_ALL)

    def _hear(self) -> None:
        if self.round < 0:
            return super()._hear()
        downloads, report, draws = self._deliver(ends_round=False), self._report(), self.draws(Purpose.COIN)
        sizes = report.sizes.sum(0)
        gone = self.clock.drop_outs(draws) & (sizes > 0)
        if not sizes[~gone].any():
            gone[sizes.argmax()] = False  # a round needs one worker
        # Numbers and flags only lead up to the vectors, for which the workers race.
        count = self._wait_for if max(report.channels) > 1 else self.n
        until = self.clock.state.now + self._deadline
        kept = self.clock.collect(draws, report.samples, sizes, gone, count, until)
        if self.clock.state.now > until:
            least = (int(values[sizes > 0].min()) for values in (downloads, report.samples, sizes))
            self.clock.require_possible(self._deadline, *least)
        self._send_receipts(report, np.where(kept, Fate.USED, np.where(gone, Fate.GONE, Fate.LATE)).astype(np.uint8))
        self._earlier[self.workers.size] = self.workers
        self._seat(self.workers[kept])
        self._reported, self.share = len(report.channels), min(self.workers.size / self.n, NOT_ALL)
        return None

    def _send_receipts(self, report: Report, fates: Array) -> None:
        ledger, late, with_late = self.ledger, fates == Fate.LATE, []
        for rank, members in self._hosts:
            own = fates[self._places(members)]
            self.transport.send(rank, own, "control", Kind.VERDICT, UNCOUNTED)
            if Fate.LATE in own:
                self.transport.send(rank, scalars.pack_flag(False), self.booked_as or "downlink", Kind.FLAG, UNCOUNTED)
                with_late.append(rank)
        for rank in with_late:
            self._take(rank, Kind.VECTORS, UNCOUNTED)
        self._losses.dropped_workers += int(np.count_nonzero(fates == Fate.GONE))
        if count := int(np.count_nonzero(late)):
            workers, bits = self.workers[late], int(report.nominal_bits[:, late].sum())
            self._losses.late_workers += count
            ledger.charge(ledger.uplink, "unused", workers, report.sizes[:, late].sum(0), bits)
            ledger.charge_aside(ledger.downlink, "receipts", workers)
            self._downloads()  # nobody waits for a receipt

    def _present(self, *arrays: Any) -> list[Any]:
        """Hear who is left, and cut down arrays that have an entry for each worker who was there before."""
        if not self._opened:
            self._open()
        if not self._reported:
            self._hear()
        return [self._cut(array) for array in arrays]

    def _cut(self, array: Any) -> Any:
        if array is None or len(array) == self.workers.size or len(array) not in self._earlier:
            return array
        return array[self._earlier[len(array)].searchsorted(self.workers)]

    def sum(self, codec: Codec, where: Mask | None = None, weights: Array | None = None) -> Array:
        return super().sum(codec, *self._present(where, weights))

    def mean(self, codec: Codec | None = None, where: Mask | None = None, weights: Array | None = None) -> Array:
        return super().mean(codec, *self._present(where, weights))

    def stack(self, codec: Codec, where: Mask | None = None) -> Array:
        return super().stack(codec, *self._present(where))

    def sum_and_compressed(self, codec: Codec, then: Codec, where: Mask | None = None) -> tuple[Array, Array]:
        return super().sum_and_compressed(codec, then, *self._present(where))

    def scalars(self, where: Mask | None = None) -> Array:
        return super().scalars(*self._present(where))

    def flags(self) -> Mask:
        self._present()
        return super().flags()

    def send(self, vector: Array, codec: Codec, where: Mask | None = None) -> Array:
        return super().send(vector, codec, self._cut(where))

    def send_each(self, rows: Array, codec: Codec) -> Array:
        return super().send_each(self._cut(rows), codec)


class SelectiveCohortEnd(TimedSampledCohortEnd):
    """It keeps all its rows to the round's end. Those of workers who have left count for nothing."""

    on_receipt: Callable[[Mask], None]
    """Is told who has just left. The run sets it."""
    present: Mask

    def begin(self, round: int) -> None:
        super().begin(round)
        if round >= 0:
            self.share = min(self.share, NOT_ALL)

    def seat(self, workers: Array) -> None:
        super().seat(workers)
        self.present = np.ones(workers.size, bool)

    def _hand_over(self, uploads: list[Upload]) -> None:
        if self.round < 0:
            return super()._hand_over(uploads)
        self._send_report(uploads, self.present)
        fates = np.full(self.workers.size, Fate.GONE, np.uint8)
        fates[self.present] = super()._receive(Kind.VERDICT, UNCOUNTED)
        used, late = fates == Fate.USED, fates == Fate.LATE
        if late.any():
            super()._receive(Kind.FLAG, UNCOUNTED)
            unused = np.concatenate([upload.buffer[late.repeat(upload.sizes)] for upload in uploads])
            self.transport.send(self._server, unused, self.booked_as or "uplink", Kind.VECTORS, UNCOUNTED)
        for upload in uploads:
            self._send_upload(upload, upload.buffer if used.all() else upload.buffer[used.repeat(upload.sizes)])
        self.channels.take_back(self.workers[~used])
        leaving, self.present = self.present & ~used, used
        self.on_receipt(leaving)
        if not used.any():
            raise DismissedError
        return None

    def receive(self, codec: Codec, where: Mask | None = None) -> Array:
        if where is not None and self.round >= 0:
            self.flush()
            where = where & self.present
        return super().receive(codec, where)

    def receive_each(self, codec: Codec) -> Array:
        if self.round < 0:
            return super().receive_each(codec)
        self.flush()
        seated, self.workers = self.workers, self.workers[self.present]
        own, self.workers = super().receive_each(codec), seated
        rows = np.zeros((seated.size, own.shape[1]), own.dtype)
        rows[self.present] = own
        return rows
