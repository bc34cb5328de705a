"""Which launch a process joins, and what it advises. bench/hosts*.py try the same on the real launchers."""

import os
import pty
import subprocess
import sys

import pytest

from fedsim.core.launched import outer_launch
from fedsim.launch import advice, launcher

BATCH = {"SLURM_JOBID": 7, "SLURM_NTASKS": 8, "SLURM_PROCID": 0}
STEP = BATCH | {"SLURM_STEP_NUM_TASKS": 8}
SHELL = STEP | {"SLURM_PTY_PORT": 40405}
HYDRA = {"MPI_LOCALRANKID": 1, "PMI_RANK": 1, "PMI_SIZE": 3}
PMI_PORT = {"MPI_LOCALRANKID": 1, "PMI_ID": 1, "PMI_PORT": "node:38587"}
PRTERUN = {"PRTE_LAUNCHED": 1, "PMIX_RANK": 2}
OPEN_MPI = PRTERUN | {"OMPI_COMM_WORLD_RANK": 2, "OMPI_COMM_WORLD_SIZE": 3}


@pytest.fixture
def given(monkeypatch):
    return lambda variables: monkeypatch.setattr(os, "environ", {name: str(value) for name, value in variables.items()})


@pytest.mark.parametrize(
    ("variables", "launch"),
    [
        ({}, None),
        (HYDRA, (1, 3)),
        (PMI_PORT, (1, None)),
        (PRTERUN, (2, None)),
        (OPEN_MPI, (2, 3)),
        ({"PALS_RANKID": 5}, (5, None)),
        ({"PMI_SIZE": 1}, None),
        (BATCH, None),
        (STEP, (0, 8)),
        (STEP | {"SLURM_STEP_NUM_TASKS": 1, "PMIX_RANK": 0}, None),
        (STEP | {"SLURM_STEP_NUM_TASKS": 1} | PRTERUN, (2, None)),
        (SHELL, None),
        (SHELL | {"PMI_RANK": 0, "PMI_SIZE": 8}, None),
        (SHELL | {"PMIX_RANK": 0}, None),
        (SHELL | HYDRA, (1, 3)),
        (SHELL | {"PMI_RANK": 0, "PMI_SIZE": 8} | PMI_PORT, (1, None)),
        (SHELL | OPEN_MPI, (2, 3)),
        (SHELL | {"SLURM_PROCID": 3}, (3, 8)),
        (SHELL | {"PMI_RANK": 0, "PMI_SIZE": 1, "SLURM_TASK_PID": os.getpid()}, (0, 8)),
    ],
)
def test_the_launch_that_is_joined(given, variables, launch):
    given(variables)
    assert outer_launch() == launch
    given(launcher.environment())
    assert outer_launch() is None


@pytest.mark.skipif(sys.platform != "linux", reason="Slurm runs on Linux")
def test_a_script_under_an_srun_typed_in_a_shell_joins(given):
    terminal = pty.openpty()
    for stdin, launch in ((terminal[1], None), (subprocess.PIPE, (0, 8))):
        with subprocess.Popen(["/bin/sleep", "60"], stdin=stdin) as task:
            given(SHELL | {"SLURM_TASK_PID": task.pid})
            found = outer_launch()
            task.kill()
        assert found == launch
    for end in terminal:
        os.close(end)


@pytest.mark.parametrize(
    ("description", "client", "interface"),
    [
        ("MPICH Version: 5.0.2", None, "pmi2"),
        ("MPICH Version: 4.2\nMPICH configure: --with-pmix=/usr CC=/opt/intel/icx", None, "pmix"),
        ("Open MPI v5.0.11, package: Open MPI", None, "pmix"),
        ("MPI VERSION    : CRAY MPICH version 8.1.28.29 (ANL base 3.4a2)", None, ""),
        ("Intel(R) MPI Library 2021.11 for Linux* OS", None, "pmi2"),
        ("Intel(R) MPI Library 2021.11 for Linux* OS", "/usr/lib/libpmi.so", ""),
        ("Intel(R) MPI Library 2021.11 for Linux* OS", "/usr/lib/libpmi2.so", "pmi2"),
        ("Intel(R) MPI Library 2021.11 for Linux* OS", "/usr/lib/libpmix.so", "pmix"),
    ],
)
def test_sruns_flag_suits_the_library(given, description, client, interface):
    given({"I_MPI_PMI_LIBRARY": client} if client else {})
    assert advice.srun_interface(description) == interface
