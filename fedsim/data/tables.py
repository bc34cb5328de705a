"""From a table's columns to labels, workers and features. Words are one-hot encoded."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from fedsim.core.arrays import Array, Mask
from fedsim.core.errors import InputError, located, unknown
from fedsim.data import ids
from fedsim.data.cells import Column, plain, refuse_second_header, refuse_totals
from fedsim.data.dataset import LABEL_NAMES, Dataset, complete_rows
from fedsim.data.frames import Frame
from fedsim.data.limits import check_size
from fedsim.data.options import Columns, DataOptions
from fedsim.data.sheets import Sheet

Table = Sheet | Frame
_ADVICE = (
    " ignore_columns leaves a column out, text_columns makes it categories, and decimal = '.' or ',' reads 1,200.5 or "
    "1.200,5."
)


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
    place = number - 1 if number > 0 else table.width + number
    if str(wanted) in table.names and table.names[place] != str(wanted):
        either = f"For the name give '{wanted}', and for the number '{table.names[place]}'"
        raise InputError(f"{wanted} may be a column's name or its number. {either}, in quotation marks.")
    return place


def _find_all(table: Table, wanted: Columns) -> set[int]:
    if isinstance(wanted, str) and wanted not in table.names:
        wanted = tuple(filter(str.strip, wanted.split(",")))
    return {_find(table, name) for name in (wanted if isinstance(wanted, tuple) else [wanted]) if name is not None}


def _name(table: Table, place: int) -> str:
    return f"column '{table.names[place]}'" if table.names and table.names[place] else f"column {place + 1}"


def _target(table: Table, cells: list[Array], left: list[int]) -> int:
    if table.names:
        if len(found := [place for place in left if plain(table.names[place]) in LABEL_NAMES]) != 1:
            shown = table.names if table.width <= 12 else [*table.names[:6], "…", *table.names[-6:]]
            raise InputError(f"set `target` to the label's column, one of: {', '.join(shown)}")
        return found[0]
    first = cells[min(left, default=0)]
    values = np.unique(first if first.dtype == float else Column("", first, table.where, table.notation).numbers)
    # A label is words, a few numbers, or classes counted from 0 or 1.
    counted = values.size <= 20 or (values[0] in (0, 1) and set(np.diff(values)) == {1})
    if not left or (counted and 2 * values.size <= first.size):
        raise InputError("the label may be the first column or the last. Set target = 1 or target = -1.")
    return left[-1]


def _matched(train: Table, test: Table, places: list[int]) -> dict[int, int]:
    """Where the test table has these columns of the training table."""
    if test is not train and train.names and test.names and [*map(plain, train.names)] != [*map(plain, test.names)]:
        return {place: _find(test, train.names[_find(train, train.names[place])]) for place in places}
    if test.width != train.width:
        raise InputError(f"it has {test.width} columns, and the training data has {train.width}")
    return {place: place for place in places}


def _scaffolding(table: Table, cells: list[Array]) -> set[int]:
    """No data stands in the row names that pandas and R write, or in an empty column without a name."""
    names = table.names or [""] * table.width
    row_names = {n for n, name in enumerate(table.names) if name.startswith("Unnamed: 0") or (n, name) == (0, "")}
    empty_at_top = (n for n, name in enumerate(names) if not name and str(cells[n][0]).strip() in ("", "nan"))
    return row_names | {n for n in empty_at_top if len(pd.unique(cells[n])) == 1}


def _refuse_row_numbers(table: Table, cells: list[Array], inputs: list[int]) -> None:
    """R names an unnamed index when it reads one, and then writes it as a column. A real X may count too."""
    named = [n for n in inputs if table.names and re.fullmatch(r"X(\.\d+)?|\.\.\.\d+", table.names[n])]
    for place in named if len(inputs) > 1 else ():
        if cells[place][0] in (0, 1) and set(np.diff(cells[place])) == {1}:
            advice = "List it in ignore_columns or, if it is a feature, rename it."
            raise InputError(f"{_name(table, place)} counts the rows, like an index that R saved. {advice}")


def _features(columns: list[Any], count: int) -> Any:
    """With more than 1,000 categories in all, a sparse matrix. An unknown word has the code −1, and sets no feature."""
    sizes = [0 if column.dtype == float else column.categories.size for column in columns]
    check_size("it", count, len(columns) + (sum(sizes) if sum(sizes) <= 1000 else 0))
    sized = zip(columns, sizes, strict=True)
    if sum(sizes) > 1000:
        blocks = [sparse.eye_array(n + 1, n, format="csr")[cells.codes] if n else cells[:, None] for cells, n in sized]
        return sparse.hstack(list(map(sparse.csr_array, blocks)), "csr")
    parts = [part for cells, n in sized for part in (np.arange(n)[:, None] == cells.codes if n else [cells])]
    # Some rows at a time, since a whole column of a long table touches more memory than a cache holds.
    rows = np.empty((count, len(parts)))
    for some in (slice(start, start + 4000) for start in range(0, count, 4000)):
        rows[some] = np.transpose([part[some] for part in parts])
    return rows


class _Encoder:
    """What the training table's columns are. A test table's are encoded alike."""

    def __init__(self, train: Table, options: DataOptions) -> None:
        self.train, self.drop_missing = train, options.drop_missing
        self.worker = None if options.worker_column is None else _find(train, options.worker_column)
        self.verbatim, ignored = _find_all(train, options.text_columns), _find_all(train, options.ignore_columns)
        self.cells = cells = train.columns(self.verbatim if self.worker is None else {self.worker, *self.verbatim})
        left = sorted(set(range(train.width)) - {*ignored, self.worker, *_scaffolding(train, cells)})
        self.target = _target(train, cells, left) if options.target is None else _find(train, options.target)
        self.places = [self.target, *(place for place in left if place != self.target)]
        _refuse_row_numbers(train, cells, self.places[1:])
        self.words: dict[int, pd.Index] = {}

    def _values(self, table: Table, cells: Array, place: int, name: str) -> tuple[Any, Mask]:
        """Numbers or categories, and the rows that lack one."""
        if cells.dtype == float:
            return cells, ~np.isfinite(cells)
        column, verbatim = Column(name, cells, table.where, table.notation), place in self.verbatim
        if not verbatim and (table is self.train or place == self.target):
            values = column.values(_ADVICE, label=place == self.target)
        elif verbatim:
            values = column.categories(verbatim)
        else:
            values = column.among(self.words[place]) if place in self.words else column.floats()
        return values, pd.isna(values)

    def _known(self, values: Any, place: int, name: str) -> Any:
        """The categories are the words in the training rows that are kept."""
        if values.dtype != float and place not in self.words:
            self.words[place] = words = values.categories[np.flatnonzero(np.bincount(values.codes))]
            if place not in self.verbatim and words.size > max(20, 0.9 * values.size):
                raise InputError(f"{name} has another word in nearly every row, like a name.{_ADVICE}")
        return values.set_categories(self.words[place]) if place in self.words else values

    def dataset(self, source: str, table: Table) -> Dataset:
        training, own = table is self.train, _matched(self.train, table, self.places)
        cells = self.cells if training else table.columns({own[n] for n in {*self.verbatim, *self.words} & own.keys()})
        refuse_totals(cells, table.where)
        refuse_second_header(table.names, cells, table.where)
        names, values, faults = {place: _name(table, own[place]) for place in self.places}, {}, []
        for place, name in names.items():
            values[place], lacking = self._values(table, cells[own[place]], place, name)
            faults.append((lacking, f"{name} has no value"))
        owners = None
        if training and self.worker is not None:
            owners = ids.ranks(cells[self.worker], self.worker in self.verbatim, self.drop_missing, table.notation)
            faults.append((np.isnan(owners), "the worker's id is missing"))
        kept = complete_rows(faults, table.where, self.drop_missing)
        labels = np.array(values.pop(self.target)[kept])
        inputs = [self._known(found[kept], place, names[place]) for place, found in values.items()]
        return Dataset(source, _features(inputs, labels.size), labels, None if owners is None else owners[kept])


def read(paths: list[Path], options: DataOptions, opened: Callable[[Path, DataOptions], Table]) -> list[Dataset]:
    with located(str(paths[0])):
        encoder = _Encoder(opened(paths[0], options), options)
        datasets = [encoder.dataset(str(paths[0]), encoder.train)]
    for path in paths[1:]:
        with located(str(path)):
            datasets.append(encoder.dataset(str(path), opened(path, options)))
    return datasets
