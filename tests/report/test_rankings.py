"""What the report says of hand-made results: who is ranked, and with which figures."""

import html
import math
import re

import pandas as pd
import pytest

import fedsim
from fedsim.report.numbers import duration, number, size
from tests.report.folders import add_run, on_the_page

FAST, SLOW, STUCK = [1, 1e-2, 1e-4], [1, 0.1, 1e-2, 5e-3, 1e-4], [1, 0.5]


def report(folder, **options):
    """The ranking by run, and the page's answers."""
    page = fedsim.write_report(folder, figures=(), **options)
    answers = re.findall(r'<p class="answer">(.*?)</p>', page.read_text("utf-8"), re.S)
    return table(page.parent, "ranking"), [html.unescape(re.sub("<.*?>", "", answer)) for answer in answers]


def table(folder, name):
    return pd.read_csv(folder / "tables" / f"{name}.csv").set_index("run")


def ranks(ranking):
    return ranking["rank"].dropna().to_dict()


@pytest.fixture
def three(tmp_path):
    add_run(tmp_path, "plain", FAST, uplink="float32")
    add_run(tmp_path, "light", SLOW, up=5, down=20)
    add_run(tmp_path, "one way", SLOW, up=1)
    return tmp_path


def test_it_leads_with_the_bytes_and_the_saving(three):
    ranking, (answer,) = report(three)
    assert ranks(ranking) == {"light": 1, "plain": 2, "one way": 3}
    assert ranking.total_bytes.tolist() == [1000, 4000, 4040]
    assert ranking.saving.tolist() == pytest.approx([4, 1, 4000 / 4040])
    assert ranking.uplink_saving.tolist() == [10, 1, 50]
    assert answer == (
        "light reaches gap ≤ 0.001 with the fewest bytes: 1.00 kB (200 B up, 800 B down). "
        "The best run without compression, plain, needs 4.00× as many."
    )


def test_the_downlinks_weight_and_bytes_per_worker(three):
    ranking, _ = report(three, downlink_weight=0.01, per_worker=True)
    assert ranking.total_bytes.to_dict() == {"one way": 40, "light": 104, "plain": 1010}
    assert ranking.downlink_bytes["plain"] == 1000


def test_time_and_traffic_tables(three):
    report(three, links=["mobile", "link(up=0.008, down=0.016, latency=0)"])
    times = table(three, "time").loc["plain"].filter(like="modelled").tolist()
    assert times == pytest.approx([40 * 0.03 + 1000 / 250_000 + 1000 / 1_250_000, 1 + 0.5])
    plain = table(three, "traffic").loc["plain"]
    assert (plain.framing_share, plain.uplink_over_nominal) == (0.2, 2)
    assert (plain.least_worker, plain.uplink_per_worker, plain.most_worker) == (1000, 1000, 3000)


def test_what_is_never_ranked(three):
    add_run(three, "missed", STUCK, up=1, down=1, status="finished", uplink="float32")
    add_run(three, "blown", [1, math.nan], up=1, down=1, status="diverged")
    add_run(three, "stopped", STUCK, up=1, down=1, status="interrupted")
    add_run(three, "oracle", FAST, up=1, down=1, uses_optimum=True)
    ranking, (answer,) = report(three)
    assert list(ranks(ranking)) == ["light", "plain", "one way"]
    rest = ranking.iloc[3:]
    assert rest.outcome.to_dict() == {
        "oracle": "reached, but uses x*",
        "missed": "missed the target",
        "stopped": "interrupted",
        "blown": "diverged",
    }
    assert rest.saving.isna().all()
    assert list(table(three, "time").index) == list(ranks(ranking))
    assert answer.startswith("light")


def test_no_winner_and_no_baseline_are_said(tmp_path):
    add_run(tmp_path / "alone", "light", FAST)
    assert report(tmp_path / "alone")[1][0].endswith("No run is uncompressed, so there is no saving to state.")
    add_run(tmp_path, "missed", STUCK, status="finished", uplink="float32")
    assert report(tmp_path)[1] == ["No run reached gap ≤ 0.001."]
    add_run(tmp_path, "light", FAST)
    assert report(tmp_path)[1][0].endswith("No uncompressed run reached the target, so there is no saving to state.")


@pytest.mark.parametrize(
    "difference",
    [
        {"workers": 4},
        {"data_hash": "other"},
        {"x0": 1.0},
        {"problem": {"name": "ridge", "data": "rows.csv", "l2": 0.2}},
        {"stop": {"gap": 0.1}},
    ],
)
def test_other_problems_and_targets_are_ranked_apart(three, difference):
    add_run(three, "other", FAST, up=1, down=1, **difference)
    ranking, answers = report(three)
    assert ranks(ranking) == {"light": 1, "plain": 2, "one way": 3, "other": 1}
    assert len(answers) == 2
    assert math.isnan(ranking.saving["other"])
    assert tuple(ranking.loc["other", ["problem", "target"]]) != tuple(ranking.loc["light", ["problem", "target"]])


