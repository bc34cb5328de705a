"""LIBSVM and svmlight files. scikit-learn parses the entries; labels and ids, which may be words, are taken here."""

import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.datasets import load_svmlight_file

from fedsim.core.errors import InputError, located
from fedsim.data import ids, text
from fedsim.data.cells import Column
from fedsim.data.dataset import Dataset, complete_rows
from fedsim.data.limits import MAX_FEATURES, check_lines, check_size
from fedsim.data.options import DataOptions

_IF_A_TABLE = "If the file is a table, set format = 'csv'."
_START = re.compile(r"\s*(\S+)(?:\s+qid:(\S*))?")


def _rows(content: bytes) -> Iterator[tuple[int, str, str, str]]:
    """Each row's line, label, qid and entries."""
    for line, typed in enumerate(io.TextIOWrapper(io.BytesIO(content), "utf-8"), 1):
        if start := _START.match(row := typed.partition("#")[0]):
            if ":" in start[1] or "," in start[1]:
                raise InputError(f"line {line}: a row must start with one label, not '{start[1]:.40}'. {_IF_A_TABLE}")
            yield line, start[1], start[2] or "", row[start.end() :].rstrip()


def _in_order(line: int, entries: str) -> str:
    """A row's entries as scikit-learn wants them, or what is wrong with them."""
    found: list[tuple[int, float]] = []
    for entry in entries.split():
        index, _, value = entry.encode().partition(b":")
        try:
            found.append((int(index), float(value)))
        except ValueError:
            hint = "The file may be cut short." if found or ":" in entry else _IF_A_TABLE
            raise InputError(f"line {line}: '{entry:.40}' is not index:value. {hint}") from None
        if not 0 <= int(index) <= MAX_FEATURES:
            raise InputError(f"line {line}: index {int(index)} is not between 0 and the limit of {MAX_FEATURES:,}")
    if repeated := [place for place, count in Counter(place for place, _ in found).items() if count > 1]:
        raise InputError(f"line {line}: index {repeated[0]} is repeated")
    return " ".join(f"{place}:{amount}" for place, amount in sorted(found))


def _matrix(rows: Iterable[str]) -> sparse.csr_array:
    file = io.BytesIO()
    file.writelines(f"0 {entries}\n".encode() for entries in rows)
    file.seek(0)
    return sparse.csr_array(load_svmlight_file(file, zero_based=True)[0])


def _parse(path: Path, options: DataOptions) -> Dataset:
    content = text.read(path, options.encoding)
    check_lines(content)
    if not (rows := list(_rows(content))):
        raise InputError("it has no rows")
    del content
    lines, typed_labels, qids, entries = zip(*rows, strict=True)
    try:
        features = _matrix(entries)
    except (ValueError, OverflowError):
        features = _matrix(map(_in_order, lines, entries))

    def where(row: int) -> str:
        return f"line {lines[row]}"

    labels = np.array(Column("the label", np.array(typed_labels, object), where).values())
    bad_rows = np.searchsorted(features.indptr, np.flatnonzero(~np.isfinite(features.data)), "right") - 1
    faults = [
        (pd.isna(labels), "the label has no value"),
        (np.isin(np.arange(labels.size), bad_rows), "an entry is NaN or infinite"),
    ]
    owners = None
    if options.worker_column:
        owners = ids.ranks(np.array(qids, object), drop_missing=options.drop_missing)
        faults.append((np.isnan(owners), "qid has no value"))
    return Dataset(str(path), features, labels, owners).where(complete_rows(faults, where, options.drop_missing))


def read(paths: list[Path], options: DataOptions) -> list[Dataset]:
    """The files share one width, and count features from 1 unless one of them has an index 0."""
    if options.worker_column is not None and str(options.worker_column).lower() != "qid":
        raise InputError("the only worker_column of a LIBSVM file is 'qid'")
    datasets: list[Dataset] = []
    for path in paths:
        with located(str(path)):
            datasets.append(_parse(path, replace(options, worker_column=None) if datasets else options))
    base = 0 if any((dataset.features.indices == 0).any() for dataset in datasets) else 1
    used = max(dataset.features.shape[1] for dataset in datasets) - base
    if used > (width := options.features or used):
        raise InputError(f"{' with '.join(map(str, paths))} has {used:,} features, more than the {width:,} expected")
    check_size(str(paths[0]), 1, width)
    return [dataset.with_features(_shifted(dataset.features, base, width)) for dataset in datasets]


def _shifted(rows: sparse.csr_array, base: int, width: int) -> sparse.csr_array:
    rows = sparse.csr_array((rows.data, rows.indices - base, rows.indptr), (rows.shape[0], width))
    rows.eliminate_zeros()
    return rows
