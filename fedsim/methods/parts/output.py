"""What a method gives as its answer: the last iterate, or a mean of iterates."""

from dataclasses import dataclass
from typing import Literal, TypeAlias

from fedsim.core.arrays import Array

OutputKind: TypeAlias = Literal["last", "mean", "weighted"]


@dataclass
class Output:
    kind: OutputKind = "last"
    count: int = 0
    """How many iterates were added."""
    round: int = 0
    total: Array | None = None
    total_weight: float = 0.0

    @property
    def weight(self) -> int:
        """The weight of the iterate that this round started from."""
        return self.round + 1 if self.kind == "weighted" else 1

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
