"""A report names no false winner, and says what went wrong."""

from pathlib import Path

import pandas as pd
import pytest

import fedsim
from fedsim.report.labels import without_folders
from fedsim.report.results import load
from fedsim.report.stalls import stall
from fedsim.report.terminal import print_summary
from tests.report.folders import add_run

FAST = [1, 1e-2, 1e-4]
NO_TARGET = {"status": "finished", "stop": {}}


@pytest.fixture
def told(tmp_path, capsys):
    """The ranking by run, the closing table and the page."""

    def tell(**options):
        page = fedsim.write_report(tmp_path, figures=(), **options).read_text("utf-8")
        print_summary(tmp_path)
        return pd.read_csv(tmp_path / "tables/ranking.csv").set_index("run"), capsys.readouterr().out, page

    return tell


def test_runs_are_compared_at_their_last_round_within_the_budget(tmp_path, told):
    budget = {"stop": {"bytes": 2000}, "every": 1}
    add_run(tmp_path, "heavy", [1, 1e-6], up=24_000, **budget)
    add_run(tmp_path, "late", [1, 0.6, 0.01], up=1500, **budget)
    add_run(tmp_path, "light", [1, 0.7, 0.4, 0.3], up=800, **budget)
    ranking, closing, _ = told()
    assert ranking["rank"].dropna().to_dict() == {"light": 1, "late": 2}
    assert ranking.loc[["light", "late"], ["gap", "total_bytes"]].to_numpy().tolist() == [[0.4, 1800], [0.6, 1600]]
    assert ranking.outcome["heavy"] == "no round within the budget"
    assert "light has the best gap, 0.4, for a budget of 2.00 kB." in closing
    assert "far apart" not in closing
    assert "for a budget of 1.00 kB per worker." in told(per_worker=True)[2]


def test_a_formula_that_was_not_checked_against_its_paper_is_named_once(tmp_path, told):
    add_run(tmp_path, "checked", FAST)
    assert "not checked" not in told()[1]
    for label in ("one", "two"):
        add_run(tmp_path, label, FAST, method="ef14", unchecked=["step = δ/(14L_max)"])
    _, closing, page = told()
    assert closing.count("not checked against the paper's text: ef14, step = δ/(14L_max).") == 1
    assert "text: ef14, step = δ/(14L_max)." in page


def test_a_weighted_budget_is_the_most_that_all_runs_have_spent(tmp_path, told):
    budget = {"stop": {"bytes": 2000}, "every": 1, "status": "finished"}
    add_run(tmp_path, "dense", [1, 0.5, 0.2, 0.1, 0.01], up=250, down=250, **budget)
    add_run(tmp_path, "sparse", [1, 0.6, 0.4, 0.3, 0.25], up=100, down=400, **budget)
    assert told()[0]["rank"].to_dict() == {"dense": 1, "sparse": 2}
    ranking, _, page = told(downlink_weight=0)
    assert ranking.gap.to_dict() == {"sparse": 0.25, "dense": 0.5}
    assert "a budget of 400 B of up + 0 × down" in page


def test_a_run_that_its_own_target_stopped_has_not_missed_a_stricter_one(tmp_path, told):
    add_run(tmp_path, "early", [1, 0.1, 1e-3])
    assert told(target="gap=1e-9")[0].outcome["early"] == "stopped at its own target first"


@pytest.mark.parametrize("record", [{"cut_short": True}, {}], ids=["marked", "first release"])
def test_a_run_that_rounds_cut_short_is_marked(tmp_path, told, record):
    add_run(tmp_path, "short", FAST, up=1, down=1, status="finished", stop={"bytes": 4000}, **record)
    add_run(tmp_path, "whole", FAST, status="finished", stop={"bytes": 4000})
    ranking, closing, page = told()
    assert ranking.outcome.to_dict() == {"short": "cut short by rounds", "whole": "finished"}
    assert all("short ran out of rounds" in text for text in (closing, page))


@pytest.mark.parametrize(
    ("gaps", "record", "cause"),
    [
        ([0.55, 5.2, 4.6, 3.4], {}, "it ends above its start"),
        ([1, 0.99, 0.98], {}, "it ends near its start"),
        ([1, 0.71, 0.7, 0.7, 0.7], {}, "70% of its first gap is left"),
        ([0.55, 0.99, 0.35, 0.27, 0.26], {}, "47% of its first gap is left"),
        ([1, 0.5, 0.3], {"up": 0, "down": 0}, "its workers sent nothing in 20 rounds"),
        ([1, 0.4], {"every": 1000, "columns": {"exchanges": [0, 2]}}, "it had only 2 exchanges in 1,000 rounds"),
        ([0, 0, 0], {"columns": {"gap": [None] * 3, "objective": [2.3, 2.4, 2.3]}}, "it ends near its start"),
    ],
)
def test_a_stalled_run_says_so_and_does_not_win(tmp_path, told, gaps, record, cause):
    hint = "Columns differ in scale: set standardize = true."
    add_run(tmp_path, "stuck", gaps, hints=[hint], **NO_TARGET, **record)
    ranking, closing, page = told()
    assert ranking.outcome["stuck"] == "stalled"
    assert all(f"stuck stalled: {cause}" in text and hint in text for text in (closing, page))
    assert "best" not in closing


