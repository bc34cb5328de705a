"""The compressors for large models: `blocks`, `top_k(chunk=)` and `per_layer`."""

import math

import numpy as np
import pytest

import fedsim
from bench.codecs_speed import HARD_INPUTS, SPARSE_LOCO
from fedsim.compressors.codec import Role
from fedsim.core.errors import InputError
from tests.compressors.support import LAYERED, SHAPES, awkward_vectors, fitted, round_trip
from tests.wire import reference_decoder

SIZE = sum(map(math.prod, SHAPES))


def through(description, x, **options):
    codec = fedsim.compressor(description, **options)
    return codec.decode(codec.encode(x), x.size)


def error(decoded, x):
    return ((decoded - x) ** 2).sum() / (x**2).sum()


@pytest.mark.parametrize("dtype", ["float64", "float32"])
@pytest.mark.parametrize(("k", "chunk"), [(1, 1), (2, 4), (1, 128), (5, 300), (64, 4096), (128, 8192), (200, 9000)])
def test_each_chunk_keeps_its_largest_with_ties_to_the_lowest_index(k, chunk, dtype):
    for size in (max(1, chunk - 1), 2 * chunk, 3 * chunk + 3):
        vectors = [*awkward_vectors(size).values(), *(make(size) for make in HARD_INPUTS.values())]
        rows = np.array(vectors).astype(dtype)
        expected = np.zeros_like(rows)
        for start in range(0, size, chunk):
            order = start + np.argsort(-np.abs(rows[:, start : start + chunk]), kind="stable")[:, :k]
            np.put_along_axis(expected, order, np.take_along_axis(rows, order, 1), 1)
        form = fitted(f"top_k(k={k}, chunk={chunk}, values=float64)", size, dtype=dtype)
        np.testing.assert_array_equal(round_trip(form, rows).received, expected)
        assert form.delta == min(k / min(chunk, size), 1)


def test_a_ratio_holds_in_the_last_chunk_too():
    decoded = through("top_k(ratio=0.1, chunk=100)", np.arange(1.0, 231))
    assert np.flatnonzero(decoded).tolist() == [*range(90, 100), *range(190, 200), 227, 228, 229]


def test_k_must_fit_the_chunk():
    with pytest.raises(InputError, match="k = 9 is more than the chunk, 8"):
        fedsim.compressor("top_k(k=9, chunk=8)")


@pytest.mark.parametrize("name", ["normal", "heavy", "constant", "one entry"])
def test_sparse_loco_is_200_times_smaller_with_indices_at_their_information(name):
    x = awkward_vectors(40 * 4096)[name].astype(np.float32)
    trip = round_trip(form := fitted(SPARSE_LOCO, x.size, dtype="float32"), x[None])
    assert x.nbytes / trip.buffer.size >= 200
    assert form.encode(x[None], None)[1].index_bits == 40 * math.ceil(math.log2(math.comb(4096, 64)))
    assert error(trip.received[0], through("top_k(k=64, chunk=4096)", x)) < (0.15 if name == "heavy" else 0.01)
    expected = reference_decoder.decode(SPARSE_LOCO, fedsim.compressor(SPARSE_LOCO).encode(x[:5000]), 5000, 0)
    np.testing.assert_array_equal(through(SPARSE_LOCO, x[:5000]), expected)


@pytest.mark.parametrize("size", [1, 2, 7, 64, 1000])
@pytest.mark.parametrize("bits", range(1, 9))
def test_blocks_keep_their_delta_in_every_block(bits, size):
    rng, steps = np.random.default_rng(bits), max(1, 2 ** (bits - 1) - 1)
    halfway = np.append(1, np.full(size - 1, 0.5 / steps))
    vectors = [x for x in awkward_vectors(size).values() if np.abs(x).max() > 1e-300]
    vectors += [halfway * scale for scale in rng.uniform(1, 2, 20)] + list(rng.normal(size=(50, size)) ** 3)
    blocks, form = np.array(vectors), fitted(f"blocks(bits={bits}, size={size})", size * len(vectors))
    decoded = round_trip(form, blocks.reshape(1, -1)).received.reshape(blocks.shape)
    assert max(map(error, decoded, blocks)) <= 1 - form.delta + 1e-6
    assert max(np.unique(block).size for block in decoded) <= 2**bits


