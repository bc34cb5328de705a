"""Which runs are a study's results, and what becomes of damaged ones."""

import csv
import json
import shutil
from pathlib import Path

import pandas as pd
import pytest

import fedsim
from fedsim.core.errors import InputError
from fedsim.results import writing
from fedsim.results.records import can_resume
from fedsim.study.files import read_study
from tests.report.folders import add_run
from tests.runtime.jobs import essence, ledger
from tests.support import write_study

QUICK = {"seeds": 1, "fix": ["step"]}
GD = Path("out/runs/gd")


def test_leftovers_of_an_earlier_grid_stay_out_unless_asked_for(launch, study):
    launch(study | {"seed": [0, 1, 2]})
    said = launch(study | {"seed": [1, 0], "rounds": 1000, "stop": {"gap": 1e-6}}, overwrite=True)
    results, labels = fedsim.load("out"), ["gd,seed=1", "gd,seed=0", "diana,seed=1", "diana,seed=0"]
    assert list(results) == list(results.summary.label) == list(pd.read_csv("out/summary.csv").label) == labels
    assert set(pd.read_csv("out/tables/ranking.csv").seeds) == {2}
    assert results.leftovers == ["diana,seed=2", "gd,seed=2"]
    assert "not in this study: 'diana,seed=2', 'gd,seed=2'" in said
    assert list(fedsim.load("out", all_runs=True).summary.label) == [*labels, "gd,seed=2", "diana,seed=2"]


def test_two_dict_studies_do_not_mix(launch, study):
    launch(study, None)
    first = fedsim.load("results/study")
    launch(study | {"run": [{"method": "ef21"}]}, None)
    assert list(fedsim.load("results/study")) == ["ef21"]
    assert list(first.summary.label) == ["gd", "diana"]
    assert "Keeping 2 finished runs" in launch(study, None)


def test_a_search_shows_only_its_own_entries_and_seeds(launch, study):
    launch(study, tuning=QUICK | {"seeds": 2})
    launch(study | {"run": study["run"][:1]}, tuning=QUICK)
    assert list(fedsim.load("out")) == ["gd,seed=3"]
    assert len(fedsim.load("out").leftovers) == 3
    assert set(pd.read_csv("out/trials.csv").label) == {"gd"}


@pytest.mark.parametrize(
    ("name", "cut"),
    [
        ("history.csv", lambda text: b"".join(text.splitlines(keepends=True)[:4])),
        ("history.csv", lambda text: text.splitlines(keepends=True)[0]),
        ("history.csv", lambda text: text[:-3]),
        ("x.npy", lambda text: b""),
        ("x.npy", lambda text: text[:-8]),
    ],
)
def test_a_cut_file_is_noticed_and_made_good_from_the_checkpoint(launch, study, name, cut):
    launch(study)
    whole = essence("out")
    (GD / name).write_bytes(rest := cut((GD / name).read_bytes()))
    with pytest.raises(InputError, match=f"{name} is damaged. Run the study again"):
        essence("out")
    assert "is cut short" in launch(study)
    assert essence("out") == whole
    assert ledger("out")["by_purpose"]["uplink"] == 0
    assert (GD / f"{name}.bak").read_bytes() == rest


def test_a_changed_number_is_noticed(launch, study):
    launch(study)
    (GD / "x.npy").write_bytes((GD / "x.npy").read_bytes()[:-8] + bytes(8))
    assert "x.npy was changed since" in launch(study)


def test_a_removed_run_is_missed_and_a_copied_one_counts_once(launch, study):
    launch(study)
    shutil.copytree(GD, "out/runs/gd copy")
    shutil.rmtree("out/runs/diana")
    results = fedsim.load("out", all_runs=True)
    assert (list(results.summary.label), results.missing, results.leftovers) == (["gd"], ["diana"], ["gd copy"])
    launch(study)
    assert list(pd.read_csv("out/summary.csv").label) == ["gd", "diana"]


@pytest.mark.parametrize("text", ["", '{"format": 1, "lab', '{"format": 1}', '{"format": 1, "entries": {"gd": 1}}'])
def test_damaged_json_gets_one_message_and_advice_that_works(launch, study, text):
    launch(study)
    (GD / "run.json").write_text(text)
    for opening in (lambda: launch(study), lambda: fedsim.write_report("out")):
        with pytest.raises(InputError, match=r"run\.json is damaged .* Remove it"):
            opening()
    launch(study | {"run": study["run"][1:]}, overwrite=True)
    launch(study, overwrite=True)

    launch(study, tuning=QUICK)
    Path("out/tuning.json").write_text(text)
    with pytest.raises(InputError, match=r"tuning\.json is damaged .* --overwrite"):
        launch(study, tuning=QUICK)
    launch(study, overwrite=True, tuning=QUICK)
    assert len(fedsim.load("out")) == 2


@pytest.mark.parametrize("text", ["a = " + "[" * 3000 + "]" * 3000, "[" + "a." * 900 + "a]"], ids=["lists", "tables"])
def test_a_study_nested_too_deep_is_refused(tmp_path, text):
    (tmp_path / "deep.toml").write_text(text)
    with pytest.raises(InputError, match="nests"):
        read_study(tmp_path / "deep.toml")


def test_labels_with_control_characters_stay_one_cell(tmp_path):
    labels = ["a\rb", "c\0d", "e\r\nf"]
    writing.write_summary(tmp_path, [add_run(tmp_path, label, [1]) for label in labels])
    with (tmp_path / "summary.csv").open(newline="") as file:
        assert [row["label"] for row in csv.DictReader(file)] == ["a\rb", r"c\x00d", "e\r\nf"]
    assert list(fedsim.load(tmp_path).summary.label) == labels


@pytest.mark.parametrize("tuning", [None, QUICK])
def test_what_is_shared_holds_no_path_that_was_not_typed(launch, study, tmp_path, tuning):
    for folder in ("dir", "studies"):
        Path(folder).mkdir()
    for name in ("dir/a.svm", "dir/b.svm"):
        shutil.copy("rows", name)
    Path("studies/mine.py").write_text("import fedsim\nclass Mine(fedsim.Method.find('gd')): pass")
    path = write_study(Path("studies/study.toml"), study | {"run": [{"method": "mine.py:Mine"}]})
    launch(path, "out", 'problem.data=["dir/a.svm","dir/b.svm"]', tuning=tuning)
    assert next(iter(fedsim.load("out"))).startswith("Mine,problem.data=dir/a.svm")
    shared = [path for pattern in ("*.csv", "*.html", "tables/*.*") for path in Path("out").glob(pattern)]
    assert not [path for path in shared if tmp_path.name in path.read_text()]
    assert tmp_path.name not in json.dumps([path.name for path in Path("out/runs").iterdir()])


def test_only_a_folder_with_stored_work_can_resume(tmp_path):
    assert not can_resume(tmp_path)
    add_run(tmp_path, "a", [1], status="interrupted")
    assert not can_resume(tmp_path)
    (tmp_path / "runs/a/checkpoint.previous.msgpack").touch()
    assert can_resume(tmp_path)
