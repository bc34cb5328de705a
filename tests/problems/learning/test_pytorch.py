"""PyTorch problems: local training in place, data as people have it, and means over tokens."""

import math
import tomllib
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest

from fedsim import trained
from fedsim.core import launched
from fedsim.core.errors import InputError
from fedsim.planning.plan import build_problem
from fedsim.problems.neural.pytorch.problem import Torch
from tests.methods.reference import plan
from tests.problems.learning.examples import EXAMPLES
from tests.support import run

torch = pytest.importorskip("torch")

from tests.problems.learning import modules  # noqa: E402

HERE = Path(__file__).parent
FUNCTIONS = ("module", "data", "test_data", "loss", "collate", "metrics", "summary")


def on_digits(module):
    options = {"data": "digits", "standardize": True, "batch": 4, "evaluate_rows": 40}
    return {"name": "torch", "module": f"{HERE}/modules.py:{module}", **options}


TRAINING = {
    "steps": {"local_steps": 4, "prox": 0.3},
    "epochs": {"local_epochs": 2, "optimizer_name": "Momentum(nesterov=true)"},
    "adamw": {"local_epochs": 1, "optimizer_name": "AdamW(weight_decay=0.3)", "step": 0.01},
    "sampled": {"local_steps": 3, "optimizer_name": "AdamW", "step": 0.01, "workers_per_round": 2},
    "feedback": {"local_steps": 2, "uplink": "rand_k(k=9)", "error_feedback": True, "error_decay": 0.9},
    **{name: {"local_steps": 3, "problem": on_digits(name)} for name in ("pictures", "Tied")},
}
LOSSES = ("token_mean", "masked_mean", "mean_and_count")


def problem(module, data, **options):
    options = {"module": module, "data": data, **options}
    return {"name": "torch"} | {
        key: f"{HERE}/modules.py:{value}" if key in FUNCTIONS else value for key, value in options.items()
    }


def both_loops(name, optimizer_name="SGD", **options):
    shared = {"method": "fedavg", "problem": problem("plain", "clients", worker_column=3, batch=4, l2=0.02), **options}
    return [
        {**shared, "label": f"{name} torch", "local_optimizer": optimizer_name.lower(), "workers": 4},
        {**shared, "label": f"{name} numpy", "local_optimizer": f"{HERE}/optimizers.py:{optimizer_name}", "workers": 4},
    ]


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    tokens = {"test_data": "padded_pairs", "partition": "contiguous"}
    own = {"test_data": "sentences", "collate": "pad", "metrics": "metrics", "summary": "perplexity"}
    problems = {
        **{loss: problem("bigram", "padded_pairs", loss=loss, **tokens) for loss in LOSSES},
        "logits": problem("Logits", "padded_pairs", **tokens),
        "own loss": problem("OwnLoss", "sentences", **own),
    }
    runs = [{"label": label, "method": "gd", "workers": 5, "problem": own} for label, own in problems.items()]
    runs += [own for name, options in TRAINING.items() for own in both_loops(name, **options)]
    local = {"method": "fedavg", "local_epochs": 1, "batch": 4}
    runs += [
        {**local, "label": "tuples", "problem": problem("plain", "clients", worker_column=3)},
        {**local, "label": "dicts", "problem": problem("plain", "named_clients", worker_column="who")},
        {"label": "lone row", "method": "gd", "problem": problem("normed", "clients", worker_column=3)},
        {**local, "label": "normed", "problem": problem("normed", "clients", worker_column=3), "participation": 0.5},
    ]
    return run({"rounds": 4, "run": runs}, tmp_path_factory.mktemp("pytorch"), ranks=3)


@pytest.mark.parametrize("name", TRAINING)
def test_the_torch_loop_equals_the_numpy_one(results, name):
    in_place, default = results[f"{name} torch"], results[f"{name} numpy"]
    assert in_place.history.objective.iloc[-1] < in_place.history.objective[0]
    assert not np.array_equal(in_place.x, default.x), "one loop served both"
    np.testing.assert_allclose(in_place.x, default.x, rtol=0, atol=3e-6)
    assert in_place.history.samples.equals(default.history.samples)


def test_ids_give_the_workers_and_dicts_the_same_as_tuples(results):
    assert results["dicts"].record["workers"] == 4
    assert results["dicts"].record["last"]["samples"] == 4 * 60
    assert np.array_equal(results["dicts"].x, results["tuples"].x)


def test_gradients_that_came_with_the_module_count_for_nothing():
    from fedsim.problems.neural.pytorch.model import Model, dense_gradients

    parameters = Model(build_problem(problem("warmed_up", "points"))).parameters
    assert not any(own.any() for own in dense_gradients(0 * parameters[0].sum(), parameters))


@pytest.mark.parametrize("label", ["lone row", "normed"])
def test_batch_norm_takes_lone_rows_and_sampled_workers(results, label):
    assert results[label].history.objective.iloc[-1] < results[label].history.objective[0]
    assert results[label].array("buffers.npy")[:8].any()


