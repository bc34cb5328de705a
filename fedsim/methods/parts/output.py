"""What a method gives as its answer: the last iterate, or a mean of iterates."""

from dataclasses import dataclass
from typing import Literal, TypeAlias

from fedsim.core.arrays import Array

OutputKind: TypeAlias = Literal["last", "mean", "weighted", "recent"]
_POWERS = {"last": 0, "mean": 0, "weighted": 1, "recent": 3}


@dataclass
class Output:
    kind: OutputKind = "last"
    count: int = 0
    """How many iterates were added."""
    round: int = 0
    total: Array | None = None
    total_weight: float = 0.0

    @property
    def weight(self) -> float:
        """The weight of the iterate that this round started from."""
        return float(self.round + 1) ** _POWERS[self.kind]

    def add(self, x: Array) -> None:
        """Count the iterate that this round started from."""
        self.count += 1
        if self.kind == "last":
            return
        weight = self.weight
        if self.total is None:
            self.total = weight * x.astype("float64")
        else:
            self.total += x if weight == 1 else weight * x
        self.total_weight += weight

    def value(self, last: Array) -> Array:
        return last if self.total is None else (self.total / self.total_weight).astype(last.dtype, copy=False)
