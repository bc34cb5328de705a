"""A run's traffic: what n separate workers send and receive, from the lengths of the real messages."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from fedsim.core.arrays import Array
from fedsim.core.jit import kernel


@kernel
def _add(by_worker: Array, in_exchange: Array, workers: Array, sizes: Array) -> tuple[int, int]:
    total = largest = 0
    for row in range(workers.size):
        size = sizes[row if sizes.size > 1 else 0]
        by_worker[workers[row]] += size
        in_exchange[workers[row]] += size
        total += size
        largest = max(largest, in_exchange[workers[row]])
    return total, largest


@dataclass
class Traffic:
    """One direction's totals."""

    by_worker: Array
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
    in_exchange: Array
    largest_in_exchange: int = 0
    direction: str = ""
    exchanges: int = 0

    @classmethod
    def empty(cls, workers: int) -> "Ledger":
        up, down, in_exchange = np.zeros((3, workers), np.int64)
        return cls(Traffic(up), Traffic(down), in_exchange)

    def charge(self, direction: str, workers: Array, sizes: Array, nominal_bits: int) -> Traffic:
        """Charge each of `workers` its size, or the one size given."""
        traffic: Traffic = getattr(self, direction)
        if direction != self.direction:
            self.direction = direction
            self.exchanges += 1
            self.in_exchange.fill(0)
            self.largest_in_exchange = 0
        total, largest = _add(traffic.by_worker, self.in_exchange, workers, sizes)
        traffic.total_bytes += total
        traffic.nominal_bits += nominal_bits
        if largest > self.largest_in_exchange:
            traffic.slowest_bytes += largest - self.largest_in_exchange
            self.largest_in_exchange = largest
        return traffic

    def end_round(self) -> None:
        self.direction = ""

    @property
    def total_bytes(self) -> int:
        return self.uplink.total_bytes + self.downlink.total_bytes

    def columns(self) -> dict[str, float]:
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
        directions = {"uplink": self.uplink, "downlink": self.downlink}
        return {
            "bytes_by_worker": {name: traffic.by_worker.tolist() for name, traffic in directions.items()},
            "bytes_by_kind": {name: traffic.by_kind() for name, traffic in directions.items()},
        }
