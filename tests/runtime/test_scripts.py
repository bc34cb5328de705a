"""The scripts in launch/ on this machine alone. bench/hosts*.py, which need root, go further."""

import os
import signal
import sys

import pytest

from tests.runtime.jobs import Job, essence, ledger
from tests.support import ROOT


def on_hosts(folder, text, *arguments):
    (folder / "hosts").write_text(text)
    with Job([ROOT / "launch/hosts", folder / "hosts", *arguments], PYTHON=sys.executable) as job:
        return job.end(), job.output


def test_a_host_file_in_any_spelling(study, unbroken, tmp_path):
    text = "\ufeff# the server\r\nlocalhost\r\n\r\n localhost:1 # a worker\r\nlocalhost slots=2"
    status, output = on_hosts(tmp_path, text, study, "--out", tmp_path / "my results")
    assert status == 0, output
    assert ledger(tmp_path / "my results")["ranks"] == 4
    assert essence(tmp_path / "my results") == essence(unbroken)


@pytest.mark.parametrize(("text", "message"), [("localhost four", "Write NAME"), ("localhost", "needs 2")])
def test_a_bad_host_file_is_refused(tmp_path, text, message):
    status, output = on_hosts(tmp_path, text, "quickstart")
    assert status == 2
    assert message in output


@pytest.mark.parametrize(("status", "requeued"), [(128 + signal.SIGUSR1, True), (1, False), (0, False)])
def test_rank_0_decides_on_a_requeue_whichever_task_ends_last(tmp_path, status, requeued):
    stand_ins = {
        "srun": 'echo "$1 $2"; shift 2; SLURM_PROCID=1 "$@"; SLURM_PROCID=0 "$@"; exit 143',
        "scontrol": 'echo "$@"',
        "python": f'[ "$2" = -c ] && exec {sys.executable} "$@"; exit {status}',
    }
    for name, script in stand_ins.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / name).chmod(0o755)
    variables = {"PATH": f"{tmp_path}:{os.environ['PATH']}", "PYTHON": "python", "SLURM_JOB_ID": 7}
    with Job([ROOT / "launch/slurm", "quickstart"], **variables) as job:
        job.end()
        assert job.output.splitlines() == ["--kill-on-bad-exit --mpi=pmi2"] + ["requeue 7"] * requeued
