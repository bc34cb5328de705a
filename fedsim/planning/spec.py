"""One run as a study asks for it: plain values only, so that it travels and is stored as it is."""

import math
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal

import msgspec

from fedsim.core.components import Count, NonNegative, Positive, Seed

SAMPLING_KEYS = ("batch", "constraint_batch")
"""Options of a problem that a run may also give as its own, and that leave the data as it is."""
DATA_KEYS = ("data", "test_data")
"""Options of a problem that may name a file of data."""
MAX_WORKERS = 1_000_000
DEADLINE_SECONDS = 600.0


@dataclass(frozen=True)
class Stop:
    """The run ends when any of these is met."""

    distance: NonNegative | None = None
    gap: NonNegative | None = None
    grad_norm: NonNegative | None = None
    bytes: Positive | None = None
    violation: NonNegative = 0.0
    seconds: Positive | None = None
    """Simulated ones."""

    def used(self, total_bytes: float, seconds: float) -> float:
        """The share of its budget that is spent, of the one that is further gone."""
        return max(total_bytes / (self.bytes or math.inf), seconds / (self.seconds or math.inf))

    def targets(self) -> dict[str, float]:
        """The accuracies asked for, by history column."""
        wanted = {"distance": self.distance, "gap": self.gap, "grad_norm": self.grad_norm}
        return {column: target for column, target in wanted.items() if target is not None}


@dataclass(frozen=True, kw_only=True)
class RunSpec:
    label: str
    method: str
    problem: dict[str, Any]
    """`name`, and the problem's options."""
    workers: Annotated[int, msgspec.Meta(ge=1, le=MAX_WORKERS)] = 10
    rounds: Count = 1000
    seed: Seed = 0
    evaluate_every: Count | None = None
    stop: Stop = Stop()
    checkpoint_seconds: NonNegative = 60.0
    deadline_seconds: Annotated[float, msgspec.Meta(ge=1, le=1e9)] = DEADLINE_SECONDS
    """A rank that gives no sign of life for this long ends the job. A study's largest value holds for all runs."""
    x0: float | str | None = None
    output: Literal["last", "mean", "weighted", "recent"] | None = None
    ignore_constraint: bool = False
    network: dict[str, Any] = field(default_factory=dict)

    options: dict[str, Any] = field(default_factory=dict)
    """The method's settings."""
    grid: dict[str, Any] = field(default_factory=dict)
    """The values that this run takes from the study's lists."""
    until_budget: bool = False
    """The study gives a budget and no `rounds`. Before such a run starts, `rounds` is put out of its way."""
    budget_rounds: int | None = None
    """About how many rounds its budget buys, once that has been measured."""

    @property
    def expected_rounds(self) -> int:
        return self.budget_rounds or self.rounds
