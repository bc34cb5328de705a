"""Launches from outside that cannot work are refused at the start, with one message, and hang no rank."""

import shutil
import sys

import pytest

from tests.runtime.jobs import LIBRARIES, Job, essence, finish, ledger, make_study, python_with
from tests.support import ROOT

MPIEXEC = python_with("mpich").with_name("mpiexec")


def refusal(job):
    with job:
        assert job.end() == 2, job.output
        (message,) = (line for line in job.output.splitlines() if line.startswith("error: "))
        assert "Traceback" not in job.output
        return message


@pytest.fixture
def hosts(tmp_path):
    """Rank 0 works in one folder, and rank 1 in a copy of it."""
    make_study(tmp_path / "first")
    shutil.copytree(tmp_path / "first", tmp_path / "second")
    return tmp_path


def apart(hosts, second_path=ROOT):
    line = [sys.executable, "-P", "-m", "fedsim", "run", "study.toml", "--out", "out"]
    second = ["-wdir", hosts / "second", "-env", "PYTHONPATH", second_path]
    return Job([MPIEXEC, "-n", 1, "-wdir", hosts / "first", *line, ":", "-n", 1, *second, *line])


def test_workers_need_no_data_and_write_nothing(hosts, unbroken):
    (hosts / "second/rows").unlink()
    with apart(hosts) as job:
        assert job.end() == 0, job.output
    assert essence(hosts / "first/out") == essence(unbroken)
    assert not (hosts / "second/out").exists()


@pytest.mark.parametrize(
    ("file", "addition", "message"),
    [
        ("study.toml", "seed = 1", "the study differs"),
        ("rows", "1 1:1", "a different rows"),
        ("moody.py", "PAUSE = 0", "a different moody.py"),
        ("study.toml", None, "no study file"),
    ],
)
def test_a_rank_with_other_files_is_refused(hosts, file, addition, message):
    path = hosts / "second" / file
    if addition:
        path.write_text(f"{path.read_text()}\n{addition}\n")
    else:
        path.unlink()
    said = refusal(apart(hosts))
    assert message in said
    assert "rank 1" in said
    assert not (hosts / "first/out").exists()


def test_a_rank_with_another_version_is_refused(hosts):
    shutil.copytree(ROOT / "fedsim", hosts / "other/fedsim")
    with (hosts / "other/fedsim/__init__.py").open("a") as file:
        file.write('__version__ = "0.0.1"\n')
    assert "0.0.1" in refusal(apart(hosts, hosts / "other"))


def test_a_rank_that_cannot_import_a_library_ends_the_job(hosts):
    (hosts / "second/numpy.py").write_text("raise ImportError('a broken NumPy')")
    with apart(hosts, f"{hosts / 'second'}:{ROOT}") as job:
        assert job.end() != 0
        assert "a broken NumPy" in job.output


@pytest.mark.parametrize("library", LIBRARIES)
def test_a_launch_of_one_rank_starts_more(study, tmp_path, library):
    finish(study, tmp_path, "--set", "rounds=3", library=library, joined=True, ranks=1)
    assert ledger(tmp_path)["ranks"] > 1


@pytest.mark.parametrize(("launcher", "library"), [LIBRARIES, LIBRARIES[::-1]])
def test_another_librarys_launcher_is_refused(study, tmp_path, launcher, library):
    line = [python_with(library), "-m", "fedsim", "run", study, "--out", tmp_path / "out"]
    assert "Use the mpiexec in" in refusal(Job([python_with(launcher).with_name("mpiexec"), "-n", 2, *line]))


@pytest.mark.parametrize(("library", "name", "joined"), [("mpich", "MPICH", True), ("openmpi", "Open MPI", False)])
def test_the_doctor_names_the_library_and_tries_a_launch(library, name, joined):
    python = python_with(library)
    prefix = [python.with_name("mpiexec"), "-n", 3] if joined else []
    with Job([*prefix, python, "-m", "fedsim", "doctor"]) as job:
        assert job.end() == 0, job.output
        for finding in (f" {name} ", " 3 on ", "launcher ", "The launch works."):
            assert job.output.count(finding) == 1
