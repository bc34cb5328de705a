"""Compressors in real launches, a user's own included."""

import numpy as np
import pytest

import fedsim
from fedsim.core.errors import InputError, PayloadError
from tests.compressors.examples import COMPRESSORS
from tests.compressors.support import fitted, round_trip
from tests.support import BREAST_CANCER, run

OWN = """
from dataclasses import dataclass
import numpy as np
from fedsim.compressors.vector import VectorCompressor

@dataclass(frozen=True)
class Window(VectorCompressor):
    k: int

    def omega(self, space):
        return space.size / self.k - 1

    def encode(self, x, rng):
        return np.roll(x, -rng.integers(x.size))[: self.k].astype("<f4").tobytes()

    def decode(self, payload, size, rng):
        padded = np.zeros(size)
        padded[: self.k] = np.frombuffer(payload, "<f4") * (size / self.k)
        return np.roll(padded, rng.integers(size))

class ReturnsAnArray(Window):
    def encode(self, x, rng):
        return x

class ReturnsTooFew(Window):
    def decode(self, payload, size, rng):
        return np.frombuffer(payload, "<f4")

class ChangesItsInput(Window):
    def encode(self, x, rng):
        x[0] = 0

class Undeclared(Window):
    def omega(self, space):
        return None
"""
EXPLODING = [*COMPRESSORS, "float32", "float16", "bfloat16", "sign", "natural", "terngrad"]
CONVERGING = [
    ("diana", "dithered(bits=2)", "trellis(bits=2)"),
    ("diana", "rand_k(k=15, values=eden(bits=2))", "dithered(bits=2)"),
    ("ef21", "trellis(bits=1)", "eden(bits=2)"),
    ("ef21", "top_k(k=3, chunk=8, values=blocks(bits=2))", "blocks(bits=4)"),
    ("ef21", "per_layer(matrices=top_k(k=10, values=trellis(bits=2)))", "float32"),
]


@pytest.fixture(scope="module")
def own(tmp_path_factory):
    (path := tmp_path_factory.mktemp("own") / "own.py").write_text(OWN)
    return path


@pytest.fixture(scope="module")
def results(own, tmp_path_factory):
    runs = [
        {"label": f"explodes {number}", "method": "ef14", "uplink": uplink, "step": 1e40}
        for number, uplink in enumerate([*EXPLODING, f"{own}:Window(k=5)"])
    ]
    runs.append({"label": "own", "method": "diana", "uplink": f"{own}:Window(k=5)", "problem": {"l2": 1.0}})
    runs += [
        {"label": f"{method} {uplink}", "method": method, "uplink": uplink, "downlink": downlink, "step": 0.1}
        | {"problem": {"l2": 1.0}}
        for method, uplink, downlink in CONVERGING
    ]
    study = {"workers": 3, "rounds": 300, "problem": BREAST_CANCER, "run": runs}
    return run(study, tmp_path_factory.mktemp("results"))


def test_overflow_ends_a_run_as_diverged(results):
    assert results.summary["status"].tolist() == ["diverged"] * (len(EXPLODING) + 1) + ["finished"] * 6


@pytest.mark.parametrize(("method", "uplink", "downlink"), CONVERGING)
def test_quantisers_converge_in_both_directions(results, method, uplink, downlink):
    assert results[f"{method} {uplink}"].history.iloc[-1]["distance"] < 1e-8


def test_a_users_compressor_converges_and_is_charged_its_bytes_and_a_frame(results):
    last = results["own"].history.iloc[-1]
    assert last["uplink_bytes"] == 300 * 3 * (20 + 2)
    assert last["distance"] < 1e-3


@pytest.mark.parametrize("template", ["{}", "top_k(k=40, values={})", "induced(biased={0}, unbiased={0})"])
def test_a_users_compressor_composes(own, template):
    rows = np.random.default_rng(0).normal(size=(3, 50))
    rows[1, 7] = np.inf
    trip = round_trip(fitted(template.format(f"{own}:Window(k=35)"), 50), rows)
    np.testing.assert_array_equal(trip.sent, trip.received)
    assert np.isfinite(trip.received).all(axis=1).tolist() == [True, False, True]
    assert np.count_nonzero(trip.received[0]) >= 35


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("ReturnsAnArray", "must return bytes"),
        ("ReturnsTooFew", "must return 9 entries"),
        ("Undeclared", "neither δ nor ω"),
    ],
)
def test_a_users_mistake_is_named(own, name, message):
    with pytest.raises(InputError, match=message):
        round_trip(fitted(f"{own}:{name}(k=2)", 9), np.ones((1, 9)))


def test_a_users_compressor_cannot_change_the_senders_vector(own):
    with pytest.raises(ValueError, match="read-only"):
        fedsim.compressor(f"{own}:ChangesItsInput(k=2)").encode(np.ones(9))


@pytest.mark.parametrize("template", ["{}", "top_k(k=5, values={})"])
@pytest.mark.parametrize("payload", [b"", b"\x03abcd", b"\xc1", b"\xa1\xff", b"\xce\xff\xff\xff\xff"])
def test_a_users_decoder_refuses_damage_cleanly(own, template, payload):
    with pytest.raises(PayloadError):
        fedsim.compressor(template.format(f"{own}:Window(k=2)")).decode(bytes([0xC4, len(payload)]) + payload, 9)
