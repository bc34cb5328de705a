"""What a user can ask of the search."""

from dataclasses import dataclass
from typing import Annotated, Literal

import msgspec

from fedsim.core.components import Count, NonNegative
from fedsim.core.errors import InputError
from fedsim.network.link import Link


@dataclass(frozen=True, kw_only=True)
class Options:
    minimise: Literal["auto", "bytes", "rounds", "time", "objective", "gap", "distance", "grad_norm"] = "auto"
    link: Link | None = None
    downlink_weight: NonNegative = 1.0
    seeds: Annotated[int, msgspec.Meta(ge=1, le=100)] = 5
    """How many fresh seeds confirm a winner."""
    trials: Count = 1000
    """After this many, the search of one entry begins no further candidate."""
    each: tuple[str, ...] = ()
    """Keys whose every value gets a winner of its own."""
    fix: tuple[str, ...] = ()
    """Keys that take no value but those in the study."""
    patient: bool = False
    """Whether a trial goes on until it has lost, however slowly it begins."""

    def __post_init__(self) -> None:
        if self.link and self.minimise not in ("auto", "time"):
            raise InputError(f"a link has no effect on {self.minimise}. Leave it out, or minimise time.")
        if self.downlink_weight != 1 and (self.link or self.minimise not in ("auto", "bytes")):
            raise InputError("the downlink's weight applies only to minimising bytes")
