"""From a study's `data` and `test_data` to data sets with the same columns."""

import inspect
from pathlib import Path

from fedsim.data import libsvm, named
from fedsim.data.dataset import Dataset
from fedsim.data.generators import Generator
from fedsim.data.options import DataOptions


def data_sets() -> dict[str, str]:
    """Every name that `data` takes, with a line on it."""
    remote = {
        name: f"{found.rows:,} × {found.features:,}, {found.path.partition('/')[0]}, from LIBSVM"
        + (f"; its test set is {name}.t" if f"{name}.t" in named.REMOTE else "")
        for name, found in named.REMOTE.items()
        if not name.endswith(".t")
    }
    bundled = {name: f"{line}, comes with scikit-learn" for name, (_, line) in named.BUNDLED.items()}
    made = {name: (inspect.getdoc(Generator.find(name)) or "").partition("\n")[0] for name in Generator.names}
    return bundled | made | remote


def generator(source: str) -> Generator | None:
    name = source.partition("(")[0].strip()
    return Generator.create(source) if name in Generator.names and not Path(source).is_file() else None


def read(options: DataOptions) -> list[Dataset]:
    sources = [options.data, *([options.test_data] if options.test_data else [])]
    if options.data in named.BUNDLED:
        return [named.bundled(options.data)]
    paths = [Path(source) if Path(source).is_file() else named.cached_path(source) for source in sources]
    return libsvm.read(paths, named.REMOTE[options.data].features if options.data in named.REMOTE else None)
