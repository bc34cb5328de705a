"""From the cells of some rows to a matrix of numbers, and the words of each column that has any."""

import warnings
from contextlib import suppress

import numpy as np

from fedsim.core.arrays import Array
from fedsim.data.cells import Notation


def _finite(cells: list[str]) -> Array | None:
    """All of the cells as numbers, if they plainly are. Python would read 1_2 as 12."""
    with suppress(ValueError):
        if np.isfinite(numbers := np.fromiter(map(float, cells), float, len(cells))).all() and "_" not in "".join(
            cells
        ):
            return numbers
    return None


def convert(cells: list[str], width: int, notation: Notation) -> tuple[Array, dict[int, Array]]:
    """From the cells of some rows, one row after another."""
    if notation.decimal == "." and (numbers := _finite(cells)) is not None:
        return numbers.reshape(-1, width), {}
    numbers, words = np.empty((len(cells) // width, width)), {}
    for column in range(width):
        if notation.decimal != "." or (found := _finite(cells[column::width])) is None:
            found, text = notation.split(cells[column::width])
            if np.isnan(found).any():
                words[column] = text
        numbers[:, column] = found
    return numbers, words


def convert_lines(
    lines: list[str], separator: str, width: int, notation: Notation, worded: set[int]
) -> tuple[Array, dict[int, Array]] | None:
    """The same for lines without quotes, if each is a row with plain numbers in all but the `worded` columns."""
    if notation.decimal != "." or len(worded) == width:
        return None
    fields = [(str(column), object if column in worded else float) for column in range(width)]
    try:
        with warnings.catch_warnings(action="ignore"):
            table = np.loadtxt(lines, fields if worded else float, None, separator.strip(" ") or None, ndmin=2)
    except ValueError:
        return None
    if table.shape != (len(lines), 1 if worded else width):
        return None
    numbers, words = np.empty((len(lines), width)) if worded else table, {}
    for column in range(width) if worded else ():
        if column in worded:
            numbers[:, column], words[column] = notation.split(table[str(column)][:, 0].tolist())
        else:
            numbers[:, column] = table[str(column)][:, 0]
    return (numbers, words) if set(np.flatnonzero(~np.isfinite(numbers).all(axis=0)).tolist()) <= worded else None
