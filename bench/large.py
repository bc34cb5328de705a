"""Large jobs: the share of a round that dense gradients take, and d = 10⁷ beside a NumPy loop.

python -m bench.large [dense] [wide]      Both by default. They need 4 GB of memory.
"""

import sys
import time

import numpy as np

from bench.jobs import ROOT
from bench.loops import top_k
from bench.rounds import show, summary
from bench.scale import PROBLEM

SIZE, WORKERS, ROUNDS = 10**7, 4, 10


def dense():
    problem = {
        "name": f"{ROOT}/bench/timed_problem.py:Timed",
        "data": "gaussian(rows=20000, features=5000)",
        "l2": 1e-3,
    }
    study = {"rounds": 200, "evaluate_every": 200, "method": "diana", "uplink": "rand_k(ratio=0.1)", "step": 1}
    run = summary({**study, "problem": problem}).iloc[0]
    share = run["gradient_seconds"] / run["seconds"]
    print(f"dense 20,000 × 5,000: {run['seconds'] / run['round'] * 1e3:.1f} ms a round, {share:.1%} of it gradients")


def loop_rate():
    """Safe-EF with Top-1 % both ways, on the problem of `scale_problem`."""
    target = np.random.default_rng(0).standard_normal(SIZE, np.float32)
    (x, w), errors = np.zeros((2, SIZE)), np.zeros((WORKERS, SIZE))
    start = time.perf_counter()
    for _ in range(ROUNDS):
        total = np.zeros(SIZE)
        for worker, error in enumerate(errors):
            error += (1.0 + worker % 3) * (x - target)
            message = top_k(error, SIZE // 100)
            error -= message
            total += message
        w -= 0.01 / WORKERS * total
        x += top_k(w - x, SIZE // 100)
    return ROUNDS / (time.perf_counter() - start)


def wide():
    top = "top_k(ratio=0.01)"
    method = {"method": "safe_ef", "uplink": top, "downlink": top, "step": 0.01, "output": "last"}
    study = {"workers": WORKERS, "rounds": 3 * ROUNDS, "evaluate_every": 3 * ROUNDS, **method}
    run = summary({**study, "problem": {"name": PROBLEM, "size": SIZE}}).iloc[0]
    show("safe_ef, d = 10⁷, 4 workers", run["round"] / run["seconds"], "loop", loop_rate(), 2)


if __name__ == "__main__":
    for part in sys.argv[1:] or ("dense", "wide"):
        {"dense": dense, "wide": wide}[part]()
