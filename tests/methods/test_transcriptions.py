"""Every method, over MPI with float64 on the wire, equals a plain transcription of its rule."""

from functools import partial

import numpy as np
import pytest

from fedsim.methods import NAMES
from tests.methods import second_order
from tests.methods import transcriptions as paper
from tests.methods.reference import Chance, Logistic
from tests.support import run

SEED = 4
TOP, RAND = (f"{name}(k={paper.K}, values=float64)" for name in ("top_k", "rand_k"))
REFRESH = [0.1, 0.3, 0.5, 0.7, 1.0]
TWO = {"workers_per_round": 2}
SWITCH = {"step": 0.4, "threshold": 0.01}
BUDGET, SWITCH_ROUNDS = 0.45, 150


def case(method, transcription, shared=None, study=None, **own):
    """`shared` settings go by one name in both; `study` is for fedsim and the rest for the transcription."""
    shared = {"step": 0.3, **(shared or {})}
    return {"method": method, **shared, **(study or {})}, transcription, {**shared, **own}


def stepless(method, transcription, shared, **study):
    return {"method": method, **shared, **study}, transcription, shared


HESSIAN, HALF = (f"top_k(k={k}, values=float64)" for k in (second_order.ENTRIES, 2 * paper.K))
PLAIN_NEWTON = {"rounds": 4, "mu": 0.2, "line_search": False, "initial_hessian": "exact"}
SEARCHING_NEWTON = {"rounds": 6, "mu": 0.01, "line_search": True, "initial_hessian": "zero", "x0": 1.0}
CASES = {
    "gd": case("gd", paper.gd),
    "momentum": case("gd", paper.gd, study={"optimizer": "momentum(beta=0.7)"}, momentum=0.7),
    "nesterov": case("gd", paper.gd, study={"optimizer": "momentum(nesterov=true)"}, momentum=0.9, nesterov=True),
    "adam": case("gd", paper.adam, study={"optimizer": "adam", "schedule": "linear"}),
    "ef14": case("ef14", paper.ef14, study={"uplink": TOP}),
    "ef21": case("ef21", paper.ef21, study={"uplink": TOP}),
    "ef21 partial": case("ef21", paper.ef21, study={"uplink": TOP, "participation": 0.4}, participants=2),
    "ef21_sgdm": case("ef21_sgdm", paper.ef21, {"eta": 0.3}, {"uplink": TOP}),
    "ef21_sgdm partial": case("ef21_sgdm", paper.ef21, {"eta": 0.3}, {"uplink": TOP, **TWO}, participants=2),
    "ef14 partial": case("ef14", paper.ef14, study={"uplink": TOP, **TWO}, participants=2),
    "clag": case("clag", paper.clag, {"zeta": 9.0}, {"uplink": TOP}),
    "marina_p": case("marina_p", paper.marina_p, {"p": 0.2}, {"downlink": "perm_k(values=float64)"}),
    "vr_diana": case("vr_diana", paper.vr_diana, {"alpha": 0.2, "p": 0.3, "batch": 3}, {"uplink": RAND}),
    "rand_diana partial": case("rand_diana", paper.rand_diana, {"p": 0.4}, {"uplink": RAND, **TWO}, participants=2),
    "econtrol": case("econtrol", paper.econtrol, {"eta": 0.2}, {"uplink": TOP}),
    "dcgd": case("dcgd", paper.diana, study={"uplink": RAND}),
    "dcgd partial": case("dcgd", paper.diana, study={"uplink": RAND, "participation": 0.6}, participants=3),
    "dcgd_shift": case("dcgd_shift", paper.diana, study={"uplink": RAND}, start=lambda f: np.zeros(f.d)),
    "dcgd_star": case("dcgd_star", paper.diana, study={"uplink": RAND}, start=Logistic.optimum),
    "diana": case("diana", paper.diana, {"alpha": 0.2}, {"uplink": RAND}),
    "diana both ways": case("diana", paper.diana, {"alpha": 0.2}, {"uplink": RAND, "downlink": TOP}, downlink=True),
    "diana partial both ways": case(
        "diana",
        paper.diana,
        {"alpha": 0.2},
        {"uplink": RAND, "downlink": TOP, "participation": 0.4},
        downlink=True,
        participants=2,
    ),
    "ef21_p": case("ef21_p", paper.ef21_p, study={"downlink": TOP}),
    "rand_diana": case(
        "rand_diana", paper.rand_diana, study={"uplink": RAND, "p": f"per_worker({REFRESH})"}, p=REFRESH
    ),
    "gdci": case("gdci", paper.gdci, {"step": 2.0, "eta": 0.2}, {"uplink": RAND}),
    "vr_gdci": case("vr_gdci", paper.gdci, {"step": 2.0, "eta": 0.2, "alpha": 0.3}, {"uplink": RAND}),
    "marina": case("marina", paper.marina, {"p": 0.3}, {"uplink": RAND}),
    "marina, same sample": case("marina", paper.marina, {"p": 0.3}, {"uplink": RAND, "same_sample": True}),
    "dasha": case("dasha", paper.dasha, {"a": 0.2}, {"uplink": RAND}),
    "adiana": case("adiana", paper.adiana, {"alpha": 0.3, "p": 0.4, "theta1": 0.2}, {"uplink": RAND}),
    "two_direction": case(
        "two_direction", paper.two_direction, {"p": 0.4, "tau": 0.5}, {"uplink": RAND, "downlink": TOP}
    ),
    "fednl": stepless("fednl", second_order.fednl, PLAIN_NEWTON, hessian=HESSIAN),
    "fednl, line search": stepless("fednl", second_order.fednl, SEARCHING_NEWTON, hessian=HESSIAN),
    "quasi_newton": stepless(
        "quasi_newton", second_order.quasi_newton, {"rounds": 15, "first_step": 60.0}, uplink=HALF, downlink=HALF
    ),
    "fedprox": case("fedavg", paper.fedavg, {"local_steps": 3, "prox": 0.5, "server_step": 1.5}),
    "fedpaq": case("fedavg", paper.fedavg, {"local_steps": 3}, {"uplink": RAND}, compressed=True),
    "fedavg partial": case("fedavg", paper.fedavg, {"local_steps": 3}, {"participation": 0.4}, participants=2),
    "diloco": case("diloco", paper.diloco, {"local_steps": 3}),
    "scaffold": case("scaffold", paper.scaffold, {"local_steps": 3}),
    "scaffold partial": case("scaffold", paper.scaffold, {"local_steps": 3}, {"participation": 0.4}, participants=2),
    "proxskip": case("proxskip", paper.proxskip, {"p": 0.4}),
    "locodl": case("locodl", paper.locodl, {"p": 0.4, "rho": 0.7, "chi": 0.6}, {"uplink": RAND}),
}
COUNTEREXAMPLE_STEP = 1 / np.sqrt(1000)


