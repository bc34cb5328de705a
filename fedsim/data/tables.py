"""From a table's columns to labels, workers and features. Words are one-hot encoded."""

from collections import Counter
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from fedsim.core.arrays import Array
from fedsim.core.errors import InputError, located, unknown
from fedsim.data import sheets
from fedsim.data.cells import Column
from fedsim.data.dataset import Dataset, without_missing
from fedsim.data.limits import check_size
from fedsim.data.options import Columns, DataOptions
from fedsim.data.sheets import Sheet, plain

LABEL_NAMES = ("label", "labels", "target", "y", "class")
_DENSE_CATEGORIES = 1000
"""A table with more categories than this, over all columns, is held as a sparse matrix."""
_FEW = 20
_ADVICE = " If the column holds categories, list it in text_columns; for other ways to write numbers, set decimal."


def _find(sheet: Sheet, wanted: str | int) -> int:
    """The place of a column that is given by name or by number: from 1, or from −1 for the last."""
    width, names = sheet.numbers.shape[1], sheet.names or []
    if isinstance(wanted, str):
        exact = [place for place, name in enumerate(names) if name == wanted.strip()]
        if len(found := exact or [place for place, name in enumerate(names) if plain(name) == plain(wanted)]) > 1:
            raise InputError(f"{sheet.source} has {len(found)} columns called '{wanted}'")
        if found:
            return found[0]
        if not wanted.strip().removeprefix("-").isdecimal():
            if not names:
                raise InputError(f"{sheet.source} has no header, so give the number of column '{wanted}', from 1")
            with located(sheet.source):
                raise unknown("column", wanted, names[:1000])
    if not 1 <= abs(number := int(wanted)) <= width:
        raise InputError(f"{sheet.source} has no column {number}: they count from 1 to {width}")
    return number - 1 if number > 0 else width + number


def _find_all(sheet: Sheet, wanted: Columns) -> set[int]:
    if isinstance(wanted, tuple):
        return {_find(sheet, name) for name in wanted}
    if isinstance(wanted, str) and wanted not in (sheet.names or []):
        return {_find(sheet, name) for name in wanted.split(",") if name.strip()}
    return set() if wanted is None else {_find(sheet, wanted)}


def _column(sheet: Sheet, place: int, verbatim: bool = False) -> Column:
    name = f"column '{sheet.names[place]}'" if sheet.names and sheet.names[place] else f"column {place + 1}"
    return Column(sheet.source, name, sheet.lines, sheet.numbers[:, place], sheet.words.get(place), verbatim)


