"""Seconds for `fedsim --help`, and for the quickstart with an empty kernel cache and then with a full one."""

import os
import subprocess
import time
from tempfile import TemporaryDirectory

from bench.jobs import COMMAND
from bench.scale_runs import show


def seconds(*arguments, **environment):
    start = time.perf_counter()
    subprocess.run([*COMMAND, *arguments], env=os.environ | environment, check=True, capture_output=True, timeout=300)
    return time.perf_counter() - start


def main():
    show("fedsim --help", min(seconds("--help") for _ in range(5)), 0.3)
    with TemporaryDirectory() as folder:
        first, warm = (seconds("run", "--out", f"{folder}/{out}", NUMBA_CACHE_DIR=folder) for out in ("first", "warm"))
    show("the quickstart, with its report", warm, 30)
    show("more on the first run, for compiling", first - warm, 30)


if __name__ == "__main__":
    main()
