"""A run's traffic: what n separate workers send and receive, from the lengths of the real messages."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from fedsim.core.arrays import Array
from fedsim.core.jit import kernel


@kernel
def _add(by_worker: Array, in_exchange: Array, exchange: int, workers: Array, sizes: Array) -> int:
    """Returns the most that one of the workers has in this exchange."""
    largest = 0
    for row in range(workers.size):
        worker, size = workers[row], sizes[row if sizes.size > 1 else 0]
        by_worker[worker] += size
        so_far = size + (in_exchange[worker, 1] if in_exchange[worker, 0] == exchange else 0)
        in_exchange[worker, 0], in_exchange[worker, 1] = exchange, so_far
        largest = max(largest, so_far)
    return largest


@dataclass
class Traffic:
    """One direction's totals."""

    by_worker: Array
    by_channel: dict[str, int] = field(default_factory=dict)
    total_bytes: int = 0
    nominal_bits: int = 0
    slowest_bytes: int = 0
    index_bits: int = 0
    scalar_bytes: int = 0
    framing_bytes: int = 0

    def by_kind(self) -> dict[str, int]:
        kinds = {"indices": round(self.index_bits / 8), "scalars": self.scalar_bytes, "framing": self.framing_bytes}
        return {"values": self.total_bytes - sum(kinds.values()), **kinds}


@dataclass
class Ledger:
    """An exchange is all that goes one way before something goes the other, or the round ends."""

    uplink: Traffic
    downlink: Traffic
    exchanges: int = 0
    compressed: bool = False
    """Whether any message so far was."""
    varied: dict[str, bool] = field(default_factory=dict)
    """The channels on which the method has put another compressor than their own."""

    def __post_init__(self) -> None:
        self._direction: Traffic | None = None
        self._owed: list[Any] = []
        """Charges that are yet to be settled, with None at the end of each round."""
        self._largest = 0
        self._in_exchange = np.zeros((self.uplink.by_worker.size, 2), np.int64)
        """For each worker: the last exchange that it had a part in, and its bytes in that."""

    @classmethod
    def empty(cls, workers: int) -> "Ledger":
        return cls(Traffic(np.zeros(workers, np.int64)), Traffic(np.zeros(workers, np.int64)))

    def charge(self, traffic: Traffic, channel: str, workers: Array, sizes: Array | int, nominal_bits: int) -> None:
        """Charge each of `workers` its size, or the one size given."""
        total = sizes * workers.size if isinstance(sizes, int) else int(sizes.sum())
        self.owe(traffic, channel, workers, sizes, nominal_bits, total)
        self.settle()

    def owe(self, traffic: Traffic, channel: str, workers: Array, sizes: Any, nominal_bits: int, total: int) -> None:
        """`charge`, while workers wait for the server. Only the total counts at once, and the rest at `settle`."""
        traffic.total_bytes += total
        self._owed.append((traffic, channel, workers, sizes, nominal_bits, total))

    def settle(self) -> None:
        for owed in self._owed:
            if owed is None:
                self._direction = None
                continue
            traffic, channel, workers, sizes, nominal_bits, total = owed
            if traffic is not self._direction:
                self._direction, self._largest = traffic, 0
                self.exchanges += 1
            each = np.array([sizes]) if isinstance(sizes, int) else sizes
            largest = _add(traffic.by_worker, self._in_exchange, self.exchanges, workers, each)
            traffic.by_channel[channel] = traffic.by_channel.get(channel, 0) + total
            traffic.nominal_bits += nominal_bits
            if largest > self._largest:
                traffic.slowest_bytes += largest - self._largest
                self._largest = largest
        self._owed.clear()

    def charge_aside(self, traffic: Traffic, channel: str, workers: Array) -> None:
        """Charge each of `workers` a flag that is in no exchange, since nothing waits for it."""
        traffic.by_worker[workers] += 1
        traffic.by_channel[channel] = traffic.by_channel.get(channel, 0) + workers.size
        traffic.total_bytes += workers.size
        traffic.nominal_bits += workers.size
        traffic.scalar_bytes += workers.size

    def end_round(self) -> None:
        if not self._owed or self._owed[-1]:
            self._owed.append(None)

    @property
    def total_bytes(self) -> int:
        return self.uplink.total_bytes + self.downlink.total_bytes

    def columns(self) -> dict[str, float]:
        self.settle()
        return {
            "uplink_bytes": self.uplink.total_bytes,
            "downlink_bytes": self.downlink.total_bytes,
            "nominal_uplink_bytes": self.uplink.nominal_bits / 8,
            "nominal_downlink_bytes": self.downlink.nominal_bits / 8,
            "exchanges": self.exchanges,
            "slowest_uplink_bytes": self.uplink.slowest_bytes,
            "slowest_downlink_bytes": self.downlink.slowest_bytes,
        }

    def breakdown(self) -> dict[str, Any]:
        self.settle()
        directions = {"uplink": self.uplink, "downlink": self.downlink}
        return {
            "bytes_by_worker": {name: traffic.by_worker.tolist() for name, traffic in directions.items()},
            "bytes_by_channel": {
                name: dict(sorted(traffic.by_channel.items())) for name, traffic in directions.items()
            },
            "bytes_by_kind": {name: traffic.by_kind() for name, traffic in directions.items()},
        }
