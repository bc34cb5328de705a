"""Every method, compressor and convex problem, small and large, beside the least that its NumPy loop could cost.

python -m bench.survey [methods] [compressors] [problems] [small] [large] [dense]      All by default.

The floor is a loop over workers that only computes and sums as many gradients as the run did. A real loop also
compresses and keeps state, so a ratio above 1 means that fedsim beats it, and one below 1 needs a closer look.
"""

import sys
import time

import numpy as np
from scipy import sparse
from scipy.special import expit, softmax

from bench.rounds import summary
from fedsim.methods.base import Method

# Rows, features, density, workers and rounds.
SIZES = {"small": (2000, 120, 0.1, 12, 1000), "large": (40_000, 3000, 0.004, 120, 30), "dense": (6000, 400, 1, 20, 200)}
CLASSES = 5
COMPRESSORS = [
    *("float64", "float32", "float16", "bfloat16", "sign", "natural", "terngrad", "perm_k", "low_rank(rank=1)"),
    *("top_k(ratio=0.05)", "top_k(ratio=0.05, values=sign)", "rand_k(ratio=0.05)", "rand_k(ratio=0.1, values=natural)"),
    *("qsgd(levels=8)", "natural_dithering(levels=6)", "bernoulli(p=0.2)", "ternary(ratio=0.1)"),
    "induced(biased=top_k(ratio=0.05), unbiased=rand_k(ratio=0.05))",
]
SLOPES = {
    "logistic": lambda z, y: -y * expit(-y * z),
    "ridge": lambda z, y: z - y,
    "absolute": lambda z, y: np.sign(z - y),
    "hinge": lambda z, y: -y * (y * z < 1),
    "softmax": lambda z, y: softmax(z, axis=1) - y,
}
UNCOMPRESSED = ("gd", "proxskip", "scaffold", "marina_p")
CONTRACTIVE = ("safe_ef", "ef14", "cgd", "ef21", "ef21_sgdm", "econtrol", "clag", "primal_dual")


def floor_seconds(loss, rows, features, density, workers):
    """For one gradient on every worker."""
    rng, outputs = np.random.default_rng(0), (CLASSES,) if loss == "softmax" else ()
    shards = []
    for _ in range(workers):
        a = sparse.random_array((rows // workers, features), density=density, format="csr", rng=rng)
        a, transposed = (a.toarray(), None) if density == 1 else (a, a.T.tocsr())
        shards.append((a, a.T if density == 1 else transposed, rng.choice([-1.0, 1.0], (rows // workers, *outputs))))
    x, times = rng.normal(size=(features, *outputs)), []
    for _ in range(20):
        start, total = time.perf_counter(), np.zeros_like(x)
        for a, transposed, y in shards:
            total += transposed @ SLOPES[loss](a @ x, y) / y.size + 0.01 * x
        times.append(time.perf_counter() - start)
    return np.median(times)


def methods(_):
    for name in Method.names:
        sparsifier = "top_k" if name in CONTRACTIVE else "rand_k"
        uplink = {} if name in UNCOMPRESSED else {"uplink": f"{sparsifier}(ratio=0.2)"}
        ball = {"problem.radius": 1} if name == "primal_dual" else {}
        yield name, "logistic", {"method": name, **uplink, **ball}


def compressors(_):
    for text in COMPRESSORS:
        yield text, "logistic", {"method": "ef21", "uplink": text, "step": 0.1}


def problems(data):
    for loss in SLOPES:
        classes = {"softmax": CLASSES, "ridge": 0, "absolute": 0}.get(loss, 2)
        problem = {"name": loss, "data": f"{data[:-1]}, classes={classes})"}
        yield loss, loss, {"method": "ef14", "step": 0.1, "problem": problem}


def survey(size, parts):
    rows, features, density, workers, rounds = SIZES[size]
    data = f"gaussian(rows={rows}, features={features}, density={density})"
    jobs = [job for part in parts for job in part(data)]
    study = {
        "workers": workers,
        "rounds": rounds,
        "evaluate_every": rounds,
        "problem": {"name": "logistic", "data": data, "l2": 0.001},
        "run": [{"label": label, **run} for label, _, run in jobs],
    }
    runs = summary(study).set_index("label")
    floors = {loss: floor_seconds(loss, rows, features, density, workers) for loss in {loss for _, loss, _ in jobs}}
    print(f"{size}: {rows} × {features}, density {density}, {workers} workers")
    for label, loss, _ in jobs:
        run = runs.loc[label]
        ratio = floors[loss] * run["samples"] / rows / run["seconds"]
        print(f"  {label[:36]:36} {run['seconds'] / run['round'] * 1e6:9.0f} µs a round {ratio:6.2f}× {run['status']}")


if __name__ == "__main__":
    chosen = [part for part in (methods, compressors, problems) if part.__name__ in sys.argv]
    for size in [size for size in SIZES if size in sys.argv] or SIZES:
        survey(size, chosen or (methods, compressors, problems))
