"""Linear models' oracles and constants, against plain dense transcriptions of their definitions."""

import numpy as np
import pytest
from scipy import sparse, special

from fedsim.core.errors import InputError
from fedsim.core.randomness import Draws, Purpose
from fedsim.planning.plan import build_problem
from fedsim.problems.linear import spectra
from fedsim.problems.linear.losses import LOSSES

N = 5
PLAIN = {
    "logistic": lambda z, y: np.logaddexp(0, -y * z),
    "ridge": lambda z, y: (z - y) ** 2 / 2,
    "absolute": lambda z, y: np.abs(z - y),
    "hinge": lambda z, y: np.maximum(0, 1 - y * z),
    "softmax": lambda z, y: special.logsumexp(z, axis=1) - z[np.arange(y.size), y],
}


def prepared(workers=N, **options):
    problem = build_problem(options)
    instance = problem.prepare(workers)
    return instance, problem.oracle(instance.shard(range(workers)), np.arange(workers), instance.space)


def on_gaussian(name, density=1, **options):
    classes = {"softmax": 3, "ridge": 0, "absolute": 0}.get(name, 2)
    data = f"gaussian(rows=83, features=6, density={density}, classes={classes})"
    return prepared(name=name, data=data, partition="dirichlet(alpha=1)", **options)


def pooled(instance, name="objective"):
    term = instance.terms[name]
    return term.features.toarray() if sparse.issparse(term.features) else term.features, term.targets, term.owners


def draws(round):
    return Draws(0, Purpose.SAMPLE, round, 0, np.arange(N))


def slopes_of(function, x):
    return np.stack([function(x + step) - function(x - step) for step in 1e-6 * np.eye(x.shape[-1])], -1) / 2e-6


@pytest.mark.parametrize("density", [1, 0.5])
@pytest.mark.parametrize("name", PLAIN)
def test_values_and_gradients(name, density):
    instance, oracle = on_gaussian(name, density, l2=0.3, nonconvex=0.2)
    rows, targets, owners = pooled(instance)

    def f(points):
        values = []
        for worker, x in enumerate(points):
            z = rows[owners == worker] @ (x.reshape(6, 3) if name == "softmax" else x)
            loss = N / 83 * PLAIN[name](z, targets[owners == worker]).sum()
            values.append(loss + 0.15 * x @ x + 0.2 * (x**2 / (1 + x**2)).sum())
        return np.array(values)

    points = np.random.default_rng(1).normal(size=(N, instance.space.size))
    for x, each in ((points, points), (points[0], np.tile(points[0], (N, 1)))):
        np.testing.assert_allclose(oracle.measure(x, draws(0))["objective"], f(each), rtol=1e-13)
        np.testing.assert_allclose(oracle.grad_f(x), slopes_of(f, each), atol=1e-8)
        assert np.array_equal(oracle.measure_gradient(x), oracle.grad_f(x))
    assert np.array_equal(oracle.samples, 4 * np.bincount(owners))
    assert (instance.convex, instance.optimum(), instance.strong_convexity()) == (False, None, 0)


@pytest.mark.parametrize("name", ["logistic", "softmax"])
def test_large_predictions_do_not_overflow(name):
    instance, oracle = on_gaussian(name, 0.5)
    x = 1e5 * np.random.default_rng(1).normal(size=instance.space.size)
    rows, targets, _ = pooled(instance)
    assert np.isfinite(oracle.grad_f(x)).all()
    found = oracle.measure(x, draws(0))["objective"].mean()
    assert found == pytest.approx(PLAIN[name](rows @ x.reshape(instance.objective.shape), targets).mean(), rel=1e-13)


def test_the_logistic_loss_is_exact_to_rounding():
    z = np.concatenate([np.linspace(-690, 690, 200_001), np.geomspace(1e-300, 1, 1000)])
    y, loss = np.ones(z.size), LOSSES["logistic"]
    np.testing.assert_allclose(loss.value(z, y), np.logaddexp(0, -z), rtol=1e-15)
    np.testing.assert_allclose(loss.slope(z, y), -special.expit(-z), rtol=1e-15)
    for name in ("logistic", "ridge", "absolute", "hinge"):
        assert not np.isfinite(LOSSES[name].value(np.array([np.nan, -np.inf]), np.ones(2))).any()


