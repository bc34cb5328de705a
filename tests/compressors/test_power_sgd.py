"""`power_sgd` between a server and its workers, and on its own."""

import json
from pathlib import Path

import numpy as np
import pytest

import fedsim
from fedsim.compressors.codec import Codec
from fedsim.compressors.joint import joint_of
from fedsim.testing import violations
from tests.compressors.layered import SHAPES, SIZE, arrays, first_qs, noise, power_sgd
from tests.compressors.support import round_trip
from tests.methods.reference import plan
from tests.support import BREAST_CANCER, run

PLUGINS = Path(__file__).with_name("layered.py")
PROBLEM = {"name": f"{PLUGINS}:Noisy", "curvature": 0.5, "dtype": "float64"}
N, ROUNDS, STEP = 4, 8, 0.1
POWER = "power_sgd(rank=2)"
P_FLOATS, Q_FLOATS, OTHERS = 2 * (12 + 8 + 10), 2 * (9 + 12 + 14), 12 + 6 + 1 + 7
RUNS = {
    "ef14": {"method": "ef14"},
    "ef21": {"method": "ef21"},
    "picky": {"method": f"{PLUGINS}:Picky"},
    "layers": {"method": "ef14", "uplink": f"per_layer(matrices={POWER}, others=sign)"},
    "other layers": {"method": "ef14", "uplink": "per_layer(matrices=float32, others=sign)"},
    "sampled": {"method": "ef14", "workers_per_round": 2},
    "fedavg": {"method": "fedavg", "local_steps": 1, "error_feedback": True},
    "both ways": {"method": "ef14", "downlink": POWER},
}
STUDY = {"problem": PROBLEM, "workers": N, "rounds": ROUNDS, "step": STEP, "uplink": POWER, "downlink": "float64"}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("power_sgd")


@pytest.fixture(scope="module")
def results(folder):
    return run({**STUDY, "run": [{"label": label, **options} for label, options in RUNS.items()]}, folder, N + 1)


def gradients(x, round):
    return 0.5 * x + np.array([noise(round, worker) for worker in range(N)])


def with_error_feedback(gather):
    x, errors, qs = np.zeros(SIZE), 0, first_qs(2)
    for round in range(ROUNDS):
        errors = errors + gather(gradients(x, round))
        errors -= (sent := power_sgd(errors, qs))
        x -= STEP * sent.mean(axis=0)
    return x


@pytest.mark.parametrize("label", ["ef14", "fedavg"])
def test_it_is_the_papers_method_and_many_workers_equal_one(results, label):
    np.testing.assert_allclose(results[label].x, with_error_feedback(lambda rows: rows), atol=1e-5)
    np.testing.assert_allclose(results[label].x, with_error_feedback(lambda rows: rows.mean(0)[None]), atol=1e-5)


def test_ef21(results):
    x, g, qs = np.zeros(SIZE), np.zeros((N, SIZE)), first_qs(2)
    for round in range(ROUNDS):
        x -= STEP * g.mean(axis=0)
        g += power_sgd(gradients(x, round) - g, qs)
    np.testing.assert_allclose(results["ef21"].x, x, atol=1e-5)


def test_rows_masks_and_weights(results):
    x, qs = np.zeros(SIZE), first_qs(2)
    for round in range(ROUNDS):
        rows, where, weights = gradients(x, round), (np.arange(N) + round) % 3 > 0, np.arange(N) + 1
        largest = power_sgd(rows[where], qs).max(axis=0, initial=0)
        x -= STEP * (largest + np.average(power_sgd(rows, qs, weights), 0, weights))
    np.testing.assert_allclose(results["picky"].x, x, atol=1e-5)


def test_a_downlink_of_the_same_rank_loses_nothing(results):
    np.testing.assert_allclose(results["both ways"].x, results["ef14"].x, atol=1e-4)


def test_per_layer_treats_each_array_as_its_own_compressor_would(results):
    found = {label: arrays(results[label].x) for label in ("layers", "ef14", "other layers")}
    for place, shape in enumerate(SHAPES):
        expected = found["ef14" if len(shape) > 1 else "other layers"][place]
        np.testing.assert_allclose(found["layers"][place], expected, atol=1e-12)


def test_unbiased_others_are_scaled_down_beside_it():
    joint = joint_of(Codec(f"per_layer(matrices={POWER}, others=rand_k(k=1))", fedsim.Space(SIZE, shapes=SHAPES)))
    received = round_trip(joint.reduced_up.forms[0], np.ones((1, Q_FLOATS + OTHERS))).received
    assert received.max() == pytest.approx(1)
    assert np.count_nonzero(received) == Q_FLOATS + 6 + 3