@pytest.mark.parametrize("gaps", [[1, 2, 3], [1, 0.99, 0.98], [1, 0.71, 0.7, 0.7, 0.7]])
@pytest.mark.parametrize("settings", [{"method": "gd", "step": 0.1}, {"method": "fednl"}])
def test_only_a_method_with_a_step_is_told_to_change_it(tmp_path, gaps, settings):
    add_run(tmp_path, "stuck", gaps, **NO_TARGET, **settings)
    assert ("step" in stall(load(tmp_path)["stuck"])) == ("step" in settings)


@pytest.mark.parametrize(
    ("gaps", "record"),
    [
        ([1, 0.9, 0.8, 0.7], {**NO_TARGET, "hints": []}),
        ([1, 0.01, 0.01], NO_TARGET),
        ([0, 0], NO_TARGET),
        ([1, 0.995, 0.99], {"stop": {"bytes": 4000}}),
        ([-1, -0.1, 0.01], {**NO_TARGET, "columns": {"constraint": [2, 0.1, 0]}}),
        ([0, 0, 0], {**NO_TARGET, "columns": {"gap": [None] * 3, "objective": [0.69, 0.6, 0.6]}}),
        ([0, 0], {**NO_TARGET, "columns": {"gap": [None] * 2, "objective": [1, 5], "constraint": [1, 0]}}),
    ],
    ids=["slow", "at a floor", "starts solved", "small budget", "from below", "no optimum", "becomes feasible"],
)
def test_what_is_no_stall(tmp_path, told, gaps, record):
    add_run(tmp_path, "fine", gaps, **{"hints": ["A hint."], **record})
    ranking, closing, _ = told()
    assert ranking.outcome["fine"] == "finished"
    assert "hint" not in closing.replace(str(tmp_path), "")


@pytest.mark.parametrize(
    "record",
    [
        {"uncompressed": False, "channels": {"uplink": "float32", "hessian": "new(k=3)"}},
        {"settings": {"hessian": "top_k(k=3)"}},
        {"settings": {"hessian": "mine.py:Sketch(rows=2)"}},
    ],
)
def test_a_run_is_uncompressed_only_if_all_its_codecs_are(tmp_path, told, record):
    add_run(tmp_path, "newton", FAST, up=1, uplink="float32", **record)
    add_run(tmp_path, "gd", FAST, uplink="float32", settings={"optimizer": "adam(beta1=0.9)"})
    assert "The best run without compression, gd," in told()[1]


def test_a_coarse_history_is_stated(tmp_path, told):
    add_run(tmp_path, "a", FAST, history_gap=10)
    _, closing, page = told(target="gap=0.05")
    assert "a has none between rounds 0 and 10" in page
    assert all("recorded rounds lie 10 or more apart" in text for text in (closing, page))


def test_a_fine_history_is_not_remarked_on(tmp_path, told):
    add_run(tmp_path, "a", FAST, every=1, history_gap=None)
    assert 'class="caveat"' not in told(target="gap=0.05")[2]


def test_nothing_to_share_holds_a_path_that_was_not_typed(tmp_path, monkeypatch):
    for folder in ("secret/results", "other/results"):
        for name in ("a.svm", "b.svm"):
            for k in (1, 2):
                data = f"/home/secret, too/{name}"
                problem = {"name": "torch", "data": data, "model": "/home/secret/net.py:Net(width=3)"}
                record = {"problem": problem, "data_hash": name, "grid": {"problem.data": data, "k": k}}
                label = f"mine,problem.data={data},k={k}"
                add_run(tmp_path / folder, label, FAST, method="/home/secret/m.py:Mine", **record)
    monkeypatch.chdir(tmp_path / "secret")
    fedsim.write_report(["results", "../other/results"], "out", figures="total-vs-k", formats="svg")
    written = [path for path in Path("out").rglob("*") if path.is_file()]
    assert not [path for path in written if "secret" in f"{path}{path.read_text('utf-8')}"]
    assert "other/results: mine,k=1" in Path("out/tables/ranking.csv").read_text()


def test_only_absolute_paths_lose_their_folders():
    assert without_folders("induced(a=/x/y/c.py:C(k=1), b='/p q/d.py:D')") == "induced(a=c.py:C(k=1), b='d.py:D')"
    assert without_folders("dir/a.svm") == "dir/a.svm"


def test_control_characters_stay_text(tmp_path, told):
    for label in ("a\rb", "c\0d"):
        add_run(tmp_path, label, FAST, problem={"name": "p\0\r"})
    assert len(told()[0]) == 2
    for path in tmp_path.glob("tables/*.*"):
        assert not {0, 13} & set(path.read_bytes())
    assert r"c\textbackslash{}x00d" in (tmp_path / "tables/ranking.tex").read_text()
