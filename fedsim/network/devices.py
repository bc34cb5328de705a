"""A table of measured devices: a row a device, and a column for each of a network's keys that it gives."""

import re
from collections.abc import Collection
from itertools import takewhile
from pathlib import Path

import numpy as np

from fedsim.core.arrays import Array
from fedsim.core.errors import InputError, unknown
from fedsim.data import text
from fedsim.data.cells import Column, plain, refuse_totals
from fedsim.data.options import DataOptions
from fedsim.data.sheets import Sheet

_NAMING = ("", "unnamed:0", "id", "name", "device", "worker", "client")
"""Columns that only say which device a row is."""
_ADVICE = "Remove units, and set `decimal` if marks stand between thousands."


def _lone_header(path: Path, encoding: str, keys: Collection[str]) -> int | None:
    """The header's line, if it has one name. Of the lines above the numbers, it is the last to name a key."""
    lines = (line.decode().strip(',;| \t"').lower() for line in text.read(path, encoding).splitlines())
    filled = ((number, line) for number, line in enumerate(lines, 1) if line and not line.startswith("#"))
    above = list(takewhile(lambda numbered: not re.fullmatch(r'[-+\d.e,;|\t"]+', numbered[1]), filled))
    naming = [(number, line) for number, line in above if any(word in keys for word in re.findall(r"\w+", line))]
    return next((number for number, line in naming[-1:] or above[:1] if line.isidentifier()), None)


def read_devices(path: Path, options: DataOptions, keys: Collection[str]) -> dict[str, Array]:
    """Columns of words are left out. An unknown one of numbers is refused, since it may be a key misspelt."""
    if not path.is_file():
        raise InputError("there is no such file")
    sheet, columns = Sheet(path, options, _lone_header(path, options.encoding, keys)), {}
    table = sheet.columns(as_text=set(range(sheet.width)))
    refuse_totals(table, sheet.where)
    for name, cells in zip(sheet.names, table, strict=True):
        column, key = Column(f"column '{name}'", cells, sheet.where, sheet.notation), plain(name)
        if key in columns:
            raise InputError(f"it has two columns called '{key}'")
        if key in keys:
            if column.worded.any():
                raise column.refusal(column.worded.argmax(), ", which is not a plain number. " + _ADVICE)
            columns[key] = column.floats()
            if (empty := np.isnan(columns[key])).any():
                raise InputError(f"{sheet.where(int(empty.argmax()))}: {column.name} has no value")
        elif key not in _NAMING and not column.worded.any():
            raise unknown("column", name, keys)
    if not columns:
        raise InputError(f"its first row must name some of these columns: {', '.join(keys)}")
    return columns