def test_a_batch_or_a_moved_file_is_the_same_problem(three):
    add_run(three, "other", FAST, up=1, down=1, problem={"name": "ridge", "data": "x/rows.csv", "l2": 0.1, "batch": 4})
    assert ranks(report(three)[0])["light"] == 2


def test_a_run_that_ignored_the_constraint_does_not_win(tmp_path):
    add_run(tmp_path, "cheat", FAST, up=1, columns={"constraint": [1, 1, 0.5]}, ignore_constraint=True)
    add_run(tmp_path, "safe", FAST, columns={"constraint": [1, 0, -0.1]})
    add_run(tmp_path, "never", STUCK, columns={"constraint": [1, 1]}, status="infeasible")
    ranking, _ = report(tmp_path)
    assert ranks(ranking) == {"safe": 1}
    assert ranking.outcome[["cheat", "never"]].tolist() == ["breaks the constraint", "infeasible"]


def test_a_study_in_which_all_break_the_constraint_still_gives_its_figures(tmp_path):
    add_run(tmp_path, "loose", STUCK, columns={"constraint": [1, 0.25]}, status="finished", stop={})
    assert report(tmp_path)[1] == ["No run keeps g ≤ 0. loose ends with gap 0.5, constraint 0.25."]


def test_without_a_target_nothing_is_ranked_until_one_is_given(tmp_path):
    for label, gaps, up in (("costly", FAST, 1000), ("cheap", [1, 0.1, 0.05, 0.04], 1), ("stuck", STUCK, 1)):
        add_run(tmp_path, label, gaps, up=up, status="finished", stop={})
    ranking, (answer,) = report(tmp_path)
    assert ranks(ranking) == {}
    assert answer.startswith("costly ends with the best gap, 1e-4,")
    ranking, _ = report(tmp_path, target="gap=0.06")
    assert ranks(ranking) == {"cheap": 1, "costly": 2}
    assert ranking.rounds.tolist()[:2] == [20, 10]
    report(tmp_path, target="gap=1e-9")
    assert not (tmp_path / "tables" / "time.csv").exists()


def test_a_budget_of_bytes_ranks_by_error(tmp_path):
    add_run(tmp_path, "worse", STUCK, stop={"bytes": 2000})
    add_run(tmp_path, "better", FAST, up=50, down=50, stop={"bytes": 2000})
    assert ranks(report(tmp_path)[0]) == {"better": 1, "worse": 2}


def test_return_is_ranked_upwards_and_cost_has_its_budget(tmp_path):
    for label, returns, costs in (("low", [0, 50], [9, 4]), ("high", [0, 90], [9, 5]), ("rash", [0, 99], [9, 30])):
        columns = {"return": returns, "cost": costs, "worst_cost": costs, "constraint": [cost - 5 for cost in costs]}
        add_run(tmp_path, label, STUCK, status="finished", stop={}, columns=columns)
    assert report(tmp_path)[1][0].startswith("high ends with the best return of the runs that keep the constraint, 90")
    assert ranks(report(tmp_path, target="return=80")[0]) == {"high": 1}
    assert on_the_page(tmp_path, "worst_cost", "total")[0].axis["rules"] == {"the mean's budget 5": 5}
    assert table(tmp_path, "ranking").budget.to_dict() == {"high": "kept", "low": "kept", "rash": "broke"}


def test_seeds_give_medians_of_measured_rows(tmp_path):
    add_run(tmp_path, "a,seed=0", [1, 0.3, 1e-4], rounds=[0, 10, 13])
    add_run(tmp_path, "a,seed=1", [1, 0.2, 0.02, 2e-4], rounds=[0, 10, 20, 27])
    add_run(tmp_path, "a,seed=2", [1, 0.9, 0.05, 0.01, 3e-4], rounds=[0, 10, 20, 30, 38])
    for seed, status in enumerate(["reached", "reached", "finished"]):
        add_run(tmp_path, f"lucky,seed={seed}", FAST, up=1, down=1, status=status)
    ranking, _ = report(tmp_path)
    assert ranks(ranking) == {"a": 1}
    assert ranking.loc["a", ["total_bytes_least", "total_bytes", "total_bytes_most"]].tolist() == [2600, 5400, 7600]
    assert ranking.outcome["lucky"] == "missed the target (1 of 3 seeds)"


