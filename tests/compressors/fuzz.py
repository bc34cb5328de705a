"""Feed damaged messages to every decoder, and hard vectors to every encoder, with bounds checks on.

NUMBA_BOUNDSCHECK=1 python -m tests.compressors.fuzz [ROUNDS [SEED]]
"""

import math
import sys
from collections import Counter

import msgpack
import numba
import numpy as np

import fedsim
from fedsim.core.errors import PayloadError
from fedsim.core.jit import kernel
from fedsim.wire.bits import store
from tests.compressors.support import EVERY, LAYERED, SCALED_INSIDE, SHAPES, awkward_vectors


@kernel
def store_at(data, offset):
    store(data, offset, 0)


def damaged(message, rng):
    payload = msgpack.unpackb(message) or b"\0"
    cut, at = rng.integers(len(message)), rng.integers(len(payload))
    yield message[:cut]
    yield message[:cut] + rng.bytes(1) + message[cut + 1 :]
    yield message + rng.bytes(1)
    yield rng.bytes(rng.integers(8))
    payloads = [payload[:at], payload + rng.bytes(3), payload[:at] + rng.bytes(len(payload) - at)]
    payloads += [payload[:at] + fill * (len(payload) - at) for fill in (b"\0", b"\xff")]
    for place in (at, *rng.integers(min(12, len(payload)), size=3)):
        payloads.append(payload[:place] + bytes([payload[place] ^ 1 << rng.integers(8)]) + payload[place + 1 :])
    yield from map(msgpack.packb, payloads)


def outcome(codec, payload, size, seed):
    try:
        assert codec.decode(payload, size, seed).shape == (size,)
    except PayloadError:
        return "refused"
    return "decoded"


def fuzz(rounds=15, seed=0):
    rng, outcomes = np.random.default_rng(seed), Counter()
    codecs = [fedsim.compressor(description, workers=3, worker=2) for description in EVERY + SCALED_INSIDE]
    layered = [fedsim.compressor(description, shapes=SHAPES) for description in LAYERED]
    for round in range(rounds):
        size = 9000 if round % 50 == 1 else int(2 ** rng.uniform(0, 11))
        vectors = [*awkward_vectors(size).values(), np.where(rng.random(size) < 0.1, np.nan, 1)]
        vectors.append(rng.choice([-1, 1], size) * 2.0 ** -rng.integers(255, size=size))
        for codec in codecs + layered:
            x = vectors[rng.integers(len(vectors))]
            x = np.resize(x, sum(map(math.prod, SHAPES))) if codec in layered else x
            message = codec.encode(x, round)
            assert outcome(codec, message, x.size, round) == "decoded"
            outcomes.update(outcome(codec, bad, x.size, round) for bad in damaged(message, rng))
            if codec not in layered:
                outcomes[outcome(codec, message, int(rng.integers(1, 2 * size + 1)), round)] += 1
    return outcomes


if __name__ == "__main__":
    assert numba.config.BOUNDSCHECK, "set NUMBA_BOUNDSCHECK=1"
    try:
        store_at(np.zeros(16, np.uint8), 9)
    except IndexError:
        print(dict(fuzz(*map(int, sys.argv[1:]))))
    else:
        sys.exit("a store past the end went unnoticed")
