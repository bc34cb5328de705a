"""With no parameter given, every method makes the progress that it can, on workers that disagree."""

from pathlib import Path

import numpy as np
import pytest
from scipy import optimize
from sklearn.datasets import dump_svmlight_file, load_breast_cancer, load_wine

from fedsim.methods import NAMES as METHODS
from fedsim.methods.parts.optimizers import NAMES as OPTIMIZERS
from tests.methods.reference import Logistic
from tests.support import BREAST_CANCER, run

UNCOMPRESSED = ("gd", "scaffold", "proxskip", "marina_p", "fednl")
CONTRACTIVE = ("safe_ef", "ef14", "cgd", "ef21", "ef21_sgdm", "econtrol", "clag", "quasi_newton")
NAMES = {name: path for name, path in METHODS.items() if name != "primal_dual"}
"""Those that run without a constraint."""
NEIGHBOURHOODS = {
    "safe_ef": 1e-4,
    "ef14": 0.01,
    "cgd": 0.2,
    "dcgd": 0.3,
    "dcgd_shift": 0.5,
    "gdci": 0.5,
    "fedavg": 0.05,
    "diloco": 0.15,
    "fedbuff": 0.05,
    "rennala": 0.3,
    "ringmaster": 0.3,
}
"""The methods that compression or heterogeneity keeps away from the optimum, and the distance that they reach."""
NONSMOOTH = ("gd", "safe_ef", "ef14", "dcgd", "diana", "fedavg")
ROUNDS = 1200


def uplink(method):
    return "float32" if method in UNCOMPRESSED else "top_k(ratio=0.3)" if method in CONTRACTIVE else "rand_k(ratio=0.3)"


def by_default(method, variant, **options):
    ending = {"rounds": 300} if method in NEIGHBOURHOODS else {"stop": {"distance": 1e-12}}
    return {"label": f"{method} {variant}", "method": method, "uplink": uplink(method), **ending, **options}


BOTH_WAYS = sorted(NAMES.keys() - {"proxskip", "locodl", "marina_p", "fednl"})
PARTIAL = ("diana", "ef21", "scaffold", "rand_diana", "ef21_sgdm", "econtrol", "clag", "vr_diana", "vr_gdci")
PRECISE = ("diana", "rand_diana", "ef21", "marina", "adiana", "proxskip", "locodl", "two_direction", "quasi_newton")
WITH_BATCHES = sorted(NAMES.keys() - {"fednl", "quasi_newton"})
FLOAT32 = [(method, "float32", {}) for method in NAMES if method != "fednl"]  # that problem has no Hessians
FLOAT32 += [(method, "float32 partial", {"participation": 0.5}) for method in PARTIAL]
FLOAT32 += [("gd", f"float32 {name}", {"optimizer": name}) for name in OPTIMIZERS if name != "polyak"]


EASY = {"name": "ridge", "data": "conditioned(condition=2, features=12, noise=0.1)"}
LARGE_TARGETS = {"name": "absolute", "data": "make_regression(rows=40, features=12)"}
SMALL_BALL = {"name": "logistic", "data": "gaussian(rows=120, features=12)", "radius": 0.1}
AWKWARD = {
    "scaffold, random downlink": (1e-6, {"method": "scaffold", "problem": EASY, "downlink": "rand_k(k=2)"}),
    "vr_gdci, momentum": (
        0.01,
        {"method": "vr_gdci", "problem": EASY, "uplink": "rand_k(k=2)", "optimizer": "momentum"},
    ),
    "fedavg, large targets": (0.05, {"method": "fedavg", "problem": LARGE_TARGETS}),
    "safe_ef, small ball": (0.03, {"method": "safe_ef", "problem": SMALL_BALL, "uplink": "top_k(k=3)"}),
}
"""Runs in which a rule for the step is easily far off, and the share of the first gap that each may end with."""


def constrained_cases(folder):
    """Each case's dense features, its +1 rows, its problem, and how far above f* it may end."""
    features, labels = load_breast_cancer(return_X_y=True)
    scaled, stated = features / features.std(axis=0), {**BREAST_CANCER, "name": "neyman_pearson", "budget": 0.1}
    yield "stated", (scaled - scaled.mean(axis=0), labels == 1, stated, 0.05)
    wine, kinds = load_wine(return_X_y=True)
    for name, rows, positive, limit in (
        ("sparse", scaled, labels == 1, 0.05),
        ("sparse and flipped", scaled, labels == 0, 0.05),
        ("wine", (wine - wine.mean(axis=0)) / wine.std(axis=0), kinds == 0, 0.15),
    ):
        dump_svmlight_file(rows, positive, str(folder / name), zero_based=False)
        yield name, (rows, positive, {**stated, "data": str(folder / name)}, limit)


