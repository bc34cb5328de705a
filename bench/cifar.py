"""Rounds a second on pfl-research's CIFAR-10 job, beside pfl itself. Each figure is a median over rounds.

python -m bench.cifar [large] [small]      Both by default. pfl must be importable:

pip install --no-deps --target DIR pfl==0.6.0 multiprocess dill dp-accounting prv-accountant absl-py attrs dm-tree wrapt
"""

import json
import os
import socket
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from bench.cifar_job import ACTIVE, BATCH, CLIENTS, STEP
from bench.jobs import ROOT
from fedsim.study.files import read_study
from fedsim.study.request import Request
from fedsim.study.submit import submit

JOB = ROOT / "bench" / "cifar_job.py"
ROUNDS = {"large": 3, "small": 25}
"""pfl's. fedsim takes twice as many. The first of each only warms up."""


def fedsim_seconds(network, ranks=None):
    problem = {"name": "torch", "module": f"{JOB}:{network}", "data": f"{JOB}:images", "evaluate_rows": 1}
    with TemporaryDirectory() as folder:
        log = Path(folder, "log")
        run = {
            "method": f"{ROOT}/bench/clocked.py:FedAvg",
            "log": str(log),
            "local_epochs": 1,
            "batch": BATCH,
            "step": STEP,
        }
        run |= {"workers": CLIENTS, "workers_per_round": ACTIVE, "rounds": 2 * ROUNDS[network], "evaluate_every": 10**6}
        submit(Request(read_study({"problem": problem, **run}), f"{folder}/out"), ranks, lambda event: None)
        return float(np.median(np.diff(np.loadtxt(log))))


def start_pfl(network, threads, **variables):
    command = [sys.executable, "-m", "bench.cifar_pfl", network, str(ROUNDS[network]), *map(str, threads)]
    return subprocess.Popen(command, cwd=ROOT, env=os.environ | variables, stdout=subprocess.PIPE, text=True)


def pfl_seconds(process):
    return json.loads(process.communicate(timeout=600)[0].splitlines()[-1])


def pfl_on_two_processes(network):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = str(free.getsockname()[1])
    group = {"TORCHELASTIC_RUN_ID": "bench", "WORLD_SIZE": "2", "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": port}
    processes = [start_pfl(network, [1], RANK=rank, GLOO_SOCKET_IFNAME="lo", **group) for rank in "01"]
    return max(pfl_seconds(process)[0] for process in processes)


def compare(network):
    own = fedsim_seconds(network)
    print(f"{network} network, seconds a round: fedsim {own:.3f}", flush=True)
    one, two = pfl_seconds(start_pfl(network, [1, 2]))
    ratio = min(one, two) / own
    verdict = "met" if ratio >= 2 else "MISSED"
    print(
        f"  pfl with 1 thread {one:.3f}, with 2 {two:.3f}: fedsim is {ratio:.2f}× the better (2×: {verdict})",
        flush=True,
    )
    both = pfl_on_two_processes(network)
    print(f"  pfl on 2 processes {both:.3f}: {both / own:.2f}×")


if __name__ == "__main__":
    for name in sys.argv[1:] or ROUNDS:
        compare(name)
