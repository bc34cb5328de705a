"""All that a method or a problem knows of the network. Calls block, and every byte is charged.

The two sides make matching calls in the same order. `where` is a mask of the workers that take part:
over the cohort on the workers' side, over all workers on the server's. Both sides must derive the same
mask, from `coins` or from something sent.
"""

from typing import Protocol

from fedsim.compressors.codec import Codec
from fedsim.core.arrays import Array, Mask
from fedsim.core.randomness import Draws, Purpose


class Link(Protocol):
    n: int
    """The number of workers in the run."""
    workers: Array
    """The numbers of this side's workers: the cohort's, or all on the server."""
    round: int
    """The round under way, from 0; −1 during the start."""

    def coin(self, p: float) -> bool:
        """True with probability p, the same everywhere, at no cost."""

    def coins(self, p: float | Array) -> Mask:
        """An independent coin for each of `workers`, the same on both sides. p may list all n workers'."""

    def draws(self, purpose: Purpose, draw: int = 0) -> Draws:
        """Random streams of this round, one for each of `workers`."""


class ServerLink(Link, Protocol):
    """A cohort's link to the server."""

    def send(self, rows: Array, codec: Codec | None = None, where: Mask | None = None) -> Array:
        """Send each worker's row or, without a codec, its one number.

        Returns what the server decodes, which is zero for the workers left out.
        """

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

    def send_scalar(self, value: float) -> float:
        """Broadcast a number. Returns what the workers decode."""

    def send_flag(self, flag: bool | Array) -> None: ...
