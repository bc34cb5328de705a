"""A run's checkpoints on disk: the latest, and the one before it in case that is damaged.

A file is a series of msgpack values, each behind its length in 8 bytes: the format and round, a head with the
server's side, then the workers' state by worker number. A value's large arrays follow it, each behind its length too.
The last 4 bytes are the CRC-32 of all before them.
"""

import zlib
from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from fedsim.core import packing
from fedsim.core.arrays import Array
from fedsim.core.errors import InputError
from fedsim.core.files import replacing
from fedsim.runtime.run.migrations import from_format_1
from fedsim.runtime.run.twins import folded, unfolded

FORMAT = 2
_CHUNK_BYTES = 1 << 20
_CRC_RESIDUE = 0x2144DF1C
"""The CRC-32 of any bytes followed by their own CRC-32, low byte first."""


def _intact(path: Path) -> bool:
    checksum = 0
    with path.open("rb") as file:
        while chunk := file.read(_CHUNK_BYTES):
            checksum = zlib.crc32(chunk, checksum)
        return checksum == _CRC_RESIDUE and file.tell() > 4


def _values(path: Path) -> Iterator[dict[str, Any]]:
    with path.open("rb") as file:

        def next_part() -> Array:
            return np.fromfile(file, np.uint8, int.from_bytes(file.read(8)))

        end = path.stat().st_size - 4
        while file.tell() < end:
            yield packing.unpack(next_part(), next_part)


class CheckpointFile:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.previous = path.with_suffix(f".previous{path.suffix}")
        self._start: Path | None = None

    def choose(self, notify: Callable[[str], None]) -> int:
        """Settle on the latest intact checkpoint for `load`, and return its round: 0 if there is none."""
        present = [path for path in (self.path, self.previous) if path.exists()]
        self._start = next(filter(_intact, present), None)
        stamp = next(_values(self._start)) if self._start else {"format": FORMAT, "round": 0}
        if stamp["format"] > FORMAT:
            raise InputError(f"{self._start} was written by a newer fedsim. Upgrade to resume from it.")
        if present and present[0] != self._start:
            notify(f"{present[0]} is damaged, so the run goes on from round {stamp['round']}.")
        return int(stamp["round"])

    def load(self) -> Iterator[dict[str, Any]]:
        """The head, then the blocks, of the chosen checkpoint."""
        if self._start:
            values = _values(self._start)
            yield from from_format_1(values) if next(values)["format"] == 1 else unfolded(values)

    def save(self, head: dict[str, Any], blocks: Iterable[dict[str, Any]]) -> None:
        # A damaged file must not take the place of the good one before it.
        with replacing(self.path, keep_as=self.previous if self._start == self.path else None) as file:
            checksum = 0
            for value in folded(chain([{"format": FORMAT, "round": head["round"]}, head], blocks)):
                apart: list[Array] = []
                for part in (memoryview(packing.pack(value, apart)), *(array.data for array in apart)):
                    length = len(part).to_bytes(8)
                    file.writelines((length, part))
                    checksum = zlib.crc32(part, zlib.crc32(length, checksum))
            file.write(checksum.to_bytes(4, "little"))
        self._start = self.path
