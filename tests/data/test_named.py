"""Named data sets. Every download here is from a server that the test starts on the loopback interface."""

import bz2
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


@pytest.fixture
def site(tmp_path, monkeypatch, cache):
    """The folder that is served as binary/."""
    (folder := tmp_path / "site" / "binary").mkdir(parents=True)
    with HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=folder.parent)) as server:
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
    [(rows(200), "200 rows.*270"), (rows(270, 14), "14 features"), (b"<html>Sign in", "web page"), (None, "not found")],
    ids=["short", "wide", "page", "absent"],
)
def test_a_bad_download_is_not_kept(site, cache, content, cause):
    if content:
        (site / "heart_scale").write_bytes(content)
    with pytest.raises(InputError, match=cause):
        load("heart_scale")
    assert not list(cache.iterdir())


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
