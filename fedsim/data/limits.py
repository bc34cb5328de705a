"""How much data fedsim takes on. Rank 0 holds all of it while a run is prepared."""

import psutil

from fedsim.core.errors import InputError

MAX_FEATURES = 2**28
MAX_CLASSES = 10_000
MAX_VALUE = 1e60
"""Constants such as L̃ take fourth powers, which must not overflow."""


def max_bytes() -> int:
    """A third of this machine's memory, since dealing makes copies."""
    return int(psutil.virtual_memory().total) // 3


def check_bytes(source: str, count: float) -> None:
    if count > max_bytes():
        raise InputError(
            f"{source} needs {count / 1e9:,.1f} GB or more, and the limit is a third of "
            f"this machine's memory: {max_bytes() / 1e9:,.1f} GB"
        )


def check_size(source: str, rows: int, features: int, density: float = 1.0) -> None:
    if features > MAX_FEATURES:
        raise InputError(f"{source} has {features:,} features, and the limit is {MAX_FEATURES:,}")
    check_bytes(source, rows * (8.0 + features * (8 if density == 1 else 12 * density)))
