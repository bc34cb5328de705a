"""What the reader of a report may choose, and the costs that results are measured against."""

from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any, Literal, NamedTuple

from fedsim.core.components import NonNegative, checked
from fedsim.core.errors import InputError, located
from fedsim.network.link import NAMED, Link

Row = Mapping[str, Any]
"""A row of a history, or its columns as arrays."""
Unit = Literal["bytes", "bits"]


class Cost(NamedTuple):
    """Something that a run spends. Each is an axis of the charts."""

    title: str
    spent: Callable[[Row, int], Any]
    """By a row, given the number of workers."""
    unit: str = ""


def link_title(name: str) -> str:
    return {"data_centre": "data centre", "broadband": "home broadband"}.get(name, name)


def _links(names: Iterable[str]) -> dict[str, Link]:
    with located("link"):
        return {name: Link.create(name) for name in names}


def _column(name: str) -> Callable[[Row, int], Any]:
    return lambda row, workers: row[name]


@dataclass(frozen=True)
class Options:
    downlink_weight: float = 1.0
    per_worker: bool = False
    links: dict[str, Link] = field(default_factory=lambda: _links(NAMED))
    target: tuple[str, float] | None = None
    """A history column and its threshold, in place of each run's `stop`."""
    unit: Unit = "bytes"

    @classmethod
    def read(
        cls, downlink_weight: float, per_worker: bool, links: Iterable[str], target: str | None, unit: Unit = "bytes"
    ) -> "Options":
        threshold = None
        if target is not None:
            column, equals, value = (part.strip() for part in target.partition("="))
            if not (column and equals):
                raise InputError(f"target needs COLUMN=VALUE, as in gap=1e-6, not '{target}'")
            threshold = (column, checked("target", value, float))
        weight = checked("downlink weight", downlink_weight, NonNegative)
        return cls(weight, per_worker, _links(links) or _links(NAMED), threshold, unit)

    def shown(self, sent_bytes: Any, workers: int) -> Any:
        """Bytes over all workers, as the reader asked to see them."""
        return sent_bytes * (8 if self.unit == "bits" else 1) / (workers if self.per_worker else 1)

    def _traffic(self, up: float, down: float, row: Row, workers: int) -> Any:
        return self.shown(up * row["uplink_bytes"] + down * row["downlink_bytes"], workers)

    @cached_property
    def costs(self) -> dict[str, Cost]:
        amount, unit = self.unit + " per worker" * self.per_worker, "bit" if self.unit == "bits" else "B"
        total = "up + down" if self.downlink_weight == 1 else f"up + {self.downlink_weight:g} × down"
        return {
            "total": Cost(f"{amount}, {total}", partial(self._traffic, 1, self.downlink_weight), unit),
            "uplink": Cost(f"{amount} up", partial(self._traffic, 1, 0), unit),
            "downlink": Cost(f"{amount} down", partial(self._traffic, 0, 1), unit),
            "simulated": Cost("simulated seconds", _column("simulated_seconds")),
            "rounds": Cost("rounds", _column("round")),
            **{
                f"time_{name}": Cost(f"seconds on {link_title(name)} (model)", link.seconds)
                for name, link in self.links.items()
            },
            "seconds": Cost("seconds of simulation (measured)", _column("seconds")),
        }

    def spent(self, row: Row, workers: int) -> dict[str, Any]:
        """Each cost that the history has the columns for."""
        found = {}
        # A link's time counts rounds in which all wait for each other. A run with its own clock has it only if asked.
        linkless = "staleness" in row or ("simulated_seconds" in row and tuple(self.links) == NAMED)
        for key, cost in self.costs.items():
            with suppress(KeyError):
                if not (linkless and key.startswith("time_")):
                    found[key] = cost.spent(row, workers)
        return found
