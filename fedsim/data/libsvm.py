"""LIBSVM and svmlight files."""

from pathlib import Path

from scipy import sparse

from fedsim.data.dataset import Dataset


def read(paths: list[Path], width: int | None) -> list[Dataset]:
    from sklearn.datasets import load_svmlight_files

    parts = load_svmlight_files(paths, n_features=width)
    return [Dataset(str(p), sparse.csr_array(a), y) for p, a, y in zip(paths, parts[::2], parts[1::2], strict=True)]
