"""A result folder as data frames and arrays."""

import os
from collections.abc import Iterator, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from fedsim.core.arrays import Array
from fedsim.core.errors import InputError, unknown
from fedsim.results import layout
from fedsim.results.records import Record, read_json, read_records
from fedsim.results.text import from_cell


def _table(path: Path, **options: Any) -> pd.DataFrame:
    try:
        return pd.read_csv(path, **options)
    except (OSError, ValueError) as error:
        raise InputError(f"cannot read {path}: {error}") from None


class Run:
    """One run of a result folder."""

    def __init__(self, folder: Path, record: Record) -> None:
        self.folder = folder
        self.record = record
        """The content of run.json."""
        self.label: str = record["label"]
        self.status: str = record["status"]

    @cached_property
    def history(self) -> pd.DataFrame:
        return _table(self.folder / layout.HISTORY)

    @cached_property
    def x(self) -> Array:
        return np.load(self.folder / layout.MODEL)  # type: ignore[no-any-return]

    def __repr__(self) -> str:
        return f"<run {self.label!r}: {self.status} after {self.record['last']['round']} rounds>"


class Results(Mapping[str, Run]):
    """The runs of a result folder, by label."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._runs = {r["label"]: Run(layout.run_folder(folder, r["label"]), r) for r in read_records(folder)}
        if not self._runs:
            raise InputError(f"{folder} holds no results" if folder.is_dir() else f"there is no folder {folder}")

    @cached_property
    def summary(self) -> pd.DataFrame:
        """A row for each run. Labels come back as they were given, even "NA", "007" or "=1+1"."""
        path = self.folder / layout.SUMMARY
        table = _table(path).assign(label=_table(path, usecols=["label"], dtype=str, na_filter=False)["label"])
        text = table.select_dtypes(exclude=["number", "bool"]).columns
        return table.assign(**{column: table[column].map(from_cell) for column in text})

    @cached_property
    def ledger(self) -> Record:
        return read_json(self.folder / layout.LEDGER)

    def __getitem__(self, label: str) -> Run:
        if label not in self._runs:
            raise KeyError(str(unknown("run", label, self._runs)))
        return self._runs[label]

    def __iter__(self) -> Iterator[str]:
        return iter(self._runs)

    def __len__(self) -> int:
        return len(self._runs)

    def __repr__(self) -> str:
        return f"<{len(self)} run{'s' if len(self) > 1 else ''} in {self.folder}>"

    def _repr_html_(self) -> str:
        """What a notebook shows."""
        return self.summary.dropna(axis="columns", how="all").to_html(max_rows=40)  # type: ignore[no-any-return]


def load(folder: str | os.PathLike[str]) -> Results:
    """Open a result folder."""
    return Results(Path(folder).absolute())
