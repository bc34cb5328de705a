"""`dithered`, `trellis` and `eden`: their error for their bytes, and the trellis on a grid that is given."""

import numpy as np
import pytest
from scipy import stats

import fedsim
from bench.codecs_limit import TARGETS, at_rate, measure
from bench.codecs_sizes import INPUTS
from fedsim.compressors.operators.eden import lloyd_max
from fedsim.compressors.operators.trellis import read_trellis, write_trellis
from fedsim.wire.cell_models import LARGEST_INDEX, MODELS, PER_BIT, WHOLE, WIDTHS, best_model, code_lengths
from fedsim.wire.cells import max_cell_bits
from fedsim.wire.frames import Frames, Writer
from tests.compressors.support import awkward_vectors, fitted, round_trip
from tests.wire.reference_decoder import Decoder


@pytest.mark.parametrize("bits", [1, 2, 3])
@pytest.mark.parametrize("name", TARGETS)
def test_the_error_is_near_shannons_limit(name, bits):
    assert 4.0**-bits < at_rate(name, bits) <= TARGETS[name][bits]
    assert measure(f"{name}(bits={bits})").error <= TARGETS[name][bits]


@pytest.mark.parametrize("shape", INPUTS)
@pytest.mark.parametrize(
    ("name", "rates"), [("dithered", (0.25, 0.5, 1, 1.5, 3, 8)), ("trellis", (0.75, 1, 1.5, 3, 8))]
)
def test_the_rate_is_the_one_asked_for(name, rates, shape):
    for bits in rates:
        for size, seeds in [(10_000, range(3)), (50_000, range(1)), *([(300, range(20))] if bits >= 1 else [])]:
            assert measure(f"{name}(bits={bits})", shape, size, seeds).bits == pytest.approx(bits, rel=0.1)


def hard_vectors(size):
    vectors = awkward_vectors(size)
    del vectors["zeros"], vectors["negative zeros"], vectors["float64's subnormals"]
    vectors["two entries"] = np.append([1, 0.4], np.zeros(size))[:size]
    vectors["one half"] = np.arange(size) >= size // 2
    return [x / np.abs(x).max() for x in vectors.values() if x.any()]


@pytest.mark.parametrize("size", [1, 2, 3, 8, 64, 100, 1024, 2000, 20_000])
@pytest.mark.parametrize("bits", [0.5, 1, 2, 8])
def test_trellis_keeps_its_delta_on_every_vector(bits, size):
    rows, form = np.array(hard_vectors(size)), fitted(f"trellis(bits={bits})", size)
    errors = ((round_trip(form, rows).received - rows) ** 2).sum(axis=1) / (rows**2).sum(axis=1)
    assert errors.max() <= (1 - form.delta) * (1 + 1e-6)


