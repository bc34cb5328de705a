"""All that a method or a problem knows of the network. Calls block, and every byte is charged.

The two sides make matching calls in the same order. `where` is a mask of the workers that take part:
over the cohort on the workers' side, over all workers on the server's. Both sides must derive the same
mask, from `coins` or from something sent.
"""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from fedsim.compressors.codec import Codec
from fedsim.core.arrays import Array, Mask
from fedsim.core.randomness import Draws, Purpose
from fedsim.core.state import PerWorker


@dataclass
class Backlog:
    """The server's record of a vector whose updates reach a worker only when it takes part.

    It holds the latest updates, and never as many bytes of them as the vector itself would cost.
    """

    channel: int
    """Tells the vectors of one run apart. The workers' `Replicas` have the same."""
    seen: Array
    """How many updates each worker's copy includes."""
    messages: Array
    costs: Array
    """A row of the ledger's counts for each message."""
    updates: int = 0

    @classmethod
    def empty(cls, workers: int, channel: int = 0) -> "Backlog":
        return cls(channel, np.zeros(workers, np.int64), np.empty(0, np.uint8), np.empty((0, 4), np.int64))


@dataclass
class Replicas:
    """Each worker's copy of such a vector, as it was when the worker last took part."""

    channel: int
    seen: PerWorker
    rows: PerWorker
    updates: int = 0
    """How many updates the server has posted. The method counts them."""

    @classmethod
    def of(cls, vector: Array, workers: int, channel: int = 0) -> "Replicas":
        return cls(channel, np.zeros(workers, np.int64), np.tile(vector, (workers, 1)))


class Link(Protocol):
    n: int
    """The number of workers in the run."""
    workers: Array
    """The numbers of this side's workers: the cohort's, or all on the server."""
    round: int
    """The round under way, from 0; −1 during the start."""

    def coin(self, p: float) -> bool:
        """True with probability p, the same everywhere, at no cost."""

    def coins(self, p: float | list[float] | Array) -> Mask:
        """An independent coin for each of `workers`, the same on both sides. p may list all n workers'."""

    def sample(self, count: int) -> Mask:
        """Which of `workers` are among `count` of all n, drawn without replacement. The same on both sides."""

    def draws(self, purpose: Purpose, draw: int = 0) -> Draws:
        """Random streams of this round, one for each of `workers`."""


class ServerLink(Link, Protocol):
    """A cohort's link to the server."""

    def send(self, rows: Array, codec: Codec | None = None, where: Mask | None = None) -> Array:
        """Send each worker's row or, without a codec, its one number.

        Returns what the server decodes, which is zero for the workers left out.
        """

    def upload(self, rows: Array, codec: Codec, where: Mask | None = None) -> None:
        """`send`, for a caller with no use for what the server decodes."""

    def send_adding(self, rows: Array, codec: Codec, to: Array, times: float = 1.0, where: Mask | None = None) -> None:
        """`to += times * send(rows, codec, where)`, with work in proportion to the entries sent."""

    def catch_up(self, replicas: Replicas, codec: Codec, dense: Codec, where: Mask) -> Array:
        """The other end of `WorkerLinks.catch_up`. Returns the vector, which is stale if nobody is in `where`."""

    def receive(self, codec: Codec, where: Mask | None = None) -> Array:
        """The server's broadcast; zero if nobody in the cohort is in `where`."""

    def receive_scalar(self) -> float: ...

    def receive_flag(self) -> bool: ...


class WorkerLinks(Link, Protocol):
    """The server's links to all workers."""

    def sum(self, codec: Codec, where: Mask | None = None, weights: Array | None = None) -> Array:
        """The sum, in worker order, of the vectors sent. `weights` has an entry for each of the n workers."""

    def mean(self, codec: Codec | None = None, where: Mask | None = None) -> Array:
        """The mean over the senders of their vectors or, without a codec, their numbers; zero if none."""

    def scalars(self, where: Mask | None = None) -> Array:
        """The number that each worker sent; zero for those left out."""

    def sum_and_compressed(self, codec: Codec, then: Codec, where: Mask | None = None) -> tuple[Array, Array]:
        """Σ v_i and Σ Q_i(v_i), where the v_i arrive by `codec` and the server itself applies Q = `then`."""

    def send(self, vector: Array, codec: Codec, where: Mask | None = None) -> Array:
        """Broadcast a vector, charged once for each receiver. Returns what they decode."""

    def post(self, backlog: Backlog, replica: Array, update: Array, codec: Codec, dense: Codec) -> None:
        """Add the compressed `update` to `replica` and to the backlog, and send nothing yet.

        `replica` is rounded to what `dense` carries, so that both ways of catching up give the same bits.
        """

    def catch_up(self, backlog: Backlog, replica: Array, dense: Codec, where: Mask) -> None:
        """Send each worker in `where` the updates that it has missed, or `replica` if that is cheaper."""

    def send_scalar(self, value: float) -> float:
        """Broadcast a number. Returns what the workers decode."""

    def send_flag(self, flag: bool | Array) -> None: ...
