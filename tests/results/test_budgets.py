"""A default never cuts a byte budget short."""

from pathlib import Path

import pandas as pd
import pytest

import fedsim

BUDGET = 300_000
SPARSE = {"method": "diana", "uplink": "rand_k(k=1)", "downlink": "top_k(k=1)"}


@pytest.fixture
def budgeted(study):
    del study["rounds"]
    return study | {"stop": {"bytes": BUDGET}}


def spent(run):
    return run.record["last"]["uplink_bytes"] + run.record["last"]["downlink_bytes"]


def test_a_budget_is_spent_unless_stated_rounds_run_out(launch, budgeted):
    launch(budgeted | {"run": [SPARSE, {**SPARSE, "label": "stated", "rounds": 1000}]})
    default, stated = fedsim.load("out").values()
    assert default.record["last"]["round"] > 3000
    assert BUDGET <= spent(default) < 1.001 * BUDGET
    assert (default.record["cut_short"], stated.record["cut_short"]) == (False, True)

    said = launch(budgeted | {"run": [SPARSE, {**SPARSE, "label": "stated"}]})
    extended = fedsim.load("out")["stated"]
    assert "Keeping 1 finished run." in said
    assert extended.x.tobytes() == default.x.tobytes()
    assert not extended.record["cut_short"]


def test_a_rule_takes_the_rounds_that_the_budget_buys_as_its_horizon(launch, budgeted):
    runs = [{**SPARSE, "schedule": "cosine"}, {"method": "gd", "schedule": "linear"}]
    launch(budgeted | {"run": runs})
    for run in fedsim.load("out").values():
        assert run.record["horizon"] == pytest.approx(run.record["last"]["round"], rel=0.01)
        assert spent(run) >= BUDGET
    assert "Keeping 2 finished runs" in launch(budgeted | {"run": runs})


def test_a_run_that_sends_nothing_ends(launch, budgeted):
    study = budgeted | {"stop": {"bytes": 1e12}, "run": [{"method": "proxskip", "p": 1e-12}]}
    launch(study)
    record = fedsim.load("out")["proxskip"].record
    assert (record["last"]["round"], record["cut_short"]) == (1000, True)
    assert "Keeping 1 finished run" in launch(study)


def test_tuning_spends_the_budget_and_confirms_within_it(launch, budgeted):
    budget, runs = 100_000, [{**SPARSE, "step": 0.01, "evaluate_every": 1}]
    launch(budgeted | {"stop": {"bytes": budget}, "seed": [0], "run": runs}, tuning={"seeds": 1, "fix": ["step"]})
    trials = pd.read_csv("out/trials.csv")
    assert (trials.uplink_bytes + trials.downlink_bytes >= budget).all()
    assert (trials["round"] > 1000).all()
    (run,) = fedsim.load("out").values()
    within = run.history[run.history.uplink_bytes + run.history.downlink_bytes <= budget]
    assert trials.score.iloc[-1] == pytest.approx(within.gap.iloc[-1], rel=1e-9)
    assert "rounds" not in Path("out/tuned.toml").read_text()
