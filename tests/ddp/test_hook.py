"""`fedsim.ddp.hook` on two gloo ranks on loopback."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import fedsim
from tests.compressors import layered
from tests.compressors.layered import SIZE, noise
from tests.support import ROOT, run

torch = pytest.importorskip("torch")
from tests.ddp.rank import COMPRESSORS, LAYOUTS, SEED, STEPS, VARIED  # noqa: E402

GIVEN = np.array([[noise(step, rank) for rank in (0, 1)] for step in range(STEPS)])


@pytest.fixture(scope="module")
def ranks(tmp_path_factory):
    folder = tmp_path_factory.mktemp("gloo")
    env = {**os.environ, "GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo"}
    lines = [[sys.executable, "-m", "tests.ddp.rank", str(rank), folder] for rank in (0, 1)]
    processes = [subprocess.Popen(line, cwd=ROOT, env=env) for line in lines]
    try:
        assert [process.wait(400) for process in processes] == [0, 0]
    finally:
        for process in processes:
            process.kill()
    return [torch.load(folder / f"{rank}.pt") for rank in (0, 1)]


@pytest.fixture(scope="module")
def simulated(tmp_path_factory):
    runs = [{"label": str(number), "method": "ef14", "uplink": text} for number, text in enumerate(COMPRESSORS)]
    runs.append({"label": "unbiased", "method": "dcgd", "uplink": "rand_k(k=20)"})
    study = {"problem": {"name": f"{Path(layered.__file__)}:Noisy"}, "workers": 2, "rounds": STEPS, "seed": SEED}
    results = run({**study, "step": 1.0, "run": runs}, tmp_path_factory.mktemp("simulated"))
    return {text: results[str(number)] for number, text in enumerate(COMPRESSORS)} | {"unbiased": results["unbiased"]}


def test_top_k_with_error_feedback_is_its_transcription(ranks):
    errors = np.zeros((2, SIZE), np.float32)
    for given, found in zip(GIVEN, ranks[0]["top_k(ratio=0.1)"]["gradients"], strict=True):
        errors += given
        sent = np.where(np.abs(errors) >= np.sort(np.abs(errors))[:, [-round(SIZE / 10)]], errors, 0)
        errors -= sent
        np.testing.assert_array_equal(found, sent.mean(axis=0))
    np.testing.assert_array_equal([rank["top_k(ratio=0.1)"]["errors"].numpy() for rank in ranks], errors)


def test_power_sgd_is_pytorchs(ranks):
    torch.testing.assert_close(ranks[0]["power_sgd(rank=2)"]["gradients"], ranks[0]["pytorch"], atol=1e-4, rtol=0)


@pytest.mark.parametrize("name", [*COMPRESSORS, "unbiased"])
def test_bytes_and_steps_are_the_simulators(ranks, simulated, name):
    first, second = (rank[name] for rank in ranks)
    assert torch.equal(first["gradients"], second["gradients"])
    assert [first["bytes_sent"], second["bytes_sent"]] == simulated[name].record["bytes_by_worker"]["uplink"]
    np.testing.assert_allclose(-first["gradients"].sum(0).numpy(), simulated[name].x, atol=2e-5, rtol=1e-6)
    assert first["bytes_received"] == second["bytes_sent"]
    assert first["bytes_sent"] + first["overhead_bytes"] == second["bytes_sent"] + second["overhead_bytes"]


def test_the_buckets_were_rebuilt(ranks):
    buckets = ranks[0]["top_k(ratio=0.1)"]["buckets"]
    assert buckets[:3] == [0, 0, 1]
    assert ranks[0][f"{VARIED[0]} unused"]["buckets"][:2] == [0, 1]


@pytest.mark.parametrize("change", [*LAYOUTS, "resumed"])
@pytest.mark.parametrize("name", VARIED)
def test_neither_buckets_nor_a_restart_change_a_bit(ranks, name, change):
    for rank in ranks:
        plain, changed = rank[name], rank[f"{name} {change}"]
        assert torch.equal(plain["gradients"], changed["gradients"])
        assert torch.equal(plain["errors"], changed["errors"])
        assert plain["bytes_sent"] == changed["bytes_sent"]


@pytest.mark.parametrize("name", ["top_k(ratio=0.1)", "float32", "power_sgd(rank=2)"])
def test_an_overflow_shows_on_every_rank_for_one_step(ranks, name):
    for rank in ranks:
        assert rank[f"{name} overflow"]["gradients"].isfinite().all(1).tolist() == [step != 2 for step in range(STEPS)]


@pytest.mark.parametrize(("dtype", "rounding"), [("torch.float64", 1e-12), ("torch.bfloat16", 0.03)])
def test_other_types(ranks, dtype, rounding):
    np.testing.assert_allclose(ranks[0][dtype]["gradients"].numpy(), GIVEN.astype(float).mean(axis=1), atol=rounding)


def test_it_loads_no_mpi(ranks):
    assert not ranks[0]["loaded MPI"]


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        ("rank", "has rank = 1, and this hook 0"),
        ("compressor", "has compressor = float32, and this hook sign"),
        ("model", "other shapes"),
        ("k", f"more than the dimension, {SIZE}"),
        ("sparse", "sparse=False"),
        ("twice", "once for each model"),
    ],
)
def test_mistakes_are_named(ranks, mistake, message):
    assert message in ranks[0]["refusals"][mistake]


def test_a_misspelt_compressor_is_refused_at_once():
    with pytest.raises(fedsim.InputError, match="Did you mean 'top_k'"):
        fedsim.ddp.hook("topk(k=3)")
