"""The lasso and each domain, compressed both ways, against solvers that share nothing with fedsim."""

import numpy as np
import pytest
from scipy import optimize
from sklearn.linear_model import Lasso

from fedsim.core.errors import InputError
from fedsim.problems.linear.reference import conic
from fedsim.testing.problems import problem_faults
from tests.methods.reference import plan
from tests.support import BREAST_CANCER, run

RNG = np.random.default_rng(2)
A = RNG.normal(size=(60, 12)) + 0.3
Y = A @ RNG.normal(0, 0.5, 12) + RNG.normal(0, 0.3, 60)
L1 = 0.2
TERMS = {
    "lasso": {"l1": L1},
    "l2": {"domain": "ball(radius=0.8)"},
    "l1": {"domain": "ball(radius=2, norm=l1)"},
    "linf": {"domain": "ball(radius=0.3, norm=linf)"},
    "box": {"domain": "box(low=0.1, high=0.5)"},
    "positive": {"domain": "box(low=0)"},
    "simplex": {"domain": "simplex"},
    "lasso in l2": {"l1": L1, "domain": "ball(radius=0.8)"},
    "lasso in box": {"l1": L1, "domain": "box(low=-0.2, high=0.5)"},
}
LINKS = {
    "ef21": {"uplink": "top_k(k=4)", "downlink": "top_k(k=4)"},
    "diana": {"uplink": "rand_k(k=4)", "downlink": "top_k(k=4)"},
}
OTHERS = ("gd", "ef21_p", "rand_diana", "vr_diana", "clag", "ef21_sgdm", "marina", "dasha", "dcgd_shift")
LIMITS = {
    "l2": lambda x: np.array([0.64 - x @ x]),
    "linf": lambda x: np.concatenate([0.3 - x, 0.3 + x]),
    "box": lambda x: np.concatenate([0.5 - x, x - 0.1]),
    "positive": lambda x: x,
    "simplex": lambda x: np.concatenate([x, [1 - x.sum(), x.sum() - 1]]),
    "lasso in l2": lambda x: np.array([0.64 - x @ x]),
    "lasso in box": lambda x: np.concatenate([0.5 - x, x + 0.2]),
}


def objective(x, name):
    return np.mean((A @ x - Y) ** 2) / 2 + TERMS[name].get("l1", 0) * np.abs(x).sum()


def independent_minimiser(name):
    """scikit-learn's for the lasso. Otherwise SLSQP's, in x = p − q with p, q ≥ 0, which makes ‖x‖₁ linear."""
    if name == "lasso":
        return Lasso(L1, fit_intercept=False, tol=1e-14, max_iter=10**5).fit(A, Y).coef_
    join, l1 = np.hstack([np.eye(12), -np.eye(12)]), TERMS[name].get("l1", 0)

    def value_and_gradient(z):
        residual = A @ (join @ z) - Y
        return residual @ residual / 120 + l1 * z.sum(), residual @ A @ join / 60 + l1

    within = {"type": "ineq", "fun": lambda z: 2 - z.sum() if name == "l1" else LIMITS[name](join @ z)}
    settings = {"method": "SLSQP", "bounds": [(0, None)] * 24, "options": {"maxiter": 1000, "ftol": 1e-14}}
    return join @ optimize.minimize(value_and_gradient, np.zeros(24), jac=True, constraints=within, **settings).x


@pytest.fixture(scope="module")
def ridge(tmp_path_factory):
    np.savez(path := tmp_path_factory.mktemp("data") / "rows.npz", X=A, y=Y)
    return {"name": "ridge", "data": str(path)}


@pytest.fixture(scope="module")
def results(ridge, tmp_path_factory):
    runs = [
        {"label": f"{method} {name}", "method": method, "problem": ridge | term, **links}
        for name, term in TERMS.items()
        for method, links in LINKS.items()
    ]
    runs += [{"label": method, "method": method, "problem": ridge | TERMS["lasso"]} for method in OTHERS]
    runs += [
        {"label": "hinge", "method": "gd", "problem": {**BREAST_CANCER, "name": "hinge", "l1": 0.02}, "rounds": 500}
    ]
    study = {"workers": 4, "rounds": 3000, "evaluate_every": 3000, "stop": {"grad_norm": 1e-6}, "run": runs}
    return run(study, tmp_path_factory.mktemp("out"))


