"""The bundled study `stragglers`, and the same runs as a NumPy loop with a heap.

python -m bench.stragglers

The loop does as many rounds and evaluations as each of fedsim's runs. It has less to do: its sizes come from a formula,
its server's link has no limit, and it trains only the clients whose updates it uses.
"""

import heapq
import subprocess
import time
from itertools import islice
from tempfile import TemporaryDirectory

import numpy as np
from scipy.special import expit

import fedsim
from bench.jobs import COMMAND, require
from fedsim.data.generators import Gaussian
from fedsim.network.profile import Profile
from fedsim.study.files import read_study

STUDY = read_study("stragglers").table
N, BUSY, STEPS, BATCH = (STUDY[key] for key in ("workers", "workers_per_round", "local_steps", "batch"))
L2, LEVELS = STUDY["problem"]["l2"], 16
DATA = Gaussian.create(STUDY["problem"]["data"]).generate(N, np.random.default_rng(0))
ROWS = DATA.features * np.where(DATA.targets > 0, 1, -1)[:, None]
SHARDS, SIZE = np.split(ROWS, N), ROWS.shape[1]
UP, DOWN, LATENCY, COMPUTE, JITTER, _ = Profile.of(STUDY["network"], N).values.tolist()


def train(client, x, record, rng):
    y = x.copy()
    for rows in SHARDS[client][rng.integers(len(SHARDS[client]), size=(STEPS, BATCH))]:
        y -= record["step"] * (L2 * y - expit(-(rows @ y)) @ rows / BATCH)
    if record["uplink"] == "float32":
        return x - y
    cell = np.linalg.norm(x - y) / LEVELS
    return cell * np.floor((x - y) / cell + rng.random(SIZE))


def trip(client, record, rng):
    slow = rng.lognormal(0, JITTER[client], 3).tolist()
    sent = 4 * SIZE if record["uplink"] == "float32" else SIZE / 3
    transfers = 4 * SIZE / DOWN[client] * slow[0] + sent / UP[client] * slow[1]
    return 2 * LATENCY[client] + transfers + STEPS * BATCH * COMPUTE[client] * slow[2]


def synchronous(record, rng):
    x, now, deadline = np.zeros(SIZE), 0.0, record["deadline"] or np.inf
    while True:
        heap = [(trip(client, record, rng), client) for client in rng.choice(N, BUSY, replace=False).tolist()]
        heapq.heapify(heap)
        total, count = np.zeros(SIZE), 0
        while heap and heap[0][0] <= deadline:
            taken, client = heapq.heappop(heap)
            total += train(client, x, record, rng)
            count += 1
        x, now = x - total / count, now + (deadline if heap else taken)
        yield now, x


def asynchronous(record, rng):
    x, now, steps, heap, idle = np.zeros(SIZE), 0.0, 0, [], list(range(N))
    while True:
        while len(heap) < BUSY:
            client = idle.pop(rng.integers(len(idle)))
            heapq.heappush(heap, (now + trip(client, record, rng), client, steps, x))
        total = np.zeros(SIZE)
        for _ in range(record["buffer"]):
            now, client, began, start = heapq.heappop(heap)
            total += train(client, start, record, rng) / (1 + steps - began) ** 0.5
            idle.append(client)
        x, steps = x - record["server_step"] * total / record["buffer"], steps + 1
        yield now, x


def loop(run):
    """Its seconds in rounds and in evaluations, its simulated time, and its last objective."""
    record, evaluated, evaluating = run.record, set(run.history["round"]), 0.0
    rounds = (asynchronous if record["method"] == "fedbuff" else synchronous)(record, np.random.default_rng(0))
    start = time.perf_counter()
    for number, (now, x) in enumerate(islice(rounds, record["last"]["round"]), 1):  # noqa: B007
        if number in evaluated:
            before = time.perf_counter()
            objective = np.logaddexp(0, -(ROWS @ x)).mean() + L2 / 2 * x @ x
            evaluating += time.perf_counter() - before
    return time.perf_counter() - start - evaluating, evaluating, now, objective


def rounds_alone(runs, folder):
    """The same runs with no target to test, less the time of a first round and its one evaluation."""
    lengths = {label: (1, run.record["last"]["round"] + 1) for label, run in runs.items()}
    tables = [
        {**table, "label": f"{table['label']} {rounds}", "rounds": rounds}
        for table in STUDY["run"]
        for rounds in lengths[table["label"]]
    ]
    results = fedsim.run({**STUDY, "seed": 0, "stop": {}, "evaluate_every": 10**6, "run": tables}, folder, ranks=2)
    seconds = {label: run.record["last"]["seconds"] for label, run in results.items()}
    return {label: seconds[f"{label} {long}"] - seconds[f"{label} 1"] for label, (_, long) in lengths.items()}


def main():
    with TemporaryDirectory() as folder:
        start = time.perf_counter()
        subprocess.run([*COMMAND, "run", "stragglers", "--out", f"{folder}/all"], check=True)
        whole = time.perf_counter() - start
        results = fedsim.load(f"{folder}/all")
        runs = {table["label"]: results[f"{table['label']},seed=0"] for table in STUDY["run"]}
        alone, totals = rounds_alone(runs, f"{folder}/alone"), np.zeros(4)
        print(f"\n{'fedsim, loop':22}{'rounds, s':>14}{'and evaluating':>16}{'simulated s':>14}{'objective':>16}")
        for label, run in runs.items():
            last, (training, evaluating, now, objective) = run.record["last"], loop(run)
            totals += (times := [alone[label], training, last["seconds"], training + evaluating])
            print(
                f"{label:22}{times[0]:7.2f}{times[1]:7.2f}{times[2]:9.2f}{times[3]:7.2f}"
                f"{last['simulated_seconds']:7.1f}{now:7.1f}{last['objective']:8.4f}{objective:8.4f}"
            )
    print(f"With the tests of the target, fedsim is {totals[3] / totals[2]:.2f}× as fast as the loop.")
    require(set(results.summary.status) == {"reached"}, "every run reaches the target on every seed")
    require(whole < 60, f"the study and its report take {whole:.0f} s")
    require(totals[1] >= 2 * totals[0], f"the simulation is {totals[1] / totals[0]:.2f}× as fast as the loop")


if __name__ == "__main__":
    main()
