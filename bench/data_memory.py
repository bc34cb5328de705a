"""Each process's peak memory in a run on a LIBSVM file, at 10 workers. The target for news20 is 1 GB a rank.

python -m bench.data_memory DATA [RANKS] [PROBLEM]     Linux only. By default 3 ranks and softmax.
"""

import contextlib
import re
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil
import tomli_w


def main(data, ranks="3", problem="softmax"):
    study = {"rounds": 5, "method": "diana", "uplink": "rand_k(ratio=0.01)"}
    study["problem"] = {
        "name": problem,
        "data": str(Path(data).absolute()) if Path(data).exists() else data,
        "l2": 0.01,
    }
    peaks = {}
    with TemporaryDirectory() as folder:
        Path(folder, "study.toml").write_text(tomli_w.dumps(study))
        job = subprocess.Popen([sys.executable, "-m", "fedsim", "run", "study.toml", "--ranks", ranks], cwd=folder)
        while job.poll() is None:
            # A process may end at any point. The kernel keeps the peak, so none is missed between two looks.
            with contextlib.suppress(psutil.Error, OSError, TypeError):
                for child in psutil.Process(job.pid).children(recursive=True):
                    status = Path(f"/proc/{child.pid}/status").read_text()
                    peaks[child.pid] = int(re.search(r"VmHWM:\s*(\d+)", status)[1]) * 1024
            time.sleep(0.1)
    print("peak MB of each process, in order of starting:", *(peak // 10**6 for _, peak in sorted(peaks.items())))
    return job.returncode


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
