"""`fedsim tune` on real ranks: what it finds, what it spends, and what it refuses to call a winner."""

import json
import tomllib
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import fedsim
from fedsim.core.errors import InputError
from fedsim.network.link import Link
from fedsim.study.files import read_study
from fedsim.study.request import Request
from fedsim.study.submit import submit
from tests.support import run, sparse_classes, write_study

L2 = 0.01
TARGET = {"distance": 1e-8}
CONSTRAINED = {"name": "neyman_pearson", "budget": 0.3}

# Gradient descent whose step is three times too long on every seed but the one that the search sees.
FICKLE = """
from dataclasses import dataclass
from fedsim.methods.gd import GD

@dataclass(frozen=True, kw_only=True)
class Fickle(GD):
    def server_round(self, s, workers):
        self.descend(s, workers.mean(self.uplink) * (3 if workers.seed else 1), workers)
"""
RUNS = [
    {"method": "gd", "stop": TARGET},
    {"label": "edge", "method": "diana", "uplink": "rand_k(k=[1, 2])", "stop": TARGET, "seed": [0, 1]},
    {"label": "short", "method": "gd", "rounds": 2, "stop": TARGET},
    {"label": "jobs", "method": "gd", "problem": {"l2": [0.1, 1.0]}, "stop": TARGET},
    {"label": "fickle", "method": "my methods.py:Fickle", "stop": TARGET, "seed": [0]},
    {"label": "wary", "method": "my methods.py:Fickle", "stop": TARGET},
    {"label": "safe", "method": "safe_ef", "threshold": [0.0, 5.0], "rounds": 100, "problem": CONSTRAINED},
    {"label": "budget", "method": "diana", "uplink": "rand_k(k=[5, 10])", "stop": {"bytes": 5000}},
]


def study_of(runs):
    problem = {"name": "logistic", "data": "rows.txt", "l2": L2, "seed": "seed"}
    return {"workers": 4, "rounds": 600, "problem": problem, "run": runs}


def tune(path, out, overwrite=False, **options):
    """The notices of one launch."""
    events = []
    submit(Request(read_study(path), str(out), overwrite, "tune", {"seeds": 2, **options}), 2, events.append)
    return "\n".join(event["text"] for event in events if event["event"] == "notice")


def winners(out):
    return {run["label"]: run for run in tomllib.loads((out / "tuned.toml").read_text())["run"]}


@pytest.fixture(scope="module")
def tuned(tmp_path_factory):
    folder = tmp_path_factory.mktemp("a study")
    features, labels = sparse_classes(folder / "rows.txt")
    (folder / "my methods.py").write_text(FICKLE)
    path, out = write_study(folder / "study.toml", study_of(RUNS)), tmp_path_factory.mktemp("out")
    notices = tune(path, out)
    return SimpleNamespace(
        path=path,
        out=out,
        notices=notices,
        signed=features * labels[:, None],
        trials=pd.read_csv(out / "trials.csv"),
        summary=fedsim.load(out).summary,
        winners=winners(out),
    )


def of(table, name):
    return table[table.label.str.partition(",")[0] == name]


def descent(signed, step, rounds):
    x = np.zeros(signed.shape[1])
    for _ in range(rounds):
        x = x - step * (L2 * x - signed.T @ expit(-signed @ x) / len(signed))
        yield x


def test_the_step_is_near_the_best_of_a_fine_grid_at_a_tenth_of_the_trials(tuned):
    *_, optimum = descent(tuned.signed, 3.0, 2000)

    def rounds_needed(step):
        errors = (np.sum((x - optimum) ** 2) / np.sum(optimum**2) for x in descent(tuned.signed, step, 200))
        return next((done for done, error in enumerate(errors, 1) if error <= TARGET["distance"]), np.inf)

    best = min(map(rounds_needed, np.geomspace(1, 100, 120)))
    assert of(tuned.summary, "gd")["round"].max() <= 1.15 * best
    assert (of(tuned.trials, "gd").stage == "search").sum() <= 12


def test_a_list_is_widened_past_its_edge_but_not_past_what_is_valid(tuned):
    ks = of(tuned.trials, "edge").uplink.str.extract(r"k=(\d+)")[0].astype(int)
    assert 2 < int(tuned.winners["edge"]["uplink"].removeprefix("rand_k(k=")[:-1]) <= ks.max() <= 20


def test_losing_trials_end_early(tuned):
    search = of(tuned.trials, "edge").query("stage == 'search'")
    spent, rival = search.uplink_bytes + search.downlink_bytes, search.score.cummin().ffill().shift()
    assert (spent / rival).max() <= 2 * 1.2 * 1.25
    assert (spent / rival)[search.status == "dropped"].min() < 1


