"""Gradients, preparation and reading, each beside the plain NumPy, SciPy, pandas or scikit-learn way.

python -m bench.data [gradients] [dense] [preparation] [reading] [dealing] [refusing] [LIBSVM file]
By default all parts run, and the sparse data is synthetic, of w2a's size and sparsity.
"""

import gzip
import sys
import time
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from scipy import optimize, sparse, special
from scipy.sparse.linalg import svds
from sklearn.datasets import dump_svmlight_file, load_svmlight_file
from threadpoolctl import threadpool_limits

from bench.rounds import like_w2a
from fedsim.core.errors import InputError
from fedsim.core.randomness import Draws, Purpose
from fedsim.data import sources
from fedsim.data.loading import load
from fedsim.data.options import DataOptions
from fedsim.data.partitions import Partition
from fedsim.planning.plan import build_problem

L2 = 0.0064
DENSE = "gaussian(rows=20000, features=5000)"


def seconds(job, budget=0.15):
    """The quickest of as many calls as fit in the budget."""
    times = []
    while sum(times) < budget:
        start = time.perf_counter()
        job()
        times.append(time.perf_counter() - start)
    return min(times)


def show(job, ours, theirs, baseline):
    print(f"{job:46} {ours * 1e3:10.3f} {theirs * 1e3:10.3f} {theirs / ours:7.2f}x  {baseline}", flush=True)


def prepare(workers, data, name="logistic", **options):
    return build_problem({"name": name, "data": str(data), "l2": L2, **options}).prepare(workers)


def oracle_of(instance):
    workers = instance.space.workers
    oracle = instance.problem.oracle(instance.shard(range(workers)), np.arange(workers), instance.space)
    oracle.resample(Draws(0, Purpose.SAMPLE, 0, 0, np.arange(workers)))
    oracle.grad_f(np.zeros(instance.space.size))
    return oracle


def shards_of(instance):
    term = instance.objective
    for worker in range(term.workers):
        rows = term.features[term.owners == worker]
        yield rows, rows.T.tocsr() if sparse.issparse(rows) else rows.T, term.targets[term.owners == worker]


def logistic_gradient(a, transposed, y, x):
    return transposed @ (-y * special.expit(-y * (a @ x))) / y.size + L2 * x


def softmax_gradient(a, transposed, y, x):
    slopes = special.softmax(a @ (model := x.reshape(a.shape[1], -1)), axis=1)
    slopes[np.arange(y.size), y] -= 1
    return transposed @ slopes / y.size + L2 * model


def sampled_gradient(a, transposed, y, x, rng=np.random.default_rng(0)):  # noqa: B008
    chosen = rng.choice(y.size, 16, replace=False)
    return logistic_gradient(rows := a[chosen], rows.T, y[chosen], x)


def compare_gradients(job, instance, plain, budget=0.15):
    oracle, shards, x = oracle_of(instance), list(shards_of(instance)), np.linspace(-1, 1, instance.space.size)
    ours = seconds(lambda: oracle.grad_f(x), budget)
    show(job, ours, seconds(lambda: [plain(*shard, x) for shard in shards], budget), "a loop over workers")
    return oracle, shards, x, ours


def gradients(data):
    for workers in (1000, 100, 10):
        oracle, shards, x, _ = compare_gradients(
            f"gradient, {workers} workers", prepare(workers, data), logistic_gradient
        )

    def evaluate():
        return [(np.logaddexp(0, -y * (a @ x)).mean(), logistic_gradient(a, t, y, x)) for a, t, y in shards]

    show("value and gradient", seconds(lambda: oracle.measure_with_gradient(x, None)), seconds(evaluate), "the same")
    compare_gradients("gradient, batch 16", prepare(10, data, batch=16), sampled_gradient)
    large = "gaussian(rows=50000, features=20000, density=0.002"
    compare_gradients("gradient, 2 million entries", prepare(10, f"{large})"), logistic_gradient)
    compare_gradients(
        "softmax, the same with 20 classes", prepare(10, f"{large}, classes=20)", "softmax"), softmax_gradient
    )
    compare_gradients("softmax, digits", prepare(10, "digits", "softmax"), softmax_gradient)


def compare_preparation(job, instance, shards):
    a, y = instance.objective.features, instance.objective.targets

    def constants():
        for rows in (a, *(shard[0] for shard in shards)):
            if min(rows.shape) > 300:
                svds(rows, 1, tol=1e-3**0.5, return_singular_vectors=False)
            else:
                np.linalg.norm(rows.toarray(), 2)

    def value_and_gradient(x):
        margins = y * (a @ x)
        value = np.logaddexp(0, -margins).mean() + L2 / 2 * x @ x
        return value, a.T @ (-y * special.expit(-margins)) / y.size + L2 * x

    def optimum():
        options = {"ftol": 0, "gtol": 1e-14}
        optimize.minimize(value_and_gradient, np.zeros(a.shape[1]), jac=True, method="L-BFGS-B", options=options)

    show(f"L and L_i, {job}", seconds(instance.smoothness, 1e-9), seconds(constants, 1e-9), "svds or norm")
    show(f"x*, {job}", seconds(instance.optimum, 1e-9), seconds(optimum, 1e-9), "L-BFGS-B, to half the digits")


