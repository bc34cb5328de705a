"""What a study says of its data. Every rank imports this, so it imports no reader."""

from dataclasses import dataclass
from typing import Literal, TypeAlias

from fedsim.core.components import Count
from fedsim.data.partitions import Partition

Targets: TypeAlias = Literal["signs", "classes", "numbers"]
Columns: TypeAlias = str | int | tuple[str | int, ...] | None
"""One column, a list of them, or text with commas between them."""


@dataclass(frozen=True, kw_only=True)
class DataOptions:
    """The options of every problem on data. A column is given by its name, or its number from 1."""

    data: str
    """A path, a data set's name or a generator."""
    test_data: str | None = None
    partition: Partition | None = None
    """By default `iid`, unless the data says which worker holds each row."""
    standardize: bool = False
    intercept: bool = False

    format: Literal["libsvm", "csv", "tsv", "npz", "parquet", "leaf"] | None = None
    features: Count | None = None
    """The number of features of a LIBSVM file whose last ones are unused."""
    target: str | int | None = None
    worker_column: str | int | None = None
    ignore_columns: Columns = None
    text_columns: Columns = None
    """Columns to one-hot encode although they hold numbers."""
    header: bool | None = None
    decimal: Literal[".", ","] | None = None
    encoding: str = "utf-8"
    drop_missing: bool = False
