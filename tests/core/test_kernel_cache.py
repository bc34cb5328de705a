"""The cache of compiled kernels, from processes of their own."""

import os
import subprocess
import sys

import pytest

PROGRAM = """
import fcntl, os, sys
import numpy as np
from fedsim.core.jit import kernel

def refuse(*_):
    raise OSError(int(os.environ["REFUSAL"]), "no locks here")

if "REFUSAL" in os.environ:
    fcntl.flock = refuse

@kernel
def twice(x):
    return 2 * x

numbers = [3, 1.25][:: int(sys.argv[1])]
print(sorted(twice(number) for number in numbers), len(twice.stats.cache_misses))
"""


def start(folder, order=1, **variables):
    if not (folder / "program.py").exists():
        (folder / "program.py").write_text(PROGRAM)
    env = {**os.environ, "NUMBA_CACHE_DIR": str(folder / "cache"), **variables}
    line = [sys.executable, folder / "program.py", str(order)]
    return subprocess.Popen(line, env=env, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)


def said(process):
    return process.communicate(timeout=120)[0]


def test_a_damaged_or_outdated_kernel_is_compiled_again(tmp_path):
    together = [start(tmp_path, order) for order in (1, -1)]
    assert sum(int(said(process).removeprefix("[2.5, 6] ")) for process in together) == 2
    first, second = (path for path in (tmp_path / "cache/kernels").iterdir() if not path.suffix)
    first.write_bytes(first.read_bytes()[:100])
    second.write_bytes(second.read_bytes().replace(b"twice", b"twine"))
    assert said(start(tmp_path)) == "[2.5, 6] 2\n"
    assert said(start(tmp_path)) == "[2.5, 6] 0\n"
    (tmp_path / "program.py").write_text(PROGRAM.replace("2 * x", "4 * x"))
    assert said(start(tmp_path)) == "[5.0, 12] 2\n"


@pytest.mark.skipif(sys.platform != "linux", reason="the numbers are Linux's")
def test_a_cold_cache_fills_where_locks_are_refused(tmp_path):
    together = [start(tmp_path, 1, REFUSAL="524"), start(tmp_path, -1, REFUSAL="38")]
    assert all(said(process).startswith("[2.5, 6] ") for process in together)
    assert said(start(tmp_path, REFUSAL="524")) == "[2.5, 6] 0\n"


def test_a_cache_folder_that_cannot_be_made_costs_one_line(tmp_path):
    (tmp_path / "cache").write_text("a file")
    warning, result = said(start(tmp_path)).splitlines()
    assert "NUMBA_CACHE_DIR" in warning
    assert result == "[2.5, 6] 2"