def dense(_):
    instance = prepare(10, DENSE)
    _, shards, x, ours = compare_gradients("gradient, dense 20,000 × 5,000", instance, logistic_gradient)
    show("the same", ours, seconds(lambda: instance.objective.features @ x), "the limit: one product with the rows")
    compare_preparation("dense", instance, shards)


def preparation(data):
    prepare(10, data).optimum()
    for job, instance in (
        ("10 workers", prepare(10, data)),
        ("10,000 workers", prepare(10_000, "gaussian(rows=50000, features=300, density=0.04)")),
    ):
        compare_preparation(job, instance, list(shards_of(instance)))


def race(job, ours, plain, baseline, budget=1.0):
    """In turns, so that both meet the same machine."""
    turns = [(seconds(ours, budget / 4), seconds(plain, budget / 4)) for _ in range(4)]
    show(job, *np.min(turns, axis=0), baseline)


def reading(_):
    """The target for a table's reader is 1.5 times pandas' time, which is a ratio of 0.67."""
    rng = np.random.default_rng(0)

    def plain(path):
        return pd.get_dummies(pd.read_csv(path)).to_numpy(float)

    with TemporaryDirectory() as folder:
        for rows, width in ((50_000, 20), (500_000, 20), (2000, 784)):
            table = pd.DataFrame(rng.normal(size=(rows, width)).round(6)).add_prefix("x")
            table["colour"], table["y"] = rng.choice(["red", "green", "blue"], rows), rng.integers(2, size=rows)
            table.to_csv(csv := f"{folder}/rows.csv", index=False)
            options, theirs = DataOptions(data=csv), partial(plain, csv)
            race(f"read and check CSV, {rows:,} × {width}", partial(sources.read, options), theirs, "pandas")
            race("  and hash and deal it", partial(load, options, 10, 0, "signs"), theirs, "pandas, reading only")
        clean = Path(csv).read_text()
        for oddity, content in {
            "a row of bare separators": clean + "," * (width + 1),
            "trailing separators": clean.replace("\n", ",\n"),
            "a comment among its rows": clean.replace(",1\n", ",1\n# a note\n", 1),
        }.items():
            Path(odd := f"{folder}/odd.csv").write_text(content)
            ours = partial(sources.read, DataOptions(data=odd))
            race(f"read the last, with {oddity}", ours, theirs, "pandas, on the clean file")
        labels = rng.integers(2, size=50_000)
        dump_svmlight_file(sparse.random(50_000, 500, 0.04, "csr", rng=rng), labels, libsvm := f"{folder}/rows")
        ours = partial(sources.read, DataOptions(data=libsvm))
        race("read and check LIBSVM, a million entries", ours, partial(load_svmlight_file, libsvm), "scikit-learn")


def dealing(_):
    def timed(job, workers, kind="signs", **options):
        took = seconds(lambda: load(DataOptions(**options), workers, 0, kind), 1e-9)
        print(f"{f'{job}, {workers:,} workers':46} {took * 1e3:10.3f}", flush=True)

    rows = "gaussian(rows=2000000, features=4)"
    for partition in ("iid", "by_label", "dirichlet"):
        timed(f"2 million rows, {partition}", 10**6, data=rows, partition=Partition.create(partition))
    for generator in ("l1_regression", "conditioned"):
        timed(generator, 10**6, "numbers", data=f"{generator}(features=3)")
    with TemporaryDirectory() as folder:
        ids = np.random.default_rng(0).permutation(2 * 10**6) // 2
        Path(csv := f"{folder}/rows.csv").write_text("id,x,y\n" + "".join(f"u{n},1.5,{n % 2}\n" for n in ids.tolist()))
        timed("2 million rows of CSV, by id", 10**6, data=csv, worker_column="id")


def refusing(_):
    """The target is 30 s, on a machine whose limit is below 20 GB."""
    with TemporaryDirectory() as folder:
        (path := Path(folder, "rows.gz")).write_bytes(gzip.compress(b"1 1:1 2:1\n" * 10**6) * 2000)
        start = time.perf_counter()
        try:
            sources.read(DataOptions(data=str(path)))
        except InputError as error:
            print(f"{'refuse a gzip that expands to 20 GB':46} {(time.perf_counter() - start) * 1e3:10.3f}  {error}")


def main():
    parts = {part.__name__: part for part in (gradients, dense, preparation, reading, dealing, refusing)}
    files = [word for word in sys.argv[1:] if word not in parts]
    print(f"{'job':46} {'fedsim ms':>10} {'plain ms':>10} {'ratio':>8}  baseline")
    with TemporaryDirectory() as folder, threadpool_limits(1):
        data = files[0] if files else like_w2a(Path(folder) / "rows")
        for name in [word for word in sys.argv[1:] if word in parts] or parts:
            parts[name](data)


if __name__ == "__main__":
    main()
