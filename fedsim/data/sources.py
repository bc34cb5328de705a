"""From a study's `data` and `test_data` to data sets with the same columns."""

import inspect
import os
import re
from dataclasses import fields, replace
from pathlib import Path

from scipy import sparse

from fedsim.core.errors import InputError, unknown
from fedsim.data import given, named, npz, text
from fedsim.data.dataset import Dataset
from fedsim.data.generators import Generator
from fedsim.data.options import DataOptions

_TABLES = ("table", "frame")
_FILES = ("libsvm", "npz", "LEAF", *_TABLES)
_FORMS = {
    **dict.fromkeys(("format", "drop_missing"), _FILES),
    **dict.fromkeys(("ignore_columns", "text_columns"), _TABLES),
    **dict.fromkeys(("header", "decimal"), ("table",)),
    "test_data": (*_FILES, "image"),
    "worker_column": ("libsvm", "npz", *_TABLES),
    "target": ("npz", *_TABLES),
    "encoding": ("libsvm", "table", "LEAF"),
    "features": ("libsvm",),
}
"""The kinds of data that an option applies to, if not all."""
_READ = {"csv tsv": "table", "npz": "npz", "parquet pq fedsim-frame": "frame", "json leaf": "LEAF"}
_NOT_READ = {
    "xls xlsx xlsm ods numbers": "a spreadsheet",
    "arff": "Weka's ARFF",
    "jsonl ndjson": "JSON Lines",
    "mat": "a MATLAB file",
    "npy": "a single NumPy array",
    "h5 hdf5": "HDF5",
    "pkl pickle joblib pt pth": "a pickle",
    "feather arrow": "an Arrow file",
    "rds rda rdata": "an R file",
    "sav dta sas7bdat": "a file of SPSS, Stata or SAS",
    "sqlite db": "a database",
    "tfrecord tfrecords": "a TFRecord file",
    "zip tar tgz 7z rar zst": "an archive",
}


def data_sets() -> dict[str, str]:
    """Every name that `data` takes, with a line on it."""
    remote = {
        name: f"{found.rows:,} × {found.features:,}, {found.path.partition('/')[0]}, from LIBSVM"
        + (f"; its test set is {name}.t" if f"{name}.t" in named.REMOTE else "")
        for name, found in named.REMOTE.items()
        if not name.endswith(".t")
    }
    bundled = {name: f"{line}, comes with scikit-learn" for name, line in named.BUNDLED.items()}
    made = {name: (inspect.getdoc(Generator.find(name)) or "").partition("\n")[0] for name in Generator.names}
    images = {"fashion_mnist": "60,000 × 784, 10 classes, from Zalando; its test set is fashion_mnist.t"}
    return bundled | made | images | remote


def generator(source: str) -> Generator | None:
    name = source.partition("(")[0].strip()
    return Generator.create(source) if name in Generator.names and not Path(source).is_file() else None


def _by_suffix(kinds: dict[str, str], suffix: str) -> str | None:
    return next((kind for suffixes, kind in kinds.items() if suffix in suffixes.split()), None)


def _suffix(source: str) -> str:
    path = Path(source.lower())
    return (path.with_suffix("") if path.suffix in text.OPENERS else path).suffix[1:]


def is_leaf(source: str, format: str | None) -> bool:
    """A folder that has a data set's name is not taken for LEAF's."""
    if os.path.isdir(source):  # noqa: PTH112
        return source not in {*named.BUNDLED, *named.REMOTE, *named.FASHION} and any(Path(source).glob("*.json"))
    return _by_suffix(_READ, format or _suffix(source)) == "LEAF"


