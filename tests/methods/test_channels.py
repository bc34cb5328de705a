"""Messages of any shape, vectors for each worker, changing compressors and state at both ends."""

import json
from pathlib import Path

import numpy as np
import pytest

import fedsim
from fedsim.testing import violations
from tests.methods.channel_plugins import FromLast
from tests.methods.reference import Logistic, plan
from tests.support import BREAST_CANCER, ROOT, command, run, write_study

PLUGINS = Path(__file__).with_name("channel_plugins.py")
MEDIAN, FROM_LAST = f"{ROOT}/docs/examples/my_median.py:MedianDescent", f"{PLUGINS}:FromLast"
N, ROUNDS, D = 5, 8, 12
EXACT = {"downlink": "float64"}
RUNS = {
    "newton": {"method": f"{PLUGINS}:Newton", **EXACT},
    "sparse hessian": {"method": f"{PLUGINS}:Newton", "hessian": "top_k(k=140)"},
    "ladder": {"method": f"{PLUGINS}:Ladder"},
    "echo": {"method": f"{PLUGINS}:Echo", **EXACT},
    "echo with state": {"method": f"{PLUGINS}:Echo", "uplink": FROM_LAST, "personal": FROM_LAST, **EXACT},
    "echo by worker": {"method": f"{PLUGINS}:Echo", "personal": f"per_worker([{'float32, ' * 4}rand_k(k=2)])"},
    "broadcast with state": {"method": "gd", "downlink": FROM_LAST, "step": 0.01},
    "median": {"method": MEDIAN, "uplink": "float64", **EXACT},
    "polyak": {"method": f"{PLUGINS}:Polyak", "batch": 3},
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("channels")


@pytest.fixture(scope="module")
def f(folder):
    return Logistic(folder, N)


@pytest.fixture(scope="module")
def results(f, folder):
    runs = [{"label": label, **options} for label, options in RUNS.items()]
    return run({"problem": f.study, "workers": N, "rounds": ROUNDS, "run": runs}, folder / "out", N + 1)


def test_hessians_travel_in_their_own_shape_and_channel(f, results):
    np.testing.assert_allclose(results["newton"].x, f.optimum(), atol=1e-12)
    each = {"uplink": 2 + 8 * D, "hessian": 3 + 8 * D * D}
    record = results["newton"].record
    assert record["bytes_by_channel"]["uplink"] == {name: ROUNDS * N * size for name, size in each.items()}
    assert record["last"]["samples"] == 2 * 60 * ROUNDS


def test_a_run_is_uncompressed_only_if_all_that_it_sent_was(results):
    uncompressed = {label for label, result in results.items() if result.record["uncompressed"]}
    assert uncompressed == {"newton", "echo", "median", "polyak"}


def test_a_compressor_changes_between_rounds(results):
    assert results["ladder"].record["channels"]["uplink"] == "chosen by the method"
    assert np.diff(results["ladder"].history.uplink_bytes).tolist() == [N * (2 + 4 * k) for k in range(1, ROUNDS + 1)]


def echoed(f, through=lambda rows: rows, back=lambda rows: rows):
    x, heard = np.zeros(D), np.zeros((N, D))
    for _ in range(ROUNDS):
        x, heard = x - 0.1 * heard.mean(axis=0), back(through(f.gradients(x)))
    return x


def largest_changes():
    last = np.zeros((N, D))

    def through(rows):
        places = np.arange(N), np.abs(rows - last).argmax(axis=1)
        last[places] = rows[places]
        return last.copy()

    return through


def test_each_worker_gets_its_own_vector(f, results):
    np.testing.assert_allclose(results["echo"].x, echoed(f), atol=1e-12)
    down = np.array(results["echo by worker"].record["bytes_by_worker"]["downlink"])
    assert (down / ROUNDS - (2 + 4 * D)).tolist() == [2 + 4 * D] * 4 + [2 + 4 * 2]


def test_both_ends_keep_a_compressors_state_for_each_worker(f, results):
    expected = echoed(f, largest_changes(), largest_changes())
    np.testing.assert_allclose(results["echo with state"].x, expected, atol=1e-12)


def test_the_manuals_median(f, results):
    x = np.zeros(D)
    for _ in range(ROUNDS):
        x -= 0.1 * np.median(f.gradients(x), axis=0)
    np.testing.assert_allclose(results["median"].x, x, atol=1e-12)


def test_every_oracle_call_counts_its_rows(results):
    assert results["polyak"].record["last"]["samples"] == 4 * 3 * N * ROUNDS


def test_mpi_carried_what_was_charged(results, folder):
    carried = json.loads((folder / "out" / "ledger.json").read_text())["by_purpose"]
    for direction in ("uplink", "downlink"):
        by_channel = sum(sum(result.record["bytes_by_channel"][direction].values()) for result in results.values())
        assert carried[direction] == results.summary[f"{direction}_bytes"].sum() == by_channel


def test_the_invariants_hold_for_the_new_calls():
    runs = [{"label": label, **options} for label, options in RUNS.items() if label != "sparse hessian"]
    runs += [{**run, "label": f"{run['label']} sampled", "workers_per_round": 2} for run in runs]
    runs = [run for run in runs if run["label"] != "broadcast with state sampled"]
    whole = {"name": f"{PLUGINS}:WholeCohorts"}
    runs = [{"problem": BREAST_CANCER, **run} for run in runs]
    runs += [{"method": "fedavg", "step": 0.1, "workers_per_round": 2, "problem": whole}]
    found = violations({"rounds": 12, "run": runs})
    assert len(found) == len(runs)
    assert {label: faults for label, faults in found.items() if faults} == {}


def test_a_compressor_with_state_works_on_its_own():
    codec, x = fedsim.compressor(FromLast()), np.array([1.0, -3.0, 2.0])
    decoded = [codec.decode(codec.encode(x), 3).tolist() for _ in range(3)]
    assert decoded == [[0, -3, 0], [0, -3, 2], [1, -3, 2]]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "gd", "downlink": FROM_LAST, "participation": 0.5}, "no worker can sit a round out"),
        ({"method": "ef21", "uplink": f"top_k(k=3, values={FROM_LAST})"}, "cannot be a part"),
        ({"method": "gd", "downlink": "bernoulli(p=0.5, values=perm_k)"}, "cannot compress a broadcast"),
    ],
)
def test_refusals(f, options, message):
    with pytest.raises(fedsim.InputError, match=message):
        plan(problem=f.study, run=[options])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"mistake": "text"}, 'self.uplink.using("top_k(k=3)")'),
        ({"mistake": "object"}, "takes one of the method's codecs"),
        ({"news": "per_worker([float32, float64])"}, "news: a broadcast has one compressor for all workers"),
        ({"mistake": "between", "workers_per_round": 1}, "between two uploads"),
    ],
)
def test_a_mistaken_call_says_what_to_write(f, tmp_path, options, message):
    study = {"problem": f.study, "workers": 2, "method": f"{PLUGINS}:Mistaken", **options}
    ended = command("run", write_study(tmp_path / "study.toml", study), "--out", tmp_path / "out", "--ranks", 2)
    assert ended.returncode == 2
    assert message in " ".join(ended.stderr.split())
