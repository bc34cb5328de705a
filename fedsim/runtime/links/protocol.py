"""What the two ends of a run's links share: who hosts whom, the count of exchanges, and the verdicts."""

import math
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np

from fedsim.compressors.channels import Channels
from fedsim.core.arrays import Array, Mask
from fedsim.core.errors import InputError, ProtocolError
from fedsim.core.randomness import SHARED, Draws, Purpose
from fedsim.planning.plan import Plan
from fedsim.runtime.mpi.transport import SERIALS, Kind, Transport

BLOCK_ENTRIES = 1 << 16
"""The server decodes about this many entries at a time, so it never holds an n × d array."""
SERVER = np.array([SHARED])


class Verdict(IntEnum):
    NONE = 0
    CONTINUE = 1
    EVALUATE = 2
    CHECKPOINT = 3
    STOP = 4


class Cohort(NamedTuple):
    rank: int
    start: int
    stop: int


def deal_cohorts(ranks: list[int], workers: int) -> list[Cohort]:
    """Consecutive workers for each rank, as evenly as can be. Ranks beyond the workers get none."""
    count = min(len(ranks), workers)
    return [Cohort(ranks[i], i * workers // count, (i + 1) * workers // count) for i in range(count)]


def no_codec(given: Any) -> InputError:
    return InputError(
        f"a link takes one of the method's codecs, not {given!r}. Declare a field such as "
        'uplink: fedsim.Contractive = "float32", and pass self.uplink or self.uplink.using("top_k(k=3)").'
    )


class LinkEnd:
    def __init__(self, transport: Transport, plan: Plan, workers: Array, first_new_round: int | None) -> None:
        """Traffic before `first_new_round`, or all of it without one, is in no stored run's columns."""
        self.transport = transport
        self.seed = plan.spec.seed
        self.space = plan.space
        self.n = plan.space.workers
        self.workers = workers
        self.share = 1.0
        self.channels = Channels()
        self._weights = plan.weights
        self._first_new_round = math.inf if first_new_round is None else first_new_round
        self.begin(-1)

    def begin(self, round: int) -> None:
        self.round = round
        self.booked_as = None if round >= self._first_new_round else "discarded"
        """What MPI's traffic is booked as, if not as uplink and downlink."""
        self._exchange = self._coin = self._samples = 0

    @property
    def weights(self) -> Array | None:
        return None if self._weights is None else self._weights[self.workers]

    def draws(self, purpose: Purpose, draw: int = 0) -> Draws:
        return Draws(self.seed, purpose, self.round, draw, self.workers)

    def _toss(self, workers: Array) -> Array:
        self._coin += 1
        return Draws(self.seed, Purpose.COIN, self.round, self._coin, workers).uniform(1)[:, 0]

    def coin(self, p: float) -> bool:
        return bool(self._toss(SERVER)[0] < p)

    def coins(self, p: float | list[float] | Array) -> Mask:
        return self._toss(self.workers) < (p if isinstance(p, int | float) else np.asarray(p)[self.workers])

    def next_exchange(self) -> int:
        """The serial of the exchange that begins. It covers the coins too, since they decide what is sent."""
        self._exchange += 1
        # Primes, so that a slip in one count is unlikely to be hidden by a slip in another.
        return (self.round * 101 + self._coin * 1009 + self._exchange) % SERIALS

    def disagreement(self, expected: int, got: int, rank: int) -> ProtocolError:
        """The error for a message of the wrong kind or serial."""
        if got == expected:
            return ProtocolError(f"at exchange {self._exchange}, rank {rank} had made other exchanges or coin tosses")
        should, did = (Kind(kind).name.lower() for kind in (expected, got))
        return ProtocolError(f"exchange {self._exchange} should bring {should}, but rank {rank} sent {did}")
