"""`predictive` on streams of messages. A first message is covered with all the other compressors."""

import msgpack
import numpy as np
import pytest

import fedsim
from fedsim.compressors.channels import Channels
from fedsim.compressors.codec import Codec
from fedsim.core.errors import PayloadError
from fedsim.core.randomness import Draws, Purpose
from fedsim.core.space import Space
from tests.compressors.fuzz import damaged
from tests.compressors.support import awkward_vectors
from tests.wire.reference_decoder import Decoder, Past

SIZE = 400


def stream(memory=0.0, spread=0.0, count=30):
    """Gaussian vectors, each with the correlation `memory` to the last, whose entries' scales differ by `spread`."""
    rng = np.random.default_rng(1)
    scales, x = np.exp(spread * rng.normal(size=SIZE)), rng.normal(size=SIZE)
    for _ in range(count):
        x = memory * x + np.sqrt(1 - memory**2) * rng.normal(size=SIZE)
        yield scales * x


def cost(vectors, description, remembering):
    """Bits an entry, and the squared error over ‖x‖²."""
    codec, bits, errors = fedsim.compressor(description), [], []
    for x in vectors:
        codec = codec if remembering else fedsim.compressor(description)
        message = codec.encode(x)
        bits.append(8 * len(message) / x.size)
        errors.append(np.square(codec.decode(message, x.size) - x).sum() / (x @ x))
    return np.mean(bits), np.mean(errors)


@pytest.mark.parametrize(("options", "saving"), [({}, -0.1), ({"memory": 0.9}, 1.0), ({"spread": 1.0}, 0.25)])
def test_the_past_saves_bits_at_the_same_error(options, saving):
    (bits, error), (first_bits, first_error) = (
        cost(stream(**options), "predictive(coarsest=0.4)", remembering) for remembering in (True, False)
    )
    assert bits < first_bits - saving
    assert error < 1.1 * first_error


def test_the_cell_sets_the_error_unless_it_is_too_coarse():
    assert cost(stream(), "predictive(cell=0.125)", True)[1] == pytest.approx(0.07 * 0.125**2, rel=0.1)
    assert cost(stream(), "predictive(cell=100)", True) == cost(stream(), "predictive", True)


@pytest.mark.parametrize("size", [1, 2, 70])
def test_an_independent_decoder_follows_a_stream_that_keeps_delta(size):
    codec, past = fedsim.compressor("predictive(coarsest=1.5)"), Past(size)
    vectors = [x[:size] for x in stream(0.8, 1.0, 12)] + [x for x in awkward_vectors(size).values() for _ in range(2)]
    for x in vectors:
        message = codec.encode(x)
        decoded, unit = codec.decode(message, size), max(np.abs(x).max(), 1e-300)
        expected = Decoder(msgpack.unpackb(message), 0, 1, 0).predictive(size, past)
        np.testing.assert_allclose(decoded, expected, rtol=0, atol=1e-9 * unit)
        if unit > 1e-300:
            assert np.square((decoded - x) / unit).sum() <= (1 - codec.delta(size)) * np.square(x / unit).sum()


def test_a_sender_may_change_its_options_without_telling():
    codec, sender, receiver = Codec("predictive", Space(SIZE), name="uplink"), Channels(), Channels()
    draws = Draws(0, Purpose.UPLINK, 0, 1, np.arange(1))
    for round, x in enumerate(stream(0.9, 1.0, 6), 1):
        message, sent = sender.encode(codec.using(f"predictive(cell={1 / round})").forms[0], x[None], draws)
        assert receiver.decode_one(codec.forms[0], message, draws).tobytes() == sent.values.tobytes()


def test_a_damaged_message_is_refused_or_decodes_to_a_vector():
    rng, refusals = np.random.default_rng(0), 0
    for x in stream(count=10):
        for message in damaged(fedsim.compressor("predictive").encode(x), rng):
            try:
                assert fedsim.compressor("predictive").decode(message, SIZE).shape == (SIZE,)
            except PayloadError:
                refusals += 1
    assert refusals > 50
