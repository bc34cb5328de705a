"""All that a method or a problem knows of the network. Calls block, and every byte is charged.

The two sides make matching calls in the same order. A link holds only the workers that take part in the round.
`where` is a mask over its `workers`, which leaves out more of them. Both sides must derive the same mask, from
`coins` or from something sent. Under a deadline the server's `workers` shrinks to those in time as it reads.
"""

from typing import Protocol

from fedsim.compressors.codec import Codec
from fedsim.core.arrays import Array, Mask
from fedsim.core.randomness import Draws, Purpose


class Link(Protocol):
    n: int
    """The number of workers in the run."""
    workers: Array
    """The numbers of those who take part in this round, rising: in this process, or all of them on the server."""
    share: float
    """The share of the n workers that take part in this round."""
    round: int
    """The round under way, from 0; −1 during the start."""

    @property
    def weights(self) -> Array | None:
        """Each of `workers`' rows of data over the mean of all n workers'. None if all hold equally many."""

    def coin(self, p: float) -> bool:
        """True with probability p, the same everywhere, at no cost."""

    def coins(self, p: float | list[float] | Array) -> Mask:
        """An independent coin for each of `workers`, the same on both sides. p may list all n workers'."""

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

    def send_flags(self, flags: Mask) -> None:
        """Send a boolean from each worker."""

    def receive(self, codec: Codec, where: Mask | None = None) -> Array:
        """The server's broadcast; zero if nobody in the cohort is in `where`."""

    def receive_each(self, codec: Codec) -> Array:
        """Each worker's own vector from the server, as rows."""

    def receive_scalar(self) -> float: ...

    def receive_flag(self) -> bool: ...

    def fresh_sample(self) -> Draws:
        """Random streams for a sample that this round has not used yet."""


class WorkerLinks(Link, Protocol):
    """The server's links to the workers."""

    def sum(self, codec: Codec, where: Mask | None = None, weights: Array | None = None) -> Array:
        """The sum, in worker order, of the vectors sent. `weights` has an entry for each of `workers`."""

    def mean(self, codec: Codec | None = None, where: Mask | None = None, weights: Array | None = None) -> Array:
        """The mean over the senders of their vectors or, without a codec, their numbers; zero if none."""

    def stack(self, codec: Codec, where: Mask | None = None) -> Array:
        """The vectors sent, a row for each of `workers`; zero for those left out."""

    def scalars(self, where: Mask | None = None) -> Array:
        """The number that each of `workers` sent; zero for those left out."""

    def flags(self) -> Mask:
        """The boolean that each of `workers` sent."""

    def sum_and_compressed(self, codec: Codec, then: Codec, where: Mask | None = None) -> tuple[Array, Array]:
        """Σ v_i and Σ Q_i(v_i), where the v_i arrive by `codec` and the server itself applies Q = `then`."""

    def send(self, vector: Array, codec: Codec, where: Mask | None = None) -> Array:
        """Broadcast a vector, charged once for each receiver. Returns what they decode."""

    def send_each(self, rows: Array, codec: Codec) -> Array:
        """Send each of `workers` its own row. Returns what they decode."""

    def send_scalar(self, value: float) -> float:
        """Broadcast a number. Returns what the workers decode."""

    def send_flag(self, flag: bool | Array) -> None: ...


class AsynchronousLinks(WorkerLinks, Protocol):
    """The server's links in a method that is `asynchronous`. `workers` are those whose messages have just arrived."""

    staleness: Array
    """For each of `workers`, how often x has been updated since it was sent the model."""

    def wait(self, count: int = 1) -> None:
        """Set idle workers going on the present model, and let time pass until `count` have answered."""
