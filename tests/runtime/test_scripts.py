"""launch/hosts on this machine alone. bench/hosts.py and bench/hosts_slurm.py, which need root, go further."""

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
