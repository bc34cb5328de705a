"""LIBSVM and svmlight files. scikit-learn parses the entries; labels, which may be words, are taken here."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from scipy import sparse

from fedsim.core.arrays import Array
from fedsim.core.errors import InputError
from fedsim.data import text
from fedsim.data.cells import Column
from fedsim.data.dataset import Dataset, without_missing
from fedsim.data.limits import MAX_FEATURES, check_size
from fedsim.data.options import DataOptions

_IF_A_TABLE = "If the file is a table, set format = 'csv'."


class _Rows:
    """A file's rows as scikit-learn takes them. It knows the line that is being read."""

    def __init__(self, path: Path, encoding: str, sort: bool) -> None:
        self.path, self.encoding, self.sort = path, encoding, sort
        self.labels: list[str] = []
        self.qids: list[str] = []
        self.lines: list[int] = []
        self.entries = ""

    def read(self) -> None:
        """scikit-learn tells files from paths by this method, and then only iterates."""

    def __iter__(self) -> Iterator[bytes]:
        for number, line in enumerate(text.lines(self.path, self.encoding), 1):
            if not (parts := line.partition("#")[0].split(None, 1)):
                continue
            qid, self.entries = "", parts[1] if len(parts) > 1 else ""
            if self.entries.startswith("qid:"):
                qid, self.entries, *_ = [*self.entries[3:].split(None, 1), ""]
            self.labels.append(parts[0])
            self.qids.append(qid[1:])
            self.lines.append(number)
            if ":" in parts[0] or "," in parts[0]:
                raise InputError(
                    f"{self.here()}: a row must start with one label, not '{parts[0][:40]}'. {_IF_A_TABLE}"
                )
            if self.sort:
                self.entries = " ".join(sorted(self.entries.split(), key=lambda entry: int(entry.partition(":")[0])))
            yield b"0 " + self.entries.encode()

    def here(self) -> str:
        return f"{self.path}, line {self.lines[-1]}"

    def fault(self) -> str | None:
        """What is wrong with the current row, unless it is only the order of its entries."""
        indices: Counter[int] = Counter()
        for entry in self.entries.split():
            index, _, value = entry.encode().partition(b":")
            try:
                float(value)
                indices[int(index)] += 1
            except ValueError:
                hint = "The file may be cut short." if indices or ":" in entry else _IF_A_TABLE
                return f"'{entry[:40]}' is not index:value. {hint}"
            if not 0 <= int(index) <= MAX_FEATURES:
                return f"index {int(index)} is not between 0 and the limit of {MAX_FEATURES:,}"
        return next((f"index {index} is repeated" for index, count in indices.items() if count > 1), None)


def _parse(path: Path, options: DataOptions, sort: bool = False) -> Dataset:
    from sklearn.datasets import load_svmlight_file

    rows = _Rows(path, options.encoding, sort)
    try:
        features = sparse.csr_array(load_svmlight_file(rows, zero_based=True)[0])
    except InputError:
        raise
    except (ValueError, OverflowError) as error:
        if (fault := rows.fault()) or sort:
            raise InputError(f"{rows.here()}: {fault or error}") from None
        return _parse(path, options, sort=True)
    if not rows.lines:
        raise InputError(f"{path} has no rows")
    lines = np.array(rows.lines)
    labels = Column.of(rows.labels, str(path), "the label", lines)
    needed = [labels, *([Column.of(rows.qids, str(path), "qid", lines)] if options.worker_column else [])]
    faults = [column.missing() for column in needed]
    bad_rows = np.searchsorted(features.indptr, np.flatnonzero(~np.isfinite(features.data)), "right") - 1
    faults.append((np.isin(np.arange(lines.size), bad_rows), "an entry is NaN or infinite"))
    owners: Array | None = needed[1].categories() if options.worker_column else None
    dataset = Dataset(str(path), features, labels.values(), owners)
    return without_missing(dataset, faults, lines, options.drop_missing)


def read(paths: list[Path], options: DataOptions) -> list[Dataset]:
    """The files share one width, and count features from 1 unless one of them has an index 0."""
    if options.worker_column is not None and str(options.worker_column).lower() != "qid":
        raise InputError("the only worker_column of a LIBSVM file is 'qid'")
    datasets = [_parse(path, options) for path in paths]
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