@pytest.fixture(scope="module")
def problem(tmp_path_factory):
    return Logistic(tmp_path_factory.mktemp("data"))


@pytest.fixture(scope="module")
def results(problem, tmp_path_factory):
    runs = [{"label": label, **settings} for label, (settings, _, _) in CASES.items()]
    runs = [{"problem": problem.study, "rounds": paper.T, "evaluate_every": paper.T, **run} for run in runs]
    constrained = {**problem.study, "name": "neyman_pearson", "budget": BUDGET}
    switching = {**SWITCH, "problem": constrained, "uplink": TOP, "downlink": TOP, "rounds": SWITCH_ROUNDS}
    runs += [{"method": method, "evaluate_every": 50, **switching} for method in ("safe_ef", "cgd")]
    runs += [{"label": f"{name} partial", "method": name, **switching, **TWO} for name in ("safe_ef", "cgd")]
    runs += [{"label": "local steps", "method": "safe_ef", "local_steps": 3, **switching}]
    runs += [{"method": "primal_dual", "dual_step": 0.3, **switching}]
    counterexample = {
        "problem": {"name": "l1_norm"},
        "x0": f"vector([{COUNTEREXAMPLE_STEP / 2}, -1])",
        "step": COUNTEREXAMPLE_STEP,
        "uplink": "top_k(k=1, values=float64)",
        "rounds": 1000,
        "evaluate_every": 1,
    }
    runs += [
        {"label": "stuck", "method": "cgd", **counterexample},
        {"label": "drifting", "method": "ef21", "initial_shift": "vector([1, 1])", **counterexample},
        {"label": "converging", "method": "safe_ef", **counterexample, "evaluate_every": 999},
    ]
    study = {"workers": problem.n, "seed": SEED, "uplink": "float64", "downlink": "float64", "run": runs}
    return run(study, tmp_path_factory.mktemp("out"))


