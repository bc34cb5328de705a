"""From a study's `data` and `test_data` to data sets with the same columns."""

import inspect
import os
import re
from dataclasses import fields, replace
from pathlib import Path

from fedsim.core.errors import InputError, unknown
from fedsim.data import libsvm, named, npz, tables, text
from fedsim.data.dataset import Dataset
from fedsim.data.generators import Generator
from fedsim.data.options import DataOptions

_FILES = ("libsvm", "table", "npz")
_FORMS = {
    **dict.fromkeys(("test_data", "format", "worker_column", "drop_missing"), _FILES),
    **dict.fromkeys(("ignore_columns", "text_columns", "header", "decimal"), ("table",)),
    "target": ("table", "npz"),
    "encoding": ("libsvm", "table"),
    "features": ("libsvm",),
}
"""The kinds of data that an option applies to, if not all."""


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


def _format(source: str, options: DataOptions) -> str:
    if not os.path.isfile(source):  # noqa: PTH113
        if source in named.BUNDLED:
            return "bundled"
        if source in named.REMOTE:
            return "libsvm"
        if re.fullmatch(r"[\w-]+(\(.*\))?", source) and not os.path.exists(source):  # noqa: PTH110
            raise InputError(
                f"there is no file {source}, and {unknown('data set', source.partition('(')[0], data_sets())}"
            )
        raise InputError(f"there is no data file {Path(source).absolute()}")
    path = Path(source.lower())
    suffix = (path.with_suffix("") if path.suffix in text.OPENERS else path).suffix[1:]
    if not options.format and suffix in ("xls", "xlsx", "ods", "parquet", "mat", "npy", "zip"):
        raise InputError(f"{source} is not LIBSVM, CSV, TSV or .npz. Save it as one of those.")
    return {"csv": "table", "tsv": "table", "npz": "npz"}.get(options.format or suffix, "libsvm")


def _checked(name: str, dataset: Dataset) -> Dataset:
    if (found := dataset.targets.size) != (published := named.REMOTE[name].rows):
        raise InputError(f"{dataset.source} has {found:,} rows, and {name} should have {published:,}")
    return dataset


def _read_libsvm(sources: list[str], options: DataOptions) -> list[Dataset]:
    names = [None if Path(source).is_file() else source for source in sources]
    widths = [named.REMOTE[name].features for name in names if name]
    options = replace(options, features=options.features or max(widths, default=None))
    for name in filter(None, names):
        if not named.cached_path(name).is_file():
            alone = DataOptions(data=name, features=named.REMOTE[name].features)
            named.download(name, lambda path, name=name, alone=alone: _checked(name, libsvm.read([path], alone)[0]))  # type: ignore[misc]
    paths = [named.cached_path(name) if name else Path(source) for name, source in zip(names, sources, strict=True)]
    return [
        _checked(name, found) if name else found for name, found in zip(names, libsvm.read(paths, options), strict=True)
    ]


def refuse_unused(options: DataOptions, form: str) -> None:
    """An option that does nothing for this data is a sign that it was taken for something else."""
    for field in fields(DataOptions):
        if form not in _FORMS.get(field.name, (form,)) and getattr(options, field.name) != field.default:
            hint = " If it is a table, set format = 'csv'." if form == "libsvm" else ""
            raise InputError(f"{field.name} does not apply to {options.data}, which is {form} data.{hint}")


def read(options: DataOptions) -> list[Dataset]:
    """The training data and then, if there is any, the test data."""
    sources = [options.data, *([] if options.test_data is None else [options.test_data])]
    forms = [_format(source, options) for source in sources]
    refuse_unused(options, forms[0])
    if forms[0] != forms[-1]:
        raise InputError(
            f"{sources[0]} is {forms[0]} data and {sources[1]} is {forms[1]} data. Give both in one format."
        )
    if forms[0] == "bundled":
        return [named.bundled(options.data)]
    if forms[0] == "libsvm":
        return _read_libsvm(sources, options)
    return (tables if forms[0] == "table" else npz).read([Path(source) for source in sources], options)  # type: ignore[no-any-return]
