"""Signals, kills, exceptions and frozen ranks, on real processes."""

import os
import signal
import time

import pytest

import fedsim
from fedsim.core.errors import LaunchError
from tests.runtime.jobs import essence, finish, ledger, make_study, start, start_slowly, stored_round, until
from tests.support import run

RESUMES = "same command"


@pytest.fixture(scope="module")
def battered(tmp_path_factory):
    """One result folder, which each test here takes a little further."""
    return tmp_path_factory.mktemp("battered")


@pytest.mark.parametrize(
    ("library", "joined", "target", "number"),
    [
        ("mpich", False, "group", signal.SIGINT),
        ("openmpi", False, "group", signal.SIGINT),
        ("openmpi", False, "command", signal.SIGTERM),
        ("mpich", False, "command", signal.SIGHUP),
        ("mpich", False, "worker", signal.SIGUSR1),
        ("mpich", True, "command", signal.SIGTERM),
        ("openmpi", True, "command", signal.SIGUSR1),
    ],
)
def test_a_stop_signal_loses_no_round(study, battered, library, joined, target, number):
    before = fedsim.load(battered).summary["uplink_bytes"].sum() if stored_round(battered) > 0 else 0
    with start_slowly(study, battered, library=library, joined=joined) as job:
        job.under_way(battered)
        if target == "group":
            os.killpg(job.process.pid, number)
        else:
            (job.ranks[2] if target == "worker" else job.process).send_signal(number)
        assert job.end() == 128 + number, job.output
        assert RESUMES in job.output
        assert "Traceback" not in job.output
        assert job.litter() == []
    summary = fedsim.load(battered).summary
    assert list(summary["status"]) == ["interrupted"]
    assert ledger(battered)["by_purpose"]["uplink"] == summary["uplink_bytes"].sum() - before
    assert ledger(battered)["by_purpose"]["discarded"] == 0


@pytest.mark.parametrize(("library", "rank"), [("mpich", 0), ("mpich", 2), ("openmpi", 1)])
def test_a_killed_rank_ends_the_job(study, battered, library, rank):
    with start_slowly(study, battered, library=library) as job:
        job.under_way(battered)
        job.ranks[rank].kill()
        assert job.end() == 1
        assert "was killed" in job.output
        assert RESUMES in job.output
        assert job.shared_files
        assert job.litter() == []


@pytest.mark.parametrize(
    ("library", "joined"), [("mpich", False), ("openmpi", False), ("mpich", True), ("openmpi", True)]
)
def test_a_killed_launcher_leaves_no_ranks(study, battered, library, joined):
    with start_slowly(study, battered, library=library, joined=joined) as job:
        job.under_way(battered)
        job.process.kill()
        job.end()
        assert job.litter() == []
    assert stored_round(battered) < 1000


@pytest.mark.parametrize(("library", "joined", "rank"), [("mpich", False, 2), ("openmpi", True, 0)])
def test_a_frozen_rank_is_named(study, battered, library, joined, rank):
    with start_slowly(study, battered, "--set", "deadline_seconds=2", library=library, joined=joined) as job:
        job.under_way(battered)
        job.ranks[rank].suspend()
        assert job.end() == 1
        assert f"rank {rank} " in job.output.partition("is frozen")[0].splitlines()[-1]
        assert RESUMES in job.output


def test_after_all_that_the_result_is_the_unbroken_one(study, battered, unbroken):
    finish(study, battered, ranks=5)
    assert essence(battered) == essence(unbroken)


def test_neither_a_slow_round_nor_a_suspended_job_is_frozen(study, tmp_path):
    with start_slowly(study, tmp_path, "--set", "deadline_seconds=2", "--set", "rounds=10", FAULT="slow") as job:
        job.under_way(tmp_path)
        job.process.send_signal(signal.SIGTSTP)
        time.sleep(3)
        assert {rank.status() for rank in job.ranks.values()} == {"stopped"}
        job.process.resume()
        assert job.end() == 0, job.output


@pytest.mark.parametrize(
    ("fault", "library", "joined", "saved", "cause"),
    [
        ("worker", "mpich", True, False, "ZeroDivisionError: the worker's own cause"),
        ("server", "openmpi", False, False, "ZeroDivisionError: the server's own cause"),
        ("exit", "mpich", False, True, "SystemExit"),
    ],
)
def test_an_exception_ends_the_job_with_its_cause(study, tmp_path, fault, library, joined, saved, cause):
    flags = ("--set", "checkpoint_seconds=0") if saved else ()
    with start(study, tmp_path, *flags, library=library, joined=joined, FAULT=fault) as job:
        assert job.end() != 0
        assert job.output.count(" failed:") == 1
        assert cause in job.output
        assert "run 'run', round 5" in job.output
        assert (RESUMES in job.output) == saved


def test_python_gets_the_cause_too(study, tmp_path, monkeypatch):
    monkeypatch.setenv("FAULT", "worker")
    with pytest.raises(LaunchError, match=r"(?s)rank 1 failed.*the worker's own cause"):
        run(study, tmp_path)


def test_a_second_ctrl_c_stops_at_once(study, tmp_path):
    with start(study, tmp_path, "--set", "checkpoint_seconds=0", PAUSE=1000) as job:
        until(lambda: (tmp_path / "runs/run/checkpoint.msgpack").exists())
        os.killpg(job.process.pid, signal.SIGINT)
        until(lambda: "Ctrl-C again" in job.output)
        os.killpg(job.process.pid, signal.SIGINT)
        assert job.end() == 128 + signal.SIGINT
        assert "stopped at once" in job.output


SLOW_TO_PREPARE = """
import pathlib, time
from dataclasses import dataclass
from fedsim.problems.base import Problem

@dataclass(frozen=True, kw_only=True)
class Slow(Problem.find("logistic")):
    def prepare(self, workers):
        pathlib.Path("preparing").touch()
        time.sleep(1000)
"""


def test_a_stop_signal_cuts_preparation_short(tmp_path):
    (tmp_path / "slow.py").write_text(SLOW_TO_PREPARE)
    with start(make_study(tmp_path, problem={"name": "slow.py:Slow", "data": "rows"}), tmp_path / "out") as job:
        until((tmp_path / "preparing").exists)
        os.killpg(job.process.pid, signal.SIGINT)
        assert job.end() == 128 + signal.SIGINT
        assert RESUMES not in job.output
