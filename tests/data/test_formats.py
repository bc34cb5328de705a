"""NumPy archives, LEAF's JSON, Parquet, and arrays and frames from Python."""

import gzip
import json
import os
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import fedsim
from fedsim.core.errors import InputError
from fedsim.data import given
from fedsim.study.files import read_study
from fedsim.study.objects import handing_over
from fedsim.study.runs import expand_runs
from tests.data.support import dense, load, save

SVM_ROWS = [[0.5, 0, 2], [0, -1.5, 0], [0, 0, 0], [1, 2, 3]]
SIGNS = [1, -1, -1, 1]
FRAME = pd.DataFrame(
    {
        "site": pd.array([2**60 + 2, 2**60 + 1, 2**60 + 2, None, 5], "Int64"),
        "x": [0.1, 1 / 3, -2.0, 4.0, 5.0],
        "colour": pd.Categorical(["red", "blue", "red", "red", None]),
        "count": [1, 2, 3, 4, 5],
        "smokes": [True, False, False, True, True],
        "label": ["yes", "no", "no", "yes", "no"],
    },
    index=[9, 7, 8, 1, 2],
)
FRAME_ROWS = [[0.1, 0, 1, 1, 0, 1], [1 / 3, 1, 0, 2, 1, 0], [-2, 0, 1, 3, 1, 0]]
BY_SITE = {"worker_column": "site", "drop_missing": True}
USERS = {"u1": {"x": [[1, 2], [3, 4]], "y": [1, 0]}, "idle": {"x": [], "y": []}, "u0": {"x": [[5, 6.5]], "y": [1]}}


def leaf(users):
    return json.dumps({"users": list(users), "num_samples": [len(u["y"]) for u in users.values()], "user_data": users})


def handed(data, test_data=None, **options):
    with handing_over({"data": data, "test_data": test_data}) as names:
        return load(**names, **options)


def test_npz():
    rows = sparse.csr_array(SVM_ROWS)
    np.savez("dense.npz", X=np.float32(SVM_ROWS), y=["b", "a", "a", "b"], site=[7, 7, 9, 7])
    np.savez_compressed("csr.npz", data=rows.data, indices=rows.indices, indptr=rows.indptr, shape=rows.shape, t=SIGNS)
    first, second = load("dense.npz", worker_column="site"), load("csr.npz", target="t")
    assert dense(first.train) == dense(second.train) == SVM_ROWS
    assert first.train.targets.tolist() == second.train.targets.tolist() == SIGNS
    assert first.train.owners.tolist() == [0, 0, 1, 0]
    for arrays, cause in [
        ({"X": [[1, 2], [np.inf, 1]], "y": [0, 1]}, "row 2: a feature is NaN or infinite"),
        ({"X": [[1], [2]], "y": [0, 1, 1]}, "must be 2 numbers"),
        ({"X": [[1], [2]], "y": np.array([0, None])}, "plain arrays"),
        ({"rows": [[1], [2]], "y": [0, 1]}, "has: rows, y"),
        ({"data": [1, 1], "indices": [0, 0], "indptr": [0, 2, 2], "shape": [2, 2], "y": [0, 1]}, "repeated"),
        ({"data": [1, 1], "indices": [0, 9], "indptr": [0, 1, 2], "shape": [2, 2], "y": [0, 1]}, "damaged"),
    ]:
        np.savez("bad.npz", **arrays)
        with pytest.raises(InputError, match=f"bad.npz.*{cause}"):
            load("bad.npz")


def test_long_ids_in_an_archive_stay_apart():
    np.savez("t.npz", X=[[1], [2]], y=[0, 1], site=[2**60 + 2, 2**60 + 1])
    assert load("t.npz", worker_column="site").train.owners.tolist() == [1, 0]


def test_leafs_users_are_the_workers():
    data = load(save("all.json", leaf(USERS)), test_data=save("test.json.gz", gzip.compress(leaf(USERS).encode())))
    assert dense(data.train) == dense(data.test) == [[1, 2], [3, 4], [5, 6.5]]
    assert (data.train.targets.tolist(), data.train.owners.tolist()) == ([1, -1, 1], [1, 1, 0])
    Path("train").mkdir()
    save("train/0.json", leaf({"u1": {"x": [[[1], [2]], [[3], [4]]], "y": ["b", "a"]}}))
    save("train/1.json", leaf({"u0": {"x": [[[5], [6.5]]], "y": ["b"]}}))
    assert load("train").digest == load("all.json").digest


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (leaf(USERS)[:-9], "damaged"),
        ('[{"x": 1, "y": 0}]', "LEAF's layout only"),
        (leaf({"u": {"x": ["to be", "or not"], "y": [0, 1]}}), "user 'u': x must be rows of numbers"),
        (leaf({"u": {"x": [[1], [2]], "y": [0]}}), "2 rows and y has 1"),
        (leaf({**USERS, "u": {"x": [[1]], "y": [0]}}), "1 features, and others 2"),
        (leaf({"u": {"x": [[1], [None]], "y": [0, 1]}}), "row 2: a feature is NaN"),
        (leaf({"u": {"x": [[1], [2]], "y": [0, None]}}), "row 2: the label is missing"),
        (leaf({}), "no rows"),
    ],
)
def test_json_that_is_refused(content, cause):
    with pytest.raises(InputError, match=f"t.json.*{cause}"):
        load(save("t.json", content))


