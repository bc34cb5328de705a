"""Checkpoints and the result folder: damage, a full disk, two launches, other versions."""

import json
import resource
import shutil
import signal
from itertools import takewhile

import numpy as np
import pytest

import fedsim
from fedsim.core.errors import InputError, LaunchError
from fedsim.core.files import replacing
from fedsim.runtime.run.checkpoints import CheckpointFile
from fedsim.study.files import read_study
from fedsim.study.request import Request
from fedsim.study.submit import submit
from tests.runtime.jobs import essence, finish, ledger, make_study, start_slowly
from tests.support import run


def saved_twice(folder):
    file = CheckpointFile(folder / "checkpoint.msgpack")
    for round in (10, 20):
        file.save({"round": round}, [{"x": np.full(3, round)}])
    return file


def test_any_flipped_or_missing_byte_is_noticed(tmp_path):
    file = saved_twice(tmp_path)
    whole = file.path.read_bytes()
    assert file.choose(pytest.fail) == 20
    for place in range(len(whole)):
        for damaged in (whole[:place], whole[:place] + bytes([whole[place] ^ 4]) + whole[place + 1 :]):
            file.path.write_bytes(damaged)
            notices = []
            assert file.choose(notices.append) == 10
            assert "damaged" in notices[0]
    assert list(file.load())[1]["x"].tolist() == [10, 10, 10]


def test_a_damaged_checkpoint_never_displaces_the_good_one(tmp_path):
    file = saved_twice(tmp_path)
    file.path.write_bytes(b"")
    file.choose(print)
    file.save({"round": 30}, [])
    file.path.unlink()
    assert file.choose(pytest.fail) == 10


def test_a_newer_format_is_refused(tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("fedsim.runtime.run.checkpoints.FORMAT", 99)
        file = saved_twice(tmp_path)
    with pytest.raises(InputError, match="newer fedsim"):
        file.choose(print)


def test_a_write_that_does_not_fit_keeps_what_was_there(tmp_path):
    file, limits = saved_twice(tmp_path), resource.getrlimit(resource.RLIMIT_FSIZE)
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, limits[1]))
    try:
        with pytest.raises(LaunchError, match=r"cannot write .*checkpoint.* is kept"):
            file.save({"round": 30}, [{"x": np.zeros(200)}])
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_a_job_that_cannot_write_says_so_and_keeps_what_was_there(study, unbroken, tmp_path):
    shutil.copytree(unbroken, out := tmp_path / "out")
    said = finish(study, out, "--set", "rounds=2010", ranks=2, status=1, FAULT="full")
    assert "error: cannot write" in said
    assert "Traceback" not in said
    assert essence(out) == essence(unbroken)


def test_large_arrays_come_back_whole(tmp_path):
    arrays = {"wide": np.arange(1e5).reshape(100, -1).T, "small": np.float32(2), "flags": np.arange(10**6) % 3 == 0}
    file = CheckpointFile(tmp_path / "checkpoint.msgpack")
    file.save({"round": 1, **arrays}, [arrays])
    file.choose(pytest.fail)
    for value in (loaded := list(file.load())):
        for name, array in arrays.items():
            np.testing.assert_array_equal(value[name], array, strict=True)
        assert value["wide"].flags.writeable
    assert len(loaded) == 2


def test_a_draft_left_by_a_crash_is_taken_over(tmp_path):
    (tmp_path / ".fedsim-file.part").write_bytes(b"half of a longer text")
    with replacing(tmp_path / "file") as file:
        file.write(b"whole")
    assert [(path.name, path.read_bytes()) for path in tmp_path.iterdir()] == [("file", b"whole")]


