"""Real launches for tests. A launch costs about two seconds, so put many runs in one study."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import tomli_w
from scipy import sparse
from sklearn.datasets import dump_svmlight_file

import fedsim
from fedsim.study.files import read_study
from fedsim.study.request import Request
from fedsim.study.submit import submit

ROOT = Path(__file__).parents[1]
BREAST_CANCER = {"name": "logistic", "data": "breast_cancer", "standardize": True, "l2": 0.01}


def run(study, out, ranks=2, overwrite=False):
    """`fedsim.run` without the report."""
    submit(Request(read_study(study), str(out), overwrite), ranks, lambda event: None)
    return fedsim.load(out)


def command(*arguments, prefix=(), cwd=None, env=None, timeout=600):
    """The `fedsim` command in a process of its own, perhaps behind an mpiexec."""
    line = [*map(str, prefix), sys.executable, "-m", "fedsim", *map(str, arguments)]
    env = {**os.environ, **(env or {})}
    return subprocess.run(line, cwd=cwd, env=env, timeout=timeout, capture_output=True, text=True, check=False)


def write_study(path, study):
    path.write_text(tomli_w.dumps(study))
    return path


def sparse_classes(path, rows=120, size=20, seed=0):
    """Write a LIBSVM file of two overlapping classes, and return its dense features and ±1 labels."""
    rng = np.random.default_rng(seed)
    features = np.round(rng.normal(size=(rows, size)) * (rng.random((rows, size)) < 0.4), 3)
    labels = np.where(features @ rng.normal(size=size) + rng.normal(size=rows) > 0, 1, -1)
    dump_svmlight_file(sparse.csr_matrix(features), labels, str(path), zero_based=False)
    return features, labels


def public_data(name):
    """A public data set from the folder that FEDSIM_TEST_DATA names. The test is skipped without it."""
    path = Path(os.environ.get("FEDSIM_TEST_DATA", ROOT.parent / "shared" / "data")) / name
    if not path.exists():
        pytest.skip(f"{name} is not at hand")
    return str(path)
