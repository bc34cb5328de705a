"""One launch at a time in a result folder. The lock is the kernel's, so a dead launch holds none.

Where the file system refuses locks, as many clusters' do, the launch holds a lease: a file that it keeps fresh.
"""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from fedsim.core.errors import InputError
from fedsim.core.files import NO_LOCKS
from fedsim.results import layout

LEASE = f"{layout.LOCK}-lease"
LEASE_SECONDS = 30.0
_PATIENCE_SECONDS = 2.0
"""The ranks of a launch that was just killed take a moment to go."""


def _take(folder: Path) -> Any:
    import filelock  # Only rank 0 needs it.

    try:
        try:
            return filelock.FileLock(folder / layout.LOCK, fallback_to_soft=False).acquire(_PATIENCE_SECONDS)
        except OSError as error:
            if error.errno not in NO_LOCKS:
                raise
        lease = filelock.SoftFileLease(folder / LEASE, lease_duration=LEASE_SECONDS)
        return lease.acquire(LEASE_SECONDS + _PATIENCE_SECONDS)
    except filelock.Timeout:
        raise InputError(f"another launch is using {folder}. Wait for it, or use another --out.") from None
    except OSError as error:
        raise InputError(f"cannot write to the result folder {folder}: {error.strerror}") from None


@contextmanager
def holding(folder: Path) -> Iterator[None]:
    """Makes the folder, and takes it away again if nothing was stored in it."""
    made = [path for path in (folder, *folder.parents) if not path.exists()]
    try:
        with _take(folder):
            try:
                yield
            finally:
                with suppress(OSError):
                    (folder / layout.LOCK).unlink()
    finally:
        with suppress(OSError):
            for path in made:
                path.rmdir()
