"""What to tell users whose MPI library or launcher is missing, or who have paired the wrong two."""

import os
import sys
from pathlib import Path

BRING_AN_MPI = (
    "On a cluster, load the site's MPI, as in `module load openmpi`. Elsewhere install one, as in "
    f"`{sys.executable} -m pip install 'mpich>=5'` or, where that has no wheel, the system's package mpich or openmpi. "
    "MPI4PY_LIBMPI names a library in an unusual place."
)


def srun_interface(description: str) -> str:
    """The value of `srun --mpi` for a library that describes itself so. Empty where the site's default is right."""
    text = description.lower()
    if text.startswith("open mpi"):
        return "pmix"
    if "cray mpich" in text:
        return ""
    if text.startswith("intel"):
        # It speaks through the library that this variable names. Slurm's first one, libpmi, needs no plug-in.
        client = Path(os.environ.get("I_MPI_PMI_LIBRARY", "libpmi2")).name
        return next((name for name in ("pmi2", "pmix") if name in client), "")
    return "pmix" if "pmix" in text else "pmi2"


def lacks_pmix(description: str) -> bool:
    """Whether this is an MPICH that Open MPI's launcher, or `srun --mpi=pmix`, cannot start."""
    return description.startswith("MPICH") and srun_interface(description) == "pmi2"


def wrong_launcher(library: str, description: str, by_fedsim: bool) -> str:
    if by_fedsim:
        return (
            f"the mpiexec that fedsim found cannot start {library}, which mpi4py loads. Put that library's own mpiexec "
            "in front of the command, or keep only one MPI in this environment."
        )
    interface = srun_interface(description)
    flag = f"give --mpi={interface}" if interface else "see `srun --mpi=list` and the site's guide"
    return (
        f"this launcher cannot start {library}, which fedsim uses. Use the mpiexec in {Path(sys.executable).parent} "
        f"or the library's own, or none. With srun, {flag}."
    )
