"""Named data sets. Every download here is from a server that the test starts on the loopback interface."""

import bz2
import gzip
import hashlib
import socket
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import numpy as np
import pytest
from sklearn import datasets

from fedsim.core.errors import InputError
from fedsim.data import loading, named
from fedsim.data.options import DataOptions
from fedsim.data.sources import data_sets


def load(name, **options):
    return loading.load(DataOptions(data=name, **options), 2, 0, "numbers")


def rows(count, index=5):
    return "".join(f"{row % 2} {index}:{row + 1}\n" for row in range(count)).encode()


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("FEDSIM_DATA", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    return tmp_path / "cache"


class Handler(SimpleHTTPRequestHandler):
    """It states no length, so that a cut download looks whole."""

    def send_header(self, keyword, value):
        if keyword != "Content-Length" or "sized" in self.path:
            super().send_header(keyword, value)


@pytest.fixture
def site(tmp_path, monkeypatch, cache):
    """The folder that is served as binary/."""
    (folder := tmp_path / "site" / "binary").mkdir(parents=True)
    with HTTPServer(("127.0.0.1", 0), partial(Handler, directory=folder.parent)) as server:
        monkeypatch.setenv("FEDSIM_DATA_URL", f"http://127.0.0.1:{server.server_port}")
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield folder
        server.shutdown()


def test_downloaded_once_and_given_the_published_width(site, cache):
    (site / "a1a").write_bytes(rows(1605))
    (site / "a1a.t").write_bytes(rows(30956))
    first = load("a1a", test_data="a1a.t")
    assert (first.train.features.shape, first.test.features.shape) == ((1605, 123), (30956, 123))
    assert first.train.features[9, 4] == 10
    for file in site.iterdir():
        file.unlink()
    assert load("a1a", test_data="a1a.t").digest == first.digest
    assert sorted(path.name for path in cache.iterdir()) == ["a1a", "a1a.t"]


def test_a_compressed_set(site):
    (site / "ijcnn1.bz2").write_bytes(bz2.compress(rows(49990)))
    assert load("ijcnn1").train.features.shape == (49990, 22)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (rows(200), "200 rows.*270"),
        (rows(270, 14), "14 features"),
        (b"<html>Sign in\n", "web page"),
        (None, "not found"),
        (rows(270)[:-2], "cut short in its last line"),
    ],
    ids=["short", "wide", "page", "absent", "cut"],
)
def test_a_bad_download_is_not_kept(site, cache, content, cause):
    if content:
        (site / "heart_scale").write_bytes(content)
    with pytest.raises(InputError, match=cause):
        load("heart_scale")
    assert not list(cache.iterdir())


def test_a_download_of_the_stated_length_needs_no_last_line_end(site, monkeypatch):
    monkeypatch.setitem(named.REMOTE, "heart_scale", named.Remote("binary/sized", 270, 13))
    (site / "sized").write_bytes(rows(270)[:-1])
    assert load("heart_scale").train.features[269, 4] == 270


def test_fashion_mnist(site, cache, monkeypatch):
    pixels = np.random.default_rng(0).integers(256, size=(5, 784), dtype=np.uint8)
    (folder := site.with_name("fashion-mnist")).mkdir()
    for split, chosen in (("train", [0, 1, 2]), ("t10k", [3, 4])):
        images = np.array([0x803, len(chosen), 28, 28], ">u4").tobytes() + pixels[chosen].tobytes()
        labels = np.array([0x801, len(chosen)], ">u4").tobytes() + bytes(chosen)
        for name, content in ((f"{split}-images-idx3-ubyte.gz", images), (f"{split}-labels-idx1-ubyte.gz", labels)):
            (folder / name).write_bytes(gzip.compress(content))
            if not name.startswith("train-images"):
                monkeypatch.setitem(named.FASHION_DIGESTS, name, hashlib.sha256(content).hexdigest())
    with pytest.raises(InputError, match=r"train-images.* is damaged .*not the published file"):
        load("fashion_mnist")
    assert not list((cache / "fashion-mnist").iterdir())
    served = gzip.decompress((folder / "train-images-idx3-ubyte.gz").read_bytes())
    monkeypatch.setitem(named.FASHION_DIGESTS, "train-images-idx3-ubyte.gz", hashlib.sha256(served).hexdigest())
    data = load("fashion_mnist", test_data="fashion_mnist.t")
    assert np.array_equal(np.vstack([data.train.features, data.test.features]), pixels / 255)
    assert (data.train.targets.tolist(), data.test.targets.tolist()) == ([0, 1, 2], [3, 4])


def test_offline_the_message_says_where_to_put_the_file(cache, monkeypatch):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        monkeypatch.setenv("FEDSIM_DATA_URL", f"http://127.0.0.1:{closed.getsockname()[1]}")
        with pytest.raises(InputError, match=f"cannot download heart_scale.*save it as {cache}/heart_scale"):
            load("heart_scale")
        (cache / "heart_scale").write_bytes(rows(269))
        with pytest.raises(InputError, match="269 rows, and heart_scale should have 270"):
            load("heart_scale")
        (cache / "heart_scale").write_bytes(rows(270))
        assert load("heart_scale").train.features.shape == (270, 13)


def test_a_file_beats_a_name(site, tmp_path):
    (tmp_path / "w2a").write_bytes(rows(4))
    assert load("w2a").train.features.shape == (4, 5)


@pytest.mark.parametrize("name", named.BUNDLED)
def test_bundled_sets_are_scikit_learns(name):
    features, targets = getattr(datasets, f"load_{name}")(return_X_y=True)
    train = load(name).train
    assert np.array_equal(train.features, features)
    assert np.array_equal(train.targets, targets)
    assert data_sets()[name].startswith(f"{len(features):,} × {features.shape[1]}, {len(set(targets))} classes")