def _form(source: str, options: DataOptions) -> str:
    if os.path.isfile(source):  # noqa: PTH113
        if kind := _by_suffix(_NOT_READ, options.format or _suffix(source)):
            raise InputError(f"{source} is {kind}, which is not read. Save it as CSV, Parquet, LIBSVM or .npz.")
        return _by_suffix(_READ, options.format or _suffix(source)) or "libsvm"
    for names, form in ((named.BUNDLED, "bundled"), (named.REMOTE, "libsvm"), (named.FASHION, "image")):
        if source in names:
            return form
    if os.path.isdir(source):  # noqa: PTH112
        if is_leaf(source, options.format):
            return "LEAF"
        raise InputError(f"{Path(source).absolute()} is a folder without LEAF's .json files. Name a file.")
    if re.fullmatch(r"[\w-]+(\(.*\))?", source):
        raise InputError(f"there is no file {source}, and {unknown('data set', source.partition('(')[0], data_sets())}")
    raise InputError(f"there is no data file {Path(source).absolute()}")


def _checked(name: str, dataset: Dataset) -> Dataset:
    if (found := dataset.targets.size) != (published := named.REMOTE[name].rows):
        raise InputError(f"{dataset.source} has {found:,} rows, and {name} should have {published:,}")
    return dataset


def _read_libsvm(sources: list[str], options: DataOptions) -> list[Dataset]:
    from fedsim.data import libsvm

    def fetched(name: str) -> Path:
        alone = DataOptions(data=name, features=named.REMOTE[name].features)
        return named.libsvm_file(name, lambda path: _checked(name, libsvm.read([path], alone)[0]))

    names = [None if Path(source).is_file() else source for source in sources]
    widths = [named.REMOTE[name].features for name in names if name]
    paths = [fetched(name) if name else Path(source) for name, source in zip(names, sources, strict=True)]
    datasets = libsvm.read(paths, replace(options, features=options.features or max(widths, default=None)))
    return [_checked(name, found) if name else found for name, found in zip(names, datasets, strict=True)]


def _read(form: str, sources: list[str], options: DataOptions) -> list[Dataset]:
    """pandas and scikit-learn take a second to import, so each reader is imported when it is needed."""
    paths = list(map(Path, sources))
    if form in _TABLES:
        from fedsim.data import frames, sheets, tables

        return tables.read(paths, options, sheets.Sheet if form == "table" else frames.Frame)
    if form == "LEAF":
        from fedsim.data import leaf

        return leaf.read(paths, options)
    if form == "libsvm":
        return _read_libsvm(sources, options)
    if form == "npz":
        return npz.read(paths, options)
    return list(map(named.bundled if form == "bundled" else named.fashion_mnist, sources))


def refuse_unused(options: DataOptions, form: str) -> None:
    """An option that does nothing for this data is a sign that it was taken for something else."""
    for field in fields(DataOptions):
        if form not in _FORMS.get(field.name, (form,)) and getattr(options, field.name) != field.default:
            hint = " If it is a table, set format = 'csv'." if form == "libsvm" else ""
            raise InputError(f"{field.name} does not apply to {options.data}, which is {form} data.{hint}")


def read(options: DataOptions) -> list[Dataset]:
    """The training data and then, if there is any, the test data."""
    names = [options.data, *([] if options.test_data is None else [options.test_data])]
    sources = [str(given.path(name) or name) for name in names]
    forms = [_form(source, options) for source in sources]
    refuse_unused(options, forms[0])
    if forms[0] != forms[-1]:
        raise InputError(f"{names[0]} is {forms[0]} data and {names[1]} is {forms[1]} data. Give both in one format.")
    try:
        datasets = _read(forms[0], sources, options)
    except InputError as error:
        raise InputError(str(error).replace(sources[0], names[0]).replace(sources[-1], names[-1])) from None
    train, test = datasets[0].features, datasets[-1].features
    if test.shape[1] != train.shape[1]:
        raise InputError(f"{names[1]} has {test.shape[1]} features, and {names[0]} has {train.shape[1]}")
    if sparse.issparse(test) != sparse.issparse(train):
        raise InputError(f"of {names[0]} and {names[1]}, one is sparse and one dense. Save them alike.")
    return [replace(dataset, source=name) for dataset, name in zip(datasets, names, strict=True)]
