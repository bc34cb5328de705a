"""The command's start-up, and a sweep of many small runs, on sparse data of w2a's size.

python -m bench.scale_runs [LIBSVM file]      Run it twice after an install: the first time includes compiling.
"""

import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from bench.jobs import COMMAND, write_study
from bench.rounds import like_w2a


def time_command(study, out):
    """Seconds until the first run has ended, and until the command has."""
    start, first = time.perf_counter(), None
    line = [*COMMAND, "run", study, "--out", out]
    with subprocess.Popen(line, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as job:
        for said in job.stderr:
            if first is None and "finished" in said:
                first = time.perf_counter() - start
    if job.returncode:
        sys.exit(f"the command failed: {said}")
    return first, time.perf_counter() - start


def show(what, seconds, target):
    print(f"{what:42} {seconds:6.2f} s, target {target} s: {'met' if seconds <= target else 'MISSED'}", flush=True)


def main():
    with TemporaryDirectory() as name:
        folder = Path(name)
        data = Path(sys.argv[1]).absolute() if sys.argv[1:] else like_w2a(folder / "rows")
        problem = {"name": "logistic", "data": str(data), "l2": 0.0064}
        study = {"workers": 10, "method": "diana", "uplink": "rand_k(k=30)", "problem": problem}
        first, _ = time_command(write_study(folder, study | {"rounds": 1}), folder / "one")
        show("start-up, to the end of the first round", first, 2.5)
        sweep = {"rounds": 500, "seed": list(range(50)), "step": [0.05, 0.1, 0.2, 0.4]}
        _, whole = time_command(write_study(folder, study | sweep), folder / "sweep")
        show("200 runs of 500 rounds, with the report", whole, 30)


if __name__ == "__main__":
    main()