@pytest.mark.parametrize("name", ["logistic", "softmax"])
def test_wide_dense_rows_in_blocks_and_binary_sparse_rows(name, tmp_path):
    rng = np.random.default_rng(0)
    rows, labels = rng.random((1500, 2900)) < 0.01, rng.integers(2, size=1500)
    np.savez(tmp_path / "dense.npz", X=rows, y=labels)
    csr = sparse.csr_array(rows)
    np.savez(
        tmp_path / "csr.npz", y=labels, **{key: getattr(csr, key) for key in ("data", "indices", "indptr", "shape")}
    )
    x, found = rng.normal(size=2900 * (2 if name == "softmax" else 1)), []
    for file in ("dense.npz", "csr.npz"):
        instance, oracle = prepared(name=name, data=str(tmp_path / file), l2=0.01)
        measures, gradients = oracle.measure_with_gradient(x, draws(0))
        assert np.array_equal(gradients, oracle.grad_f(x))
        found.append((measures["objective"], gradients, instance.objective.norm, instance.optimum().x))
    for of_dense, of_sparse in zip(*found, strict=True):
        np.testing.assert_allclose(of_dense, of_sparse, rtol=1e-9, atol=1e-14)


@pytest.mark.parametrize(("norm", "order"), [("l2", 2), ("l1", 1), ("linf", np.inf)])
def test_balls(norm, order):
    _, oracle = on_gaussian("ridge", radius=0.7, norm=norm)
    points = np.random.default_rng(1).normal(size=(N, 6))
    np.testing.assert_allclose(oracle.g(points), np.linalg.norm(points, order, axis=1) - 0.7)
    np.testing.assert_allclose(oracle.grad_g(points), slopes_of(oracle.g, points), atol=1e-8)
    assert np.array_equal(oracle.grad_g(np.zeros(6)), np.zeros((N, 6)))


def test_neyman_pearson_when_workers_lack_a_class():
    instance, oracle = prepared(name="neyman_pearson", data="gaussian(features=6)", partition="by_label", budget=0.2)
    x = np.random.default_rng(1).normal(size=6)
    measures = oracle.measure(x, draws(0))
    assert measures["objective"][-1] == 0
    assert measures["constraint"][0] == -0.2
    assert measures["objective"].mean() == pytest.approx(np.logaddexp(0, pooled(instance)[0] @ x).mean())
    assert oracle.g(x).mean() == pytest.approx(np.logaddexp(0, -pooled(instance, "constraint")[0] @ x).mean() - 0.2)


@pytest.mark.parametrize("density", [1, 0.5])
def test_minibatches_are_unbiased_and_within_the_theorys_constants(density):
    options = {"budget": 0.3, "batch": 2, "constraint_batch": 3, "constraint_noise": 0.1, "l2": 0.1}
    instance, oracle = on_gaussian("neyman_pearson", density, **options)
    x, calls = np.linspace(-1, 1, 6), (oracle.grad_f, oracle.grad_g, oracle.g)
    exact = [call(x) for call in calls]
    before, noisy = oracle.samples.copy(), []
    for round in range(2000):
        oracle.resample(draws(round))
        noisy.append([call(x) for call in calls])
    counts = [np.bincount(pooled(instance, name)[2], minlength=N) for name in ("objective", "constraint")]
    assert np.array_equal(oracle.samples - before, 2000 * sum(map(np.minimum, [*counts, counts[1]], [2, 2, 3])))
    assert np.array_equal(oracle.grad_f(x), noisy[-1][0])
    assert np.array_equal(oracle.measure_gradient(x), exact[0])
    estimates = [np.array(values) for values in zip(*noisy, strict=True)]
    for values, truth in zip(estimates, exact, strict=True):
        assert values.std(axis=0).max() > 0.01
        assert (np.abs(values.mean(axis=0) - truth) <= 4 * values.std(axis=0) / np.sqrt(2000) + 1e-12).all()
    assert np.linalg.norm(estimates[:2], axis=-1).max() <= instance.sampled_subgradient_bound(x, 0)
    assert (
        1.02 < np.exp(3 * (estimates[2] - exact[2]) ** 2 / instance.constraint_noise(x, 0) ** 2).mean(0).max() <= np.e
    )


