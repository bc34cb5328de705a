"""What the two ends of a run's links share: who hosts whom, the count of exchanges, and the verdicts."""

from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np

from fedsim.compressors.base import Memory
from fedsim.compressors.codec import Codec, Form
from fedsim.compressors.entries import Entries
from fedsim.core.arrays import Array, Mask
from fedsim.core.errors import ProtocolError
from fedsim.core.randomness import SHARED, Draws, Purpose, sample_without_replacement
from fedsim.core.space import Space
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


class LinkEnd:
    def __init__(self, transport: Transport, seed: int, space: Space, workers: Array) -> None:
        self.transport = transport
        self.seed = seed
        self.space = space
        self.n = space.workers
        self.workers = workers
        self.memories: dict[str, Any] = {}
        """The state of this end's compressors, by link and compressor."""
        self._memory_keys: dict[Form, str] = {}
        self.booked_as: str | None = None
        """Set while a resumed run repeats its start, whose traffic was charged the first time."""
        self.begin(-1)

    def begin(self, round: int) -> None:
        self.round = round
        self._exchange = self._coin = 0

    def add_memories(self, name: str, codec: Codec, senders: int) -> None:
        for number, form in enumerate(dict.fromkeys(codec.forms)):
            if (state := form.compressor.start(form.space, senders)) is not None:
                self._memory_keys[form] = f"{name}{number}"
                self.memories[f"{name}{number}"] = state

    def memory(self, form: Form, senders: Array, first: int) -> Memory | None:
        key = self._memory_keys.get(form)
        return None if key is None else Memory(self.memories[key], senders - first)

    def encode(self, form: Form, rows: Array, purpose: int, senders: Array, first: int) -> tuple[Array, Entries]:
        """The messages of this exchange, and what they decode to. `first` is the first sender that this end hosts."""
        memory = self.memory(form, senders, first) if self._memory_keys else None
        return form.encode(rows, Draws(self.seed, purpose, self.round, self._exchange, senders), memory)

    def draws(self, purpose: Purpose, draw: int = 0) -> Draws:
        return Draws(self.seed, purpose, self.round, draw, self.workers)

    def exchange_draws(self, purpose: int, workers: Array) -> Draws:
        return Draws(self.seed, purpose, self.round, self._exchange, workers)

    def _toss(self, workers: Array) -> Array:
        self._coin += 1
        return Draws(self.seed, Purpose.COIN, self.round, self._coin, workers).uniform(1)[:, 0]

    def coin(self, p: float) -> bool:
        return bool(self._toss(SERVER)[0] < p)

    def coins(self, p: float | list[float] | Array) -> Mask:
        return self._toss(self.workers) < (p if isinstance(p, int | float) else np.asarray(p)[self.workers])

    def sample(self, count: int) -> Mask:
        self._coin += 1
        keys = Draws(self.seed, Purpose.COIN, self.round, self._coin, SERVER).keys()
        chosen = np.zeros(self.n, np.bool_)
        chosen[sample_without_replacement(keys, self.n, count)[0]] = True
        return chosen[self.workers]

    def next_exchange(self) -> int:
        """The serial of the exchange that begins. It covers the coins too, since they decide what is sent."""
        self._exchange += 1
        return (self.round * 101 + self._coin * 1009 + self._exchange) % SERIALS

    def disagreement(self, expected: int, got: int, rank: int) -> ProtocolError:
        """The error for a message of the wrong kind or serial."""
        if got == expected:
            return ProtocolError(f"at exchange {self._exchange}, rank {rank} had made other exchanges or coin tosses")
        should, did = (Kind(kind).name.lower() for kind in (expected, got))
        return ProtocolError(f"exchange {self._exchange} should bring {should}, but rank {rank} sent {did}")
