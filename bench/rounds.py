"""Rounds a second on sparse logistic data, beside the NumPy loop, raw MPI, gloo and Flower, in one run.

python -m bench.rounds [loops] [peers] [LIBSVM file]
By default the data is synthetic, of w2a's size and sparsity.
"""

import statistics
import sys
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from scipy import sparse
from sklearn.datasets import dump_svmlight_file

import fedsim
from bench import loops, peers
from fedsim.study.files import read_study
from fedsim.study.request import Request
from fedsim.study.submit import submit

REPEATS = 3
BUDGET = 0.3
TARGETS = {"diana": {10: 4, 100: 20, 1000: 45}, "safe_ef": {10: 3, 100: 13, 1000: 20}}
PEERS = {"mpi": (4000, 1.2), "gloo": (1000, 4), "flower": (200, 20)}
"""Rounds to time, and the target."""
RUNS = {
    "diana": {"uplink": f"rand_k(k={loops.K})"},
    "safe_ef": {
        "uplink": f"top_k(k={loops.K})",
        "downlink": f"top_k(k={loops.K})",
        "problem": {"name": "neyman_pearson", "budget": BUDGET},
    },
}


def like_w2a(path):
    rng = np.random.default_rng(1)
    density = np.outer(rng.exponential(size=3470), rng.exponential(size=300)) * 0.044
    features = sparse.csr_matrix(rng.random(density.shape) < density, dtype=float)
    scores = features @ rng.normal(size=300) + rng.normal(size=3470)
    dump_svmlight_file(features, np.where(scores > np.quantile(scores, 0.97), 1, -1), str(path), zero_based=False)
    return path


def summary(study, ranks=None):
    """Run a study without its report, and give the summary of its results."""
    with TemporaryDirectory() as out:
        submit(Request(read_study(study), out), ranks, lambda event: None)
        return fedsim.load(out).summary


def fedsim_rate(data, method, workers, rounds, ranks=None):
    """The median rounds a second, with the default 200 evaluations a run included."""
    problem = {"name": "logistic", "data": str(data), "l2": loops.L2}
    run = {"method": method, "step": loops.STEP, **RUNS[method]}
    study = {"workers": workers, "rounds": rounds, "seed": list(range(REPEATS)), "problem": problem, "run": [run]}
    runs = summary(study, ranks)
    return float((runs["round"] / runs["seconds"]).median())


def show(job, ours, baseline, theirs, target):
    verdict = "met" if ours / theirs >= target else "MISSED"
    print(f"{job:28} {ours:8.1f} {baseline:>8} {theirs:8.1f} {ours / theirs:6.1f}x {target:5}x {verdict}", flush=True)


def against_loops(data):
    for method, targets in TARGETS.items():
        for workers, target in targets.items():
            loop = partial(getattr(loops, method), data, workers, 20_000 // workers)
            theirs = statistics.median(loop(BUDGET) if method == "safe_ef" else loop() for _ in range(REPEATS))
            ours = fedsim_rate(data, method, workers, 2000 if workers > 100 else 10_000)
            show(f"{method}, {workers} workers", ours, "loop", theirs, target)


def against_peers(data):
    ours = fedsim_rate(data, "diana", 10, 4000, ranks=11)
    for name, (rounds, target) in PEERS.items():
        if (theirs := peers.rate(name, data, 10, rounds)) is None:
            print(f"{name} is not installed")
        else:
            show("diana, 10 workers, 11 ranks", ours, name, theirs, target)


def main():
    parts = {"loops": against_loops, "peers": against_peers}
    files = [Path(argument).absolute() for argument in sys.argv[1:] if argument not in parts]
    print(f"{'job':28} {'fedsim':>8} {'baseline':>8} {'its rate':>8} {'ratio':>7} target")
    with TemporaryDirectory() as folder:
        data = files[0] if files else like_w2a(Path(folder) / "rows")
        for name in [argument for argument in sys.argv[1:] if argument in parts] or parts:
            parts[name](data)


if __name__ == "__main__":
    main()
