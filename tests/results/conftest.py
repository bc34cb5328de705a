import itertools
import json
import subprocess
import sys
from pathlib import Path

import pytest

import fedsim
from tests.runtime.jobs import until
from tests.support import sparse_classes


@pytest.fixture(scope="package")
def launch(tmp_path_factory):
    """`fedsim run`, or with options `fedsim tune`, on two real ranks. It returns what the terminal was told."""
    mailbox, numbers = tmp_path_factory.mktemp("mailbox"), itertools.count()
    script, mpiexec = Path(__file__).with_name("standing_job.py"), Path(sys.executable).with_name("mpiexec")
    job = subprocess.Popen([mpiexec, "-n", "2", sys.executable, "-P", script, mailbox])

    def send(order):
        (mailbox / "next").write_text(json.dumps(order, default=str))
        return (mailbox / "next").rename(mailbox / f"{next(numbers)}.order").with_suffix(".reply")

    def launch(study, out="out", *flags, overwrite=False, tuning=None):
        call = {"source": study, "out": out, "flags": flags, "overwrite": overwrite, "tuning": tuning}
        reply = send({**call, "cwd": Path.cwd()})
        until(lambda: reply.exists() or job.poll() is not None)
        refusal, said = json.loads(reply.read_bytes())
        if refusal:
            raise fedsim.InputError(refusal)
        return said

    yield launch
    send(None)
    try:
        job.wait(20)
    finally:
        job.kill()


@pytest.fixture
def study(tmp_path, monkeypatch):
    """A small study, with its data in the working folder."""
    monkeypatch.chdir(tmp_path)
    sparse_classes(tmp_path / "rows")
    runs = [{"method": "gd"}, {"method": "diana", "uplink": "rand_k(k=3)"}]
    return {"workers": 4, "rounds": 40, "problem": {"name": "logistic", "data": "rows", "l2": 0.1}, "run": runs}
