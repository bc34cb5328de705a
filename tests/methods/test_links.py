"""The links on real ranks, through methods in a user's own file."""

from pathlib import Path

import numpy as np
import pytest

from tests.support import command, run, write_study

PLUGINS = Path(__file__).with_name("plugins.py")
N, ROUNDS = 5, 8
STUDY = {"problem": {"name": "l1_norm", "size": 3}, "x0": 0.0, "workers": N, "rounds": ROUNDS, "evaluate_every": 1}
VECTOR, SCALAR = 2 + 8 * 3, 9
TURNS = (np.arange(ROUNDS)[:, None] + np.arange(N)) % 3 == 0


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    """Half of the rounds on two cohorts, and the rest resumed on three."""
    counting = f"{PLUGINS}:Counting"
    runs = [
        {"method": f"{PLUGINS}:Masked"},
        {"method": f"{PLUGINS}:MostlySilent"},
        {"method": f"{PLUGINS}:Remembering", "uplink": counting, "downlink": counting},
    ]
    out = tmp_path_factory.mktemp("links")
    run({**STUDY, "rounds": ROUNDS // 2, "run": runs}, out, ranks=3)
    return run({**STUDY, "run": runs}, out, ranks=4)


def test_masks_and_weights(results):
    numbers = np.arange(N)
    expected = sum(((numbers + 1) * 10.0**numbers)[mask].sum() + numbers[mask].mean() for mask in TURNS)
    assert results["Masked"].x.tolist() == [expected] * 3
    turns = TURNS.sum(axis=0)
    charged = {"uplink": list(turns * (VECTOR + SCALAR)), "downlink": list(turns * VECTOR + ROUNDS * SCALAR)}
    assert results["Masked"].record["bytes_by_worker"] == charged


def test_a_round_that_sends_nothing_costs_nothing(results):
    history = results["MostlySilent"].history
    assert np.diff(history.uplink_bytes).tolist() == [0, 0, 0, N * VECTOR] * 2
    assert np.diff(history.exchanges).tolist() == [0, 0, 0, 1] * 2
    assert history.downlink_bytes.iloc[-1] == 0
    assert results["MostlySilent"].x.tolist() == [2 * 3.0] * 3


def test_a_compressors_state_follows_its_sender_across_a_resume(results):
    expected = sum(sum(range(sent)) for sent in (*TURNS.sum(axis=0), ROUNDS))
    assert results["Remembering"].x.tolist() == [expected] * 3


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ("kind", "should bring vectors, but rank 1 sent scalars"),
        ("coin", "other exchanges or coin tosses"),
        ("codec", "payload"),
        ("mask", "not 5 whole msgpack"),
        ("shape", "one row of 3 a worker"),
        ("silence", "each waiting for the other"),
        ("deaf", "should bring verdict, but rank 0 sent vectors"),
        ("extra", "after the server has ended the round"),
    ],
)
def test_a_disagreement_stops_the_run_and_names_the_round(tmp_path, fault, cause):
    study = write_study(tmp_path / "study.toml", {**STUDY, "method": f"{PLUGINS}:Disagreeing", "fault": fault})
    ended = command("run", study, "--out", tmp_path / "out", "--ranks", 2)
    message = " ".join(ended.stderr.split())
    assert ended.returncode not in (0, 2)
    assert "round 2: the server's and the workers' sides disagree" in message
    assert cause in message