def test_challengers_meet_the_other_seeds_and_winners_meet_fresh_ones(tuned):
    seeds = of(tuned.trials, "edge").groupby("stage").seed.agg(set).to_dict()
    assert seeds == {"search": {0}, "repeat": {1}, "confirm": {3, 4}}
    assert set(tuned.summary.seed) == {3, 4}
    assert json.loads((tuned.out / "runs/edge,seed=3/run.json").read_text())["problem"]["seed"] == 3


def test_a_pick_that_fails_on_fresh_seeds_gives_way(tuned):
    confirmations = of(tuned.trials, "fickle").query("stage == 'confirm'")
    assert confirmations.status.iloc[0] != "reached"
    assert tuned.winners["fickle"]["step"] <= confirmations.step.iloc[0] / 2
    assert set(of(tuned.summary, "fickle").status) == {"reached"}


def test_a_step_that_is_lucky_on_the_first_seed_is_found_out_in_the_search(tuned):
    trials = of(tuned.trials, "wary")
    assert trials.nsmallest(1, "score").step.iloc[0] > tuned.winners["wary"]["step"]
    assert list(trials.query("stage == 'confirm'").status) == ["reached"] * 2


def test_a_target_that_nothing_reaches_has_no_winner(tuned):
    assert tuned.notices.count("No winner: the closest reached the target on 0 of 2 fresh seeds") == 1
    assert tuned.notices.count("No trial reached the target") == 1
    assert set(of(tuned.summary, "short").status) == {"finished"}
    assert "# No winner" in (tuned.out / "tuned.toml").read_text()


def test_lists_that_change_the_problem_are_not_searched(tuned):
    assert sorted(of(tuned.summary, "jobs")["problem.l2"]) == [0.1, 0.1, 1.0, 1.0]


def test_a_lower_objective_does_not_excuse_a_broken_constraint(tuned):
    trials, chosen = of(tuned.trials, "safe"), of(tuned.summary, "safe")
    assert trials[trials.constraint > 0].objective.min() < chosen.objective.min()
    assert (chosen.constraint <= 0).all()


def test_a_default_that_hangs_on_an_automatic_step_is_kept(tuned):
    assert tuned.winners["safe"]["optimizer"]


def test_the_round_that_crosses_a_budget_does_not_count(tuned, tmp_path):
    best = of(tuned.trials, "budget").query("stage == 'search'").nsmallest(1, "score").iloc[0]
    again = study_of([{**RUNS[-1], "uplink": best.uplink, "step": float(best.step), "evaluate_every": 1}])
    history = run(write_study(tuned.path.with_name("again.toml"), again), tmp_path)["budget"].history
    within = history[history.uplink_bytes + history.downlink_bytes <= 5000]
    assert len(within) == len(history) - 1
    assert best.score == pytest.approx(within.gap.iloc[-1], rel=1e-9)


def test_the_tuned_study_reproduces_the_winners_from_anywhere(tuned, tmp_path):
    (tmp_path / "copy.toml").write_text((tuned.out / "tuned.toml").read_text())
    again = run(tmp_path / "copy.toml", tmp_path / "again").summary
    pd.testing.assert_frame_equal(again.drop(columns="seconds"), tuned.summary.drop(columns="seconds"))


def test_the_same_command_again_repeats_no_trial(tuned):
    before = (tuned.out / "trials.csv").read_text()
    assert tuned.notices.endswith(tune(tuned.path, tuned.out))
    assert (tuned.out / "trials.csv").read_text() == before
    assert json.loads((tuned.out / "ledger.json").read_text())["mpi_bytes"] < 1000


def test_another_search_in_the_same_folder_is_refused(tuned):
    before = (tuned.out / "tuning.json").read_text()
    with pytest.raises(InputError, match="holds a search for 'gd' with other settings"):
        tune(tuned.path, tuned.out, patient=True)
    assert (tuned.out / "tuning.json").read_text() == before


def test_runs_that_no_search_made_are_kept_and_time_can_be_minimised(tuned, tmp_path):
    runs = [{"method": "diana", "uplink": "rand_k(k=[2, 20])", "stop": TARGET}]
    path = write_study(tuned.path.with_name("timed.toml"), study_of(runs))
    (theirs := tmp_path / "runs/diana,seed=3").mkdir(parents=True)
    with pytest.raises(InputError, match="in the way"):
        tune(path, tmp_path)
    assert theirs.exists()

    link = "link(up=1, down=5, latency=1)"
    assert "modelled seconds" in tune(path, tmp_path, True, link=link, fix=["uplink.k"])
    trials, first = pd.read_csv(tmp_path / "trials.csv"), fedsim.load(tmp_path).summary.iloc[0]
    assert set(trials.uplink) == {"rand_k(k=2)", "rand_k(k=20)"}
    assert winners(tmp_path)["diana"]["step"] in set(trials.query("stage == 'repeat'").step)
    assert trials.query("stage == 'confirm'").score.iloc[-2] == pytest.approx(Link.create(link).seconds(first, 4))
