"""`fedsim.compressor`, with good input, bad input and damaged messages."""

import ast
import os
import subprocess
import sys

import msgpack
import numpy as np
import pytest

import fedsim
from fedsim.compressors.codec import Role
from fedsim.core.errors import InputError, PayloadError
from tests.compressors.support import EVERY, fitted
from tests.support import ROOT

X = np.random.default_rng(0).normal(size=60).astype(np.float32)


@pytest.mark.parametrize("description", EVERY)
def test_float32_and_float64_input_decode_alike(description):
    messages = [fedsim.compressor(description).encode(x, seed=5) for x in (X, X.astype(float))]
    narrow, wide = (fedsim.compressor(description).decode(message, X.size, seed=5) for message in messages)
    assert narrow.dtype == np.float64
    np.testing.assert_allclose(narrow, wide, atol=1e-4)


@pytest.mark.parametrize("description", EVERY)
def test_a_message_cut_short_or_extended_is_refused(description):
    codec = fedsim.compressor(description)
    payload = msgpack.unpackb(message := codec.encode(X))
    reframed = [msgpack.packb(payload + b"\0"), *([msgpack.packb(payload[: len(payload) // 2])] if payload else [])]
    for bad in [b"", message[:-1], message + b"\0", *reframed]:
        with pytest.raises(PayloadError):
            codec.decode(bad, X.size)


@pytest.mark.parametrize("description", EVERY)
def test_nan_comes_out_as_nan(description):
    codec = fedsim.compressor(description)
    assert np.isnan(codec.decode(codec.encode(np.append(X, np.nan)), X.size + 1)).any()


def test_fuzzing_with_bounds_checks():
    line, env = [sys.executable, "-m", "tests.compressors.fuzz"], {**os.environ, "NUMBA_BOUNDSCHECK": "1"}
    done = subprocess.run(line, cwd=ROOT, env=env, capture_output=True, text=True, timeout=600, check=False)
    assert done.returncode == 0, done.stderr
    assert min(ast.literal_eval(done.stdout).values()) > 4000


def test_any_real_array_is_read_in_row_major_order():
    codec, x = fedsim.compressor("top_k(k=3)"), np.arange(12.0)
    frozen = x.copy()
    frozen.flags.writeable = False
    alike = [x.tolist(), x.astype(int), x.astype(">f8"), x.astype("f2"), np.asfortranarray(x.reshape(3, 4)), frozen]
    assert {codec.encode(same) for same in [*alike, np.repeat(x, 2)[::2]]} == {codec.encode(x)}
    for kind in (bytearray, memoryview):
        assert codec.decode(kind(codec.encode(x)), np.int64(12)).tolist() == [0] * 9 + [9, 10, 11]


@pytest.mark.parametrize("dtype", ["float64", "float32", "float16", "bfloat16"])
def test_tensors_go_in_and_come_out(dtype):
    torch = pytest.importorskip("torch")
    codec, x = fedsim.compressor("rand_k(k=6)"), torch.arange(12.0, dtype=getattr(torch, dtype)).reshape(3, 4)
    message = codec.encode(np.arange(12.0), seed=3)
    alike = [x, torch.nn.Parameter(x), x.T.contiguous().T, x.to_sparse(), x.long()]
    assert {codec.encode(same, seed=3) for same in alike} == {message}
    expected = codec.decode(message, 12, 3).reshape(3, 4)
    torch.testing.assert_close(codec.decode(message, seed=3, like=x), torch.tensor(expected, dtype=x.dtype))
    np.testing.assert_array_equal(
        codec.decode(message, seed=3, like=X[:12].reshape(3, 4)), expected.astype("f4"), strict=True
    )
    with pytest.raises(InputError, match="real numbers"):
        codec.encode(x.double() * 1j)


def test_the_seed_and_the_worker_decide_the_draws():
    messages = [fedsim.compressor("natural", workers=2, worker=w).encode(X, seed) for w in (0, 1) for seed in (0, 1)]
    assert len(set(messages)) == 4
    assert fedsim.compressor("natural").encode(X, 1) == messages[1]


def test_it_is_unbiased_where_it_can_be():
    codec = fedsim.compressor("rand_k(k=2)")
    assert sorted(codec.decode(codec.encode(np.ones(6)), 6)) == [0, 0, 0, 0, 3, 3]
    assert (codec.omega(6), codec.delta(6)) == (2, None)


def test_it_loads_neither_mpi_nor_torch():
    code = "import sys, fedsim; fedsim.ddp; fedsim.compressor('sign').encode([1.0]); "
    code += "assert not {'mpi4py', 'torch'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], cwd=ROOT, timeout=600, check=True)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: fedsim.compressor("topk(k=3)"), "Did you mean 'top_k'"),
        (lambda: fedsim.compressor(3), "expected a name"),
        (lambda: fedsim.compressor("top_k"), "either k or ratio"),
        (lambda: fedsim.compressor("top_k(k=3, ratio=0.5)"), "either k or ratio"),
        (lambda: fedsim.compressor("top_k(k=0)"), "k: 0 is not allowed"),
        (lambda: fedsim.compressor("perm_k(k=3)"), "unknown key 'k'"),
        (lambda: fedsim.compressor("qsgd"), "'levels' is missing"),
        (lambda: fedsim.compressor("qsgd(levels=128)"), "127"),
        (lambda: fedsim.compressor("natural(levels=3)"), "unknown key 'levels'"),
        (lambda: fedsim.compressor("top_k(k=3, values=rand_k(k=2))").encode(X), "use a dense compressor"),
        (lambda: fedsim.compressor("induced(biased=sign, unbiased=sign)").encode(X), "sign is biased"),
        (lambda: fedsim.compressor("top_k(k=61)").encode(X), "more than the dimension, 60"),
        (lambda: fedsim.compressor("sign").encode([]), "empty"),
        (lambda: fedsim.compressor("sign").encode(X * 1j), "real numbers"),
        (lambda: fedsim.compressor("sign").encode("1 2"), "real numbers"),
        (lambda: fedsim.compressor("sign").encode([[1], [1, 2]]), "real numbers"),
        (lambda: fedsim.compressor("sign").encode(X, seed=-1), "seed must be a whole number"),
        (lambda: fedsim.compressor("sign").encode(X, seed=None), "seed must be a whole number"),
        (lambda: fedsim.compressor("sign").decode("c400", 3), "payload must be the bytes"),
        (lambda: fedsim.compressor("sign").decode(b"\xc0", (3, 4)), "size must be a whole number"),
        (lambda: fedsim.compressor("sign").decode(b"\xc0"), "size must be a whole number"),
        (lambda: fedsim.compressor("sign").decode(b"\xc0", 7, like=X), "not both"),
        (lambda: fedsim.compressor("sign").decode(b"\xc0", like=np.arange(3)), "array of floats"),
        (lambda: fedsim.compressor("sign").decode(b"\xc0", 2**40), "past the limit"),
        (lambda: fedsim.compressor("perm_k", workers=2, worker=2), "worker must be a whole number from 0 to 1"),
        (lambda: fedsim.compressor("low_rank(rank=1)", shapes=(6, 10)), "a list of shapes"),
        (lambda: fedsim.compressor("low_rank(rank=1)", shapes=[(6, 9)]).encode(X), "54 entries, and the vector 60"),
        (lambda: fitted("rand_k(k=3, values=sign)", 9, role=Role.UNBIASED), "is biased.*induced"),
        (lambda: fitted("top_k(k=3, values=natural)", 9, role=Role.UNBIASED), "is biased.*induced"),
        (lambda: fitted("float16", 9, role=Role.UNBIASED), "is biased.*induced"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(InputError, match=message):
        call()
