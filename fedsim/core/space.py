"""What both ends of a link know about the vectors on it."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Space:
    size: int
    dtype: str = "float64"
    workers: int = 1
    shapes: tuple[tuple[int, ...], ...] = ()
    """The arrays that the flat vector holds, in order. Empty for a plain vector."""
