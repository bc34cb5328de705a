"""What the reader of a report may choose."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from fedsim.core.components import NonNegative, checked
from fedsim.core.errors import InputError, located
from fedsim.results.time_model import NAMED, Link


def _links(names: Iterable[str]) -> dict[str, Link]:
    with located("link"):
        return {name: Link.create(name) for name in names}


@dataclass(frozen=True)
class Options:
    downlink_weight: float = 1.0
    per_worker: bool = False
    links: dict[str, Link] = field(default_factory=lambda: _links(NAMED))
    target: tuple[str, float] | None = None
    """A history column and its threshold, in place of each run's `stop`."""

    @classmethod
    def read(cls, downlink_weight: float, per_worker: bool, links: Iterable[str], target: str | None) -> "Options":
        threshold = None
        if target is not None:
            column, equals, value = (part.strip() for part in target.partition("="))
            if not (column and equals):
                raise InputError(f"target needs COLUMN=VALUE, as in gap=1e-6, not '{target}'")
            threshold = (column, checked("target", value, float))
        weight = checked("downlink weight", downlink_weight, NonNegative)
        return cls(weight, per_worker, _links(links) or _links(NAMED), threshold)

    def costs(self, row: Mapping[str, Any], workers: int) -> dict[str, Any]:
        """What a run has spent by a row of its history or, given columns as arrays, by each row."""
        up, down = (row[f"{way}_bytes"] / (workers if self.per_worker else 1) for way in ("uplink", "downlink"))
        return {
            "total": up + self.downlink_weight * down,
            "uplink": up,
            "downlink": down,
            "rounds": row["round"],
            **{f"time_{name}": link.seconds(row, workers) for name, link in self.links.items()},
            "seconds": row["seconds"],
        }

    def cost_titles(self) -> dict[str, str]:
        unit = "bytes per worker" if self.per_worker else "bytes"
        total = "up + down" if self.downlink_weight == 1 else f"up + {self.downlink_weight:g} × down"
        return {
            "total": f"{unit}, {total}",
            "uplink": f"{unit} up",
            "downlink": f"{unit} down",
            "rounds": "rounds",
            **{f"time_{name}": f"seconds on {link_title(name)} (model)" for name in self.links},
            "seconds": "seconds of simulation (measured)",
        }


def link_title(name: str) -> str:
    return {"data_centre": "data centre", "broadband": "home broadband"}.get(name, name)
