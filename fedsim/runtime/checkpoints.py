"""A run's checkpoint on disk: a head with the server's side, then the workers' state by worker number."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from fedsim.core import packing
from fedsim.core.files import replacing

FORMAT = 1


class CheckpointFile:
    def __init__(self, path: Path) -> None:
        self.path = path

    def save(self, head: dict[str, Any], blocks: Iterable[dict[str, Any]]) -> None:
        with replacing(self.path) as file:
            file.write(packing.pack({"format": FORMAT, **head}))
            for block in blocks:
                file.write(packing.pack(block))

    def load(self) -> Iterator[dict[str, Any]]:
        """The head, then the blocks. Nothing if there is no checkpoint."""
        if self.path.exists():
            with self.path.open("rb") as file:
                yield from packing.unpack_all(file)
