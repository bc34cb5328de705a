"""FedAvg and SCAFFOLD on unequal shards, and the defaults of methods that train locally."""

import numpy as np
import pytest

from tests.methods.reference import Chance, plan
from tests.support import run

ROWS, D, L2, SEED, ROUNDS, STEP, STEPS = np.array([40, 3, 11, 1, 20]), 4, 0.05, 2, 20, 0.05, 4
N = ROWS.size
CASES = [(method, weighting, m) for method in ("fedavg", "scaffold") for weighting in ("rows", "equal") for m in (N, 2)]
NETWORK = {"name": "mlp", "data": "digits", "standardize": True}
SKEWED = {"name": "logistic", "data": "breast_cancer", "l2": 0.01, "partition": "dirichlet(alpha=0.1)"}


def sites(path, owners, a, y):
    header = ",".join(["site", *(f"a{column}" for column in range(a.shape[1])), "y"])
    np.savetxt(path, np.column_stack([owners, a, y]), delimiter=",", header=header, comments="", fmt="%.17g")
    return {"name": "ridge", "data": str(path), "worker_column": "site", "target": "y"}


@pytest.fixture(scope="module")
def data():
    rng, owners = np.random.default_rng(0), np.repeat(np.arange(N), ROWS)
    a = rng.normal(size=(owners.size, D))
    return owners, a, a @ rng.normal(size=D) + owners


@pytest.fixture(scope="module")
def results(data, tmp_path_factory):
    folder = tmp_path_factory.mktemp("local")
    exact = {"problem": {**sites(folder / "sites.csv", *data), "l2": L2}, "uplink": "float64", "downlink": "float64"}
    exact |= {"workers": N, "step": STEP, "local_steps": STEPS, "rounds": ROUNDS}
    runs = [
        {
            "label": f"{method} {weighting} {m}",
            "method": method,
            "weighting": weighting,
            "workers_per_round": m,
            **exact,
        }
        for method, weighting, m in CASES
    ]
    two = sites(folder / "two.csv", [0] * 9 + [1], np.ones((10, 1)), [0] * 9 + [10])
    runs += [
        {"label": f"two {steps}", "method": "fedavg", "problem": two, "workers": 2, "step": 0.1, "local_steps": steps}
        for steps in (1, 10, 50)
    ]
    owners = np.repeat(np.arange(41), [400] + [5] * 40)
    a = np.random.default_rng(1).normal(size=(owners.size, D))
    giant = {"problem": sites(folder / "giant.csv", owners, a, a.sum(axis=1)), "workers": 41, "method": "fedavg"}
    runs += [{"label": "giant", "step": 0.1, **giant}, {"label": "giant by default", **giant}]
    network = {"method": "fedavg", "problem": NETWORK, "workers": 4, "rounds": 20, "evaluate_every": 20}
    runs += [
        {"label": "network", **network},
        {"label": "network, server_step", "step": 0.05, "server_step": 1, **network},
        {"label": "network, sgd", "step": 0.05, "optimizer": "sgd", **network},
        {"method": "proxskip", "problem": SKEWED, "rounds": 1000},
        {"method": "locodl", "problem": SKEWED, "rounds": 1000, "uplink": "rand_k(ratio=0.1)"},
    ]
    return run({"seed": SEED, "rounds": 200, "run": runs}, folder / "out", ranks=3)


@pytest.mark.parametrize(("method", "weighting", "m"), CASES)
def test_against_the_published_rule(results, data, method, weighting, m):
    owners, a, targets = data
    weights = ROWS if weighting == "rows" else np.ones(N)
    x, c_i = np.zeros(D), np.zeros((N, D))
    for t in range(ROUNDS):
        chosen, models = np.flatnonzero(Chance(SEED, N).present(m, t)), []
        c = np.average(c_i, axis=0, weights=weights)
        for i in chosen:
            y, own, b = x.copy(), a[owners == i], targets[owners == i]
            for _ in range(STEPS):
                y -= STEP * (own.T @ (own @ y - b) / len(b) + L2 * y - c_i[i] + c)
            models.append(y)
            if method == "scaffold":
                c_i[i] += (x - y) / (STEPS * STEP) - c
        x = np.average(models, axis=0, weights=weights[chosen])
    np.testing.assert_allclose(results[f"{method} {weighting} {m}"].x, x, rtol=0, atol=1e-10)


@pytest.mark.parametrize("steps", [1, 10, 50])
def test_like_curvatures_give_the_pooled_optimum_at_any_number_of_local_steps(results, steps):
    assert results[f"two {steps}"].x == pytest.approx([1], abs=1e-6)


@pytest.mark.parametrize("label", ["giant", "giant by default"])
def test_one_large_worker_does_not_upset_it(results, label):
    assert results[label].x == pytest.approx(np.ones(D), abs=1e-6)


def test_on_a_network_the_server_steps_plainly(results):
    assert np.array_equal(results["network"].x, results["network, sgd"].x)
    assert np.array_equal(results["network, server_step"].x, results["network, sgd"].x)
    assert results["network"].history.objective.iloc[-1] < 0.25


@pytest.mark.parametrize("method", ["proxskip", "locodl"])
def test_by_default_the_workers_meet_and_make_progress(results, method):
    history = results[method].history
    assert history.exchanges.iloc[-1] >= 20
    assert history.objective.iloc[-1] < history.objective.iloc[0]


def test_only_runs_that_a_correction_changes_are_marked():
    equal = {"name": "logistic", "data": "gaussian(rows=100, features=5)", "l2": 0.1}
    on_equal_shards = {**NETWORK, "data": "gaussian(rows=100, features=5)"}
    for changed in (
        {"problem": equal, "workers": 7, "method": "fedavg"},
        {"problem": equal, "workers": 7, "method": "scaffold"},
        {"problem": on_equal_shards, "method": "fedavg", "step": 0.1, "server_step": 0.01},
        {"problem": SKEWED, "method": "proxskip"},
    ):
        assert plan(**changed).revision
    for same in (
        {"problem": equal, "method": "fedavg"},
        {"problem": on_equal_shards, "method": "fedavg", "step": 0.1, "optimizer": "sgd"},
        {"problem": equal, "workers": 7, "method": "gd"},
        {"problem": equal, "method": "proxskip"},
        {"problem": SKEWED, "method": "proxskip", "p": "theory"},
    ):
        assert plan(**same).revision is None
