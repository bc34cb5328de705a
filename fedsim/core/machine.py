"""How much memory this machine, this job and this process may use."""

import resource
from collections.abc import Iterator
from pathlib import Path

import psutil

_CGROUPS = {"": ("", "memory.max"), "memory": ("memory", "memory.limit_in_bytes")}
"""By controller, in versions 2 and 1: the folder under /sys/fs/cgroup, and the limit's file."""


def process_limits() -> Iterator[tuple[float, str]]:
    for kind, flag in ((resource.RLIMIT_AS, "-v"), (resource.RLIMIT_DATA, "-d")):
        if (limit := resource.getrlimit(kind)[0]) != resource.RLIM_INFINITY:
            yield limit, f"ulimit {flag} allows"


def cgroup_limits(root: Path = Path("/")) -> Iterator[int]:
    """Those of this process's control group, and of each group above it."""
    listing = root / "proc/self/cgroup"
    for line in listing.read_text().splitlines() if listing.exists() else ():
        _, controller, group = line.split(":", 2)
        if controller in _CGROUPS:
            folder, name = _CGROUPS[controller]
            own = Path(group.lstrip("/"))
            files = (root / "sys/fs/cgroup" / folder / level / name for level in (own, *own.parents))
            texts = (file.read_text().strip() for file in files if file.exists())
            yield from (int(text) for text in texts if text != "max")


def machine_limits() -> Iterator[tuple[float, str]]:
    yield from ((limit, "this job's cgroup allows") for limit in sorted(cgroup_limits()))
    yield psutil.virtual_memory().total, "this machine has"
