"""One launch at a time in a result folder. The lock is the kernel's, so a dead launch holds none."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from fedsim.core.errors import InputError
from fedsim.core.files import open_alone
from fedsim.results import layout

_PATIENCE_SECONDS = 2.0
"""The ranks of a launch that was just killed take a moment to go."""


def _take(folder: Path) -> IO[bytes]:
    give_up = time.monotonic() + _PATIENCE_SECONDS
    while True:
        try:
            folder.mkdir(parents=True, exist_ok=True)
            return open_alone(folder / layout.LOCK, wait=False)
        except BlockingIOError:
            if time.monotonic() > give_up:
                raise InputError(f"another launch is using {folder}. Wait for it, or use another --out.") from None
            time.sleep(0.1)
        except OSError as error:
            raise InputError(f"cannot write to the result folder {folder}: {error.strerror}") from None


@contextmanager
def holding(folder: Path) -> Iterator[None]:
    """Makes the folder, and takes it away again if nothing was stored in it."""
    made = [path for path in (folder, *folder.parents) if not path.exists()]
    with _take(folder):
        try:
            yield
        finally:
            with suppress(OSError):
                (folder / layout.LOCK).unlink()
                for path in made:
                    path.rmdir()
