"""What holds for every compressor and composition, judged on decoded bytes."""

import numpy as np
import pytest

from fedsim.compressors.base import Compressor
from fedsim.compressors.codec import Role
from tests.compressors.support import EVERY, REMEMBERING, SCALED_INSIDE, awkward_vectors, fitted, round_trip

ALL = [*EVERY, *REMEMBERING, *SCALED_INSIDE]
UNBIASED = [description for description in ALL if not np.isnan(fitted(description, 24, 4).omega)]
SIGMAS = 5
ROUNDING = 1e-6


def samples(description, x, role=Role.ANY, messages=4000, workers=4):
    """The form, and what it decodes x to: rounds × workers × entries."""
    form, rows = fitted(description, x.size, workers, role), np.tile(x, (workers, 1))
    if form.compressor.deterministic:
        return form, np.tile(round_trip(form, rows).received, (2, 1, 1))
    if "perm_k" in description or "shared" in description:
        return form, np.array([round_trip(form, rows, seed).received for seed in range(messages // 20)])
    rows = np.tile(x, (messages // (10 if "low_rank" in description else 1), 1))
    return form, round_trip(form, rows).received.reshape(-1, workers, x.size)


def relative_error(decoded, x):
    """The mean of ‖decoded − x‖² / ‖x‖², and the margin of that estimate. Only rounds are independent."""
    unit = np.abs(x).max()
    errors = (((decoded - x) / unit) ** 2).sum(axis=-1).mean(axis=1) / ((x / unit) ** 2).sum()
    return errors.mean(), SIGMAS * errors.std() / np.sqrt(errors.size) + ROUNDING


def probes(size=24):
    vectors = awkward_vectors(size)
    return [vectors[name] for name in ("heavy", "ties", "one entry", "beyond float16", "float32's subnormals")]


def test_every_registered_compressor_is_covered():
    assert {description.partition("(")[0] for description in ALL} == set(Compressor.names)
    assert len(UNBIASED) > 30


@pytest.mark.parametrize("dtype", ["float64", "float32"])
@pytest.mark.parametrize("description", ALL)
def test_both_ends_hold_the_same_bits_in_any_cohort(description, dtype):
    for size in (1, 2, 9, 301, 1100):
        rows = np.array(list(awkward_vectors(size).values()), dtype)
        form = fitted(description, size, len(rows), Role.CONTRACTIVE if size % 2 else Role.ANY, dtype)
        before = rows.copy()
        trip = round_trip(form, rows)
        assert trip.sent.dtype == trip.received.dtype == dtype
        assert trip.sent.tobytes() == trip.received.tobytes()
        assert np.isfinite(trip.received).all()
        assert not trip.received[~rows.any(axis=1)].any()
        assert (np.abs(trip.total - trip.received.sum(axis=0)) <= 1e-5 * np.abs(trip.received).max()).all()
        assert rows.tobytes() == before.tobytes()
        assert not np.shares_memory(trip.sent, rows)
        cohorts = [round_trip(form, rows[part], workers=part) for part in np.split(np.arange(len(rows)), [1, 6])]
        assert np.concatenate([cohort.buffer for cohort in cohorts]).tobytes() == trip.buffer.tobytes()
        assert np.concatenate([cohort.received for cohort in cohorts]).tobytes() == trip.received.tobytes()


@pytest.mark.parametrize("description", UNBIASED)
def test_unbiased_with_its_omega(description):
    for x in probes():
        form, decoded = samples(description, x)
        error, margin = relative_error(decoded, x)
        assert error <= form.omega + margin
        error, margin = relative_error(decoded.mean(axis=1, keepdims=True), x)
        assert error <= form.omega_mean + margin
        unit = np.abs(x).max()
        deviations = (decoded.mean(axis=1) - x) / unit
        # An entry that is rarely rounded up may never be in this sample, so its spread has a floor.
        margin = SIGMAS * (deviations.std(axis=0) / np.sqrt(len(deviations)) + 4 / decoded[..., 0].size)
        assert (np.abs(deviations.mean(axis=0)) <= (ROUNDING if form.omega == 0 else margin)).all()


@pytest.mark.parametrize("description", ALL)
def test_contractive_with_its_delta(description):
    for x in probes():
        form, decoded = samples(description, x, Role.CONTRACTIVE)
        error, margin = relative_error(decoded, x)
        assert 0 < form.delta <= 1
        assert error <= 1 - form.delta + margin


FLAT = np.ones(16)
SPIKE = np.eye(16)[0]
THIRDS = FLAT * 4 / 3


@pytest.mark.parametrize(
    ("description", "x"),
    [
        ("rand_k(k=4)", FLAT),
        ("rand_k(k=4, shared=true)", FLAT),
        ("perm_k", FLAT),
        ("natural", THIRDS),
        ("rand_k(k=4, values=natural)", THIRDS),
        ("perm_k(values=natural)", THIRDS),
        ("terngrad", np.append(1, np.full(15, 1 / 5))),
        ("induced(biased=top_k(k=4), unbiased=rand_k(k=4))", FLAT),
        ("induced(biased=bernoulli(p=0.4), unbiased=natural)", THIRDS),
    ],
)
def test_omega_is_attained(description, x):
    form, decoded = samples(description, x, messages=40_000)
    assert relative_error(decoded, x)[0] == pytest.approx(form.omega, rel=0.02)
    if "perm_k" not in description:  # its worst case needs vectors that differ
        assert relative_error(decoded.mean(axis=1, keepdims=True), x)[0] == pytest.approx(form.omega_mean, rel=0.03)


@pytest.mark.parametrize(
    ("description", "x"),
    [
        ("top_k(k=4)", FLAT),
        ("rand_k(k=4)", FLAT),
        ("sign", SPIKE),
        ("sign(precision=0)", 1.5 * SPIKE),
        ("bernoulli(p=0.3)", FLAT),
        ("ternary", np.diff(np.sqrt(np.arange(17)))),
        ("natural", THIRDS),
        ("top_k(k=4, values=natural)", THIRDS),
        ("rand_k(k=4, values=sign)", SPIKE),
        ("bernoulli(p=0.5, values=rand_k(k=8))", FLAT),
        ("low_rank(rank=1)", np.eye(4).ravel()),
        ("power_sgd(rank=1)", np.eye(4).ravel()),
    ],
)
def test_delta_is_attained(description, x):
    form, decoded = samples(description, x, Role.CONTRACTIVE, messages=40_000)
    assert 1 - relative_error(decoded, x)[0] == pytest.approx(form.delta, rel=0.03)


@pytest.mark.parametrize(
    ("description", "omega"),
    [
        ("qsgd(levels=2)", 10),
        ("qsgd(levels=40)", 0.25),
        ("natural_dithering(levels=3)", 5.125),
        ("natural_dithering(levels=7)", 1 / 8 + (20 / 64) ** 2),
    ],
)
def test_omega_is_the_papers(description, omega):
    assert fitted(description, 400).omega == pytest.approx(omega)


@pytest.mark.parametrize(("size", "workers"), [(12, 4), (13, 4), (3, 9), (3, 8), (5, 1)])
def test_perm_k_deals_every_entry(size, workers):
    form, x = fitted("perm_k", size, workers), np.arange(1.0, size + 1)
    np.testing.assert_allclose(round_trip(form, np.tile(x, (workers, 1))).total / workers, x)
    rows = np.random.default_rng(0).normal(size=(workers, size)).astype(np.float32).astype(float)
    rows -= rows.mean(axis=0)
    errors = [((round_trip(form, rows, seed).total / workers) ** 2).sum() for seed in range(2000)]
    assert np.mean(errors) == pytest.approx(form.omega_mean * (rows**2).sum() / workers, rel=0.06)


@pytest.mark.parametrize("dtype", ["float64", "float32"])
@pytest.mark.parametrize("description", ALL)
def test_nan_and_infinity_reach_the_receiver(description, dtype):
    rows = np.random.default_rng(0).normal(size=(6, 40)).astype(dtype)
    form = fitted(description, 40, 6, Role.CONTRACTIVE, dtype)
    clean = round_trip(form, rows)
    rows[0, 39], rows[2, 0], rows[3, 17], rows[5] = np.nan, np.inf, -np.inf, np.nan
    trip = round_trip(form, rows)
    assert np.isfinite(trip.received).all(axis=1).tolist() == [False, True, False, False, True, False]
    np.testing.assert_array_equal(trip.sent, trip.received)
    np.testing.assert_array_equal(trip.received[[1, 4]], clean.received[[1, 4]])
    alone = [round_trip(form, rows[[row]], workers=[row]).buffer for row in range(6)]
    assert np.concatenate(alone).tobytes() == trip.buffer.tobytes()


@pytest.mark.parametrize(("dtype", "scale"), [("float64", 2.0**1022), ("float64", 2.0**400), ("float32", 2.0**126)])
@pytest.mark.parametrize("description", ALL)
def test_overflow_is_never_a_wrong_number(description, dtype, scale):
    rows = np.random.default_rng(0).uniform(-3.9, 3.9, (4, 40)).astype(dtype)
    form = fitted(description, 40, 4, dtype=dtype)
    modest, extreme = round_trip(form, rows).received, round_trip(form, rows * scale).received
    for expected, found in zip(modest, extreme / scale, strict=True):
        assert not np.isfinite(found).all() or np.allclose(found, expected, rtol=1e-5, atol=1e-5)