ASYNCHRONOUS = ("fedbuff", "rennala", "ringmaster")
"""Theirs are in tests/network."""


def test_every_method_has_a_transcription():
    assert {settings["method"] for settings, _, _ in CASES.values()} | {
        "safe_ef",
        "cgd",
        "primal_dual",
        *ASYNCHRONOUS,
    } == set(NAMES)


@pytest.mark.parametrize("label", CASES)
def test_method(label, problem, results):
    _, transcription, arguments = CASES[label]
    expected = transcription(problem, Chance(SEED, problem.n), **arguments)
    assert np.abs(expected).max() > 0.1
    np.testing.assert_allclose(results[label].x, expected, rtol=0, atol=1e-9)


def test_safe_ef_is_algorithm_1(problem, results):
    feasible, last = paper.algorithm_1(problem, **SWITCH, budget=BUDGET, rounds=SWITCH_ROUNDS)
    assert 20 < len(feasible) < SWITCH_ROUNDS - 20
    np.testing.assert_allclose(results["safe_ef"].x, np.mean(feasible, axis=0), rtol=0, atol=1e-9)
    row = results["safe_ef"].history.iloc[-1]
    assert row.feasible_rounds == len(feasible)
    assert row.constraint_last == pytest.approx(problem.of_class(last, +1)[0].mean() - BUDGET, abs=1e-9)


def test_cgd_is_the_switch_without_the_buffer(problem, results):
    _, last = paper.algorithm_1(problem, **SWITCH, budget=BUDGET, rounds=SWITCH_ROUNDS, feedback=False)
    np.testing.assert_allclose(results["cgd"].x, last, rtol=0, atol=1e-9)


def test_local_steps_keep_to_the_branch(problem, results):
    feasible = paper.fedsgm(problem, **SWITCH, budget=BUDGET, rounds=SWITCH_ROUNDS, local_steps=3)
    assert 20 < len(feasible) < SWITCH_ROUNDS - 20
    np.testing.assert_allclose(results["local steps"].x, np.mean(feasible, axis=0), rtol=0, atol=1e-9)


def test_primal_dual(problem, results):
    expected = paper.primal_dual(problem, **SWITCH, dual_step=0.3, budget=BUDGET, rounds=SWITCH_ROUNDS)
    np.testing.assert_allclose(results["primal_dual"].x, expected, rtol=0, atol=1e-9)


def test_sampled_workers_decide_the_switch_and_keep_their_buffers(problem, results):
    shared = {
        **SWITCH,
        "budget": BUDGET,
        "rounds": SWITCH_ROUNDS,
        "present": partial(Chance(SEED, problem.n).present, 2),
    }
    feasible, _ = paper.algorithm_1(problem, **shared)
    assert 20 < len(feasible) < SWITCH_ROUNDS - 20
    np.testing.assert_allclose(results["safe_ef partial"].x, np.mean(feasible, axis=0), rtol=0, atol=1e-9)
    _, last = paper.algorithm_1(problem, **shared, feedback=False)
    np.testing.assert_allclose(results["cgd partial"].x, last, rtol=0, atol=1e-9)


def test_the_counterexample_in_every_round(results):
    gamma, t = COUNTEREXAMPLE_STEP, np.arange(1001)
    np.testing.assert_allclose(results["stuck"].history.objective, 1 + gamma / 2 + 0 * t, rtol=0, atol=1e-9)
    np.testing.assert_allclose(results["drifting"].history.objective, 1 + gamma / 2 + t * gamma, rtol=0, atol=1e-9)
    row = results["converging"].history.set_index("round").loc[999]
    assert row.objective_last == pytest.approx(0.0988, abs=1e-4)
    assert row.objective == pytest.approx(0.0517, abs=2e-4)
