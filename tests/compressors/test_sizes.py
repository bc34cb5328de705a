"""No message is much longer than its content, and no encoder needs much more memory than its input."""

import math

import numpy as np
import pytest

import fedsim
from bench.codecs_sizes import INPUTS, dense_sizes, quantiser_sizes, sparse_sizes
from bench.codecs_speed import LEAN, extra_memory
from tests.compressors.support import awkward_vectors, fitted, round_trip


def too_long(sizes):
    return [size for size in sizes if size.sent > size.limit]


@pytest.mark.parametrize("size", [1, 2, 7, 63, 300, 1001, 20_007])
def test_floats_signs_and_sparse_messages(size):
    x = np.random.default_rng(size).normal(size=size)
    assert too_long(dense_sizes(x)) == []
    # Rice codes are at their worst at densities of 0.382 and 0.214.
    shares = [0, 0.001, 0.01, 0.05, 0.1, 0.214, 0.3, 0.381, 0.384, 0.5, 0.618, 0.9, 1]
    for count in {max(1, size - 1), *(max(1, round(share * size)) for share in shares)}:
        assert too_long(sparse_sizes(x, count)) == []
        for clustered in (np.sort(x), np.arange(size), np.ones(size), np.arange(size) % 7):
            assert too_long(sparse_sizes(clustered, count, random_places=False)) == []


@pytest.mark.parametrize("size", [1, 2, 64, 300, 1024])
def test_ranked_positions_take_exactly_their_information(size):
    rng = np.random.default_rng(size)
    for count in {max(1, k) for k in (1, 2, size // 10, size // 5, size // 2, size - 1, size) if k <= size}:
        places = [range(count), range(size - count, size), *(rng.permutation(size)[:count] for _ in range(30))]
        places += [[*range(split), *range(size - count + split, size)] for split in rng.integers(count, size=10)]
        rows = np.array([np.isin(np.arange(size), chosen) for chosen in places], float)
        bits = (math.comb(size, count) - 1).bit_length() + count + 7
        for description, extra in [
            (f"top_k(k={count}, values=sign(precision=0))", 0),
            (f"ternary(k={count}, precision=0)", 1),
        ]:
            trip = round_trip(fitted(description, size), rows)
            np.testing.assert_array_equal(trip.received, rows)
            assert trip.buffer.size == len(rows) * (2 + math.ceil((bits + extra) / 8))


@pytest.mark.parametrize("scale", [1, 1e-30])
def test_the_longest_frame_still_fits(scale):
    for size in range(600_000, 600_008):
        assert too_long(dense_sizes(np.full(size, scale))) == []


@pytest.mark.parametrize("name", INPUTS)
@pytest.mark.parametrize(("size", "repeats"), [(100, 5), (300, 10), (10_000, 2), (200_000, 1)])
def test_quantisers_are_near_the_entropy(name, size, repeats):
    for seed in range(repeats):
        assert too_long(quantiser_sizes(INPUTS[name](np.random.default_rng(seed), size), seed)) == []


@pytest.mark.parametrize("size", [1, 2, 5, 30, 300, 3000])
@pytest.mark.parametrize(("description", "width"), [("natural", 9), ("terngrad", 2), ("qsgd(levels=127)", 8)])
def test_quantisers_never_pass_fixed_width(description, width, size):
    rng = np.random.default_rng(0)
    every_level = rng.choice([-1, 1], size) * 2.0 ** -rng.integers(255, size=size)
    for x in [every_level, rng.uniform(-1, 1, size), *awkward_vectors(size).values()]:
        assert len(fedsim.compressor(description).encode(x)) <= size * width / 8 + 10


@pytest.mark.parametrize("dtype", ["float64", "float32"])
@pytest.mark.parametrize("description", LEAN)
def test_encoding_takes_at_most_twice_the_input(description, dtype):
    assert extra_memory(description, np.random.default_rng(0).normal(size=200_000).astype(dtype)) <= 2


def test_rand_k_allocates_nothing_of_size_d():
    assert extra_memory("rand_k(k=100)", np.zeros(10**7)) < 1e-3
