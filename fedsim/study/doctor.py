"""`fedsim doctor`: which MPI and launcher are in use, and whether runs work."""

import os
import platform
import shutil
import socket
import statistics
import sys
import time
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

import fedsim
from fedsim.core.launched import cores, launcher_rank, outer_launch, ranks_on_this_host
from fedsim.launch import advice, launcher
from fedsim.launch.events import Event, Listener
from fedsim.results import lock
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


def _trial(study: Study, workers: int) -> Study:
    """The quickstart's data and kind of run, and then long messages to and from every rank."""
    data = {"name": "logistic", "data": "breast_cancer", "standardize": True, "l2": 0.01}
    runs = [
        {"method": "diana", "uplink": "natural", "downlink": "natural", "workers": 8, "rounds": 20, "problem": data},
        {"method": "gd", "workers": workers, "rounds": 2, "step": 0.1, "problem": {"name": "l1_norm", "size": 70_000}},
    ]
    return replace(study, table={**study.table, "run": runs})


def _library_files() -> list[str]:
    import psutil

    loaded = [Path(part.path) for part in psutil.Process().memory_maps()] if sys.platform == "linux" else []
    return [str(path) for path in loaded if path.name.startswith(("libmpi.so", "libmpich.so", "libmpi_"))]


def try_ranks(session: "Session", request: Request, listener: Listener) -> None:
    """Rank 0's task."""
    from fedsim.core.kernel_cache import cache_folder
    from fedsim.runtime.mpi.transport import allows_threads, description, library
    from fedsim.study.execution import run_study

    slowest = max(
        statistics.median(_round_trip_seconds(session, rank) for _ in range(_ROUND_TRIPS)) for rank in session.ranks
    )
    hosts = sorted({socket.gethostname(), *session.elsewhere.values()})
    interface = advice.srun_interface(description())
    findings = {
        "MPI library": ", ".join([library(), *_library_files()]),
        "with srun": f"--mpi={interface}" if interface else "the site's default --mpi",
        "ranks": f"{session.transport.size} on {', '.join(hosts)}",
        "round trip": f"{slowest * 1e6:.0f} µs to the slowest rank",
        "kernel cache": str(cache_folder()),
    }
    if not allows_threads():
        findings["threads"] = "no MPI_THREAD_MULTIPLE, so frozen ranks go unnoticed. Use a build of MPI that has it"
    if Path(request.out, lock.LEASE).exists():
        findings["file locks"] = f"refused here, so after a crash a result folder may take {lock.LEASE_SECONDS:g} s"
    listener({"event": "findings", "findings": findings})
    run_study(session, replace(request, study=_trial(request.study, len(session.ranks))), listener)


def _shared_memory() -> str:
    free = shutil.disk_usage("/dev/shm").free
    finding = f"{free >> 20:,} MiB free"
    if free < ranks_on_this_host() * launcher.SHARED_BYTES_A_RANK:
        return f"{finding}. If MPICH crashes for lack of it, set MPIR_CVAR_CH4_NETMOD=ofi"
    return finding


def doctor(ranks: int | None) -> None:
    """Say what is in use, and try two short runs. Under a launcher, that is the launch that it tries."""

    def show(findings: dict[str, str]) -> None:
        for name, finding in findings.items():
            print(f"{name:14} {finding}")
        sys.stdout.flush()  # before anything can crash

    def listen(event: Event) -> None:
        if event["event"] == "findings":
            show(event["findings"])
        elif event["event"] == "ended":
            show({"trial run": f"{event['label']}, {event['status']} after {event['round']} rounds"})
        elif "text" in event:
            print(event["text"])

    joined, leads = outer_launch() is not None, launcher_rank() == 0
    if leads:
        show({"fedsim": fedsim.__version__, "Python": f"{platform.python_version()}, {sys.executable}"})
        show({"cores": str(cores())})
        if Path("/dev/shm").is_dir():
            show({"shared memory": _shared_memory()})
        show({"launcher": "the one that started this command" if joined else launcher.mpiexec()})
    here = Path.cwd()
    # On the file system where a run's results would go.
    with TemporaryDirectory(prefix=".fedsim-doctor-", dir=here if leads and os.access(here, os.W_OK) else None) as out:
        study = Study("doctor", str(here), {"deadline_seconds": _DEADLINE_SECONDS}, {})
        if submit(Request(study, out, task="doctor"), ranks if joined else ranks or 3, listen):
            print("The launch works.")