@pytest.mark.parametrize("size", [64, 4096])
@pytest.mark.parametrize("bits", [2, 3, 4, 8])
def test_blocks_are_no_worse_than_scaling_by_the_largest_entry(bits, size):
    rng, steps = np.random.default_rng(0), 2 ** (bits - 1) - 1
    for x in (rng.normal(size=(20, size)), rng.standard_t(3, (20, size))):
        step = np.abs(x).max(axis=1, keepdims=True) / steps
        message = fedsim.compressor(f"blocks(bits={bits}, size={size})").encode(x)
        plain = 1.01 * error(np.round(x / step) * step, x)  # Its scale is exact, and ours has bits + 2 of mantissa.
        assert error(through(f"blocks(bits={bits}, size={size})", x), x.ravel()) < plain
        assert 8 * len(message) <= bits * x.size + 20 * 25 + 48


def test_two_bit_blocks_come_near_lloyd_and_max():
    x = np.random.default_rng(0).normal(size=40_960)
    assert error(through("blocks(bits=2, size=4096)", x), x) < 1.06 * 0.1175


def test_each_array_has_its_own_compressor():
    x = np.random.default_rng(0).normal(size=SIZE)
    arrays = np.split(x, np.cumsum([math.prod(shape) for shape in SHAPES])[:-1])
    for matrices, others in [("top_k(k=2)", "sign"), ("low_rank(rank=1)", "top_k(k=1)")]:
        expected = [
            through(matrices if np.squeeze(np.empty(shape)).ndim > 1 else others, array, shapes=[shape])
            for shape, array in zip(SHAPES, arrays, strict=True)
        ]
        found = through(f"per_layer(matrices={matrices}, others={others})", x, shapes=SHAPES)
        np.testing.assert_array_equal(found, np.concatenate(expected))


def test_arrays_draw_apart():
    decoded = through("per_layer(matrices=rand_k(k=8))", np.ones(12 * 64), shapes=[(8, 8)] * 12)
    assert len({tuple(array) for array in decoded.reshape(12, 64)}) == 12


@pytest.mark.parametrize("dtype", ["float64", "float32"])
@pytest.mark.parametrize("role", [Role.ANY, Role.CONTRACTIVE])
@pytest.mark.parametrize("description", [*LAYERED, "per_layer(matrices=top_k(k=2, values=natural), others=terngrad)"])
def test_per_layer_keeps_its_constants_on_each_array(description, role, dtype):
    form, x = fitted(description, SIZE, 1, role, dtype, SHAPES), np.random.default_rng(0).normal(size=SIZE)
    for only in [slice(None), slice(0, 30), slice(30, 36)]:
        rows = np.zeros((2000, SIZE), dtype)
        rows[:, only] = x[only]
        trip = round_trip(form, rows)
        assert trip.sent.tobytes() == trip.received.tobytes()
        assert round_trip(form, rows[7:8], workers=[7]).received.tobytes() == trip.received[7].tobytes()
        assert error(trip.received, rows) <= 1.05 * np.fmin(form.omega, 1 - form.delta) + 1e-9
        if not np.isnan(form.omega):
            assert error(trip.received.mean(axis=0), rows[0]) <= 3 * form.omega / len(rows) + 1e-9


@pytest.mark.parametrize("description", LAYERED)
def test_an_independent_decoder_agrees_on_layers(description):
    codec = fedsim.compressor(description, shapes=SHAPES)
    for seed, x in enumerate(awkward_vectors(SIZE).values()):
        message = codec.encode(x, seed)
        expected = reference_decoder.decode(description, message, SIZE, seed, shapes=SHAPES)
        np.testing.assert_array_equal(codec.decode(message, SIZE, seed), expected)


def test_a_sparse_model_is_never_made_dense():
    form = fitted("per_layer(matrices=top_k(k=5))", 1010, shapes=((100, 10), (10,)))
    assert form.entries == 15
    assert round_trip(form, np.ones((1, 1010))).buffer.size < 70


def test_an_array_that_does_not_fit_is_named():
    with pytest.raises(InputError, match=r"others, on an array of 6.*k = 7 is more than the dimension, 6"):
        fitted("per_layer(matrices=sign, others=top_k(k=7))", SIZE, shapes=SHAPES)
