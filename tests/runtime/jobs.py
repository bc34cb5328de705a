"""Real jobs to disturb, under either MPI library, launched by fedsim or from outside."""

import json
import os
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryFile

import psutil
import pytest

import fedsim
from fedsim.launch import launcher
from tests.support import ROOT, sparse_classes, write_study

PATIENCE = 120
LIBRARIES = ("mpich", "openmpi")

# DIANA, which misbehaves as the environment says. So the study is the same run whatever happens to it.
PLUGIN = """
import os, resource, sys, time
from dataclasses import dataclass
from fedsim.methods.base import Method

PAUSE, FAULT = float(os.environ.get("PAUSE", 0)), os.environ.get("FAULT")

@dataclass(frozen=True, kw_only=True)
class Moody(Method.find("diana")):
    def worker_round(self, s, local, server):
        if server.round == 5 and 3 in server.workers:
            if FAULT == "worker":
                raise ZeroDivisionError("the worker's own cause")
            if FAULT == "exit":
                sys.exit(0)
            if FAULT == "slow":
                busy_until = time.monotonic() + 3
                while time.monotonic() < busy_until:
                    pass
        super().worker_round(s, local, server)

    def server_round(self, s, workers):
        if FAULT == "server" and workers.round == 5:
            raise ZeroDivisionError("the server's own cause")
        if FAULT == "full" and workers.round == 2005:
            resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))
        time.sleep(PAUSE)
        super().server_round(s, workers)
"""


def make_study(folder, **settings):
    folder.mkdir(exist_ok=True)
    sparse_classes(folder / "rows")
    (folder / "moody.py").write_text(PLUGIN)
    study = {
        "workers": 4,
        "rounds": 2000,
        "evaluate_every": 7,
        "label": "run",
        "method": "moody.py:Moody",
        "uplink": "rand_k(k=2)",
        "step": 0.01,
        "problem": {"name": "logistic", "data": "rows", "l2": 0.01},
    }
    return write_study(folder / "study.toml", study | settings)


def python_with(library):
    python = Path(sys.executable) if library == "mpich" else ROOT / ".venv-openmpi/bin/python"
    if not python.exists():
        (pytest.fail if "CI" in os.environ else pytest.skip)("tests/install-openmpi has not been run")
    return python


def until(condition):
    give_up = time.monotonic() + PATIENCE
    while not (result := condition()):
        assert time.monotonic() < give_up, "it never happened"
        time.sleep(0.02)
    return result


def stored_round(out, label="run"):
    path = Path(out, "runs", label, "run.json")
    return json.loads(path.read_bytes())["last"]["round"] if path.exists() else -1


def essence(out):
    """All of a result folder that must not depend on how it came about."""
    return {
        label: (
            run.status,
            run.x.tobytes(),
            run.history.drop(columns="seconds").to_csv(),
            run.record["bytes_by_worker"],
            run.record["bytes_by_kind"],
        )
        for label, run in fedsim.load(out).items()
    }


def ledger(out):
    return json.loads(Path(out, "ledger.json").read_bytes())


def _alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


class Job:
    """A command in a process group of its own. Leaving the block ends what is left of it."""

    def __init__(self, line, cwd=None, **variables):
        self._output = TemporaryFile("w+")  # noqa: SIM115
        self.process = psutil.Popen(
            list(map(str, line)),
            cwd=cwd,
            env=launcher.environment() | {name: str(value) for name, value in variables.items()},
            stdin=subprocess.DEVNULL,
            stdout=self._output,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )
        self.family, self.ranks, self.shared_files = [], {}, set()

    def __enter__(self):
        return self

    def __exit__(self, *error):
        if self.process.poll() is None:
            self.family += self.process.children(recursive=True)
        for process in filter(_alive, [self.process, *self.family]):
            with suppress(psutil.NoSuchProcess):
                process.kill()
        self.process.wait()
        self._output.close()

    @property
    def output(self):
        self._output.seek(0)
        return self._output.read()

    def under_way(self, out, label="run"):
        """Wait until it has stored more rounds than there were, and find its ranks."""
        before = max(0, stored_round(out, label))
        until(lambda: stored_round(out, label) > before or self.process.poll() is not None)
        assert self.process.poll() is None, self.output
        self.family = self.process.children(recursive=True)
        for process in self.family:
            variables = process.environ()
            if rank := variables.get("PMI_RANK", variables.get("OMPI_COMM_WORLD_RANK")):
                self.ranks[int(rank)] = process
                self.shared_files |= {part.path for part in process.memory_maps() if part.path.startswith("/dev/shm/")}

    def end(self):
        """Its exit status, once it has left no process behind."""
        status = self.process.wait(PATIENCE)
        until(lambda: not any(map(_alive, self.family)))
        return status

    def litter(self):
        return [path for path in self.shared_files if Path(path).exists()]


def start(study, out, *flags, library="mpich", joined=False, ranks=3, **variables):
    python = python_with(library)
    line = [python, "-m", "fedsim", "run", study, "--out", out, *flags]
    return Job([python.with_name("mpiexec"), "-n", ranks, *line] if joined else [*line, "--ranks", ranks], **variables)


def start_slowly(study, out, *flags, **options):
    """A job that would take minutes, and saves often."""
    return start(study, out, "--set", "checkpoint_seconds=0.05", *flags, PAUSE=0.05, **options)


def finish(study, out, *flags, status=0, **options):
    """Run the command to its end, and return what it printed."""
    with start(study, out, *flags, **options) as job:
        assert job.end() == status, job.output
        return job.output
