"""From a study's `data` to a data set."""

from pathlib import Path

import numpy as np
from scipy import sparse

from fedsim.core.errors import InputError
from fedsim.data.dataset import Dataset

BUNDLED = {"breast_cancer": "load_breast_cancer"}
"""Data sets that ship inside scikit-learn."""


def load(source: str) -> Dataset:
    from sklearn import datasets

    if source in BUNDLED and not Path(source).is_file():
        features, targets = getattr(datasets, BUNDLED[source])(return_X_y=True)
        return Dataset(source, features.astype(np.float64), targets.astype(np.float64))
    if not Path(source).is_file():
        raise InputError(f"there is no data file {Path(source).resolve()}, and no data set of that name")
    try:
        features, targets = datasets.load_svmlight_file(source)
    except (ValueError, OSError, EOFError) as error:
        raise InputError(f"{source} is not a LIBSVM file: {error}") from None
    if not (np.isfinite(features.data).all() and np.isfinite(targets).all()):
        raise InputError(f"{source} holds NaN or infinity")
    return Dataset(source, sparse.csr_array(features), targets)
