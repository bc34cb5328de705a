"""One link for all workers: the named networks, and the clock's time on them in closed form, from a run's totals."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from fedsim.core.components import Component, NonNegative, Positive

NAMED = ("data_centre", "broadband", "mobile")
BYTES_PER_MEGABIT = 125_000


@dataclass(frozen=True, kw_only=True)
class Link(Component):
    """Each worker's link to the server. An exchange takes the latency, plus the time of its largest message."""

    kind = "link"
    names = {  # noqa: RUF012
        "data_centre": f"{__name__}:DataCentre",
        "broadband": f"{__name__}:Broadband",
        "mobile": f"{__name__}:Mobile",
        "link": f"{__name__}:Link",
    }

    up: Positive
    """Mbit/s from a worker."""
    down: Positive
    """Mbit/s to a worker."""
    latency: NonNegative
    """Milliseconds, one way."""
    server: Positive | None = None
    """Mbit/s of the server's own link, which all workers share. By default it is never the bottleneck."""
    compute: NonNegative = 0.0
    """Microseconds that a worker spends on a sample. A round waits for the worker with the most."""

    def seconds(self, row: Mapping[str, Any], workers: int) -> Any:
        """The time up to a row of history or, given columns as arrays, up to each row."""
        # The first release's histories have only the sum over the workers.
        samples = row["slowest_samples"] if "slowest_samples" in row else row["samples"] / workers
        total = row["exchanges"] * self.latency / 1e3 + samples * self.compute / 1e6
        for direction, rate in (("uplink", self.up), ("downlink", self.down)):
            own = row[f"slowest_{direction}_bytes"] / (rate * BYTES_PER_MEGABIT)
            shared = row[f"{direction}_bytes"] / (self.server * BYTES_PER_MEGABIT) if self.server else 0.0
            total = total + own + (shared > own) * (shared - own)
        return total

    def describe(self) -> str:
        parts = [f"{self.up:,g} Mbit/s up", f"{self.down:,g} Mbit/s down", f"{self.latency:g} ms one way"]
        if self.server:
            parts.append(f"{self.server:,g} Mbit/s at the server")
        if self.compute:
            parts.append(f"{self.compute:g} µs a sample")
        return ", ".join(parts)


@dataclass(frozen=True, kw_only=True)
class DataCentre(Link):
    up: Positive = 10_000.0
    down: Positive = 10_000.0
    latency: NonNegative = 0.05
    server: Positive | None = 10_000.0


@dataclass(frozen=True, kw_only=True)
class Broadband(Link):
    up: Positive = 20.0
    down: Positive = 100.0
    latency: NonNegative = 10.0


@dataclass(frozen=True, kw_only=True)
class Mobile(Link):
    up: Positive = 2.0
    down: Positive = 10.0
    latency: NonNegative = 30.0
