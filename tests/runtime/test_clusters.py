"""Real jobs under what clusters are like. bench/hosts*.py, which need root, go further."""

import errno
import fcntl
import socket
import sys
from contextlib import ExitStack

import pytest

from fedsim.core.errors import InputError
from fedsim.results import lock
from tests.runtime.jobs import Job, essence, finish, ledger, python_with, start_slowly
from tests.support import ROOT, command

SPARING = {"PYTHONPATH": f"{ROOT / 'tests/runtime/sparing'}:{ROOT}"}
FEDSIM = [sys.executable, "-m", "fedsim"]
MPIEXEC = python_with("mpich").with_name("mpiexec")


def test_a_killed_run_resumes_without_flock_and_on_the_bare_standard(study, unbroken, tmp_path):
    with start_slowly(study, tmp_path, **SPARING, REFUSE_FLOCK=524, BARE_MPI=1) as job:
        job.under_way(tmp_path)
        assert (tmp_path / lock.LEASE).exists()
        job.ranks[0].kill()
        assert job.end() == 1
    finish(study, tmp_path, **SPARING, REFUSE_FLOCK=errno.ENOSYS, BARE_MPI=1)
    assert essence(tmp_path) == essence(unbroken)
    assert not list(tmp_path.glob(".fedsim-lock*"))


@pytest.mark.parametrize("refusal", [524, errno.ENOSYS, errno.ENOLCK])
def test_without_flock_a_folder_still_takes_one_launch_at_a_time(tmp_path, monkeypatch, refusal):
    def refuse(*arguments):
        raise OSError(refusal, "no locks here")

    monkeypatch.setattr(fcntl, "flock", refuse)
    monkeypatch.setattr(lock, "LEASE_SECONDS", 0.6)
    monkeypatch.setattr(lock, "_PATIENCE_SECONDS", 0.4)
    out = tmp_path / "results/study"
    with lock.holding(out):
        claim = (out / lock.LEASE).read_text()
        with pytest.raises(InputError, match="another launch"), ExitStack() as second:
            second.enter_context(lock.holding(out))
    assert not list(tmp_path.iterdir())

    # What a launch that died on another node leaves.
    assert socket.gethostname() in claim
    out.mkdir(parents=True)
    (out / lock.LEASE).write_text(claim.replace(socket.gethostname(), "elsewhere"))
    with lock.holding(out):
        assert "elsewhere" not in (out / lock.LEASE).read_text()


@pytest.mark.parametrize(
    ("library", "launcher"), [("mpich", ["mpiexec", "-pmi-port"]), ("openmpi", ["prterun", "--allow-run-as-root"])]
)
def test_a_launcher_that_gives_no_size_is_joined(study, unbroken, tmp_path, library, launcher):
    python = python_with(library)
    prefix = [python.with_name(launcher[0]), *launcher[1:], "-n", 4]
    with Job([*prefix, python, "-m", "fedsim", "run", study, "--out", tmp_path]) as job:
        assert job.end() == 0, job.output
    assert ledger(tmp_path)["ranks"] == 4
    assert essence(tmp_path) == essence(unbroken)


def test_an_interactive_shell_starts_its_own_ranks(study, tmp_path):
    slurm = {"SLURM_JOBID": 7, "SLURM_STEP_NUM_TASKS": 8, "SLURM_PROCID": 0, "SLURM_PTY_PORT": 40405}
    finish(study, tmp_path, "--set", "rounds=3", **slurm, PMI_RANK=0, PMI_SIZE=8, PMI_FD=99)
    assert ledger(tmp_path)["ranks"] == 3


def test_ranks_are_not_given_twice(study, tmp_path):
    with Job([MPIEXEC, "-pmi-port", "-n", 2, *FEDSIM, "run", study, "--out", tmp_path / "out", "--ranks", 3]) as job:
        assert job.end() == 2
        assert job.output.count("started 2 ranks, so leave out --ranks 3") == 1


def test_the_doctor_fails_where_a_run_would(tmp_path):
    (tmp_path / "sklearn.py").write_text("raise ImportError('a broken scikit-learn')")
    with Job([*FEDSIM, "doctor"], cwd=tmp_path, PYTHONPATH=f"{tmp_path}:{ROOT}") as job:
        assert job.end() != 0
        assert "The launch works" not in job.output
        assert "resumes" not in job.output
    assert not list(tmp_path.glob(".fedsim*"))


def test_the_doctor_says_how_to_bring_an_mpi(tmp_path):
    result = command("doctor", cwd=tmp_path, env={"MPI4PY_LIBMPI": str(tmp_path / "libmpi.so")})
    assert result.returncode == 2
    (message,) = result.stderr.splitlines()
    assert "cannot load MPI library" in message
    assert "module load" in message


def test_windows_is_sent_to_wsl():
    program = "import sys; from fedsim.cli import main; sys.platform = 'win32'; main()"
    with Job([sys.executable, "-c", program, "doctor"]) as job:
        assert job.end() == 2
        assert "WSL" in job.output
