import numpy as np
import pytest

from fedsim.core.randomness import Draws, Purpose
from fedsim.planning.plan import build_problem


def prepared(**options):
    problem = build_problem(options)
    instance = problem.prepare(3)
    return instance, problem.oracle({}, np.arange(3), instance.space)


def test_worst_case_has_the_papers_optimum_and_valid_subgradients():
    instance, oracle = prepared(name="worst_case", horizon=16, delta=0.25, size=20, lipschitz=3, radius=2)
    best = instance.optimum()
    assert best.value == pytest.approx(-3 * 2 / (4 * (1 + 2)))
    assert oracle.g(best.x) == pytest.approx(np.zeros(3))
    assert oracle.grad_f(np.zeros(20)).tolist() == [[4.0] + [0.0] * 19] * 3
    rng = np.random.default_rng(0)
    for _ in range(300):
        x, y = rng.choice([0, 1]) * best.x + rng.normal(size=(2, 3, 20)) * rng.choice([0.01, 0.2, 1], (2, 3, 1))
        assert (oracle.g(x) > 0).all()
        assert (oracle.g(y) >= oracle.g(x) + (oracle.grad_g(x) * (y - x)).sum(axis=1) - 1e-12).all()
        assert np.linalg.norm(oracle.grad_f(x)[0]) <= instance.subgradient_bound(x[0], 0)


def test_l1_norm_and_its_minibatches():
    instance, oracle = prepared(name="l1_norm", size=4, batch=1)
    x = np.array([2.0, -1, 0, 3])
    assert oracle.measure(x, None)["objective"].tolist() == [6, 6, 6]
    assert oracle.grad_f(x).tolist() == [[1, -1, 0, 1]] * 3
    estimates = []
    for round in range(2000):
        oracle.resample(Draws(0, Purpose.SAMPLE, round, 0, np.arange(3)))
        estimates += list(oracle.grad_f(x))
    np.testing.assert_allclose(np.mean(estimates, axis=0), [1, -1, 0, 1], atol=0.08)
    assert np.linalg.norm(estimates, axis=1).max() == instance.sampled_subgradient_bound(x, 1) == 4