def test_the_noise_of_a_softmax_constraint_is_bounded_throughout_the_ball():
    instance, _ = prepared(name="neyman_pearson", data="gaussian(rows=30, features=3)", loss="softmax", budget=0.3)
    term, radius = instance.terms["constraint"], 4.0
    # A row of the second class loses most where x moves along it for the first class, and against it for the second.
    margins = radius * np.sqrt(2) * np.linalg.norm(term.features, axis=1)
    worst = (term.row_weights * np.logaddexp(0, margins)).max()
    assert worst <= term.largest_sample(np.zeros(6), radius) <= 1.2 * worst


def test_a_minibatch_has_distinct_rows_and_a_large_one_is_exact(tmp_path):
    np.savez(tmp_path / "unit.npz", X=np.eye(40), y=np.ones(40))
    for batch, entries in ((5, 5), (8, 8), (10**15, 8)):
        _, oracle = prepared(name="ridge", data=str(tmp_path / "unit.npz"), batch=batch)
        oracle.resample(draws(3))
        gradients = oracle.grad_f(np.zeros(40))
        np.testing.assert_allclose(gradients[gradients != 0], np.full(N * entries, -1 / entries))


def test_constraint_noise_shrinks_with_its_batch():
    _, oracle = on_gaussian("ridge", radius=1, constraint_noise=2, constraint_batch=16)
    values = []
    for round in range(1000):
        oracle.resample(draws(round))
        values.append(oracle.g(np.zeros(6)))
    assert (np.mean(values), np.std(values)) == pytest.approx((-1, 0.5), abs=0.02)


@pytest.mark.parametrize("density", [1, 0.5])
@pytest.mark.parametrize("name", ["ridge", "logistic", "softmax"])
def test_smoothness_and_strong_convexity_against_hessians(name, density):
    instance, oracle = on_gaussian(name, density, l2=0.01)
    # These losses bend most at 0, softmax by 1/classes there and by ½ at most.
    hessians = slopes_of(oracle.grad_f, np.zeros(instance.space.size))
    scale, found = 1.5 if name == "softmax" else 1, instance.smoothness()
    np.testing.assert_allclose(found.L_i - 0.01, scale * (np.linalg.eigvalsh(hessians)[:, -1] - 0.01), rtol=1e-6)
    spectrum = np.linalg.eigvalsh(hessians.mean(axis=0))
    assert pytest.approx(scale * (spectrum[-1] - 0.01)) == found.L - 0.01
    assert instance.strong_convexity() == pytest.approx(spectrum[0] if name == "ridge" else 0.01)
    assert found.L_row >= found.L_i.max()


@pytest.mark.parametrize("name", PLAIN)
def test_the_subgradient_bound_holds_and_is_not_wild(name):
    instance, oracle = on_gaussian(name, l2=0.05)
    centre, rng = np.ones(instance.space.size), np.random.default_rng(0)
    points = [centre + 3 * way / np.linalg.norm(way) for way in rng.normal(size=(200, centre.size))]
    largest = max(np.linalg.norm(oracle.grad_f(x), axis=1).max() for x in points)
    assert largest <= instance.subgradient_bound(centre, 3) <= 6 * largest


@pytest.mark.parametrize("as_matrix", [sparse.csr_array, np.asarray])
def test_spectral_norms_of_shards_of_any_size(as_matrix):
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(900, 420)) * (rng.random((900, 420)) < 0.05)
    rows[:3] = 0
    order, bounds = np.r_[:3, 3 + rng.permutation(897)], np.array([0, 3, 3, 4, 7, 10, 42, 75, 450, 900])
    shards = np.split(rows[order], bounds[1:-1])
    expected = [np.linalg.norm(shard, 2) ** 2 if shard.size else 0 for shard in shards]
    np.testing.assert_allclose(spectra.largest_by_shard(as_matrix(rows), order, bounds), expected, rtol=1e-7)
    assert spectra.largest_eigenvalue(as_matrix(0 * rows)) == 0
    assert spectra.largest_variance(as_matrix(rows + 1)) == pytest.approx(np.linalg.norm(np.cov(rows.T), 2), rel=0.15)


