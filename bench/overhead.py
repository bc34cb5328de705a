"""The share of a ten-second command that goes to evaluation, checkpoints and the report, all at their defaults.

python -m bench.overhead [JOB ...]      All by default. It exits with 1 if a share passes 15 %.
"""

import json
import subprocess
import sys
from collections import Counter
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter

import fedsim
from bench.jobs import ROOT, write_study
from fedsim.launch import launcher

SECONDS, TARGET = 10, 0.15
TOP_K = {"uplink": "top_k(ratio=0.01)", "downlink": "top_k(ratio=0.01)", "step": 0.1}
SAMPLED = {"method": "fedavg", "workers_per_round": 20, "step": 0.1}
CONSTRAINED = {"name": "neyman_pearson", "budget": 0.5}
NETWORK = {"name": "mlp", "data": "gaussian(rows=20000, features=784, classes=10)", "batch": 32}


def linear(rows, features, density=1, **options):
    data = f"gaussian(rows={rows}, features={features}, density={density})"
    return {"name": "logistic", "data": data, "l2": 0.001, "reference": False, **options}


JOBS = {
    "small": (2, 4000, 10, linear(3000, 300, 0.04), {"method": "diana"}),
    "sparse": (3, 200, 120, linear(400_000, 3000, 0.004), {"method": "ef21", **TOP_K}),
    "constrained": (3, 300, 20, linear(20_000, 400, **CONSTRAINED), {"method": "safe_ef", **TOP_K}),
    "minibatch": (2, 3000, 20, linear(100_000, 200, batch=8), {"method": "ef14", **TOP_K}),
    "clients": (2, 2000, 100_000, linear(500_000, 100), SAMPLED),
    "wide": (3, 30, 8, linear(4000, 2_000_000, 1e-5), {"method": "safe_ef", **TOP_K}),
    "network": (3, 200, 10, NETWORK, {"method": "ef21", **TOP_K}),
    "few rounds": (3, 20, 20, linear(100_000, 1000), {"method": "gd", "step": 0.1}),
}
"""The ranks, the rounds of a pilot, the workers, the problem and the run."""


def as_a_rank(study, out):
    """`fedsim.run`, with a stopwatch round the server's calls."""
    from fedsim import api
    from fedsim.runtime.run.server import ServerRun

    spent = Counter()

    def watch(owner, name, part):
        function = getattr(owner, name)

        def watched(*arguments):
            start = perf_counter()
            result = function(*arguments)
            spent[part] += perf_counter() - start
            return result

        setattr(owner, name, watched)

    for name, part in {"_evaluate": "evaluation", "_checkpoint": "saving", "_store": "saving"}.items():
        watch(ServerRun, name, part)
    watch(api, "submit", "submit")
    start = perf_counter()
    if api.run_to_folder(study, out, None, (), False):
        spent["report"] = perf_counter() - start - spent.pop("submit")
        print(json.dumps(spent))


def seconds_spent(ranks, study):
    with TemporaryDirectory() as folder:
        own = [sys.executable, "-m", "bench.overhead", "--rank", write_study(folder, study), Path(folder, "out")]
        line, start = [launcher.mpiexec(), "-n", str(ranks), *own], perf_counter()
        env = launcher.environment(ranks)
        done = subprocess.run(line, cwd=ROOT, env=env, capture_output=True, check=True, timeout=600)
        wall = perf_counter() - start
        steady = fedsim.load(Path(folder, "out")).summary["seconds"].item()
    return wall, steady, json.loads(done.stdout.splitlines()[-1])


def share(name):
    ranks, rounds, workers, problem, run = JOBS[name]
    study = {"workers": workers, "problem": problem, **run}
    _, steady, _ = seconds_spent(ranks, {**study, "rounds": rounds, "evaluate_every": rounds})
    rounds = round(rounds * SECONDS / steady)
    wall, _, spent = seconds_spent(ranks, {**study, "rounds": rounds})
    parts = [spent[part] / wall for part in ("evaluation", "saving", "report")]
    shown = " ".join(f"{part:10.1%}" for part in (*parts, sum(parts)))
    print(f"{name:12} {rounds:7} {wall:7.1f} {shown} {'MISSED' * (sum(parts) > TARGET)}", flush=True)
    return sum(parts)


if __name__ == "__main__":
    if sys.argv[1:2] == ["--rank"]:
        as_a_rank(*sys.argv[2:])
    else:
        print(f"{'job':12} {'rounds':>7} {'seconds':>7} evaluation     saving     report     in all")
        sys.exit(max([share(name) for name in sys.argv[1:] or JOBS]) > TARGET)
