"""The tuner's rules, on made-up trials and without MPI."""

from types import SimpleNamespace

import pytest

from fedsim.core.components import checked_options
from fedsim.core.errors import InputError
from fedsim.launch.signals import Interruption
from fedsim.planning.prepare import Preparer
from fedsim.study.files import read_study
from fedsim.study.runs import expand_runs
from fedsim.study.tuning.entries import find_entries
from fedsim.study.tuning.export import run_table
from fedsim.study.tuning.goals import Score, Tier, goal_of, judge_of
from fedsim.study.tuning.options import Options
from fedsim.study.tuning.search import Search, beyond
from fedsim.study.tuning.shortlist import Shortlist
from fedsim.study.tuning.trials import KeepingPreparer, Trial
from tests.support import BREAST_CANCER


def study(*runs, **top):
    return read_study({"problem": BREAST_CANCER, "run": list(runs), **top})


@pytest.fixture(scope="module")
def plan():
    (spec,) = expand_runs(study({"method": "gd"}, rounds=10_000, stop={"distance": 1e-10}))
    return Preparer().plan(spec)


def dropped_at(plan, distance, rival=None, early=1.0, **options):
    """The round in which a trial with this error by round is dropped, if it is."""
    judge = judge_of("rounds", plan, Options(**options), rival and Score(Tier.MET, rival, early))
    for round in range(plan.spec.rounds):
        if distance(round) <= 1e-10:
            break
        if judge.due(round, 0) and judge.drops({"round": round, "distance": distance(round)}):
            return round
    return None


def in_rounds(total):
    return lambda round: 10 ** (-10 * round / total)


def test_a_trial_as_good_as_its_rival_is_never_dropped(plan):
    assert dropped_at(plan, in_rounds(1100), rival=1000) is None
    assert dropped_at(plan, in_rounds(9999)) is None


def test_a_trial_far_behind_is_dropped_at_a_quarter_of_the_rivals_cost(plan):
    assert 250 <= dropped_at(plan, in_rounds(4000), rival=1000) <= 250 * 1.25


def test_a_slow_start_is_forgiven_if_the_rival_began_as_slowly(plan):
    def late(round):
        return max(1 - round / 1000, 1e-10)

    judge = judge_of("rounds", plan, Options(), None)
    for round in range(0, 1000, 100):
        judge.drops({"round": round, "distance": late(round)})
    assert dropped_at(plan, late, rival=1000) is not None
    assert dropped_at(plan, late, *judge.score("reached", {"round": 1000, "distance": 0.0})[1:]) is None


def test_patience_waits_until_the_trial_has_lost(plan):
    assert 1200 < dropped_at(plan, in_rounds(4000), rival=1000, patient=True) <= 1200 * 1.25


def test_a_trial_on_its_floor_is_dropped_without_a_rival(plan):
    assert 1250 <= dropped_at(plan, lambda round: max(0.9**round, 1e-8)) <= 1250 * 1.25


@pytest.mark.parametrize(
    ("edge", "inner", "expected"),
    [(30, 10, [90]), (2, 3, [1]), (0.01, 0.1, [0.001]), (0.9, 0.6, [1.35, 0.95]), (0.4, 0.0, [0.8]), (0.0, 0.5, [])],
)
def test_a_list_continues_in_its_own_manner(edge, inner, expected):
    assert list(beyond(edge, inner)) == expected


def test_steps_that_all_oscillate_do_not_hide_the_smaller_ones_that_converge():
    def run(stage, settings, seed, rival):
        step = settings["step"]
        score = Score(Tier.MET, 100 / step) if step <= 1 else Score(Tier.SHORT, 5 + abs(step - 10))
        return Trial(stage, settings, seed, "", score, {})

    (entry,) = find_entries(study({"method": "gd", "step": 10.0}), Options())
    lab, plan = SimpleNamespace(options=Options()), lambda settings: SimpleNamespace(settings=settings)
    first, *_ = Search(SimpleNamespace(entry=entry, lab=lab, goal="rounds", plan=plan, run=run)).run()
    assert 1 / 1.2 <= first["step"] <= 1


