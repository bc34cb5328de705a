"""What a process can tell of the MPI launcher that started it, before it loads MPI or any library."""

import os
import signal
import sys
from types import TracebackType

_VARIABLES = {"PMI_SIZE": "PMI_RANK", "OMPI_COMM_WORLD_SIZE": "OMPI_COMM_WORLD_RANK"}


def launcher_size() -> int | None:
    """How many ranks the launcher that started this process says there are; None if none did."""
    given = next((os.environ[name] for name in _VARIABLES if name in os.environ), None)
    if given is not None:
        return int(given)
    # A step of one task is how Slurm gives a shell, from which fedsim starts its own ranks.
    tasks = int(os.environ.get("SLURM_STEP_NUM_TASKS", 1))
    return tasks if tasks > 1 else None


def launcher_rank() -> int:
    return next((int(os.environ[name]) for name in (*_VARIABLES.values(), "SLURM_PROCID") if name in os.environ), 0)


def ranks_on_this_host() -> int:
    return int(os.environ.get("MPI_LOCALNRANKS", os.environ.get("OMPI_COMM_WORLD_LOCAL_SIZE", 1)))


def end_the_job_on_uncaught_errors() -> None:
    """When a rank exits before it has joined, MPICH leaves the others waiting. It ends them if a signal killed it."""
    show = sys.excepthook

    def show_and_die(kind: type[BaseException], error: BaseException, trace: TracebackType | None) -> None:
        show(kind, error, trace)
        sys.stdout.flush()
        sys.stderr.flush()
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        signal.raise_signal(signal.SIGTERM)

    if (launcher_size() or 1) > 1:
        sys.excepthook = show_and_die