def test_a_frame_means_the_same_in_csv_in_parquet_and_from_python():
    FRAME.to_csv("t.csv")
    FRAME.to_parquet("t.parquet")
    found = [load("t.csv", **BY_SITE), load("t.parquet", **BY_SITE), handed(FRAME, **BY_SITE)]
    found.append(handed((FRAME.drop(columns="label"), FRAME["label"]), **BY_SITE))
    for data in found:
        assert (dense(data.train), data.train.owners.tolist()) == (FRAME_ROWS, [1, 0, 1])
        assert data.digest == found[0].digest


def test_parquet_that_is_refused(monkeypatch):
    pd.DataFrame({"pixels": [[1, 2], [3, 4]], "y": [0, 1]}).to_parquet("t.parquet")
    with pytest.raises(InputError, match="column 'pixels' holds lists"):
        load("t.parquet")
    with pytest.raises(InputError, match=r"cut\.parquet: it is damaged"):
        load(save("cut.parquet", Path("t.parquet").read_bytes()[:-20]))
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    with pytest.raises(InputError, match="pip install pyarrow"):
        load("t.parquet")


def test_arrays_from_python():
    rows = np.array(SVM_ROWS)
    data = handed((rows, pd.Series(["b", "a", "a", "b"])), (rows[:2], ["a", "b"]))
    assert (dense(data.train), data.train.targets.tolist(), data.test.targets.tolist()) == (SVM_ROWS, SIGNS, [-1, 1])
    train = handed({"X": sparse.coo_matrix(rows), "y": SIGNS, "site": list("qpqq")}, worker_column="site").train
    assert (train.features.nnz, dense(train), train.owners.tolist()) == (6, SVM_ROWS, [1, 0, 1, 1])
    for wrong, options, cause in [
        (rows, {}, r"give the pair \(X, y\)"),
        ((rows, [0, 1]), {}, "^<arrays 1>: the labels must be 4"),
        ((np.ma.masked_equal(rows, rows[0, 0]), SIGNS), {}, "^<arrays 1>: row 1"),
        ({"X": rows, "y": SIGNS, "site": SIGNS}, {"worker_column": "sites"}, "worker_column .*Did you mean 'site'"),
        ((rows, SIGNS), {"worker_column": 1}, "worker_column must name an array beside the features.*from: y"),
        ((rows, SIGNS), {"target": "kind"}, "target must name an array"),
        (FRAME, {}, "^<frame 1>: row 4: column 'site' has no value"),
        (pd.DataFrame(rows), {"target": 2}, "name or its number"),
    ]:
        with pytest.raises(InputError, match=cause):
            handed(wrong, **options)
    with pytest.raises(InputError, match="given from Python"):
        load("<arrays 1>")


@pytest.mark.parametrize(
    ("name", "kind"),
    [("t.arff", "ARFF"), ("t.XLSX", "spreadsheet"), ("t.jsonl.gz", "JSON Lines"), ("t.tar.gz", "archive")],
)
def test_a_format_that_is_not_read_is_named(name, kind):
    with pytest.raises(InputError, match=f"{name} is .*{kind}, which is not read"):
        load(save(name, "% A note\n@relation r\n@attribute a numeric\n@data\n1.5,u\n"))


def test_workers_follow_from_the_data():
    def workers(top=(), **problem):
        study = {"method": "gd", "problem": {"name": "logistic", **problem}, **dict(top)}
        return expand_runs(read_study(study))[0].workers

    assert workers(data=save("t.csv", "site,x,y\na,1,0\nb,2,1\nc,3,1\n"), worker_column="site") == 3
    assert workers(data=save("t.csv", "site,x,y\na,1,0\nb,2,1\n"), worker_column="site") == 2
    assert workers(data=save("t.svm", "1 qid:4 1:1\n0 qid:9 1:2\n"), worker_column="qid") == 2
    assert workers(data=save("t.json", leaf(USERS))) == 2
    assert workers({"workers": 3}, data="t.json") == 3
    assert workers(data="t.json", partition="iid") == workers(data="t.csv") == 10


def test_a_study_on_a_frame_runs_and_leaves_no_copy_or_path():
    FRAME.to_csv("t.csv")
    problem = {"name": "logistic", "data": [FRAME, "t.csv"], "l2": 0.1, **BY_SITE}
    results = fedsim.run({"method": "gd", "rounds": 5, "problem": problem}, "out", ranks=2)
    first, second = results.values()
    assert (first.record["workers"], first.record["problem"]["data"]) == (2, "<frame 1>")
    assert np.array_equal(first.x, second.x)
    assert given.FOLDER not in os.environ