@pytest.mark.parametrize("size", [1, 2, 3, 4, 8, 63, 64, 100, 1024, 2000])
@pytest.mark.parametrize("description", ["dithered(bits=1)", "dithered(bits=3)", "eden(bits=1)", "eden(bits=3)"])
def test_omega_holds_and_no_bias_shows(description, size):
    form, count = fitted(description, size), min(2000, 100_000 // size)
    for x in hard_vectors(size):
        deviations = (round_trip(form, np.tile(x, (count, 1))).received - x) / np.linalg.norm(x)
        errors = (deviations**2).sum(axis=1)
        assert errors.mean() <= form.omega + 4 * errors.std() / np.sqrt(count)
        assert count * (deviations.mean(axis=0) ** 2).sum() <= (1 + 12 / np.sqrt(size)) * errors.mean() + 1e-9


@pytest.mark.parametrize(("bits", "error", "top"), [(1, 0.3634, 0.7979), (2, 0.1175, 1.510), (3, 0.03454, 2.152)])
def test_eden_has_maxs_centroids_and_its_papers_error(bits, error, top):
    assert (lloyd_max(bits).error, lloyd_max(bits).centroids[-1]) == pytest.approx((error, top), rel=1e-3)
    for shape in ("Gaussian", "Cauchy"):
        assert measure(f"eden(bits={bits})", shape) == pytest.approx((bits, error / (1 - error)), rel=0.025)


@pytest.mark.parametrize("bits", range(1, 9))
def test_each_centroid_is_its_cells_mean(bits):
    centroids, edges, _ = lloyd_max(bits)
    means = stats.truncnorm(np.append(-np.inf, edges), np.append(edges, np.inf)).mean()
    np.testing.assert_allclose(centroids, means, atol=1e-4)


@pytest.mark.parametrize("description", ["dithered(bits=2)", "trellis(bits=2)"])
def test_zero_takes_only_its_cell(description):
    assert len(fedsim.compressor(description).encode(np.zeros(10_000))) == 5


def test_the_dithers_error_is_uniform_whatever_the_entry():
    x, codec = np.array([0, 0.1, -0.5, 7.3, 30]), fedsim.compressor("dithered(bits=5)")
    cell = Decoder(codec.encode(x)[2:], 0, 1, 0).source.scale(3)
    rows = np.tile(x, (4000, 1))
    for errors in (round_trip(fitted("dithered(bits=5)", x.size), rows).received - rows).T:
        assert stats.kstest(errors, stats.uniform(-cell / 2, cell).cdf).pvalue > 1e-3


def on_grid(rows, cells, shifts=None):
    """The bytes of paths for cells that both ends know, and what they decode to."""
    size, shifts = rows.shape[1], np.zeros(rows.shape, np.int8) if shifts is None else shifts
    out = Writer(len(rows), max_cell_bits(size) // 8 + 1)
    sent = write_trellis(out, rows, cells, shifts)
    frames = Frames(out.framed().copy(), len(rows))
    received = read_trellis(source := frames.reader(), cells, size, float, shifts)
    source.finish()
    assert sent.tobytes() == received.tobytes()
    payload = source.data[: frames.sizes[0]][2 if frames.sizes[0] < 258 else 3 :].tobytes()
    expected = Decoder(payload, 5, 1, 0).on_grid(size, 0, "trellis", cells[0], shifts[0].tolist())
    np.testing.assert_array_equal(expected, received[0])
    return frames.payload_bytes, received


def test_known_spreads_shorten_the_code():
    rng = np.random.default_rng(0)
    shifts = rng.integers(-12, 12, (20, 200), np.int8)
    rows, cells = rng.normal(size=shifts.shape) * 2.0 ** (shifts / 4), np.append(np.ones(19), 0)
    (plain, _), (informed, decoded) = on_grid(rows, cells), on_grid(rows, cells, shifts)
    assert informed < 0.85 * plain
    assert np.mean((decoded - rows)[:-1] ** 2) < 0.09
    assert not decoded[-1].any()


def test_a_sparse_vector_costs_little_more_than_its_nonzeros():
    rng = np.random.default_rng(0)
    rows = rng.laplace(scale=4, size=(50, 200)) * (rng.random((50, 200)) < 0.1)
    assert 8 * on_grid(rows, np.ones(50))[0] / rows.size < 1.05


def test_entries_past_the_grid_are_clipped():
    decoded = on_grid(np.array([[1e30, -np.inf, 0, 3e6, np.nan]]), np.ones(1))[1]
    np.testing.assert_allclose(decoded[0, :4], [2**24, -(2**24), 0, 3e6], atol=4)


@pytest.mark.parametrize("copies", [1, 100_000])
@pytest.mark.parametrize("shifts", [None, [0, 3, 3, -7, 120, -110], [5, 9, 5, 6, 5, 5]])
def test_the_best_model_is_the_shortest_of_all(shifts, copies):
    """With many copies, the lengths under a poor model pass an int32."""
    indices, symbols, grids = [0, 1, -1, 0, -9, -LARGEST_INDEX], [0, 1, 2, 0, 16, 182], [0, 1, 0, 1, 1, 0]
    shapes, widths = np.divmod(np.arange(MODELS), WIDTHS)
    totals = sum(
        code_lengths()[WHOLE + grid, symbol, shapes * WIDTHS + np.clip(widths + shift, 0, WIDTHS - 1)].astype(int)
        for grid, symbol, shift in zip(grids, symbols, shifts or [0] * 6, strict=True)
    )
    found = best_model(
        np.tile(np.int32(indices), copies),
        np.tile(WHOLE + np.uint8(grids), copies),
        shifts and np.tile(np.int8(shifts), copies),
        code_lengths(),
    )
    assert found == (totals.argmin(), copies * totals.min() / PER_BIT)
