"""From a table's columns to labels, workers and features. Words are one-hot encoded."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from fedsim.core.arrays import Array
from fedsim.core.errors import InputError, located, unknown
from fedsim.data import ids
from fedsim.data.cells import Column, plain
from fedsim.data.dataset import LABEL_NAMES, Dataset, complete_rows
from fedsim.data.frames import Frame
from fedsim.data.limits import check_size
from fedsim.data.options import Columns, DataOptions
from fedsim.data.sheets import Sheet

Table = Sheet | Frame
_ADVICE = " ignore_columns leaves a column out, text_columns makes it categories, and decimal says how numbers look."
_TOTALS = r"((grand )?totals?|sum|average|mean):?"


def _find(table: Table, wanted: str | int) -> int:
    """The place of a column that is given by name or by number: from 1, or from −1 for the last."""
    if isinstance(wanted, str):
        exact = [place for place, name in enumerate(table.names) if name == wanted.strip()]
        found = exact or [place for place, name in enumerate(table.names) if plain(name) == plain(wanted)]
        if len(found) > 1:
            raise InputError(f"it has {len(found)} columns called '{wanted}'")
        if found:
            return found[0]
        if table.names and not wanted.strip().removeprefix("-").isdecimal():
            raise unknown("column", wanted, table.names[:1000])
    if not (re.fullmatch(r"\s*-?\d+\s*", str(wanted)) and 1 <= abs(number := int(wanted)) <= table.width):
        raise InputError(f"it has no header with a column '{wanted}', and columns count from 1 to {table.width}")
    return number - 1 if number > 0 else table.width + number


def _find_all(table: Table, wanted: Columns) -> set[int]:
    if isinstance(wanted, str) and wanted not in table.names:
        wanted = tuple(filter(str.strip, wanted.split(",")))
    return {_find(table, name) for name in (wanted if isinstance(wanted, tuple) else [wanted]) if name is not None}


def _column(table: Table, cells: list[Array], place: int) -> Column:
    name = f"column '{table.names[place]}'" if table.names and table.names[place] else f"column {place + 1}"
    return Column(name, cells[place], table.where, *table.notation)


def _target(table: Table, cells: list[Array], left: list[int]) -> int:
    if table.names:
        if len(found := [place for place in left if plain(table.names[place]) in LABEL_NAMES]) != 1:
            shown = table.names if table.width <= 12 else [*table.names[:6], "…", *table.names[-6:]]
            raise InputError(f"set `target` to the label's column, one of: {', '.join(shown)}")
        return found[0]
    first = _column(table, cells, left[0] if left else 0)
    values = np.empty(0) if first.worded.any() else np.unique(first.floats())
    # A label is words, a few numbers, or classes counted from 0 or 1.
    counted = values.size <= 20 or (values[0] in (0, 1) and set(np.diff(values)) == {1})
    if not left or (counted and 2 * values.size <= first.cells.size):
        raise InputError("the label may be the first column or the last. Set target = 1 or target = -1.")
    return left[-1]


def _matched(train: Table, test: Table, places: list[int]) -> dict[int, int]:
    """Where the test table has these columns of the training table."""
    if train.names and test.names and list(map(plain, train.names)) != list(map(plain, test.names)):
        return {place: _find(test, train.names[_find(train, train.names[place])]) for place in places}
    if test.width != train.width:
        raise InputError(f"it has {test.width} columns, and the training data has {train.width}")
    return {place: place for place in places}


def _features(columns: list[Any], count: int) -> Any:
    """With more than 1,000 categories in all, a sparse matrix. An unknown word has the code −1, and sets no feature."""
    words = sum(column.categories.size for column in columns if isinstance(column, pd.Categorical))
    check_size("it", count, len(columns) + words * (words <= 1000))
    blocks = [np.empty((count, 0))]
    for column in columns:
        if not isinstance(column, pd.Categorical):
            blocks.append(column[:, None])
        elif words > 1000:
            blocks.append(sparse.eye_array(column.categories.size + 1, format="csr")[column.codes][:, :-1])
        else:
            blocks.append(np.eye(column.categories.size + 1)[:, :-1].take(column.codes, axis=0))
    if words > 1000:
        return sparse.hstack(list(map(sparse.csr_array, blocks)), "csr")
    # Some rows at a time, since a whole column of a long table touches more memory than a cache holds.
    rows = np.empty((count, sum(block.shape[1] for block in blocks)))
    for some in (slice(start, start + 4096) for start in range(0, count, 4096)):
        np.concatenate([block[some] for block in blocks], axis=1, out=rows[some])
    return rows


def _lacking(values: Any) -> Any:
    return values.isna() if isinstance(values, pd.Categorical) else ~np.isfinite(values)


class _Encoder:
    """What the training table's columns are. A test table's are encoded alike."""

    def __init__(self, train: Table, options: DataOptions) -> None:
        self.train, self.drop_missing = train, options.drop_missing
        self.worker = [] if options.worker_column is None else [_find(train, options.worker_column)]
        self.verbatim, unused = _find_all(train, options.text_columns), _find_all(train, options.ignore_columns)
        self.cells = cells = train.columns({*self.worker, *self.verbatim})
        # No data stands in the row names that pandas and R write, or in an empty column without a name.
        unused |= {0, *self.worker} if train.names[:1] in ([""], ["Unnamed: 0"]) else {*self.worker}
        unnamed = (n for n in range(train.width) if not any(train.names[n : n + 1]))
        unused |= {n for n in unnamed if str(cells[n][0]) in ("", "nan") and len(pd.unique(cells[n])) == 1}
        left = [place for place in range(train.width) if place not in unused]
        self.target = _target(train, cells, left) if options.target is None else _find(train, options.target)
        self.places = [self.target, *(place for place in left if place != self.target)]
        self.words: dict[int, pd.Index] = {}

    def _values(self, column: Column, place: int, training: bool) -> Any:
        if place not in self.verbatim and (training or place == self.target):
            return column.values(_ADVICE, label=place == self.target)
        return column.categories(place in self.verbatim) if place in {*self.verbatim, *self.words} else column.floats()

    def dataset(self, source: str, table: Table) -> Dataset:
        training, own = table is self.train, _matched(self.train, table, self.places)
        cells = self.cells if training else table.columns({own[n] for n in {*self.verbatim, *self.words} & own.keys()})
        for found in cells:
            if re.fullmatch(_TOTALS, str(found[-1]).strip().lower()) and found[-1] not in found[:-1]:
                raise InputError(f"{table.where(found.size - 1)} is a row of totals ('{found[-1]}'). Remove it.")
        columns = {place: _column(table, cells, own[place]) for place in self.places}
        values = {place: self._values(column, place, training) for place, column in columns.items()}
        owners = [ids.ranks(cells[n], n in self.verbatim, self.drop_missing) for n in self.worker if training]
        faults = [(_lacking(values[place]), f"{column.name} has no value") for place, column in columns.items()]
        faults += [(np.isnan(ranks), "the worker's id is missing") for ranks in owners]
        kept = complete_rows(faults, table.where, self.drop_missing)
        labels, inputs = np.array(values.pop(self.target)[kept]), {n: found[kept] for n, found in values.items()}
        for place in (place for place, found in inputs.items() if isinstance(found, pd.Categorical)):
            seen = np.flatnonzero(np.bincount(inputs[place].codes))
            words = self.words.setdefault(place, inputs[place].categories[seen])
            if training and place not in self.verbatim and words.size > max(20, 0.9 * labels.size):
                raise InputError(f"{columns[place].name} has another word in nearly every row, like a name.{_ADVICE}")
            inputs[place] = inputs[place].set_categories(words)
        features = _features(list(inputs.values()), labels.size)
        return Dataset(source, features, labels, owners[0][kept] if owners else None)


def read(paths: list[Path], options: DataOptions, opened: Callable[[Path, DataOptions], Table]) -> list[Dataset]:
    with located(str(paths[0])):
        encoder = _Encoder(opened(paths[0], options), options)
        datasets = [encoder.dataset(str(paths[0]), encoder.train)]
    for path in paths[1:]:
        with located(str(path)):
            datasets.append(encoder.dataset(str(path), opened(path, options)))
    return datasets
