"""Networks on data, in NumPy and in PyTorch, against PyTorch alone."""

import numpy as np
import pytest
from sklearn.datasets import load_breast_cancer

from fedsim import trained
from fedsim.core.errors import InputError
from fedsim.problems.neural.pytorch.problem import Torch
from tests.problems.learning.examples import CONVNET, EXAMPLES
from tests.support import run

torch = pytest.importorskip("torch")

MODULES = """
import torch
from torch import nn

def dense():
    return nn.Sequential(nn.Linear(30, 6), nn.ReLU(), nn.Linear(6, 2))

def frozen():
    module = dense()
    module[0].requires_grad_(False)
    return module

def convolutional():
    layers = [nn.Conv2d(1, 32, 3, bias=False), nn.BatchNorm2d(32), nn.Tanh(), nn.Conv2d(32, 32, 3), nn.Tanh()]
    return nn.Sequential(nn.Unflatten(1, (1, 8, 8)), *layers, nn.Flatten(), nn.Linear(512, 10))

def lazy():
    return nn.LazyLinear(2)

def unlabelled():
    return torch.zeros(9, 30)

def three_classes():
    return [(torch.zeros(30), row % 3) for row in range(9)]
"""
CANCER = {"data": "breast_cancer", "standardize": True, "partition": "dirichlet(alpha=0.5)", "l2": 0.01}
PLAIN = {"method": "gd", "rounds": 5, "optimizer": "sgd", "step": 0.1, "batch": 1000}
FIRST = np.random.default_rng(0).normal(0, 0.3, 31 * 6 + 7 * 2).astype(np.float32)


@pytest.fixture(scope="module")
def modules(tmp_path_factory):
    path = tmp_path_factory.mktemp("modules") / "modules.py"
    path.write_text(MODULES)
    return path


@pytest.fixture(scope="module")
def results(tmp_path_factory, modules):
    plain = {**PLAIN, "x0": f"vector({FIRST.tolist()})"}
    convnet = {**CONVNET, "data": f"{EXAMPLES}/convnet.py:train", "test_data": CONVNET["data"], "device": "cpu"}
    limited = {**CANCER, "name": "neural_neyman_pearson", "budget": 0.1, "l2": 0, "width": 32}
    runs = [
        {**plain, "label": "numpy", "problem": {**CANCER, "name": "mlp", "width": 6, "depth": 1}},
        {**plain, "label": "torch", "problem": {**CANCER, "name": "torch", "module": f"{modules}:dense"}},
        {**PLAIN, "label": "frozen", "problem": {**CANCER, "name": "torch", "module": f"{modules}:frozen"}},
        {"label": "convnet", "method": "gd", "rounds": 40, "step": 0.01, "problem": convnet},
        {"label": "local", "method": "gd", "rounds": 3, "problem": {**convnet, "share_buffers_every": 0}},
        {"label": "limited", "method": "safe_ef", "uplink": "top_k(ratio=0.1)", "rounds": 300, "problem": limited},
    ]
    runs[-1]["step"] = 0.003
    return run({"workers": 3, "evaluate_every": 100, "run": runs}, tmp_path_factory.mktemp("classifiers"))


@pytest.mark.parametrize("label", ["numpy", "torch"])
def test_the_workers_descend_the_pooled_loss(results, label):
    features, targets = load_breast_cancer(return_X_y=True)
    features, targets = torch.tensor((features - features.mean(0)) / features.std(0)), torch.tensor(targets)

    def loss(x):
        first, first_bias, second, second_bias = x.split([180, 6, 12, 2])
        if label == "torch":
            first, second = first.view(6, 30).T, second.view(2, 6).T
        outputs = (features @ first.reshape(30, 6) + first_bias).relu() @ second.reshape(6, 2) + second_bias
        return torch.nn.functional.cross_entropy(outputs, targets) + 0.01 / 2 * x @ x

    x = torch.tensor(FIRST, dtype=torch.float64)
    for _ in range(5):
        x = x - 0.1 * torch.func.grad(loss)(x)
    assert results[label].x.dtype == np.float32
    np.testing.assert_allclose(results[label].x, x, atol=2e-6)
    assert results[label].history.objective.iloc[-1] == pytest.approx(float(loss(x)), rel=1e-5)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")
def test_cuda_agrees_with_the_cpu(modules, tmp_path):
    problem = {"name": "torch", "module": f"{modules}:convolutional", "data": "digits", "device": ["cpu", "cuda"]}
    cpu, cuda = run({**PLAIN, "workers": 4, "problem": problem}, tmp_path, ranks=3).values()
    assert not np.array_equal(cuda.x, cpu.x)
    np.testing.assert_allclose(cuda.x, cpu.x, atol=2e-6)
    np.testing.assert_allclose(cuda.history.objective, cpu.history.objective, rtol=1e-5)
    assert cuda.history.uplink_bytes.equals(cpu.history.uplink_bytes)


def test_frozen_parameters_are_not_sent(results):
    assert results["frozen"].x.size == 14


def test_the_convnet_learns_and_can_be_loaded(results):
    from fedsim.problems.extras import users_function

    images, labels = users_function(CONVNET["data"])().tensors
    with torch.no_grad():
        outputs = trained.trained_module(results.folder, "convnet")(images.float())
    last = results["convnet"].history.iloc[-1]
    assert last.test_accuracy > 0.85
    assert last.test_accuracy == pytest.approx(float((outputs.argmax(1) == labels).float().mean()))
    assert last.test_loss == pytest.approx(float(torch.nn.functional.cross_entropy(outputs, labels)), rel=1e-4)


def test_batch_norm_statistics_are_charged_unless_local(results):
    model, statistics = 3 + 4 * results["convnet"].x.size, 3 + 4 * 2 * (16 + 32)
    for column in ("uplink_bytes", "downlink_bytes"):
        assert results["convnet"].history[column].iloc[-1] == 3 * (40 * model + 39 * statistics)
        assert results["local"].history[column].iloc[-1] == 3 * 3 * model


def test_neyman_pearson_ends_within_its_budget(results):
    first, last = (results["limited"].history.iloc[row] for row in (0, -1))
    assert first.constraint > 0.5
    assert -0.02 < last.constraint <= 0
    assert last.objective < 0.1 * first.objective


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"module": "dense"}, "as in 'my_file.py:name'"),
        ({"module": "{}:unlabelled"}, "not an nn.Module"),
        ({"module": "{}:lazy"}, "lazy layers"),
        ({"data": "iris"}, r"fail on inputs of shape \(4,\)"),
        ({"data": "{}:three_classes"}, "Target 2 is out of bounds"),
        ({"data": "{}:unlabelled"}, "must be a pair"),
        ({"data": "{}:three_classes", "standardize": True}, "standardize is for data in files"),
        ({"loss": "crossentropy"}, "Did you mean 'cross_entropy'"),
        ({"budget": 1.0}, "give both"),
    ],
)
def test_bad_input_is_refused_before_the_run(modules, options, message):
    options = {"data": "breast_cancer", "module": "{}:dense", **options}
    with pytest.raises(InputError, match=message):
        Torch(
            **{key: value.format(modules) if isinstance(value, str) else value for key, value in options.items()}
        ).prepare(2)
