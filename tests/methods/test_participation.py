"""What a worker that sits out is charged. tests/test_invariants.py covers layouts and resuming."""

import json

import numpy as np
import pytest

from fedsim.runtime.links.catch_up import Backlog, Cost
from fedsim.runtime.run.checkpoints import CheckpointFile
from tests.methods.reference import Chance, Logistic
from tests.support import run

N, PRESENT, ROUNDS, SEED = 5, 2, 40, 7
MODEL, UPDATE, UPLOAD = 2 + 4 * 12, 2 + 4 * 3, 2 + 4 * 2
"""Bytes: a frame, and float32 values."""
RUNS = {
    "sparse": {"method": "diana", "uplink": "rand_k(k=2)", "downlink": "rand_k(k=3)"},
    "dense": {"method": "dcgd", "uplink": "rand_k(k=2)"},
    "scaffold": {"method": "scaffold", "local_steps": 2, "downlink": "rand_k(k=3)"},
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("participation")


@pytest.fixture(scope="module")
def results(folder):
    study = {"problem": Logistic(folder, N).study, "workers": N, "rounds": ROUNDS, "seed": SEED, "evaluate_every": 1}
    runs = [{"label": label, **options} for label, options in RUNS.items()]
    study |= {"workers_per_round": PRESENT, "run": runs}
    run({**study, "rounds": ROUNDS // 2}, folder / "out", ranks=2)
    return run(study, folder / "out", ranks=N + 1)


@pytest.fixture(scope="module")
def attendance():
    """Who is present in each round, and how many broadcasts each of them has missed by then."""
    present = np.array([Chance(SEED, N).present(PRESENT, round) for round in range(ROUNDS)])
    missed, seen = np.zeros(present.shape, int), np.zeros(N, int)
    for round, mask in enumerate(present):
        missed[round, mask], seen[mask] = round - seen[mask], round
    return present, missed


@pytest.mark.parametrize("label", RUNS)
def test_a_returning_worker_pays_for_the_cheaper_and_an_absent_one_for_nothing(results, attendance, label):
    present, missed = attendance
    assert {1, 2, 3, 4} <= set(missed.ravel()), "both ways of catching up must occur"
    whole, cheaper = MODEL * (missed > 0), np.minimum(MODEL, UPDATE * missed)
    up, down = {"sparse": (UPLOAD, cheaper), "dense": (UPLOAD, whole), "scaffold": (2 * MODEL, cheaper + whole)}[label]
    record, history = results[label].record, results[label].history
    assert record["bytes_by_worker"] == {"uplink": list(up * present.sum(axis=0)), "downlink": list(down.sum(axis=0))}
    assert np.diff(history.downlink_bytes).tolist() == down.sum(axis=1).tolist()
    assert record["bytes_by_kind"]["downlink"]["values"] == history.nominal_downlink_bytes.iloc[-1]
    assert np.diff(history.samples).tolist() == [PRESENT * 12 * record.get("local_steps", 1)] * ROUNDS


def test_with_one_worker_a_rank_mpi_carried_what_was_charged_since_the_resume(results, folder):
    carried = json.loads((folder / "out" / "ledger.json").read_text())["by_purpose"]
    for direction in ("uplink", "downlink"):
        columns = [result.history[f"{direction}_bytes"] for result in results.values()]
        assert carried[direction] == sum(column[ROUNDS] - column[ROUNDS // 2] for column in columns)


def test_only_those_who_took_part_are_computed_and_checkpointed(tmp_path):
    problem = {"name": "ridge", "data": "gaussian(rows=3000, features=400)", "l2": 1.0}
    study = {"problem": problem, "workers": 3000, "rounds": 10, "method": "diana", "workers_per_round": 4}
    few, many = (run(study, tmp_path / str(ranks), ranks)["diana"] for ranks in (2, 4))
    file = CheckpointFile(tmp_path / "4/runs/diana/checkpoint.msgpack")
    file.choose(pytest.fail)
    stored = np.concatenate([block["workers"] for block in file.load() if "workers" in block])
    assert stored.tolist() == np.flatnonzero(many.record["bytes_by_worker"]["uplink"]).tolist()
    assert stored.size <= 40 == many.record["last"]["samples"]
    # Evaluation goes through these in blocks, whose edges differ between the layouts.
    assert few.history.drop(columns="seconds").equals(many.history.drop(columns="seconds"))
    whole = run({**study, "workers_per_round": 3000, "rounds": 1}, tmp_path / "whole")["diana"]
    for column in ("objective", "grad_norm", "shift_error"):
        assert many.history[column][0] == whole.history[column][0]


def test_the_backlog_is_always_the_latest_updates_that_cost_less_than_the_model():
    backlog, posted = Backlog.empty(3), []
    for number, size in enumerate(np.random.default_rng(0).choice([1, 7, 30, 99, 100, 150], 300)):
        posted.append(np.full(size, number % 256, np.uint8))
        backlog.record(posted[-1], Cost(size, 0, 0, 0), whole_bytes=100)
        kept = len(backlog.costs)
        assert backlog.messages.tolist() == [byte for message in posted[len(posted) - kept :] for byte in message]
        assert backlog.messages.size < 100
        assert kept == len(posted) or backlog.messages.size + posted[-kept - 1].size >= 100
