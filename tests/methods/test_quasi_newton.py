"""`quasi_newton` with no setting: on problems that are hard in different ways, and against plain BFGS's bytes."""

import numpy as np
import pytest

from fedsim.methods.parts.trust import TrustRegion
from tests.support import BREAST_CANCER, run

WINE = {"name": "softmax", "data": "wine", "l2": 0.01}
HARD = {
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
OTHER = {
    "default": {},
    "uncompressed": {"uplink": "float32", "downlink": "float32"},
    "past convergence": {"stop": {}, "rounds": 200},
    "at the optimum": {"problem": {"name": "l1_norm"}, "x0": 0.0, "stop": {}, "rounds": 5},
    "nonsmooth": {"problem": {**BREAST_CANCER, "name": "hinge"}, "stop": {}, "rounds": 100},
}


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    shared = {"workers": 5, "rounds": 250, "problem": BREAST_CANCER, "stop": {"distance": 1e-10}}
    runs = [{"label": label, **shared, **options} for label, options in (HARD | OTHER).items()]
    return run({"method": "quasi_newton", "run": runs}, tmp_path_factory.mktemp("out"))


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


def test_an_overshoot_is_refused_but_not_for_ever():
    region = TrustRegion(np.zeros(1), np.zeros(1))
    region.judge(np.zeros(1), np.array([-1.0]), np.nan)
    region.judge(np.array([1.0]), np.array([-0.5]), np.nan)
    assert (region.x, region.radius) == (1, 4)
    for radius in (2, 1, 0.5, 0.25):
        region.judge(region.x + region.radius, np.array([1.1]), np.nan)
        assert (region.x, region.radius) == (1, radius)
    region.judge(region.x + region.radius, np.array([1.1]), np.nan)
    assert region.x == 1.25


def test_a_rise_in_f_is_refused_whatever_the_slope():
    region, downhill = TrustRegion(np.zeros(1), np.zeros(1)), np.array([-1.0])
    for x, f, trusted in ((0.0, 5.0, 0), (1.0, 5.1, 0), (0.5, 4.9, 0.5)):
        region.judge(np.array([x]), downhill, f)
        assert region.x == trusted
