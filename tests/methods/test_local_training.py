"""FedAvg and SCAFFOLD on unequal shards, and the defaults of methods that train locally."""

from types import SimpleNamespace

import numpy as np
import pytest

from fedsim.core.errors import InputError
from fedsim.core.randomness import Draws, Purpose
from fedsim.problems.local_optimizers import NAMES
from tests.methods.reference import Chance, plan, top
from tests.support import run

ROWS, D, L2, SEED, ROUNDS, STEP, STEPS = np.array([40, 3, 11, 1, 20]), 4, 0.05, 2, 20, 0.05, 4
N = ROWS.size
CASES = [(method, weighting, m) for method in ("fedavg", "scaffold") for weighting in ("rows", "equal") for m in (N, 2)]
OUTER = {
    "diloco": {"method": "diloco", "local_steps": STEPS},
    "sampled": {"method": "diloco", "local_steps": STEPS, "workers_per_round": 2},
    "epochs": {"method": "diloco", "local_steps": None, "local_epochs": STEPS},
    "sparse": {"method": "diloco", "optimizer": "sgd", "error_feedback": True, "error_decay": 0.9},
}
OUTER["sparse"] |= {"uplink": "top_k(k=1, values=float64)"}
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
    runs += [{**exact, "label": label, **options} for label, options in OUTER.items()]
    model = {**exact, "method": "fedavg", "workers_per_round": 2, "downlink_carries": "model", "x0": 1}
    runs += [{**model, "label": "model", "downlink": "top_k(k=3, values=float64)"}]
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


@pytest.mark.parametrize("label", OUTER)
def test_diloco_and_sparseloco_against_their_rules(results, data, label):
    owners, a, targets = data
    x, m, (mean, square, e) = np.zeros(D), np.zeros(D), np.zeros((3, N, D))
    for t in range(ROUNDS):
        chosen, sent = np.flatnonzero(Chance(SEED, N).present(2 if label == "sampled" else N, t)), []
        for i in chosen:
            y, own, b, before = x.copy(), a[owners == i], targets[owners == i], STEPS * t
            if label == "sampled":
                mean[i] = square[i] = before = 0
            for k in range(before + 1, before + STEPS + 1):
                g = own.T @ (own @ y - b) / len(b) + L2 * y
                mean[i], square[i] = 0.9 * mean[i] + 0.1 * g, 0.999 * square[i] + 0.001 * g**2
                y -= STEP * (0.01 * y + mean[i] / (1 - 0.9**k) / (np.sqrt(square[i] / (1 - 0.999**k)) + 1e-8))
            e[i] = 0.9 * e[i] + x - y
            sent.append(top(e[i], 1) if label == "sparse" else x - y)
            e[i] -= sent[-1]
        delta = np.average(sent, axis=0, weights=ROWS[chosen])
        m = 0.9 * m + delta
        x = x - (delta if label == "sparse" else 0.7 * (delta + 0.9 * m))
    np.testing.assert_allclose(results[label].x, x, rtol=0, atol=1e-9)


def test_a_model_that_travels_compressed(results, data):
    owners, a, targets = data
    x = np.ones(D)
    for t in range(ROUNDS):
        chosen, start, moves = np.flatnonzero(Chance(SEED, N).present(2, t)), 1 + top(x - 1, 3), []
        for i in chosen:
            y, own, b = start.copy(), a[owners == i], targets[owners == i]
            for _ in range(STEPS):
                y -= STEP * (own.T @ (own @ y - b) / len(b) + L2 * y)
            moves.append(y - start)
        x = x + np.average(moves, axis=0, weights=ROWS[chosen])
    np.testing.assert_allclose(results["model"].x, x, rtol=0, atol=1e-10)
    assert results["model"].record["last"]["downlink_bytes"] == ROUNDS * 2 * (2 + 1 + 3 * 8)


def test_an_epoch_takes_every_row_once_in_a_new_order():
    planned = plan(method="fedavg", workers=3, problem={**SKEWED, "partition": "dirichlet(alpha=2)", "batch": 50})
    shard = planned.problem().prepare(3).shard(range(3))
    oracle, numbers = planned.problem().oracle(shard, np.arange(3), planned.space), iter(range(2))
    oracle.link = SimpleNamespace(fresh_sample=lambda: Draws(0, Purpose.SAMPLE, 0, next(numbers), np.arange(3)))
    starts, counts, _ = oracle.own_rows()
    batches = [np.split(batch.rows, np.cumsum(batch.counts)[:-1]) for batch in oracle.passes(2)]
    for worker, (start, count) in enumerate(zip(starts, counts, strict=True)):
        own = [batch[worker] for batch in batches if batch[worker].size]
        assert [rows.size for rows in own] == 2 * [min(50, count - done) for done in range(0, count, 50)]
        first, second = np.concatenate(own).reshape(2, -1).tolist()
        assert sorted(first) == sorted(second) == list(range(start, start + count))
        assert first != second


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"local_steps": 3, "local_epochs": 1}, "Give one of them"),
        ({"error_decay": 0.9}, "needs error_feedback"),
        ({"local_optimizer": "adam"}, "Did you mean 'adamw'"),
        ({"local_epochs": 1, "problem": {"name": "l1_norm"}}, "needs a problem on rows"),
    ],
)
def test_settings_that_do_not_fit_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        plan(**{"method": "fedavg", "problem": SKEWED, **options})


def test_the_default_step_follows_the_local_optimizer():
    steps = [plan(method="fedavg", problem=NETWORK, local_optimizer=name).settings["step"] for name in NAMES]
    assert steps == pytest.approx([0.05, 0.005, 0.001])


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