@pytest.mark.parametrize("label", [*LOSSES, "logits", "own loss"])
def test_losses_and_metrics_are_means_over_all_tokens(results, label):
    table = torch.tensor(results[label].x).view(modules.WORDS, modules.WORDS)
    rows = [row["tokens"] for row in modules.sentences()]
    scores, following = table[torch.cat([row[:-1] for row in rows])], torch.cat([row[1:] for row in rows])
    loss, last = float(torch.nn.functional.cross_entropy(scores, following)), results[label].history.iloc[-1]
    right = float((scores.argmax(1) == following).float().mean())
    assert [last.test_loss, last.objective] == pytest.approx([loss, loss], rel=1e-6)
    if label == "logits":
        assert last.test_accuracy == pytest.approx(right)
    if label == "own loss":
        assert [last.test_right, last.test_right_mean] == pytest.approx([right, right])
        assert last.test_length == pytest.approx(np.mean([len(row) for row in rows]))
        assert last.test_perplexity == pytest.approx(math.exp(loss), rel=1e-5)


def test_only_means_over_tokens_are_marked_as_corrected():
    assert plan(method="gd", problem=problem("bigram", "padded_pairs", loss="token_mean")).revision
    assert not plan(method="gd", problem=problem("plain", "points")).revision


def test_a_constant_buffer_is_not_kept_for_each_worker(results):
    assert (results["logits"].folder / "checkpoint.msgpack").stat().st_size < 4 * 300 * 300


@pytest.mark.parametrize(
    ("name", "taken"), [("pictures", True), ("Tied", True), ("Viewing", False), ("Dropping", False)]
)
def test_shortcuts_are_taken_only_where_they_change_nothing(name, taken):
    assert build_problem(on_digits(name)).prepare(2).model["takes_shortcuts"] == taken


def test_sampled_workers_cannot_share_statistics_now_and_then():
    with pytest.raises(InputError, match="share_buffers_every must be 0 or 1"):
        plan(method="gd", participation=0.5, problem=problem("normed", "points", share_buffers_every=2))


def test_the_server_does_not_build_the_module(monkeypatch):
    planned = plan(method="gd", problem=problem("normed", "points"))
    monkeypatch.setattr(Torch, "make_module", pytest.fail)
    planned.problem().coordinator(planned.space)
    assert planned.coordinator_state["statistics"].tolist() == [0] * 8 + [1] * 8


def test_a_gpu_is_picked_by_the_ranks_number_on_its_host(monkeypatch):
    from fedsim.problems.neural.pytorch.model import find_device

    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 4)
    monkeypatch.delenv("OMPI_COMM_WORLD_LOCAL_RANK", raising=False)
    picked = []
    for number in range(1, 5):
        monkeypatch.setenv("PMI_RANK", str(2 * number))
        monkeypatch.setenv("MPI_LOCALRANKID", str(number))
        picked.append(find_device("auto", launched.rank_on_this_host()).index)
    assert picked == [1, 2, 3, 0]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (problem("bigram", "ragged"), "rows differ in shape. Give collate"),
        (problem("OwnLoss", "sentences"), "rows differ in shape. Give collate"),
        (problem("plain", "named_clients", worker_column="whom"), "row 0 has no id at 'whom'"),
        (problem("plain", "clients", worker_column=3), "set workers = 4"),
        (problem("plain", "named_clients", target="class"), "no 'class', only"),
        (problem("plain", "points", target="class"), "target names a field of a dict"),
        (problem("plain", "points", summary="misspelt"), "asks for 'los', and the means are objective"),
        (problem("plain", "sentences", collate="pad"), "fail on a batch of two rows"),
        ({"name": "language_model", "data": "absent.txt"}, "cannot read absent.txt"),
    ],
)
def test_bad_input_is_refused_before_the_run(options, message):
    with pytest.raises(InputError, match=message):
        plan(method="gd", workers=2, problem=options)


@pytest.mark.skipif(not (find_spec("transformers") and find_spec("peft")), reason="it needs transformers and peft")
def test_distilgpt2_with_lora(tmp_path, monkeypatch):
    monkeypatch.chdir(EXAMPLES)
    study = tomllib.loads(Path("distilgpt2.toml").read_text())
    study["run"][0] |= {"rounds": 1, "local_steps": 2, "batch": 2, "workers": 4, "problem": {"evaluate_rows": 1}}
    result = run(study, tmp_path)["diloco"]
    first, last = result.history.iloc[0], result.history.iloc[-1]
    assert result.x.size == 6 * 8 * (768 + 3 * 768)
    assert last.test_loss < first.test_loss

    from fedsim.problems.extras import users_function

    batch = users_function("distilgpt2.py:collate")(users_function("distilgpt2.py:test")())
    with torch.no_grad():
        loss = float(trained.trained_module(tmp_path)(**batch).loss)
    assert last.test_perplexity == pytest.approx(math.exp(loss), rel=1e-4)
