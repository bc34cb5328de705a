"""Rounds a second on sparse logistic data, beside the NumPy loop and raw MPI, in one run.

python -m bench.rounds [LIBSVM file]   By default the data is synthetic, of w2a's size and sparsity.
"""

import statistics
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from scipy import sparse
from sklearn.datasets import dump_svmlight_file

import fedsim
from bench import loops
from fedsim.runtime import launcher
from fedsim.study.files import read_study
from fedsim.study.request import Request, submit

REPEATS = 3
BUDGET = 0.3
TARGETS = {"diana": {10: 3, 100: 12, 1000: 20}, "safe_ef": {10: 2, 100: 6, 1000: 10}}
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


def fedsim_rate(data, method, workers, rounds, ranks=None):
    """The median rounds a second, with the default 200 evaluations a run included."""
    problem = {"name": "logistic", "data": str(data), "l2": loops.L2}
    run = {"method": method, "step": loops.STEP, **RUNS[method]}
    study = {"workers": workers, "rounds": rounds, "seed": list(range(REPEATS)), "problem": problem, "run": [run]}
    with TemporaryDirectory() as out:
        submit(Request(read_study(study), out), ranks, lambda event: None)
        summary = fedsim.load(out).summary
        return float((summary["round"] / summary["seconds"]).median())


def raw_mpi_rate(data, workers, rounds):
    command = [launcher.mpiexec(), "-n", str(workers + 1), sys.executable, "-m", "bench.loops", str(data), str(rounds)]
    return float(subprocess.check_output(command, env=launcher.environment(), timeout=300))


def show(job, ours, baseline, theirs, target):
    verdict = "met" if ours / theirs >= target else "MISSED"
    print(f"{job:28} {ours:8.0f} {baseline:>8} {theirs:8.1f} {ours / theirs:6.1f}x {target:5}x {verdict}", flush=True)


def main():
    print(f"{'job':28} {'fedsim':>8} {'baseline':>8} {'its rate':>8} {'ratio':>7} target")
    with TemporaryDirectory() as folder:
        data = Path(sys.argv[1]).absolute() if sys.argv[1:] else like_w2a(Path(folder) / "rows")
        for method, targets in TARGETS.items():
            for workers, target in targets.items():
                extra = [BUDGET] if method == "safe_ef" else []
                loop = getattr(loops, method)
                theirs = statistics.median(loop(data, workers, 20_000 // workers, *extra) for _ in range(REPEATS))
                ours = fedsim_rate(data, method, workers, 2000 if workers > 100 else 10_000)
                show(f"{method}, {workers} workers", ours, "loop", theirs, target)
        theirs = statistics.median(raw_mpi_rate(data, 10, 2000) for _ in range(REPEATS))
        show("diana, 10 workers, 11 ranks", fedsim_rate(data, "diana", 10, 4000, ranks=11), "raw MPI", theirs, 1.2)


if __name__ == "__main__":
    main()
