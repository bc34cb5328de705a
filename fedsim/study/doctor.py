"""`fedsim doctor`: which MPI and launcher are in use, and whether a launch works."""

import platform
import shutil
import socket
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

import fedsim
from fedsim.core.launched import launcher_rank, launcher_size
from fedsim.launch import launcher
from fedsim.launch.events import Event, Listener
from fedsim.study.files import Study
from fedsim.study.request import Request
from fedsim.study.submit import submit

if TYPE_CHECKING:
    from fedsim.runtime.job.leader import Session

_DEADLINE_SECONDS = 60
_ROUND_TRIPS = 50


def _round_trip_seconds(session: "Session", rank: int) -> float:
    start = time.perf_counter()
    session.transport.send_value(rank, {"do": "digest", "files": []}, "control")
    session.transport.receive_value(rank)
    return time.perf_counter() - start


def try_ranks(session: "Session", request: Request, listener: Listener) -> None:
    """Rank 0's task."""
    import psutil

    from fedsim.runtime.mpi.transport import library

    loaded = [Path(part.path) for part in psutil.Process().memory_maps()] if sys.platform == "linux" else []
    files = [str(path) for path in loaded if path.name.startswith(("libmpi.so", "libmpich.so", "libmpi_cray.so"))]
    slowest = max(
        statistics.median(_round_trip_seconds(session, rank) for _ in range(_ROUND_TRIPS)) for rank in session.ranks
    )
    hosts = sorted({socket.gethostname(), *session.elsewhere.values()})
    findings = {
        "MPI library": ", ".join([library(), *files]),
        "ranks": f"{session.transport.size} on {', '.join(hosts)}",
        "round trip": f"{slowest * 1e6:.0f} µs to the slowest rank",
    }
    listener({"event": "findings", "findings": findings})


def doctor(ranks: int | None = None, say: Callable[[str], None] = print) -> None:
    """Say what is in use, and try a launch. Under a launcher, that is the launch that it tries."""

    def show(findings: dict[str, str]) -> None:
        for name, finding in findings.items():
            say(f"{name:14} {finding}")

    def listen(event: Event) -> None:
        if event["event"] == "findings":
            show(event["findings"])
        elif "text" in event:
            say(event["text"])

    joined = launcher_size() is not None
    if launcher_rank() == 0:
        show({"fedsim": fedsim.__version__, "Python": f"{platform.python_version()}, {sys.executable}"})
        show({"cores": str(launcher.cores())})
        if Path("/dev/shm").is_dir():
            show({"shared memory": f"{shutil.disk_usage('/dev/shm').free >> 20:,} MiB free"})
        show({"launcher": "the one that started this command" if joined else launcher.mpiexec()})
    with TemporaryDirectory(prefix="fedsim-") as out:
        study = Study("doctor", str(Path.cwd()), {"deadline_seconds": _DEADLINE_SECONDS}, {})
        if submit(Request(study, out, task="doctor"), ranks if joined else ranks or 3, listen) == 0:
            say("The launch works.")
