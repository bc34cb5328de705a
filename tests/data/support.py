from pathlib import Path

from scipy import sparse

from fedsim.data import loading
from fedsim.data.options import DataOptions


def save(name, content):
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return name


def load(data, workers=2, kind="signs", **options):
    return loading.load(DataOptions(data=data, **options), workers, 0, kind)


def dense(dataset):
    return (dataset.features.toarray() if sparse.issparse(dataset.features) else dataset.features).tolist()
