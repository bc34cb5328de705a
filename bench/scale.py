"""Time a round and peak memory as workers, dimension, ranks and rounds grow, and one message over 1 GiB.

python -m bench.scale [workers] [dimension] [ranks] [rounds] [message]      All by default. It needs 12 GB of memory.
"""

import sys
import threading
from contextlib import suppress
from dataclasses import dataclass, field
from tempfile import TemporaryDirectory

import psutil

import fedsim
from bench.jobs import ROOT, require
from fedsim.study.files import read_study
from fedsim.study.request import Request
from fedsim.study.submit import submit

PROBLEM = f"{ROOT}/bench/scale_problem.py:Targets"


@dataclass
class Memory:
    """Samples of each rank's resident megabytes, taken once the rounds have begun."""

    samples: dict = field(default_factory=dict)
    begun: threading.Event = field(default_factory=threading.Event)
    ended: threading.Event = field(default_factory=threading.Event)

    def watch(self):
        self.begun.wait()
        family = psutil.Process().children(recursive=True)
        with suppress(psutil.NoSuchProcess):
            ranks = {int(rank): process for process in family if (rank := process.environ().get("PMI_RANK"))}
            while not self.ended.is_set():
                for rank, process in ranks.items():
                    self.samples.setdefault(rank, []).append(process.memory_info().rss / 1e6)
                self.ended.wait(0.05)

    def listen(self, event):
        if event["event"] == "progress":
            self.begun.set()
        elif event["event"] == "ended":
            self.ended.set()


def measure(workers, size, rounds, ranks, **run):
    run = run or {"method": "diana", "uplink": "rand_k(ratio=0.1)"}
    study = {"workers": workers, "rounds": rounds, "step": 0.01, "problem": {"name": PROBLEM, "size": size}}
    memory = Memory()
    threading.Thread(target=memory.watch, daemon=True).start()
    with TemporaryDirectory() as out:
        submit(Request(read_study(study | {"evaluate_every": max(1, rounds // 2)} | run), out), ranks, memory.listen)
        (result,) = fedsim.load(out).values()
        history = result.history
    server, hosts = max(memory.samples[0]), sum(max(memory.samples[rank]) for rank in range(1, ranks))
    # The last stretch, since the first rounds load the kernels.
    last = history.diff().iloc[-1]
    a_round, servers_part = (1e3 * last[column] / last["round"] for column in ("seconds", "server_seconds"))
    sizes = f"{workers:7,} {size:12,} {ranks:5} {rounds:10,}"
    print(f"{sizes} {a_round:11.3f} {servers_part:9.3f} {server:9.0f} {hosts:10.0f}", flush=True)
    return history, memory.samples


def workers():
    for count in (100, 1000, 10_000):
        measure(count, 300, 400_000 // count, 3)


def dimension():
    for size, rounds in ((10**5, 100), (10**6, 20), (10**7, 6)):
        measure(8, size, rounds, 3, method="safe_ef", uplink="top_k(ratio=0.01)", downlink="top_k(ratio=0.01)")


def ranks():
    for count in (9, 17, 33):
        measure(count - 1, 300, 600, count)


def rounds():
    _, samples = measure(4, 30, 1_000_000, 2, method="diana", uplink="rand_k(k=3)", evaluate_every=5000)
    for rank, taken in samples.items():
        early, late = taken[len(taken) // 10], taken[-len(taken) // 50]
        require(
            late - early < 2, f"rank {rank} holds {early:.1f} MB a tenth of the way in, and {late:.1f} MB at the end"
        )


def message():
    size = 2**27 + 1000
    history, _ = measure(1, size, 1, 2, method="gd", uplink="float64", downlink="float64")
    require(
        history["uplink_bytes"].iloc[-1] > 2**30, f"one message of {history['uplink_bytes'].iloc[-1]:,} B went each way"
    )
    first, last = history["objective"]
    require(abs(last / first - 0.99**2) < 1e-9, "the objective fell as one exact step of 0.01 makes it")


if __name__ == "__main__":
    print("workers    dimension ranks     rounds  ms a round server ms server MB workers MB")
    for part in (workers, dimension, ranks, rounds, message):
        if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
            part()
