"""Data sets with a name: those inside scikit-learn, and LIBSVM's, which are downloaded once."""

import logging
import os
from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np
import platformdirs

from fedsim.core.errors import InputError
from fedsim.data.dataset import Dataset

SITE = "https://www.csie.ntu.edu.tw/~cjlin/libsvmtools/datasets"

BUNDLED = {
    "breast_cancer": ("breast_cancer.csv", "569 × 30, 2 classes"),
    "digits": ("digits.csv.gz", "1,797 × 64, 10 classes"),
    "iris": ("iris.csv", "150 × 4, 3 classes"),
    "wine": ("wine_data.csv", "178 × 13, 3 classes"),
}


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
    # Importing scikit-learn for its loaders would be the slowest part of a short run.
    spec = find_spec("sklearn")
    assert spec is not None
    assert spec.origin is not None
    path = Path(spec.origin).parent / "datasets" / "data" / BUNDLED[name][0]
    table = np.loadtxt(path, delimiter=",", skiprows=int(path.suffix == ".csv"))
    return Dataset(name, table[:, :-1].copy(), table[:, -1].copy())


def cached_path(name: str) -> Path:
    folder = os.environ.get("FEDSIM_DATA") or platformdirs.user_cache_path("fedsim") / "data"
    return Path(folder) / Path(REMOTE[name].path).name


def download(name: str, check: Callable[[Path], object]) -> None:
    """Fetch a set into the cache, which it enters only if `check` raises nothing."""
    import pooch

    path = cached_path(name)
    url = f"{os.environ.get('FEDSIM_DATA_URL', SITE).rstrip('/')}/{REMOTE[name].path}"
    advice = f"Fetch that file some other way and save it as {path}, or give `data` the path of a copy."

    pooch.get_logger().setLevel(logging.WARNING)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(dir=path.parent) as folder:
            draft = Path(pooch.retrieve(url, None, path.name, folder, downloader=pooch.HTTPDownloader(timeout=30)))
            check(draft)
            draft.replace(path)
    except InputError as error:
        raise InputError(f"the download of {url} is damaged ({error}). {advice}") from None
    except (OSError, ValueError) as error:
        cause = getattr(getattr(error, "response", None), "reason", None) or type(error).__name__
        raise InputError(f"cannot download {name} from {url} ({cause}). {advice}") from None
