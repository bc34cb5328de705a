"""By default the history resolves a run wherever it stops."""

import numpy as np
import pytest

from tests.methods.reference import Chance, plan
from tests.support import BREAST_CANCER, run

RUNS = {
    "early": {"method": "gd", "rounds": 100_000, "stop": {"gap": 1e-6}},
    "near": {"method": "diana", "uplink": "natural", "rounds": 100_000, "stop": {"distance": 1e-2}},
    "lumpy": {"method": "proxskip", "p": 0.05, "rounds": 1500},
    "budget": {"method": "gd", "rounds": 100_000, "stop": {"bytes": 500_000}},
    "sampled": {"method": "fedavg", "workers_per_round": 3, "rounds": 60},
}


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    runs = [{"label": label, **options} for label, options in RUNS.items()]
    runs += [{"label": f"{label} in full", "evaluate_every": 1, **options} for label, options in RUNS.items()]
    problem = {**BREAST_CANCER, "partition": "dirichlet(alpha=1)"}
    return run({"problem": problem, "workers": 6, "run": runs}, tmp_path_factory.mktemp("history"), ranks=3)


def total(history):
    return (history.uplink_bytes + history.downlink_bytes).to_numpy()


@pytest.mark.parametrize("label", ["early", "near", "lumpy"])
def test_bytes_to_any_target_are_right_to_5_per_cent_or_one_round(results, label):
    default, full = results[label].history, results[f"{label} in full"].history
    assert len(default) < 0.6 * len(full)
    best, a_round = np.minimum.accumulate(full.gap), np.diff(total(full)).max()
    # A target counts as met for good, since a curve that only dips below it between two rows is not resolved.
    for target in np.geomspace(0.99 * best.iloc[0], max(best.iloc[-1], full.gap.iloc[-1]) * 2, 200):
        true, seen = (total(rows)[np.flatnonzero(rows.gap > target)[-1] + 1] for rows in (full, default))
        assert abs(seen - true) <= max(0.05 * true, a_round)


def test_the_last_round_within_a_budget_is_recorded(results):
    history = results["budget"].history
    assert total(history)[-2] <= 500_000 < total(history)[-1]
    assert np.diff(history["round"])[-1] == 1
    assert results["budget"].record["status"] == "finished"


def test_the_busiest_worker_of_each_round_is_counted(results):
    decided = plan(problem={**BREAST_CANCER, "partition": "dirichlet(alpha=1)"}, workers=6, method="gd")
    rows = np.rint(decided.weights * 569 / 6)
    busiest = np.cumsum([0] + [10 * rows[Chance(0, 6).present(3, t)].max() for t in range(60)])
    history = results["sampled"].history
    assert history.slowest_samples.tolist() == busiest[history["round"]].tolist()


def test_only_a_costly_evaluation_is_thinned():
    large = {"name": "logistic", "data": "gaussian(rows=100000, features=100)", "reference": False}
    study = {"problem": large, "workers": 1000, "method": "fedavg", "step": 0.1, "local_steps": 1, "rounds": 2000}
    assert plan(**study).history_gap is None
    assert plan(**study, workers_per_round=5).history_gap == 200
    assert plan(**study, workers_per_round=5, evaluate_every=7).history_gap is None
    assert plan(**{**study, "problem": BREAST_CANCER, "workers": 100}, workers_per_round=1).history_gap is None
