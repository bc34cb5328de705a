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


def _table(path: Path, **options: Any) -> pd.DataFrame:
    return pd.read_csv(path, float_precision="round_trip", **options)


class Run:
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


class Results(Mapping[str, Run]):
    """The runs of a result folder, by label."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._runs = {r["label"]: Run(layout.run_folder(folder, r["label"]), r) for r in read_records(folder)}
        if not self._runs:
            raise InputError(f"{folder} holds no results")

    @cached_property
    def summary(self) -> pd.DataFrame:
        return _table(self.folder / layout.SUMMARY, converters={"label": str})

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


def load(folder: str | os.PathLike[str]) -> Results:
    """Open a result folder."""
    return Results(Path(folder).absolute())