def test_a_second_launch_is_refused_and_a_damaged_checkpoint_made_good(study, tmp_path, unbroken):
    folder = tmp_path / "runs/run"
    with start_slowly(study, tmp_path) as job:
        job.under_way(tmp_path)
        assert "another launch is using" in finish(study, tmp_path, "--overwrite", ranks=2, status=2)
        job.process.send_signal(signal.SIGUSR1)
        job.end()
    stored = fedsim.load(tmp_path)["run"].record["last"]
    (folder / "checkpoint.msgpack").write_bytes((folder / "checkpoint.msgpack").read_bytes()[:-9])
    earlier = CheckpointFile(folder / "checkpoint.msgpack").choose(print)
    assert 0 < earlier < stored["round"]

    assert f"is damaged, so the run goes on from round {earlier}." in " ".join(finish(study, tmp_path, ranks=5).split())
    assert essence(tmp_path) == essence(unbroken)
    last, by_purpose = fedsim.load(tmp_path)["run"].record["last"], ledger(tmp_path)["by_purpose"]
    for direction in ("uplink", "downlink"):
        assert by_purpose[direction] == last[f"{direction}_bytes"] - stored[f"{direction}_bytes"]
    a_round = (last["uplink_bytes"] + last["downlink_bytes"]) / last["round"]
    assert by_purpose["discarded"] == a_round * (stored["round"] - earlier)


def test_a_moved_study_is_the_same_and_an_edited_plugin_is_not(study, unbroken, tmp_path):
    shutil.copytree(study.parent, tmp_path / "moved")
    shutil.copytree(unbroken, tmp_path / "out")
    (tmp_path / "out/runs/run/x.npy").unlink()
    run(tmp_path / "moved/study.toml", tmp_path / "out")
    assert essence(tmp_path / "out") == essence(unbroken)
    assert ledger(tmp_path / "out")["by_purpose"]["uplink"] == 0
    with (tmp_path / "moved/moody.py").open("a") as file:
        file.write("PAUSE = 0\n")
    with pytest.raises(InputError, match="differs in plug-in code"):
        run(tmp_path / "moved/study.toml", tmp_path / "out")


def test_a_plugins_own_imports_count_as_its_code(tmp_path, monkeypatch):
    from fedsim.planning.fingerprints import plugin_files

    monkeypatch.chdir(tmp_path)
    (tmp_path / "mine.py").write_text("import numpy\nfrom helper import thing")
    (tmp_path / "helper.py").write_text("import mine")
    (tmp_path / "unused.py").touch()
    assert list(plugin_files(["diana"], [3, "top_k(k=2, values=mine.py:Mine(bits=3))"])) == ["mine.py", "helper.py"]


def test_runs_side_by_side_are_interrupted_and_resumed_like_any(tmp_path):
    study = make_study(tmp_path, workers=1, rounds=500, seed=[0, 1, 2])
    with start_slowly(study, tmp_path / "out", ranks=5) as job:
        job.under_way(tmp_path / "out", "run,seed=0")
        job.under_way(tmp_path / "out", "run,seed=1")
        job.process.terminate()
        assert job.end() == 128 + signal.SIGTERM
    assert list(fedsim.load(tmp_path / "out").summary["status"]) == ["interrupted"] * 2
    run(study, tmp_path / "out", ranks=5)
    assert essence(tmp_path / "out") == essence(run(study, tmp_path / "alone").folder)
    assert json.loads((tmp_path / "out/ledger.json").read_text())["by_purpose"]["discarded"] == 0


def test_light_runs_share_out_the_ranks_that_fedsim_chose(tmp_path, monkeypatch):
    monkeypatch.setattr("fedsim.launch.launcher.cores", lambda: 4)
    monkeypatch.setenv("PAUSE", "0.01")
    study, events = make_study(tmp_path, workers=2, rounds=100, seed=[0, 1]), []
    submit(Request(read_study(study), str(tmp_path / "out")), None, events.append)
    assert ledger(tmp_path / "out")["ranks"] == 5
    before_any_ended = takewhile(lambda event: event["event"] != "ended", events)
    assert len({event["label"] for event in before_any_ended if event["event"] == "progress"}) == 2
