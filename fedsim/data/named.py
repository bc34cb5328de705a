"""Data sets with a name: those inside scikit-learn, and LIBSVM's and Fashion-MNIST, which are downloaded once."""

import gzip
import hashlib
import os
import zlib
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np
import platformdirs

from fedsim.core.arrays import Array
from fedsim.core.errors import InputError
from fedsim.data.dataset import Dataset

SITE = "https://www.csie.ntu.edu.tw/~cjlin/libsvmtools/datasets"
FASHION_SITE = "http://fashion-mnist.s3-website.eu-central-1.amazonaws.com"

BUNDLED = {
    "breast_cancer": "569 × 30, 2 classes",
    "digits": "1,797 × 64, 10 classes",
    "iris": "150 × 4, 3 classes",
    "wine": "178 × 13, 3 classes",
}
FASHION = {"fashion_mnist": "train", "fashion_mnist.t": "t10k"}
FASHION_DIGESTS = {
    "t10k-images-idx3-ubyte.gz": "5b4141f0afbad91edebe8549f8fcffe087ea10ca49f1dbef5c9a5cd8815ce37b",
    "t10k-labels-idx1-ubyte.gz": "0402a96d92fd2663957122ceb108a494c5af83dab82d92729df917d7dec38c34",
    "train-images-idx3-ubyte.gz": "c59f468a2f672dc815687fe0f83887768d799fd8a3f3276145d20f83aa44d888",
    "train-labels-idx1-ubyte.gz": "bad3541b69d912435c50bb6ba87bec294ff4f6a2e1246121d8633921760443d9",
}
"""SHA-256 of each file's decompressed content, since distributions compress them anew."""


class Remote(NamedTuple):
    path: str
    rows: int
    features: int


def _family(letter: str, features: int, pool: int, sizes: list[int], last_test: int) -> dict[str, Remote]:
    """Each set is the start of one pool, and its test set the rest. The largest has a test set of its own."""
    return {
        f"{letter}{number}a{suffix}": Remote(f"binary/{letter}{number}a{suffix}", count, features)
        for number, rows in enumerate([*sizes, pool], 1)
        for suffix, count in (("", rows), (".t", pool - rows or last_test))
    }


REMOTE = {
    **_family("a", 123, 32561, [1605, 2265, 3185, 4781, 6414, 11220, 16100, 22696], 16281),
    **_family("w", 300, 49749, [2477, 3470, 4912, 7366, 9888, 17188, 24692], 14951),
    "mushrooms": Remote("binary/mushrooms", 8124, 112),
    "phishing": Remote("binary/phishing", 11055, 68),
    "heart_scale": Remote("binary/heart_scale", 270, 13),
    "madelon": Remote("binary/madelon", 2000, 500),
    "ijcnn1": Remote("binary/ijcnn1.bz2", 49990, 22),
    "gisette": Remote("binary/gisette_scale.bz2", 6000, 5000),
    "rcv1": Remote("binary/rcv1_train.binary.bz2", 20242, 47236),
    "real-sim": Remote("binary/real-sim.bz2", 72309, 20958),
    "covtype": Remote("binary/covtype.libsvm.binary.scale.bz2", 581012, 54),
    "dna": Remote("multiclass/dna.scale", 2000, 180),
    "news20": Remote("multiclass/news20.bz2", 15935, 62061),
    "abalone": Remote("regression/abalone", 4177, 8),
}


def bundled(name: str) -> Dataset:
    from sklearn import datasets

    features, labels = getattr(datasets, f"load_{name}")(return_X_y=True)
    return Dataset(name, np.ascontiguousarray(features), labels.astype(float))


def _download(url: str, draft: Path) -> None:
    import requests

    with requests.get(url, stream=True, timeout=30) as response, draft.open("wb") as file:
        response.raise_for_status()
        last = b""
        for last in response.iter_content(2**20):
            file.write(last)
        # A compressed file shows itself whether it is whole. Of a plain one, only its length or its end can.
        vouched = draft.suffix in (".gz", ".bz2") or response.headers.get("Content-Length") == str(file.tell())
    if not (vouched or last.endswith(b"\n")):
        raise InputError("it is cut short in its last line")


def _cached(name: str, place: str, url: str, check: Callable[[Path], object]) -> Path:
    """A file in the cache. A download enters it only if `check` raises nothing."""
    path = Path(os.environ.get("FEDSIM_DATA") or platformdirs.user_cache_path("fedsim") / "data", place)
    if path.is_file():
        return path
    advice = f"Fetch that file some other way and save it as {path}."
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(dir=path.parent) as folder:
            _download(url, draft := Path(folder, path.name))
            check(draft)
            draft.replace(path)
    except InputError as error:
        raise InputError(f"the download of {url} is damaged ({error}). {advice}") from None
    except (OSError, ValueError) as error:
        cause = getattr(getattr(error, "response", None), "reason", None) or type(error).__name__
        raise InputError(f"cannot download {name} from {url} ({cause}). {advice}") from None
    return path


def libsvm_file(name: str, check: Callable[[Path], object]) -> Path:
    site = os.environ.get("FEDSIM_DATA_URL", SITE).rstrip("/")
    return _cached(name, Path(REMOTE[name].path).name, f"{site}/{REMOTE[name].path}", check)


def _fashion_bytes(path: Path) -> Array:
    try:
        with gzip.open(path) as file:
            content = file.read(2**26)
    except (OSError, EOFError, zlib.error):
        content = b""
    if hashlib.sha256(content).hexdigest() != FASHION_DIGESTS[path.name]:
        raise InputError(f"{path} is not the published file")
    return np.frombuffer(content, np.uint8)


def fashion_mnist(name: str) -> Dataset:
    """Each image is a row of 28 × 28 pixels, from 0 to 1."""
    mirror = os.environ.get("FEDSIM_DATA_URL")
    site = f"{mirror.rstrip('/')}/fashion-mnist" if mirror else FASHION_SITE
    files = (f"{FASHION[name]}-images-idx3-ubyte.gz", f"{FASHION[name]}-labels-idx1-ubyte.gz")
    paths = (_cached(name, f"fashion-mnist/{file}", f"{site}/{file}", _fashion_bytes) for file in files)
    images, labels = map(_fashion_bytes, paths)
    # The IDX format has 4 bytes for the type, and 4 for each axis.
    return Dataset(name, images[16:].reshape(-1, 784) / 255, labels[8:].astype(float))
