import itertools
import json
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

import fedsim
from tests.runtime.jobs import until
from tests.support import sparse_classes


class StandingJob:
    def __init__(self, folders):
        self.folders, self.process = folders, None

    def _send(self, order):
        (self.mailbox / "next").write_text(json.dumps(order, default=str))
        return (self.mailbox / "next").rename(self.mailbox / f"{next(self.numbers)}.order").with_suffix(".reply")

    def launch(self, study, out="out", *flags, overwrite=False, tuning=None):
        if self.process is None or self.process.poll() is not None:
            self.mailbox, self.numbers = self.folders.mktemp("mailbox"), itertools.count()
            script, mpiexec = Path(__file__).with_name("standing_job.py"), Path(sys.executable).with_name("mpiexec")
            self.process = subprocess.Popen([mpiexec, "-n", "2", sys.executable, "-P", script, self.mailbox])
        call = {"source": study, "out": out, "flags": flags, "overwrite": overwrite, "tuning": tuning}
        reply = self._send({**call, "cwd": Path.cwd()})
        until(lambda: reply.exists() or self.process.poll() is not None)
        assert reply.exists(), "the job failed"
        refusal, said = json.loads(reply.read_bytes())
        if refusal:
            raise fedsim.InputError(refusal)
        return said

    def close(self):
        if self.process:
            self._send(None)
            try:
                self.process.wait(20)
            finally:
                self.process.terminate()


@pytest.fixture(scope="module")
def launch(tmp_path_factory):
    """`fedsim run`, or with `tuning` options `fedsim tune`, on two real ranks. It returns what the terminal showed."""
    with closing(StandingJob(tmp_path_factory)) as job:
        yield job.launch


@pytest.fixture
def study(tmp_path, monkeypatch):
    """A small study, with its data in the working folder."""
    monkeypatch.chdir(tmp_path)
    sparse_classes(tmp_path / "rows")
    runs = [{"method": "gd"}, {"method": "diana", "uplink": "rand_k(k=3)"}]
    return {"workers": 4, "rounds": 40, "problem": {"name": "logistic", "data": "rows", "l2": 0.1}, "run": runs}
