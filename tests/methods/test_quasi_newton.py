"""`quasi_newton` with no setting: on problems that are hard in different ways, and against plain BFGS's bytes."""

import numpy as np
import pytest

from fedsim.methods.parts.trust import TrustRegion
from tests.support import BREAST_CANCER, run

WINE = {"name": "softmax", "data": "wine", "l2": 0.01}
RAW = {"name": "logistic", "data": "breast_cancer"}
BENIGN = {"name": "softmax", "data": "iris", "l2": 0.2}
"""L/μ is small, so it starts without values."""
HARD = {
    **{
        f"unscaled logistic {seed}": {"workers": 10, "seed": seed, "problem": {**RAW, "l2": 1e-3, "seed": seed}}
        for seed in range(3)
    },
    "unscaled logistic, one worker": {"workers": 1, "problem": {**RAW, "l2": 1e-3}},
    "unscaled softmax, one worker": {"workers": 1, "problem": WINE},
    "unscaled ridge": {"workers": 2, "problem": {"name": "ridge", "data": "wine", "l2": 1e-4}},
    "far start without values": {"workers": 3, "x0": 50.0, "problem": BENIGN},
    "ridge": {"problem": {"name": "ridge", "data": "conditioned(condition=10000, features=40, noise=0.1)"}},
    "unscaled softmax": {"problem": WINE},
    "skewed": {"problem": {**BREAST_CANCER, "l2": 1e-4, "partition": "by_label"}},
    "one worker": {"workers": 1},
    "more workers than samples are kept": {"workers": 70},
    "far start": {"x0": "normal(scale=100)", "problem": {**BREAST_CANCER, "l2": 1e-4}},
    "first step far too long": {"first_step": 1e6},
    "first step far too short": {"first_step": 1e-9},
    "nonconvex": {
        "x0": "normal(scale=3)",
        "problem": {**BREAST_CANCER, "l2": 0.0, "nonconvex": 0.05},
        "stop": {"grad_norm": 1e-8},
    },
}
UNSOLVED = {f"no l2, {n} workers": {"workers": n, "problem": RAW, "stop": {}} for n in (1, 2, 10)}
FIXED_SIZE = {"problem": BENIGN, "uplink": "float32", "stop": {}, "rounds": 2}
OTHER = {
    "calm": FIXED_SIZE,
    "troubled": {**FIXED_SIZE, "rounds": 6, "first_step": 1e3},
    "always values": {**FIXED_SIZE, "values": True},
    "default": {},
    "uncompressed": {"uplink": "float32", "downlink": "float32"},
    "past convergence": {"stop": {}, "rounds": 200},
    "at the optimum": {"problem": {"name": "l1_norm"}, "x0": 0.0, "stop": {}, "rounds": 5},
    "nonsmooth": {"problem": {**BREAST_CANCER, "name": "hinge"}, "stop": {}, "rounds": 100},
}


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    shared = {"workers": 5, "rounds": 250, "problem": BREAST_CANCER, "stop": {"distance": 1e-10}}
    runs = [{"label": label, **shared, **options} for label, options in (HARD | UNSOLVED | OTHER).items()]
    return run({"method": "quasi_newton", "evaluate_every": 1, "run": runs}, tmp_path_factory.mktemp("out"))


@pytest.mark.parametrize("label", HARD)
def test_it_converges(results, label):
    assert results[label].record["status"] == "reached"


def test_quantising_costs_few_rounds_and_saves_most_bytes(results):
    own, plain = (results[label].history.iloc[-1] for label in ("default", "uncompressed"))
    assert own["round"] < 1.6 * plain["round"]
    assert own.uplink_bytes + own.downlink_bytes < (plain.uplink_bytes + plain.downlink_bytes) / 3


def test_it_stays_at_the_optimum(results):
    history = results["past convergence"].history
    assert history.distance[history["round"] > 100].max() < 1e-26
    assert not results["at the optimum"].x.any()


def test_a_kink_does_not_make_it_diverge(results):
    gap = results["nonsmooth"].history.gap
    assert gap.max() == gap[0]
    assert gap.iloc[-1] < 0.02 * gap[0]


@pytest.mark.parametrize("label", [*HARD, *UNSOLVED, "nonsmooth"])
def test_its_output_never_rises(results, label):
    objective = results[label].history.objective
    assert (objective - objective.cummin()).max() < 1e-9 * objective[0]


@pytest.mark.parametrize("label", UNSOLVED)
def test_it_closes_most_of_the_gap_on_unscaled_data_without_l2(results, label):
    gap = results[label].history.gap
    assert gap.iloc[-1] < 0.15 * gap[0]


def test_values_travel_only_after_a_refusal(results):
    def cost(label):
        return results[label].history.uplink_bytes.diff().dropna()

    calm, troubled, always = cost("calm"), cost("troubled"), cost("always values")
    assert set(always) == {calm.iloc[0] + 5 * 9} == set(troubled[1:])
    assert set(calm) == {troubled.iloc[0]}


def test_an_overshoot_is_refused_but_not_for_ever():
    region = TrustRegion(np.zeros(1), np.zeros(1))
    region.judge(np.zeros(1), np.array([-1.0]), 9.0)
    region.judge(np.array([1.0]), np.array([-0.5]), 8.0)
    assert (region.x, region.radius) == (1, 4)
    for radius in (2, 1, 0.5, 0.25):
        region.judge(region.x + region.radius, np.array([1.1]), 7.0)
        assert (region.x, region.radius) == (1, radius)
    region.judge(region.x + region.radius, np.array([1.1]), 7.0)
    assert region.x == 1.25


@pytest.mark.parametrize("worse", [5.1, np.inf, np.nan])
def test_a_rise_in_f_is_refused_for_ever_but_corrects_the_gradient(worse):
    region = TrustRegion(np.zeros(1), np.zeros(1))
    assert region.judge(np.zeros(1), np.array([-1.0]), 5.0)
    assert not any(region.judge(np.array([0.5**trial]), np.array([0.1]), worse) for trial in range(12))
    assert (region.x, region.g, region.safest(np.ones(1))) == (0, 0.1, 0)
    assert region.judge(np.array([-0.01]), np.array([0.1]), 4.9)