def _target(sheet: Sheet, options: DataOptions, others: set[int]) -> int:
    if options.target is not None:
        return _find(sheet, options.target)
    left = [place for place in range(sheet.numbers.shape[1]) if place not in others]
    if sheet.names:
        if len(found := [place for place in left if plain(sheet.names[place]) in LABEL_NAMES]) == 1:
            return found[0]
        shown = sheet.names if len(sheet.names) <= 12 else [*sheet.names[:6], "…", *sheet.names[-6:]]
        raise InputError(f"{sheet.source}: set `target` to the label's column, one of: {', '.join(shown)}")
    if not left or len(set(_column(sheet, left[0]).categories().tolist())) <= min(_FEW, sheet.lines.size // 2):
        raise InputError(
            f"{sheet.source}: the label may be the first column or the last. Set target = 1 or target = -1."
        )
    return left[-1]


def _scaffolding(sheet: Sheet) -> set[int]:
    """Columns that hold no data: the row names that pandas and R write, and empty ones without a name."""
    unnamed = [place for place in sheet.words if not (sheet.names and sheet.names[place])]
    places = {place for place in unnamed if set(sheet.words[place]) == {""}}
    return places | ({0} if sheet.names and sheet.names[0] in ("", "Unnamed: 0") else set())


def _refuse_totals(sheet: Sheet) -> None:
    for words in sheet.words.values():
        last = (words[-1] or "").lower().rstrip(":")
        if last in ("total", "totals", "grand total", "sum", "average", "mean") and words[-1] not in words[:-1]:
            raise InputError(f"{sheet.source}, line {sheet.lines[-1]} is a row of totals ('{words[-1]}'). Remove it.")


def _matched(train: Sheet, test: Sheet, places: list[int]) -> list[int]:
    """Where the test table has these columns of the training table."""
    if train.names and test.names and list(map(plain, train.names)) != list(map(plain, test.names)):
        names = train.names
        if repeated := [name for name, count in Counter(names[place] for place in places).items() if count > 1]:
            raise InputError(
                f"{train.source} has several columns called '{repeated[0]}', and {test.source} other names"
            )
        lookup = {plain(name): place for place, name in enumerate(test.names)}
        if absent := [names[place] for place in places if plain(names[place]) not in lookup]:
            raise InputError(f"{test.source} lacks the column '{absent[0]}' of {train.source}")
        if len(lookup) < len(test.names):
            return [_find(test, names[place]) for place in places]
        return [lookup[plain(names[place])] for place in places]
    if (width := test.numbers.shape[1]) != train.numbers.shape[1]:
        raise InputError(f"{test.source} has {width} columns, and {train.source} has {train.numbers.shape[1]}")
    return places


def _categories(column: Column, kept: Array) -> list[str]:
    words = sorted(set(column.values(_ADVICE)[kept]))
    if not column.verbatim and len(words) > max(_FEW, 0.9 * kept.size):
        raise InputError(
            f"{column.source}: {column.name} has another word in nearly every row, like a name or a date. "
            "List it in ignore_columns or, to one-hot encode it, in text_columns."
        )
    return words


def _features(sheet: Sheet, places: list[int], kept: Array, categories: dict[int, list[str]]) -> Any:
    """`categories` is by position in `places`. A word that is not among them sets no feature."""
    numeric = [position for position in range(len(places)) if position not in categories]
    for column in (_column(sheet, places[position]) for position in numeric if places[position] in sheet.words):
        if column.is_text():
            raise column.refusal(int(column.worded().argmax()), ", where the training data has numbers")
    numbers = sheet.numbers[np.ix_(kept, np.array(places, int)[numeric])]
    if not categories:
        return numbers
    widths = [len(categories[position]) if position in categories else 1 for position in range(len(places))]
    starts = np.cumsum([0, *widths])
    rows, columns = [], []
    for position, words in categories.items():
        codes = {word: code for code, word in enumerate(words)}
        cells = _column(sheet, places[position], verbatim=True).categories()[kept]
        found = np.array([codes.get(cell, -1) for cell in cells])
        rows.append(np.flatnonzero(found >= 0))
        columns.append(starts[position] + found[found >= 0])
    hot = np.concatenate(rows), np.concatenate(columns)
    if starts[-1] - len(numeric) <= _DENSE_CATEGORIES:
        check_size(sheet.source, kept.size, starts[-1])
        features = np.zeros((kept.size, starts[-1]))
        features[:, starts[numeric]] = numbers
        features[hot] = 1
        return features
    entries, shape = sparse.coo_array(numbers), (kept.size, starts[-1])
    spread = sparse.csr_array((entries.data, (entries.row, starts[numeric][entries.col])), shape)
    return spread + sparse.csr_array((np.ones(hot[0].size), hot), shape)


def read(paths: list[Path], options: DataOptions) -> list[Dataset]:
    train = sheets.read(paths[0], options)
    worker = None if options.worker_column is None else _find(train, options.worker_column)
    unused = (
        _find_all(train, options.ignore_columns) | _scaffolding(train) | ({worker} if worker is not None else set())
    )
    target, verbatim = _target(train, options, unused), _find_all(train, options.text_columns)
    inputs = [place for place in range(train.numbers.shape[1]) if place not in unused and place != target]
    datasets: list[Dataset] = []
    categories: dict[int, list[str]] = {}
    for sheet in chain([train], (sheets.read(path, options) for path in paths[1:])):
        _refuse_totals(sheet)
        label, *places = _matched(train, sheet, [target, *inputs])
        labels = _column(sheet, label, target in verbatim)
        owners = _column(sheet, worker) if worker is not None and sheet is train else None
        worded = {
            position: _column(sheet, place, original in verbatim)
            for position, (place, original) in enumerate(zip(places, inputs, strict=True))
            if place in sheet.words or original in verbatim
        }
        # Row numbers stand in for the features until it is known which rows stay.
        numbered = Dataset(
            sheet.source, np.arange(sheet.lines.size), labels.values(_ADVICE), owners.categories() if owners else None
        )
        faults = [column.missing() for column in (labels, owners, *worded.values()) if column]
        dataset = without_missing(numbered, faults, sheet.lines, options.drop_missing)
        if sheet is train:
            texts = {position: column for position, column in worded.items() if column.is_text()}
            categories = {position: _categories(column, dataset.features) for position, column in texts.items()}
        datasets.append(dataset.with_features(_features(sheet, places, dataset.features, categories)))
    return datasets
