"""Each operator against a plain transcription of its definition."""

import numpy as np
import pytest
from scipy import stats

import fedsim
from bench.codecs_speed import HARD_INPUTS
from fedsim.core.randomness import Draws
from fedsim.core.subsets import sample_without_replacement
from tests.compressors.support import awkward_vectors, fitted, round_trip


def through(description, x, seed=0, **options):
    codec = fedsim.compressor(description, **options)
    return codec.decode(codec.encode(x, seed), x.size, seed)


def plain_top_k(x, k):
    kept = np.argsort(-np.abs(x), kind="stable")[:k]
    result = np.zeros(x.size)
    result[kept] = x[kept]
    return result


@pytest.mark.parametrize("dtype", ["float64", "float32"])
@pytest.mark.parametrize("size", [1, 2, 63, 64, 65, 300, 8191, 8192, 30_001])
def test_top_k_is_exact_with_ties_to_the_lowest_index(size, dtype):
    vectors = [*awkward_vectors(size).values(), *(make(size) for make in HARD_INPUTS.values())]
    rows = np.array([*vectors, 1 + np.arange(size) % 5 * 2.0**-52], dtype)
    order = np.argsort(np.argsort(-np.abs(rows), kind="stable"))
    for k in {max(1, k) for k in (1, size // 100, size // 10, size // 2, size // 2 + 1, size - 1, size)}:
        form = fitted(f"top_k(k={k}, values=float64)", size, len(rows), dtype=dtype)
        entries = form.encode(rows, Draws(0, 1, 0, 0, np.arange(len(rows))))[1]
        np.testing.assert_array_equal(entries.indices, np.nonzero(order < k)[1].reshape(-1, k))
        np.testing.assert_array_equal(round_trip(form, rows).received, np.where(order < k, rows, 0))
        np.testing.assert_array_equal(round_trip(form, rows[:1]).received[0], plain_top_k(rows[0], k))


def test_sign_is_scaled_by_the_mean_magnitude_and_sends_zero_as_plus():
    assert through("sign", np.array([3, -1, 0, -0.0])).tolist() == [1, -1, 1, 1]
    x = np.random.default_rng(0).normal(size=1001)
    np.testing.assert_allclose(through("sign", x), np.sign(x) * np.abs(x).mean(), rtol=2**-24)
    top = plain_top_k(x, 30)
    np.testing.assert_allclose(through("top_k(k=30, values=sign)", x), np.sign(top) * np.abs(top).sum() / 30, 2**-24)


@pytest.mark.parametrize(
    ("description", "levels"),
    [
        ("qsgd(levels=5)", lambda x: np.linalg.norm(x) * np.arange(6) / 5),
        ("qsgd(levels=127)", lambda x: np.linalg.norm(x) * np.arange(128) / 127),
        ("terngrad", lambda x: np.array([0, np.abs(x).max()])),
        ("natural_dithering(levels=4)", lambda x: np.linalg.norm(x) * np.array([0, 1 / 8, 1 / 4, 1 / 2, 1])),
        ("natural", lambda x: 2.0 ** np.arange(-60, 60)),
    ],
)
def test_a_quantiser_rounds_to_a_neighbouring_level_with_the_exact_variance(description, levels):
    x = np.random.default_rng(1).standard_t(3, 50)
    grid = levels(x)
    above = np.searchsorted(grid, np.abs(x))
    low, high = grid[above - 1], grid[above]
    decoded = round_trip(fitted(description, x.size), np.tile(x, (20_000, 1))).received * np.sign(x)
    went_up = np.isclose(decoded, high, rtol=1e-6, atol=0)
    assert (went_up | np.isclose(decoded, low, rtol=1e-6, atol=0)).all()
    chance = (np.abs(x) - low) / (high - low)
    assert (np.abs(went_up.mean(axis=0) - chance) <= 4.5 * np.sqrt(chance * (1 - chance) / len(decoded)) + 1e-4).all()
    # Entries are rounded independently, so their variances add.
    assert decoded.sum(axis=1).var() == pytest.approx(((high - np.abs(x)) * (np.abs(x) - low)).sum(), rel=0.05)


@pytest.mark.parametrize("scale", [1e-300, 2.0**-140, 1e300])
@pytest.mark.parametrize("description", ["natural", "qsgd(levels=9)", "terngrad", "sign", "float16", "bfloat16"])
def test_scaled_codes_reach_beyond_float32(description, scale):
    x, scale = np.random.default_rng(2).normal(size=99), 2.0 ** round(np.log2(scale))
    np.testing.assert_allclose(through(description, x * scale) / scale, through(description, x), rtol=1e-6)


@pytest.mark.parametrize(("size", "k"), [(1, 1), (40, 7), (40, 40), (1500, 200)])
def test_ternary_leaves_the_least_error_of_any_count(size, k):
    for name in ("normal", "heavy", "positive", "ties", "one entry", "zeros", "many scales"):
        x = awkward_vectors(size)[name]
        tops = [plain_top_k(x, j) for j in range(1, k + 1)]
        fits = [np.sign(top) * np.abs(top).sum() / max(1, np.count_nonzero(top)) for top in tops]
        best = max(fits, key=lambda fit: fit @ fit)
        np.testing.assert_allclose(through(f"ternary(k={k})", x), best, rtol=1e-6)


def test_half_floats_round_to_nearest_even():
    x = np.random.default_rng(3).normal(size=100_000).astype(np.float32)
    np.testing.assert_array_equal(through("float16", x), x.astype(np.float16))
    mantissas, exponents = np.frexp(x.astype(float))
    np.testing.assert_array_equal(through("bfloat16", x), np.ldexp(np.rint(mantissas * 256) / 256, exponents))
    assert through("bfloat16", np.array([257.0, 259, -257])).tolist() == [256, 260, -256]


@pytest.mark.parametrize("name", ["float16", "bfloat16"])
def test_every_half_float_is_kept_and_every_midpoint_goes_to_the_even_one(name):
    if name == "float16":
        grid = np.arange(0x7C00, dtype=np.uint16).view(np.float16).astype(float)
    else:
        grid = (np.arange(0x7F01, dtype=np.uint32) << 16).view(np.float32).astype(float)
    midpoints, nudge = (grid[:-1] + grid[1:]) / 2, np.diff(grid) / 256
    evens = grid[np.arange(1, grid.size) // 2 * 2]
    x, nearest = np.r_[grid, midpoints, midpoints - nudge, midpoints + nudge], np.r_[grid, evens, grid[:-1], grid[1:]]
    for sign in (1, -1):
        assert through(name, sign * x).tobytes() == (sign * nearest).tobytes()


def test_rand_k_draws_every_subset_equally_often_and_workers_independently():
    kept = round_trip(fitted("rand_k(k=3)", 6), np.ones((40_000, 6))).received
    assert (np.sort(kept) == [0, 0, 0, 2, 2, 2]).all()
    subsets = np.unique(kept, axis=0, return_inverse=True)[1]
    assert stats.chisquare(np.bincount(20 * subsets[::2] + subsets[1::2], minlength=400)).pvalue > 1e-3
    shared = round_trip(fitted("rand_k(k=3, shared=true)", 60), np.ones((5, 60))).received
    assert (shared == shared[0]).all()


@pytest.mark.parametrize(("population", "count"), [(5, 5), (129, 2), (3000, 10), (3000, 2000), (10**9, 3)])
def test_samples_are_distinct_and_uniform(population, count):
    chosen = sample_without_replacement(np.arange(2_000_000 // max(count, 50), dtype=np.uint64), population, count)
    assert (np.diff(np.sort(chosen)) > 0).all()
    assert 0 <= chosen.min() <= chosen.max() < population
    bins = min(population, 200)
    assert stats.chisquare(np.bincount(chosen.ravel() * bins // population, minlength=bins)).pvalue > 1e-3


def test_bernoulli_sends_everything_or_an_empty_frame():
    trip = round_trip(fitted("bernoulli(p=0.25)", 5), np.ones((10_000, 5)))
    heads = trip.received.all(axis=1)
    assert (trip.received == heads[:, None]).all()
    assert trip.buffer.size == 2 * heads.size + 20 * heads.sum()
    assert stats.binomtest(heads.sum(), heads.size, 0.25).pvalue > 1e-3


def test_induced_sends_both_parts():
    x = np.arange(1.0, 21)
    codec = fedsim.compressor("induced(biased=top_k(k=4), unbiased=rand_k(k=5))")
    decoded = codec.decode(codec.encode(x), x.size)
    assert decoded[16:].tolist() == x[16:].tolist()
    assert set(decoded[:16] / x[:16]) == {0, 4}
    assert 36 < len(codec.encode(x)) <= 41


def truncated_svd(matrix, rank):
    left, values, right = np.linalg.svd(matrix.reshape(len(matrix), -1), full_matrices=False)
    return (left[:, :rank] * values[:rank] @ right[:rank]).ravel()


def test_low_rank_follows_the_models_shapes():
    rng, shapes = np.random.default_rng(4), [(9, 40), (9,), (30, 2, 4), (2, 3)]
    arrays = [rng.normal(size=shape) for shape in shapes]
    x = np.concatenate([array.ravel() for array in arrays])
    expected = np.concatenate([truncated_svd(arrays[0], 2), arrays[1], truncated_svd(arrays[2], 2), arrays[3].ravel()])
    codec = fedsim.compressor("low_rank(rank=2)", shapes=shapes)
    np.testing.assert_allclose(codec.decode(codec.encode(x), x.size), expected, atol=1e-5)
    assert len(codec.encode(x)) == 3 + 4 * (2 * 49 + 9 + 2 * 38 + 6)
    assert codec.delta(x.size) == 2 / 9
    for vectors in ([], [(99,), (1,)], [(1, 100)]):
        assert len(fedsim.compressor("low_rank(rank=2)", shapes=vectors).encode(x[:100])) == 2 + 4 * 2 * 20


@pytest.mark.parametrize(("shape", "rank"), [((60, 90), 1), ((60, 90), 4), ((90, 60), 4)])
def test_low_rank_is_near_the_best_on_large_matrices(shape, rank):
    rng = np.random.default_rng(5)
    exact = rng.normal(size=(shape[0], rank)) @ rng.normal(size=(rank, shape[1]))
    for matrix, share in [(exact, 1 - 1e-9), (rng.normal(size=shape), 0.85), (np.eye(*shape), 1 - 1e-6)]:
        kept = (matrix**2).sum() - (
            (through(f"low_rank(rank={rank})", matrix, shapes=[shape]) - matrix.ravel()) ** 2
        ).sum()
        assert kept >= share * (truncated_svd(matrix, rank) ** 2).sum()
