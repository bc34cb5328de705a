"""Many clients of whom few take part: rounds a second beside a NumPy loop, their growth with n, and memory.

python -m bench.clients [loop] [growth] [memory]      All by default.
"""

import statistics
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import psutil
from scipy.special import expit

import fedsim
from bench.jobs import COMMAND, write_study
from bench.rounds import summary

ACTIVE, ROWS, STEP, REPEATS = 20, 5, 0.1, 3


def study(clients, features, rows, rounds, **options):
    data = f"gaussian(rows={clients * rows}, features={features})"
    problem = {"name": "logistic", "data": data, "reference": False}
    run = {"method": "fedavg", "step": STEP, "workers_per_round": ACTIVE, **options}
    return {"problem": problem, "workers": clients, "rounds": rounds, "seed": list(range(REPEATS)), **run}


def seconds_a_round(study):
    runs = summary(study)
    return float((runs["seconds"] / runs["round"]).median())


def loop_seconds(clients, features, local_steps, rounds):
    """FedAvg that visits only the drawn clients. It sends and evaluates nothing."""
    rng = np.random.default_rng(0)
    rows, labels = rng.normal(size=(clients, ROWS, features)), rng.choice([-1.0, 1.0], (clients, ROWS))
    x, times = np.zeros(features), []
    for _ in range(REPEATS):
        start = time.perf_counter()
        for _ in range(rounds):
            total = np.zeros(features)
            for client in rng.choice(clients, ACTIVE, replace=False):
                a, b, y = rows[client], labels[client], x.copy()
                for _ in range(local_steps):
                    y += (STEP / ROWS * b * expit(-b * (a @ y))) @ a
                total += y
            x = total / ACTIVE
        times.append((time.perf_counter() - start) / rounds)
    return statistics.median(times)


def verdict(met):
    return "met" if met else "MISSED"


def loop():
    """One evaluation of all 100,000 clients is in fedsim's time."""
    for local_steps in (10, 5, 1):
        theirs = loop_seconds(100_000, 100, local_steps, 300)
        ours = seconds_a_round(study(100_000, 100, ROWS, 6000, local_steps=local_steps, evaluate_every=6000))
        times = f"{ours * 1e6:.0f} µs a round, the loop {theirs * 1e6:.0f}"
        print(f"{local_steps:2} local steps: {times}: {theirs / ours:.1f}×, target 2× {verdict(theirs / ours >= 2)}")


def growth():
    few, many = (seconds_a_round(study(n, 20, 2, 10_000, evaluate_every=10_000)) for n in (10**3, 10**6))
    times = f"{few * 1e6:.0f} µs a round at 10³ clients, {many * 1e6:.0f} at 10⁶"
    print(f"{times}: {many / few:.2f}×, target 1.5× {verdict(many / few <= 1.5)}")


def peak_bytes(study, folder):
    """The most that all of the command's processes held at once, and its results."""
    line = [*COMMAND, "run", write_study(folder, study), "--out", Path(folder, "out"), "--ranks", "3"]
    job, peak = psutil.Popen(line, stdout=subprocess.DEVNULL), 0
    while job.poll() is None:
        try:
            peak = max(peak, sum(process.memory_info().rss for process in (job, *job.children(recursive=True))))
        except psutil.NoSuchProcess:
            continue
        time.sleep(0.02)
    return peak, fedsim.load(Path(folder, "out"))


def memory():
    problem = {"name": "mlp", "data": "gaussian(rows=30000, features=784, classes=10)", "width": 1270, "depth": 1}
    run = {"method": "fedavg", "workers_per_round": ACTIVE, "local_steps": 2, "rounds": 10, "evaluate_every": 10}
    with TemporaryDirectory() as folder:
        peak, results = peak_bytes({"problem": problem, "workers": 3000, **run}, folder)
        size = results["fedavg"].record["dimension"]
    print(f"mlp of {size:,} parameters, 3,000 clients: {peak / 1e9:.2f} GB, target 3 GB {verdict(peak <= 3e9)}")


if __name__ == "__main__":
    parts = (loop, growth, memory)
    for part in [part for part in parts if part.__name__ in sys.argv] or parts:
        part()