@pytest.fixture(scope="module")
def cases(tmp_path_factory):
    return dict(constrained_cases(tmp_path_factory.mktemp("classes")))


@pytest.fixture(scope="module")
def results(tmp_path_factory, cases):
    folder = tmp_path_factory.mktemp("defaults")
    f = Logistic(folder)
    runs = [by_default(method, "plain") for method in NAMES]
    runs += [by_default(method, "both ways", downlink="top_k(ratio=0.3)") for method in BOTH_WAYS]
    runs += [by_default(method, "partial", participation=0.4, downlink="top_k(ratio=0.3)") for method in PARTIAL]
    runs += [by_default("marina_p", "both ways", downlink="perm_k"), by_default("vr_diana", "batches", batch=2)]
    runs += [by_default(method, "few", participation=0.4, rounds=1000) for method in NEIGHBOURHOODS]
    runs += [by_default(method, "precise", stop={"distance": 1e-24}, rounds=3000) for method in PRECISE]
    runs += [by_default(method, "sampled", batch=2, rounds=200) for method in WITH_BATCHES]
    runs += [by_default(method, "hinge", rounds=300, stop={}, **{"problem.name": "hinge"}) for method in NONSMOOTH]
    narrow = {"problem": {"name": f"{Path(__file__).with_name('plugins.py')}:Float32Bowl"}, "rounds": 20, "stop": {}}
    runs += [by_default(method, variant, **narrow, **options) for method, variant, options in FLOAT32]
    runs = [{"problem": f.study, "workers": f.n, "rounds": ROUNDS, **options} for options in runs]
    safe = {"method": "safe_ef", "workers": 8, "rounds": 2000, "uplink": "top_k(k=3)", "downlink": "top_k(k=3)"}
    runs += [{"label": name, "problem": problem, **safe} for name, (_, _, problem, _) in cases.items()]
    runs += [{"label": label, "workers": 4, "rounds": 300, **options} for label, (_, options) in AWKWARD.items()]
    return run({"evaluate_every": 10_000, "run": runs}, folder / "out")


@pytest.mark.parametrize(
    "label",
    [f"{method} plain" for method in NAMES]
    + [f"{method} both ways" for method in BOTH_WAYS]
    + [f"{method} partial" for method in PARTIAL]
    + ["marina_p both ways", "vr_diana batches"],
)
def test_convergence(results, label):
    assert results[label].history.distance.iloc[-1] <= NEIGHBOURHOODS.get(label.split()[0], 1e-12)


@pytest.mark.parametrize("method", NEIGHBOURHOODS)
def test_sampling_widens_a_neighbourhood_but_does_not_upset_the_default_step(results, method):
    assert results[f"{method} few"].history.distance.iloc[-1] < 1


@pytest.mark.parametrize("method", PRECISE)
def test_float32_on_the_wire_gives_float64_accuracy(results, method):
    assert results[f"{method} precise"].history.distance.iloc[-1] <= 1e-24


@pytest.mark.parametrize("method", WITH_BATCHES)
def test_minibatches_do_not_upset_the_default_step(results, method):
    assert results[f"{method} sampled"].history.distance.iloc[-1] < 0.5


@pytest.mark.parametrize("label", [f"{method} {variant}" for method, variant, _ in FLOAT32])
def test_a_float32_problem_stays_in_float32(results, label):
    assert results[label].x.dtype == np.float32
    assert results[label].history.distance.iloc[-1] < 1


@pytest.mark.parametrize("method", NONSMOOTH)
def test_nonsmooth(results, method):
    first, last = results[f"{method} hinge"].history.gap
    assert last < 0.05 * first


@pytest.mark.parametrize("label", AWKWARD)
def test_awkward_pairings(results, label):
    first, last = results[label].history.gap
    assert abs(last) < AWKWARD[label][0] * first


@pytest.mark.parametrize("name", ["stated", "sparse", "sparse and flipped", "wine"])
def test_safe_ef_is_feasible_and_close_to_scipys_optimum(results, cases, name):
    rows, positive, _, limit = cases[name]

    def f(x):
        return np.logaddexp(0, rows[~positive] @ x).mean() + 0.005 * x @ x

    def g(x):
        return np.logaddexp(0, -rows[positive] @ x).mean() - 0.1

    start, within = np.zeros(rows.shape[1]), {"type": "ineq", "fun": lambda x: -g(x)}
    best = optimize.minimize(f, start, method="SLSQP", constraints=within, options={"maxiter": 500, "ftol": 1e-9})
    assert best.success
    assert g(results[name].x) <= 0
    assert f(results[name].x) <= (1 + limit) * best.fun