def test_test_accuracy_with_fewer_rows_than_workers(tmp_path):
    (tmp_path / "train").write_text("1 1:1\n0 2:1\n" * 3)
    (tmp_path / "test").write_text("1 1:2\n0 1:1\n0\n0 2:1\n")
    _, oracle = prepared(name="hinge", data=str(tmp_path / "train"), test_data=str(tmp_path / "test"))
    measures = oracle.measure(np.array([1.0, -1.0]), draws(0))
    assert (measures["test_accuracy"].mean(), measures["test_loss"].mean()) == (0.75, 0.75)


def test_l1_regression_is_the_papers_sum():
    instance, oracle = prepared(name="absolute", data="l1_regression(features=30, heterogeneity=0.1)")
    rows, targets, _ = pooled(instance)
    a, b, x = rows.reshape(N, 30, 30) / 30, targets.reshape(N, 30) / 30, np.ones(30)
    np.testing.assert_allclose(oracle.measure(x, draws(0))["objective"], np.abs(a @ x - b).sum(axis=1))
    np.testing.assert_allclose(np.linalg.norm(a, axis=(1, 2)), np.sqrt(1.01), rtol=0.02)
    assert np.linalg.norm(a[0] - a[1]) == pytest.approx(0.1 * np.sqrt(2), rel=0.1)
    assert np.linalg.lstsq(rows, targets)[1][0] / 30**2 == pytest.approx(120 * 1e-6, rel=0.4)


@pytest.mark.parametrize(("noise", "solution"), [(0, 1), (0.5, 2), (0, 0)])
def test_conditioned_has_the_constants_asked_for(noise, solution):
    instance, _ = prepared(name="ridge", data=f"conditioned(condition=1000, noise={noise}, solution={solution})")
    best = instance.optimum()
    assert best.unique
    np.testing.assert_allclose([instance.smoothness().L, *instance.smoothness().L_i], 1)
    assert instance.strong_convexity() == pytest.approx(1e-3)
    assert np.linalg.norm(best.x) == pytest.approx(solution)
    assert np.square(instance.gradients(best.x)).sum() / N == pytest.approx(noise**2, rel=1e-12, abs=1e-20)


def test_options_that_would_do_nothing_are_refused():
    with pytest.raises(InputError, match="Give its radius"):
        build_problem({"name": "logistic", "data": "iris", "constraint_batch": 3})


@pytest.mark.parametrize("density", [1, 0.5])
@pytest.mark.parametrize("name", ["ridge", "logistic", "softmax"])
def test_hessians_values_and_full_gradients(name, density):
    instance, oracle = on_gaussian(name, density, l2=0.01, nonconvex=0.1, batch=2)
    x = np.linspace(-1, 1, instance.space.size)
    oracle.resample(draws(0))
    np.testing.assert_allclose(oracle.hessian(x), slopes_of(oracle.full_grad_f, x), atol=1e-6)
    np.testing.assert_allclose(oracle.grad_f(x), slopes_of(oracle.f, x), atol=1e-6)
    assert np.array_equal(oracle.full_grad_f(x), oracle.measure_gradient(x))


@pytest.mark.parametrize("binary", [False, True])
def test_hessians_of_short_rows(tmp_path, binary):
    rng = np.random.default_rng(4)
    rows = sparse.random(90, 40, 0.06, "csr", rng=rng)
    rows.data = np.ones(rows.nnz) if binary else rng.normal(size=rows.nnz)
    parts = {key: getattr(rows, key) for key in ("data", "indices", "indptr", "shape")}
    np.savez(tmp_path / "rows.npz", y=rng.integers(2, size=90), **parts)
    instance, oracle = prepared(name="logistic", data=str(tmp_path / "rows.npz"), partition="dirichlet", l2=0.1)
    dense, _, owners = pooled(instance)
    x = rng.normal(size=40)
    bends = special.expit(dense @ x) * special.expit(-dense @ x)
    expected = [N / 90 * (dense.T * (bends * (owners == worker))) @ dense + 0.1 * np.eye(40) for worker in range(N)]
    np.testing.assert_allclose(oracle.hessian(x), expected, atol=1e-14)
