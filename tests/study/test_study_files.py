from pathlib import Path

import numpy as np
import pytest

from fedsim.core.errors import InputError
from fedsim.data.loading import load
from fedsim.planning.plan import build_problem
from fedsim.planning.prepare import Preparer
from fedsim.planning.spec import Stop
from fedsim.study.files import read_study
from fedsim.study.mpi_main import fingerprints
from fedsim.study.request import Request
from fedsim.study.runs import expand_runs

PROBLEM = {"name": "logistic", "data": "rows", "l2": 0.5}


def runs(*tables, flags=(), **top):
    study = read_study({"problem": PROBLEM, **top, "run": list(tables)}, flags)
    return {spec.label: spec for spec in expand_runs(study)}


def test_lists_make_a_labelled_grid():
    specs = runs({"method": "safe_ef", "uplink": "top_k(ratio=[0.01, 0.1], values=float64)", "step": [0.1, 1.0]})
    assert list(specs) == [f"safe_ef,uplink.ratio={ratio},step={step}" for ratio in (0.01, 0.1) for step in (0.1, 1.0)]
    last = specs["safe_ef,uplink.ratio=0.1,step=1.0"]
    assert last.options == {"uplink": "top_k(ratio=0.1, values=float64)", "step": 1.0}
    assert last.grid == {"uplink.ratio": 0.1, "step": 1.0}


def test_a_choice_may_hold_a_list():
    specs = runs({"method": "diana", "uplink": ["float32", "rand_k(k=[1, 2])"]})
    assert [spec.options["uplink"] for spec in specs.values()] == ["float32", "rand_k(k=1)", "rand_k(k=2)"]


def test_per_worker_and_vector_are_single_values():
    specs = runs({"method": "diana", "uplink": "per_worker([float32, float64])", "x0": "vector([1, 2])"})
    assert list(specs) == ["diana"]


def test_flags_beat_runs_and_runs_beat_the_top():
    own = {"method": "gd", "rounds": 5, "seed": 1, "problem": {"l2": 0.1}}
    spec = runs(own, rounds=9, seed=2, workers=3, flags=["seed=7", "uplink=float64", "stop.gap = 1e-3"])["gd"]
    assert (spec.rounds, spec.seed, spec.workers, spec.stop.gap) == (5, 7, 3, 1e-3)
    assert spec.problem == {**PROBLEM, "l2": 0.1}
    assert spec.options == {"uplink": "float64"}


@pytest.mark.parametrize(
    ("own", "flags", "expected"),
    [
        ({}, [], Stop(distance=0.1, bytes=9)),
        ({"stop": {"gap": 0.2}}, [], Stop(gap=0.2)),
        ({"stop": {}}, [], Stop()),
        ({"stop": {"violation": 1}}, [], Stop(distance=0.1, bytes=9, violation=1)),
        ({"stop": {"gap": 0.2}}, ["stop={grad_norm=3}"], Stop(grad_norm=3)),
        ({}, ["stop.bytes=5"], Stop(distance=0.1, bytes=5)),
    ],
)
def test_stop_is_replaced_whole(own, flags, expected):
    assert runs({"method": "gd", **own}, stop={"distance": 0.1, "bytes": 9}, flags=flags)["gd"].stop == expected


def test_either_spelling_of_batch_overrides_the_other():
    problem = {**PROBLEM, "batch": 1}
    assert runs({"method": "gd", "batch": 2}, problem=problem, flags=["problem.batch=3"])["gd"].problem["batch"] == 3
    assert list(runs({"method": "gd", "problem": {"batch": 2}}, batch=[4, 5])) == ["gd"]


def test_flags_as_a_shell_leaves_them():
    specs = runs({}, flags=["method=[dcgd, diana]", "uplink=[rand_k(k=3)]", "step=.5", "label=7"])
    assert list(specs) == [f"7,method={method},uplink=rand_k(k=3)" for method in ("dcgd", "diana")]
    assert all(spec.options == {"uplink": "rand_k(k=3)", "step": 0.5} for spec in specs.values())