def test_both_factors_are_charged_both_ways(results, folder):
    up, down = (2 + 4 * P_FLOATS) + (3 + 4 * (Q_FLOATS + OTHERS)), (3 + 4 * Q_FLOATS) + (2 + 4 * P_FLOATS)
    for label, workers in [("ef14", N), ("sampled", 2)]:
        record = results[label].record
        assert record["bytes_by_channel"]["uplink"] == {"uplink": ROUNDS * workers * up}
        assert record["bytes_by_channel"]["downlink"]["uplink_factors"] == ROUNDS * workers * down
        assert not record["uncompressed"]
    assert results["ef14"].record["last"]["exchanges"] == 5 * ROUNDS
    carried = json.loads((folder / "ledger.json").read_text())["by_purpose"]
    assert [carried[way] for way in ("uplink", "downlink")] == [
        results.summary[f"{way}_bytes"].sum() for way in ("uplink", "downlink")
    ]


def test_the_invariants_hold():
    runs = [{"label": label, **RUNS[label]} for label in ("ef21", "picky", "layers", "sampled", "both ways")]
    runs.append({"label": "float32", "method": "ef14", "problem": {"dtype": "float32"}})
    runs.append({"label": "alone", "method": "ef14", "uplink": f"bernoulli(p=0.5, values={POWER})"})
    network = {"up": "lognormal(median=1, sigma=1)", "latency": 5}
    runs += [
        {"label": "timed", "method": "ef21", "network": network},
        {"label": "late", "method": "ef14", "network": network | {"dropout": 0.2}, "wait_for": 2},
        {"label": "late and picky", **RUNS["picky"], "network": network, "wait_for": 3},
        {"label": "asynchronous", "method": "fedbuff", "network": network, "buffer": 2, "error_feedback": True},
    ]
    found = violations({**STUDY, "rounds": 12, "run": runs})
    assert len(found) == len(runs)
    assert {label: faults for label, faults in found.items() if faults} == {}


def test_no_theorem_is_claimed_for_it():
    def bound(uplink):
        return plan(problem=BREAST_CANCER, run=[{"method": "ef21", "step": "theory", "uplink": uplink}]).bound

    assert bound("low_rank(rank=1)") is not None
    assert bound("power_sgd(rank=1)") is None


def through(codec, x, seed=0):
    return codec.decode(codec.encode(x, seed), x.size, seed)


def test_on_its_own_it_tends_to_the_truncated_svd():
    rng = np.random.default_rng(0)
    u, v = (np.linalg.qr(rng.normal(size=(side, 20))).Q for side in (30, 20))
    values, codec = 0.7 ** np.arange(20), fedsim.compressor("power_sgd(rank=3)", shapes=[(30, 20)])
    best = u[:, :3] * values[:3] @ v[:, :3].T
    errors = [np.abs(through(codec, u * values @ v.T, seed) - best.ravel()).max() for seed in range(30)]
    assert errors[0] > 0.01
    assert errors[-1] < 1e-6


def test_it_never_stays_blind():
    codec, matrix = fedsim.compressor(POWER, shapes=[(9, 9)]), np.diag(np.arange(9.0) == 0) * 1.0
    for x in (0 * matrix, np.nan * matrix, matrix):
        through(codec, x)
    turned = np.roll(matrix, (4, 4), (0, 1))
    assert through(codec, turned, 1) == pytest.approx(turned.ravel(), abs=1e-6)
    # With one direction, and that orthogonal to the matrix, a message is empty. The next must start afresh.
    codec = fedsim.compressor("power_sgd(rank=1)", shapes=[(9, 9)])
    decoded = [through(codec, x, seed) for seed, x in enumerate((matrix, turned, turned))]
    assert not decoded[1].any()
    assert decoded[2] == pytest.approx(turned.ravel(), abs=1e-6)


def test_the_error_is_never_longer_than_the_input():
    codec, rng = fedsim.compressor(POWER, shapes=SHAPES), np.random.default_rng(0)
    for seed in range(50):
        x = rng.standard_cauchy(SIZE) * (rng.random(SIZE) < 0.1)
        decoded = through(codec, x, seed)
        assert (x - decoded) @ decoded == pytest.approx(0, abs=1e-5 * x @ x)