def test_a_long_history_is_thinned_to_measured_rows(tmp_path):
    gaps = [1 + round % 7 for round in range(5000)]
    add_run(tmp_path, "long", gaps, every=1, bound_column="gap", columns={"bound": [9.0] * 5000})
    row = on_the_page(tmp_path, "gap", "rounds")[0].curves["long"]
    rounds = list(map(int, row["x"]))
    assert (rounds[0], rounds[-1], len(rounds) <= 1200) == (0, 4999, True)
    assert row["y"] == [gaps[round] for round in rounds]
    assert set(row["bound"]) == {9}


def test_a_diverged_run_does_not_flatten_the_others(three):
    add_run(three, "blown", [1, 1e10, 1e300, math.inf], status="diverged")
    (chart,) = on_the_page(three, "gap", "total")
    assert "blown (diverged)" in chart.curves
    least, most = chart.axis["limits"]
    assert 1e-5 < least < 1e-4 < 1 < most < 100


def test_a_sweep_crosses_problems_takes_the_best_step_and_fits_a_slope(tmp_path):
    for workers in (1, 2, 4, 8):
        for step, slowness in ((0.1, 3), (1, 1)):
            every, status = slowness * workers**2, "finished" if workers == 8 else "reached"
            add_run(tmp_path, f"a,workers={workers},step={step}", FAST, every=every, workers=workers, status=status)
    row = on_the_page(tmp_path, "rounds", "workers")[0].curves["a (best step)"]
    assert (row["x"], row["y"]) == ([1, 2, 4, 8], [2, 8, 32, None])
    assert table(tmp_path, "slopes").slope_rounds["a (best step)"] == pytest.approx(2)


def test_lines_share_a_sweep_only_if_their_names_say_how_their_problems_differ(tmp_path):
    for name, l2 in (("a,l2=1", 1), ("a,l2=2", 2), ("b", 3)):
        for k in (1, 2):
            add_run(tmp_path, f"{name},k={k}", FAST, problem={"name": "ridge", "l2": l2})
    assert sorted(len(chart.curves) for chart in on_the_page(tmp_path, "total", "k")) == [1, 2]


def test_folders_are_compared_side_by_side(tmp_path):
    for name, up in (("before", 100), ("after", 10)):
        add_run(tmp_path / name / "results", "mine", FAST, up=up)
    folders = [tmp_path / name / "results" for name in ("before", "after", "before")]
    ranking, _ = report(folders, out=tmp_path / "both")
    assert ranks(ranking) == {"after/results: mine": 1, "before/results: mine": 2}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"target": "gap"}, "COLUMN=VALUE"),
        ({"target": "gapp=1"}, "Did you mean 'gap'"),
        ({"target": "gap=small"}, "target"),
        ({"downlink_weight": -1}, "downlink weight"),
        ({"links": "wifi"}, "unknown link"),
        ({"figures": "gap-vs-totl"}, "Did you mean 'gap-vs-total'"),
        ({"formats": "jpeg"}, "unknown format"),
        ({"formats": "json"}, "unknown format 'json'"),
    ],
)
def test_bad_options_write_nothing(three, options, message):
    with pytest.raises(fedsim.InputError, match=message):
        fedsim.write_report(three, **options)
    assert [path.name for path in three.iterdir()] == ["runs"]


def test_the_parent_of_result_folders_points_to_them(tmp_path):
    for name in ("first", "notes"):
        (tmp_path / name).mkdir()
    (tmp_path / "first/runs.json").write_text('{"labels": []}')
    with pytest.raises(fedsim.InputError, match=r"holds no results\. Name one of the folders in it: 'first'\.$"):
        fedsim.write_report(tmp_path)


def test_a_missing_folder_or_history_is_named(three):
    with pytest.raises(fedsim.InputError, match="there is no folder"):
        fedsim.write_report(three / "typo")
    (three / "runs/light/history.csv").unlink()
    with pytest.raises(fedsim.InputError, match=r"cannot read .*light"):
        fedsim.write_report(three)


def test_numbers_at_the_edges_of_their_units():
    assert [size(value) for value in (0, 999, 999.6, 99_960, 1.234e15)] == [
        "0 B",
        "999 B",
        "1.00 kB",
        "100 kB",
        "1,234 TB",
    ]
    assert [duration(value) for value in (0.01234, 0.9999, 150, 1e4)] == ["12.3 ms", "1.00 s", "2.50 min", "2.78 h"]
    assert [number(value) for value in (0, -1.5e-9, 0.25, 8500.4, math.nan, None)] == [
        "0",
        "-1.5e-9",
        "0.25",
        "8,500",
        "–",
        "",
    ]