def test_a_list_written_as_text_gives_text():
    specs = runs({"method": "diana", "uplink": "[rand_k(k=3), natural]"})
    assert [spec.options["uplink"] for spec in specs.values()] == ["rand_k(k=3)", "natural"]


@pytest.mark.parametrize("spelling", ["my.csv", '"my.csv"', '["my.csv"]'])
def test_a_flags_data_is_in_the_working_folder(tmp_path, monkeypatch, spelling):
    monkeypatch.chdir(tmp_path)
    Path("my.csv").touch()
    (spec,) = runs({"method": "gd"}, flags=[f"problem.data={spelling}"]).values()
    assert spec.problem["data"] == str(tmp_path / "my.csv")


@pytest.mark.parametrize(("name", "is_a_path"), [("writers", True), ("digits", False)])
def test_a_flags_leaf_folder_is_in_the_working_folder_unless_it_has_a_data_sets_name(
    tmp_path, monkeypatch, name, is_a_path
):
    monkeypatch.chdir(tmp_path)
    Path(name).mkdir()
    Path(name, "part.json").touch()
    (spec,) = runs({"method": "gd"}, flags=[f"problem.data={name}"], workers=2).values()
    assert spec.problem["data"] == (str(tmp_path / name) if is_a_path else name)


def test_hosts_agree_on_the_study_whether_or_not_they_see_its_data(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    without = read_study({}, ['problem.data=["my.csv"]'])
    Path("my.csv").touch()
    seeing = read_study({}, ['problem.data=["my.csv"]'])
    assert fingerprints(Request(seeing, "out")) == fingerprints(Request(without, "out"))


def test_a_tilde_is_the_home_folder():
    assert runs({"method": "gd"}, flags=["problem.data=~/my.csv"])["gd"].problem["data"] == str(Path.home() / "my.csv")


def test_a_list_of_columns_is_no_grid(tmp_path):
    (tmp_path / "t.csv").write_text("id,a,zip,y\n1,0.5,7,0\n2,1.5,9,1\n")
    problem = {"data": tmp_path / "t.csv", "ignore_columns": ["id", 2], "text_columns": ["zip"]}
    (spec,) = runs({"method": "gd", "problem": problem}).values()
    assert load(build_problem(spec.problem), 2, 0, "signs").train.features.tolist() == [[1, 0], [0, 1]]


def test_a_shared_key_goes_to_the_methods_that_have_it():
    specs = runs({"method": "gd"}, {"method": "safe_ef"}, threshold=[0, 1])
    assert list(specs) == ["gd", "safe_ef,threshold=0", "safe_ef,threshold=1"]


def test_the_problem_may_follow_the_seed():
    specs = runs({"method": "gd", "problem": {"seed": "seed"}}, seed=[4, 5])
    assert [(spec.seed, spec.problem["seed"]) for spec in specs.values()] == [(4, 4), (5, 5)]


def test_unlabelled_runs_of_one_method_are_numbered():
    assert list(runs({"method": "gd"}, {"method": "gd", "step": 1})) == ["gd", "gd-2"]


def test_plugins_of_one_name_in_a_list_each_get_their_runs(tmp_path):
    methods = {}
    for label, file in (("Mine", "old.py"), ("Mine-2", "new.py"), ("Mine-3", "newer.py")):
        (tmp_path / file).write_text("from fedsim.methods.gd import GD\nclass Mine(GD): pass")
        methods[label] = f"{tmp_path / file}:Mine"
    specs = runs({"method": list(methods.values())}, seed=[0, 1])
    expected = {f"{label},seed={seed}": method for label, method in methods.items() for seed in (0, 1)}
    assert {label: spec.method for label, spec in specs.items()} == expected


def test_python_values_work_as_toml_values():
    specs = runs({"method": "gd", "step": np.array([1.0, 2.0]), "problem": {"data": Path("a")}}, seed=range(2))
    assert len(specs) == 4
    assert specs["gd,seed=1,step=2.0"].problem["data"] == "a"


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ({"method": "gd", "setp": 1}, "unknown key 'setp'. Did you mean 'step'"),
        ({"method": "gd", "threshold": 1}, "unknown key 'threshold'"),
        ({"method": "gd", "stop": {"distanse": 1}}, "Did you mean 'distance'"),
        ({"method": "gd", "l2": 1}, "Did you mean 'problem.l2'"),
        ({"method": "gd", "problem": {"rounds": 1}}, r"Put it above \[problem\]"),
        ({"method": "gd", "batch": 1, "problem": {"batch": 2}}, "are the same key"),
        ({"method": "gd", "step": 10**30}, "step: 10+ is not allowed.*64-bit"),
        ({"method": "gd", "label": "\udcff"}, "label: .* is not allowed"),
        ({"method": "DIANA"}, "Did you mean 'diana'"),
        ({"step": 1}, "needs a method"),
        ({"method": "gd", "rounds": 0}, "rounds: 0 is not allowed"),
        ({"method": "gd", "rounds": 2.5}, "rounds: 2.5 is not allowed"),
        ({"method": "gd", "workers": True}, "workers: True is not allowed"),
        ({"method": "gd", "x0": float("inf")}, "not finite"),
        ({"method": "gd", "output": "meen"}, "Did you mean 'mean'"),
        ({"method": "gd", "step": []}, "empty list"),
        ({"method": "gd", "label": " "}, "label is empty"),
        ({"method": "gd", "problem": "logistic"}, "must be a table"),
        ({"method": "gd", "seed": list(range(2000)), "step": list(range(2000))}, "4,000,000 runs"),
    ],
)
def test_mistakes_are_named(table, message):
    with pytest.raises(InputError, match=message):
        runs(table)


