"""The command, as a user meets it."""

import json

import pytest

import fedsim
from fedsim.study.catalogue import catalogue
from tests.support import command, sparse_classes, write_study


@pytest.fixture
def study(tmp_path):
    folder = tmp_path / "my study"
    folder.mkdir()
    sparse_classes(folder / "rows")
    problem = {"name": "logistic", "data": "rows", "l2": 0.1}
    return write_study(folder / "mine.toml", {"workers": 4, "rounds": 30, "problem": problem, "method": "diana"})


def test_the_quickstart_ends_with_a_report(tmp_path):
    done = command("run", cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    results = fedsim.load(tmp_path / "results" / "quickstart")
    assert set(results.summary["method"]) >= {"gd", "diana", "rand_diana", "quasi_newton", "safe_ef"}
    assert set(results.summary["status"]) == {"reached"}
    assert "rand_diana" in done.stdout
    assert "rand_diana" in (results.folder / "report.html").read_text()
    by_purpose = json.loads((results.folder / "ledger.json").read_text())["by_purpose"]
    assert by_purpose["uplink"] == results.summary["uplink_bytes"].sum()


def test_a_folder_keeps_finished_runs_and_refuses_other_ones(study, tmp_path):
    history = tmp_path / "results" / "mine" / "runs" / "diana" / "history.csv"
    assert command("run", study, cwd=tmp_path).returncode == 0
    first = history.read_bytes()
    assert command("run", study, cwd=tmp_path).returncode == 0
    refused = command("run", study, "--set", "problem.l2=0.2", cwd=tmp_path)
    assert refused.returncode == 2
    assert "problem.l2" in refused.stderr
    assert history.read_bytes() == first
    assert command("run", study, "--set", "problem.l2=0.2", "--overwrite", cwd=tmp_path).returncode == 0
    assert fedsim.load(history.parents[2])["diana"].record["problem"]["l2"] == 0.2


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--set", "ronds=5"], "Did you mean 'rounds'"),
        (["--set", "problem.data=absent"], "absent"),
        (["--set", "uplink=rand_k(k=21)"], "k = 21"),
        (["--set", "workers=121"], "120 rows"),
        (["--set", "uplink=top_k(k=3)"], "induced"),
        (["--ranks", "1"], "counts the server too"),
    ],
)
def test_bad_input_gets_one_message_before_any_round(study, tmp_path, arguments, message):
    done = command("run", study, "--out", tmp_path / "out", *arguments)
    assert done.returncode == 2
    assert len(done.stderr.splitlines()) == 1
    assert message in done.stderr
    assert not (tmp_path / "out" / "runs").exists()


def test_everything_listed_has_a_description():
    listed = command("list").stdout
    for entries in catalogue().values():
        for name, description in entries.items():
            assert f"  {name} " in listed
            assert description.strip(), name
