"""Ranking, charting and tuning by simulated time."""

import json

import pandas as pd
import pytest

import fedsim
from tests.report.folders import add_run, on_the_page
from tests.support import BREAST_CANCER

NETWORK = {"up": "lognormal(median=2, sigma=1)", "latency": 30}
PACERS = [{"worker": 1, "seconds": 3.0, "up": 0.5, "down": None, "latency": 30.0, "compute": 0.0}]


def add_timed(folder, label, gaps, seconds, network=NETWORK, **record):
    activities = {"compute": 0.1, "up": 0.4, "down": 0.2, "waiting": 0.3}
    add_run(
        folder,
        label,
        gaps,
        columns={"simulated_seconds": seconds},
        network=network,
        network_given=True,
        seconds_by_activity={key: share * seconds[-1] for key, share in activities.items()},
        pacers=PACERS,
        **record,
    )


def table(folder, name):
    fedsim.write_report(folder, figures=())
    return pd.read_csv(folder / "tables" / f"{name}.csv")


def test_runs_on_one_network_are_ranked_by_time_and_those_on_another_apart(tmp_path):
    add_timed(tmp_path, "frugal", [1, 0.1, 1e-3], [0, 6, 12], up=1)
    add_timed(tmp_path, "quick", [1, 0.1, 1e-3], [0, 2, 4], up=50)
    add_timed(tmp_path, "dense", [1, 0.1, 1e-3], [0, 5, 10], settings={"uplink": "float32"})
    add_timed(tmp_path, "elsewhere", [1, 0.1, 1e-3], [0, 0.5, 1], network={"up": 1000})
    ranking = table(tmp_path, "ranking").set_index("run")
    assert ranking["rank"].to_dict() == {"quick": 1, "dense": 2, "frugal": 3, "elsewhere": 1}
    assert list(ranking.speed_up[:3]) == pytest.approx([2.5, 1, 10 / 12])
    timing = table(tmp_path, "network").set_index("run").loc["quick"]
    assert (timing.up_seconds, timing.waiting_share) == pytest.approx((1.6, 0.3))
    assert (timing.pacers, timing.first_pacer) == ("1 (75.0 %)", "0.5 Mbit/s up, 30 ms")
    assert on_the_page(tmp_path, "gap", "simulated")[0].curves["quick"]["x"] == [0, 2, 4]
    page = (tmp_path / "report.html").read_text("utf-8")
    assert "soonest, in 4.00 s of simulated time" in page
    assert "dense, takes 2.50× as long" in page
    assert "Modelled time</h3>" not in page
    assert set(fedsim.load(tmp_path).curves(x="time").axis) == {"simulated"}


def test_a_budget_of_seconds_counts_the_last_row_within_it(tmp_path):
    budget = {"status": "finished", "stop": {"seconds": 10}}
    add_timed(tmp_path, "overshoots", [1, 0.5, 0.01], [0, 9, 18], **budget)
    add_timed(tmp_path, "steady", [1, 0.3, 0.2], [0, 5, 10], **budget)
    ranking = table(tmp_path, "ranking")
    assert list(zip(ranking.run, ranking.gap, strict=True)) == [("steady", 0.2), ("overshoots", 0.5)]
    assert set(ranking.target) == {"a budget of 10.0 s of simulated time"}


def test_tuning_minimises_simulated_time(tmp_path):
    # One worker in five is a hundred times slower. Leaving it out takes more rounds and bytes, and far less time.
    shared = {"method": "gd", "wait_for": [5, 4], "step": 0.5}
    runs = [
        {"label": "race", **shared, "stop": {"gap": 0.01}},
        {"label": "budget", **shared, "stop": {"seconds": 0.5}},
    ]
    network = {"up": "per_worker([1, 1, 1, 1, 0.01])"}
    study = {"workers": 5, "problem": BREAST_CANCER, "network": network, "run": runs}
    results = fedsim.tune(study, tmp_path, ranks=2, seeds=1, fix="step")
    pages = json.loads((tmp_path / "tuning.json").read_text())["entries"]
    assert {label: (page["goal"], page["shown"]["wait_for"]) for label, page in pages.items()} == {
        "race": ("time", 4),
        "budget": ("gap", 4),
    }
    (race,) = (each for label, each in results.items() if label.startswith("race"))
    assert pages["race"]["trials"][-1]["score"][1] == race.record["last"]["simulated_seconds"]
