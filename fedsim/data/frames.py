"""Tables whose columns have types: Parquet files, and data frames that Python code hands over."""

import json
from pathlib import Path

import numpy as np
import pandas as pd

from fedsim.core.arrays import Array
from fedsim.core.errors import InputError
from fedsim.data.cells import PLAIN
from fedsim.data.dataset import row_number
from fedsim.data.limits import check_size
from fedsim.data.options import DataOptions


def _text(cells: pd.Series) -> Array:
    """As a CSV file would have them."""
    try:
        codes, distinct = pd.factorize(cells)
    except (TypeError, NotImplementedError):
        raise InputError(
            f"column '{cells.name}' holds lists or other nested values. Give each number a column, or use arrays."
        ) from None
    words: Array = np.array([*map(str, distinct), ""], object)[codes]
    return words


def _holds_numbers(cells: pd.Series) -> bool:
    return cells.dtype.kind in "iuf"


def save(frame: pd.DataFrame, path: Path) -> None:
    """For rank 0 to read, without pickling and whatever libraries it has."""
    columns = {}
    for place, (_, cells) in enumerate(frame.items()):
        if _holds_numbers(cells) and not (cells.hasnans and cells.dtype.kind != "f"):
            columns[f"numbers {place}"] = cells.to_numpy(float if cells.dtype.kind == "f" else f"{cells.dtype.kind}8")
        else:
            columns[f"codes {place}"], distinct = pd.factorize(_text(cells))
            columns[f"words {place}"] = np.array(json.dumps(distinct.tolist()))
    with path.open("wb") as file:
        np.savez(file, names=json.dumps(list(map(str, frame.columns))), **columns)


def _saved(path: Path) -> pd.DataFrame:
    with np.load(path) as archive:
        names = json.loads(archive["names"].item())
        columns = {
            place: np.array(json.loads(archive[f"words {place}"].item()), object)[archive[f"codes {place}"]]
            if f"words {place}" in archive
            else archive[f"numbers {place}"]
            for place in range(len(names))
        }
    return pd.DataFrame(columns).set_axis(names, axis="columns")


def _parquet(path: Path) -> pd.DataFrame:
    try:
        from pyarrow import ArrowException, parquet
    except ImportError:
        raise InputError("reading Parquet needs the extra `parquet`: pip install pyarrow") from None
    try:
        with parquet.ParquetFile(path) as file:
            check_size("it", file.metadata.num_rows, file.metadata.num_columns)
        # Nullable integers keep long ids exact beside a missing one.
        return pd.read_parquet(path, dtype_backend="numpy_nullable")
    except (ArrowException, OSError) as error:
        raise InputError(f"it is damaged, or is not a Parquet file: {error}") from None


class Frame:
    """Its cells mean what they would in a CSV file. The index is no column."""

    where = staticmethod(row_number)
    notation = PLAIN

    def __init__(self, path: Path, options: DataOptions) -> None:
        self.frame = _saved(path) if path.suffix == ".fedsim-frame" else _parquet(path)
        self.names, self.width = [str(name).strip() for name in self.frame.columns], self.frame.shape[1]
        if self.frame.empty:
            raise InputError("it has no rows")

    def columns(self, as_text: set[int]) -> list[Array]:
        return [
            cells.to_numpy(float, na_value=np.nan) if _holds_numbers(cells) and place not in as_text else _text(cells)
            for place, (_, cells) in enumerate(self.frame.items())
        ]