@pytest.mark.parametrize(
    ("table", "meant"),
    [
        ({"method": "fedavg", "optimizer": "adamw"}, 'local_optimizer = "adamw".'),
        ({"method": "fedavg", "workers_per_round": 0.5}, "participation = 0.5."),
        ({"method": "fedavg", "participation": 3}, "workers_per_round = 3."),
        ({"method": "fedavg", "workers_per_round": 2.5}, ""),
        ({"method": "gd", "optimizer": "adamw"}, ""),
    ],
)
def test_a_value_under_a_similar_key_is_pointed_to_the_key_that_takes_it(table, meant):
    (spec,) = runs(table, problem={"name": "logistic", "data": "gaussian(rows=20, features=2)"}).values()
    with pytest.raises(InputError) as refusal:
        Preparer().plan(spec)
    assert str(refusal.value).partition(" Perhaps you meant ")[2] == meant


@pytest.mark.parametrize("labels", [("a", "a"), ("a", "A"), ("gd", "gd")])
def test_labels_must_differ(labels):
    with pytest.raises(InputError, match="two runs have the label"):
        runs(*({"method": "gd", "label": label} for label in labels))


def test_a_file_saved_on_windows_reads_the_same(tmp_path):
    (tmp_path / "s.toml").write_bytes('\ufeffrounds = 3\r\n[[run]]\r\nmethod = "gd"\r\n'.encode())
    study = read_study(tmp_path / "s.toml")
    assert (study.name, study.folder, study.table) == ("s", str(tmp_path), {"rounds": 3, "run": [{"method": "gd"}]})


@pytest.mark.parametrize(
    ("source", "message"),
    [("quickstrat", "Did you mean 'quickstart'"), ("no/such.toml", "no study file"), ("a" * 300, "unknown")],
)
def test_a_missing_study_is_named(source, message):
    with pytest.raises(InputError, match=message):
        read_study(source)