@pytest.mark.parametrize("name", TERMS)
def test_the_optimum_is_reached_and_is_the_reference(results, name):
    best = independent_minimiser(name)
    assert objective(best, name) > 1.5 * np.mean((A @ np.linalg.lstsq(A, Y)[0] - Y) ** 2) / 2
    for method in LINKS:
        result = results[f"{method} {name}"]
        row = result.history.iloc[-1]
        assert result.record["status"] == "reached"
        assert row.objective == pytest.approx(objective(result.x, name), abs=1e-12)
        assert row.objective == pytest.approx(objective(best, name), abs=1e-8)
        assert abs(row.gap) < 1e-8
        assert np.min(2 - np.abs(result.x).sum() if name == "l1" else LIMITS.get(name, np.abs)(result.x)) > -1e-14


@pytest.mark.parametrize("label", ["ef21 lasso", "diana lasso", *OTHERS])
def test_the_lassos_zeros_are_exact(results, label):
    best = independent_minimiser("lasso")
    assert 0 < np.count_nonzero(best) < 12
    np.testing.assert_array_equal(results[label].x == 0, best == 0)
    np.testing.assert_allclose(results[label].x, best, atol=1e-5)


def test_a_run_starts_in_its_domain(results):
    assert results["ef21 simplex"].history.objective[0] == pytest.approx(objective(np.full(12, 1 / 12), "simplex"))


def test_a_nonsmooth_loss_takes_a_falling_step(results):
    first, last = results["hinge"].history.gap
    assert 0 <= last < 0.01 * first


@pytest.mark.parametrize("loss", ["logistic", "softmax", "hinge", "absolute"])
def test_the_reference_of_every_loss_is_the_other_solvers(loss):
    data = f"gaussian(rows=60, features=6, classes={ {'softmax': 3, 'absolute': 0}.get(loss, 2) })"
    problem = {"name": loss, "data": data, "l2": 0.01}
    as_domain = {**problem, "domain": "ball(radius=0.5, norm=l1)"}
    expected = plan(method="safe_ef", step=1, problem={**problem, "radius": 0.5, "norm": "l1"}).optimum.value
    assert plan(method="gd", problem=as_domain).optimum.value == pytest.approx(expected, abs=1e-8)
    assert problem_faults({**as_domain, "l1": 0.01}) == []


def test_without_cvxpy_a_run_has_no_gap(ridge, monkeypatch):
    monkeypatch.setattr(conic, "find_spec", lambda name: None)
    assert plan(method="gd", problem=ridge | TERMS["lasso"]).optimum is None


REFUSALS = [
    *(({"method": name}, "no proximal form.*diana") for name in ("safe_ef", "ef14", "fedavg", "proxskip", "adiana")),
    ({"optimizer": "adam"}, "need a prox, which adam lacks"),
    ({"method": "ef21", "step": "theory"}, "without l1 or domain"),
    ({"method": "primal_dual", "uplink": "top_k(k=2)", "problem.radius": 1}, "need an exact uplink"),
    ({"problem.domain": "simplex"}, "constant on a simplex"),
    ({"problem.domain": "box(low=1, high=0)"}, "must be below"),
    ({"problem.domain": "box"}, "give low, high or both"),
    ({"problem.domain": "ball"}, "'radius' is missing"),
]


@pytest.mark.parametrize(("options", "message"), REFUSALS, ids=[str(options) for options, _ in REFUSALS])
def test_refusal(ridge, options, message):
    with pytest.raises(InputError, match=message):
        plan(problem=ridge | TERMS["lasso"], run=[{"method": "gd", **options}])
