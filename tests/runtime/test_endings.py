"""How runs end, and that the study goes on after each."""

import json
import math
import signal

import pytest

from fedsim.core.errors import LaunchError
from tests.support import BREAST_CANCER, run

NEYMAN_PEARSON = {"name": "neyman_pearson", "budget": 0.1}
RUNS = {
    "overflows": ({"step": 1e200}, "diverged"),
    "explodes": ({"step": 1000}, "diverged"),
    # The l2 term multiplies x by −1.02 a round.
    "grows slowly": ({"step": 202}, "diverged"),
    "grows slowly, on a byte budget": ({"step": 202, "stop": {"bytes": 50_000}}, "diverged"),
    "grows behind a mean": ({"method": "safe_ef", "step": 205}, "diverged"),
    "only oscillates": ({"step": 20}, "finished"),
    "converges": ({}, "finished"),
    "reaches": ({"stop": {"gap": 0.05}}, "reached"),
    "no model meets the budget": ({"method": "safe_ef", "problem": NEYMAN_PEARSON | {"budget": -0.1}}, "infeasible"),
    "passes f* outside the constraint": (
        {"problem": NEYMAN_PEARSON, "ignore_constraint": True, "stop": {"gap": 1e-3}},
        "finished",
    ),
    "meets the budget": ({"method": "safe_ef", "problem": NEYMAN_PEARSON}, "finished"),
}


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    runs = [{"label": label, **settings} for label, (settings, _) in RUNS.items()]
    study = {"workers": 4, "rounds": 100, "method": "gd", "problem": BREAST_CANCER, "run": runs}
    return run(study, tmp_path_factory.mktemp("endings"), ranks=3)


@pytest.mark.parametrize("label", RUNS)
def test_status(results, label):
    assert results[label].status == RUNS[label][1]


def test_an_explosion_is_cut_short(results):
    assert results["explodes"].history["round"].iloc[-1] < 20


def test_a_diverged_run_is_stored_as_strict_json(results):
    run = results["overflows"]
    json.loads((run.folder / "run.json").read_text(), parse_constant=pytest.fail)
    assert not math.isfinite(run.record["last"]["objective"])


def test_a_stopped_job_does_not_pass_for_a_finished_one(tmp_path, monkeypatch):
    monkeypatch.setattr("fedsim.study.submit._launch", lambda request, ranks, listener: signal.SIGTERM)
    with pytest.raises(LaunchError, match="interrupted") as raised:
        run({"problem": BREAST_CANCER, "method": "gd"}, tmp_path)
    assert raised.value.status == 128 + signal.SIGTERM