def test_a_label_makes_methods_compete_and_each_keeps_values_apart():
    runs = [
        {"method": ["diana", "rand_diana"], "uplink": "rand_k(k=[1, 2])"},
        {"label": "best", "method": ["diana", "rand_diana"], "step": [0.1, 1.0], "workers": [2, 4]},
        {"method": "diana", "uplink": "rand_k(k=1)"},
    ]
    sizes = {entry.label: len(entry.candidates) for entry in find_entries(study(*runs), Options())}
    assert sizes == {"diana": 2, "rand_diana": 2, "best,workers=2": 2, "best,workers=4": 2, "diana-2": 1}
    apart = find_entries(study(runs[0]), Options(each=("uplink.k",)))
    assert [entry.label for entry in apart][:2] == ["diana,uplink.k=1", "diana,uplink.k=2"]


def test_plugins_of_one_name_each_get_a_winner(tmp_path):
    for file in ("old.py", "new.py"):
        (tmp_path / file).write_text("from fedsim.methods.gd import GD\nclass Mine(GD): pass")
    entries = find_entries(study({"method": [f"{tmp_path}/old.py:Mine", f"{tmp_path}/new.py:Mine"]}), Options())
    assert [(entry.label, len(entry.candidates)) for entry in entries] == [("Mine", 1), ("Mine-2", 1)]


def test_a_misspelt_list_is_refused():
    with pytest.raises(InputError, match=r"Did you mean 'uplink\.k'"):
        find_entries(study({"method": "diana", "uplink": "rand_k(k=[1, 2])"}), Options(fix=("uplink.K",)))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"minimise": "byte"}, "Did you mean 'bytes'"),
        ({"minimise": "rounds", "link": "mobile"}, "no effect"),
        ({"minimise": "gap", "downlink_weight": 0.5}, "only to minimising bytes"),
        ({"seeds": 0}, "seeds"),
    ],
)
def test_options_that_make_no_sense_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        Options(**checked_options(Options, options))


def test_a_cost_needs_a_target():
    (spec,) = expand_runs(study({"method": "gd"}))
    plan = Preparer().plan(spec)
    assert goal_of(plan, Options()) == "gap"
    with pytest.raises(InputError, match="needs a target"):
        goal_of(plan, Options(minimise="bytes"))


def test_confirmation_is_as_strict_as_the_search():
    costs = {1.0: [100, 110, 95, 105, 330], 0.8: [None, 130, 120, 125, 135]}

    def known(settings, seed):
        cost = costs[settings["step"]][seed]
        return cost and Trial("", settings, seed, "reached", Score(Tier.MET, cost), {})

    trials, picks = SimpleNamespace(goal="rounds", known=known, entry=SimpleNamespace(seeds=[0])), [{"step": 1.0}]
    assert Shortlist(trials, [*picks, {"step": 0.8}], [1, 2, 3, 4]).choice() == {"step": 0.8}
    for seeds in ([1, 2, 3, 4], [4]):
        assert Shortlist(trials, picks, seeds).verdict().startswith("No winner: the closest cost over twice")
    assert Shortlist(trials, picks, [1, 2, 3]).verdict().startswith("Median rounds")


def test_trials_share_their_data_and_its_optimum_even_if_it_is_large(plan):
    preparer = KeepingPreparer(Interruption())
    first = preparer.plan(plan.spec).optimum
    preparer.free()
    assert preparer.plan(plan.spec).optimum is first


@pytest.mark.parametrize(
    ("devices", "label"), [("phones.csv", "gd"), (["phones.csv"], "gd,network.devices=phones.csv")]
)
def test_the_tuned_study_finds_its_leaf_folder_and_its_devices_from_anywhere(tmp_path, monkeypatch, devices, label):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "writers").mkdir()
    (tmp_path / "writers" / "part.json").touch()
    (tmp_path / "phones.csv").touch()
    run = {"method": "gd", "problem": {"data": "writers"}, "network": {"devices": devices}}
    (entry,) = find_entries(study(run, workers=2), Options())
    table = run_table(entry, entry.candidates[0].settings, [3])
    assert table["problem"]["data"] == str(tmp_path / "writers")
    assert (table["network"]["devices"], table["label"]) == (str(tmp_path / "phones.csv"), label)


def test_the_tuned_study_keeps_an_option_too_long_to_be_a_files_name():
    budget = f"vector({[0.125] * 60})"
    problem = {"name": "neyman_pearson", "loss": "softmax", "budget": budget}
    (entry,) = find_entries(study({"method": "safe_ef", "problem": problem}), Options())
    assert run_table(entry, entry.candidates[0].settings, [0])["problem"]["budget"] == budget
