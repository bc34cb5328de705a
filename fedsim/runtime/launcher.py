"""Starting an MPI job. The process that does so must not load MPI itself."""

import os
import signal
import subprocess
import sys
from pathlib import Path
from shutil import which
from sysconfig import get_path

from fedsim.core.errors import LaunchError
from fedsim.runtime.events import Listener, events_in

ONE_THREAD = dict.fromkeys(
    ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"), "1"
)
_SIZE_VARIABLES = ("PMI_SIZE", "OMPI_COMM_WORLD_SIZE", "SLURM_STEP_NUM_TASKS")
# Open MPI's switches for root and for more ranks than cores. As variables, they do no harm to MPICH.
_OPEN_MPI = {
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "PRTE_MCA_rmaps_default_mapping_policy": ":oversubscribe",
    "OMPI_MCA_rmaps_base_oversubscribe": "1",
    "PRTE_MCA_hwloc_default_binding_policy": "none",
}


def launcher_size() -> int | None:
    """How many ranks the launcher that started this process says there are; None if none did."""
    return next((int(os.environ[name]) for name in _SIZE_VARIABLES if name in os.environ), None)


def cores() -> int:
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


def default_ranks(workers: int) -> int:
    """A cohort a core, and the server, which works while they wait."""
    return min(workers, cores()) + 1


def mpiexec() -> str:
    """The one that the MPI wheel put beside this Python or, without a wheel, the site's."""
    folders = [str(Path(sys.executable).parent), get_path("scripts"), os.environ.get("PATH", "")]
    if found := which("mpiexec", path=os.pathsep.join(folders)):
        return found
    raise LaunchError(f"there is no mpiexec. Install one with: {sys.executable} -m pip install 'mpich>=5'")


def environment() -> dict[str, str]:
    return {**_OPEN_MPI, **os.environ, **ONE_THREAD}


def launch(arguments: list[str], ranks: int, listener: Listener) -> int:
    """Run Python with `arguments` on `ranks` ranks, and return the job's exit status."""
    command = [mpiexec(), "-n", str(ranks), sys.executable, *arguments]
    with subprocess.Popen(
        command, env=environment(), stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, text=True, errors="replace"
    ) as job:
        assert job.stdout is not None
        while True:
            try:
                for line in job.stdout:
                    for event in events_in(line):
                        listener(event)
                return job.wait()
            except KeyboardInterrupt:
                job.send_signal(signal.SIGUSR1)
