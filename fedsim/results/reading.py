"""A result folder as data frames and arrays."""

import io
import os
from collections.abc import Iterator, Mapping
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from fedsim.core.arrays import Array
from fedsim.core.errors import InputError, unknown
from fedsim.results import damage, layout
from fedsim.results.records import DamagedError, Record, leftovers, read_json, read_records, study_labels
from fedsim.results.text import from_cell, left_out, some_of
from fedsim.results.writing import summary_rows, table_text


def _damaged(path: Path) -> DamagedError:
    if not path.exists():
        return DamagedError(f"cannot read {path}: it is missing. Run the study again to make it anew.")
    first = "Run" if damage.is_remnant(path) else "Move it, and run"
    return DamagedError(f"{path} is damaged. {first} the study again to make it anew.")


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
        path, last = self.folder / layout.HISTORY, self.record["last"]
        if not damage.history_is_whole(path, last["round"]):
            raise _damaged(path)
        try:
            history = pd.read_csv(path)
        except ValueError as error:
            raise DamagedError(f"cannot read {path}: {error}. Move it, and run the study again.") from None
        numbers = history.select_dtypes("number").columns
        if lacking := [key for key, value in last.items() if type(value) in (int, float) and key not in numbers]:
            raise DamagedError(f"{path} lacks the numbers of '{lacking[0]}'. Move it, and run the study again.")
        return history

    def array(self, name: str) -> Array:
        """One of the run's .npy files."""
        if not damage.array_is_whole(path := self.folder / name):
            raise _damaged(path)
        return np.load(path)  # type: ignore[no-any-return]

    @cached_property
    def x(self) -> Array:
        return self.array(layout.MODEL)

    def __repr__(self) -> str:
        return f"<run {self.label!r}: {self.status} after {self.record['last']['round']} rounds>"


class Results(Mapping[str, Run]):
    """The runs of the study that last ran in a folder, by label."""

    def __init__(self, folder: str | os.PathLike[str], all_runs: bool = False) -> None:
        self.folder = folder = Path(folder).absolute()
        self._runs = {r["label"]: Run(layout.run_folder(folder, r["label"]), r) for r in read_records(folder, all_runs)}
        self.leftovers = leftovers(folder, list(self._runs))
        """The folder's other runs: those of earlier studies, and copies."""
        self.missing = [label for label in study_labels(folder) or () if label not in self._runs]
        """The study's runs that have no results yet, or whose folder was removed."""
        if not self._runs:
            fault = f"{folder} holds no results." if folder.is_dir() else f"there is no folder {folder}"
            if inside := sorted(path.parent.name for path in folder.glob(f"*/{layout.INDEX}")):
                fault += f" Name one of the folders in it: {some_of(inside)}."
            raise InputError(" ".join([fault, *self.notes]))

    @property
    def notes(self) -> list[str]:
        """Sentences on the runs that are not among these."""
        missing = f"The study has no results for {some_of(self.missing)}. Run it again to make them."
        return [note for note, due in ((missing, self.missing), (left_out(self.leftovers), self.leftovers)) if due]

    @cached_property
    def summary(self) -> pd.DataFrame:
        """A row for each run, as in summary.csv. Labels come back as they were given, even "NA", "007" or "=1+1"."""
        rows = summary_rows([run.record for run in self._runs.values()])
        table = pd.read_csv(io.StringIO(table_text(rows), newline=""))
        text = table.select_dtypes(exclude=["number", "bool"]).columns
        return table.assign(**{column: table[column].map(from_cell) for column in text}).assign(label=list(self))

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
        return "\n".join([f"<{len(self)} run{'s' if len(self) > 1 else ''} in {self.folder}>", *self.notes])

    def _repr_html_(self) -> str:
        """What a notebook shows."""
        return self.summary.dropna(axis="columns", how="all").to_html(max_rows=40)  # type: ignore[no-any-return]
