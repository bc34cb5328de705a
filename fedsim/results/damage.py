"""Result files that were cut short, as by a copy that broke off."""

from pathlib import Path

import numpy as np

from fedsim.results import layout, owned, signatures

_BEGINNINGS = {".json": b"{", ".csv": b"round,objective,", ".npy": b"\x93NUMPY"}


def history_is_whole(path: Path, last_round: int) -> bool:
    """A history is written before its record, so after a kill it may reach further than that."""
    try:
        *_, last_line, rest = path.read_bytes().split(b"\n")
        return not rest and float(last_line.partition(b",")[0]) >= last_round
    except (OSError, ValueError):
        return False


def array_is_whole(path: Path) -> bool:
    try:
        np.load(path, mmap_mode="r")
    except (OSError, ValueError, EOFError):
        return False
    return True


def is_remnant(path: Path) -> bool:
    """For a file that is not whole: whether it is what is left of fedsim's, and not another's in its place."""
    if path.is_symlink() or not path.is_file():
        return False
    witness = path if path.suffix == ".json" else path.with_name(layout.RECORD)
    beginning = _BEGINNINGS[path.suffix]
    with path.open("rb") as file:
        begins_alike = beginning.startswith(file.read(len(beginning)))
    return begins_alike and (owned.was_written(path) or (witness.is_file() and signatures.match(witness)))
