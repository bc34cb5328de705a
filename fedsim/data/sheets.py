"""Finding the table in a CSV or TSV file: its separator, its header and its cells."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain, islice, pairwise
from pathlib import Path

import numpy as np

from fedsim.core.arrays import Array
from fedsim.core.errors import InputError
from fedsim.data import text
from fedsim.data.cells import MISSING, Notation
from fedsim.data.conversion import convert, convert_lines
from fedsim.data.limits import check_size
from fedsim.data.options import DataOptions

Row = tuple[int, list[str]]
"""A line's number and its cells."""
Part = tuple[Array, Array, dict[int, Array]]
"""The `lines`, `numbers` and `words` of some of a sheet's rows."""

_SAMPLE_LINES = 200
_CELLS_AT_ONCE = 30_000
_COMMA_NUMBER = re.compile(r"[-+]?\d*,\d+([eE][-+]?\d+)?")
_MAYBE_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")


@dataclass(frozen=True)
class Sheet:
    source: str
    names: list[str] | None
    lines: Array
    numbers: Array
    """A row a row of the file; NaN where the cell is not a number."""
    words: dict[int, Array]
    """The text of those cells, for each column that has any."""


def plain(name: str) -> str:
    """A column's name, less what people spell in more than one way."""
    return re.sub(r"[\s_\-]", "", name).casefold()


def _rows(lines: Iterable[str], separator: str, source: Path, first: int = 1) -> Iterator[Row]:
    if separator == " ":
        lines = (line.replace("\t", " ").strip() + "\n" for line in lines)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    start = first
    try:
        for cells in reader:
            if cells and (cells[-1].strip() or any(map(str.strip, cells))):
                yield start, cells
            start = reader.line_num + first
    except csv.Error as error:
        raise InputError(f"{source}, line {start}: a quotation mark is misplaced or never closed ({error})") from None


def _separator(sample: list[str], source: Path) -> tuple[str, int]:
    """The separator that cuts most lines into one number of cells, and that number."""
    sample = [line for line in sample if not line.startswith("#")] or sample
    best = (0, ",", 1)
    # A semicolon comes first because decimal commas are regular too. Spaces are the last resort.
    for separator in ";\t,| ":
        if separator == " " and 2 * best[0] > sum(bool(line.strip()) for line in sample):
            break
        widths: Counter[int] = Counter()
        with suppress(InputError):
            for _, cells in _rows(sample, separator, source):
                widths[len(cells)] += len(cells) > 1
        if widths and (found := widths.most_common(1)[0])[1] > best[0]:
            best = (found[1], separator, found[0])
    return best[1:]


def _notation(sample: list[Row], options: DataOptions, source: Path) -> Notation:
    if options.decimal:
        return Notation(options.decimal, grouped=True)
    commas = [(line, cell) for line, cells in sample for cell in cells if _COMMA_NUMBER.fullmatch(cell.strip())]
    if commas and all(_MAYBE_THOUSANDS.fullmatch(cell.strip()) for _, cell in commas):
        raise InputError(
            f"{source}, line {commas[0][0]}: the comma in '{commas[0][1]}' may mark decimals or thousands. "
            "Set decimal = ',' or decimal = '.'."
        )
    return Notation("," if commas else ".")


def _is_comment(cells: list[str], width: int) -> bool:
    """Other rows that start with # are data, such as #N/A or a colour."""
    first = cells[0].lstrip()
    return first.startswith("#") and (len(cells) != width or first[1:2] == " ")


def _above_the_table(cells: list[str], width: int, notation: Notation) -> bool:
    """Whether a row is a title or a note. One that may be a damaged row or header is not."""
    filled = [cell.strip() for cell in cells if cell.strip()]
    words = [cell for cell in filled if np.isnan(notation.number(cell)) and cell.lower() not in MISSING]
    if len(filled) == 1 or len(cells) == width:
        return words == filled and 2 * len(filled) <= width
    return words[:1] == filled[:1] and len(filled) - len(words) <= 1 and len(filled) != width - 1


def _has_header(rows: list[Row], notation: Notation, options: DataOptions, source: Path) -> bool:
    if options.header is not None:
        return options.header
    (line, top), below = rows[0], [cells for _, cells in rows[1:20] if len(cells) == len(rows[0][1])]
    if isinstance(options.target, str) and plain(options.target) in map(plain, top) and not options.target.isdigit():
        return True
    numbers = [notation.number(cell) for cell in top]
    names = counted = fresh = known = 0
    for column, cell in enumerate(top):
        if 2 * sum(not np.isnan(notation.number(cells[column])) for cells in below) > len(below):
            counted += not np.isnan(numbers[column])
            names += bool(np.isnan(numbers[column])) and cell.strip().lower() not in MISSING
        elif any(cell == cells[column] for _, cells in rows[1:] if len(cells) > column):
            known += 1
        else:
            fresh += 1
    # Columns are often called 0, 1, 2, … or by years.
    steps = [b - a for a, b in pairwise(number for number in numbers if not np.isnan(number))]
    serial = len(steps) > 1 and set(steps) == {1}
    if names and (serial or not counted):
        return True
    if names or serial or (known and fresh > known and not counted):
        raise InputError(f"{source}, line {line} may be a header or data. Set header = true or header = false.")
    return not (counted or known)


def _trimmed(rows: Iterable[Row], width: int) -> Iterator[Row]:
    for line, cells in rows:
        yield line, cells[:width] if len(cells) > width and not any(map(str.strip, cells[width:])) else cells


def _fitted(rows: Iterable[Row], width: int, source: Path) -> Iterator[Row]:
    for line, cells in rows:
        if "#" in cells[0] and _is_comment(cells, width):
            continue
        if len(cells) != width:
            raise InputError(
                f"{source}, line {line} has {len(cells)} cell(s) where the table has {width}: "
                f"'{' '.join(cells):.40}'. The file may be cut short, or the line a stray note."
            )
        yield line, cells


def _head(
    sample: list[Row], width: int, notation: Notation, options: DataOptions, source: Path
) -> tuple[int, list[str] | None]:
    """The first line of data, and the columns' names if it has a header."""
    start = next(
        (
            place
            for place, (_, cells) in enumerate(sample)
            if not (_is_comment(cells, width) or _above_the_table(cells, width, notation))
        ),
        None,
    )
    if start is None:
        raise InputError(f"{source} has no rows")
    rows = list(_fitted(sample[start:], width, source))
    if _has_header(rows, notation, options, source):
        return rows[0][0] + 1, [cell.strip() for cell in rows[0][1]]
    # NumPy writes the header as a comment.
    above = [cell for cell in sample[start - 1][1] if cell != "#"] if start and options.header is None else []
    commented = len(above) == width and sample[start - 1][1][0].startswith("#")
    return rows[0][0], [cell.lstrip("#").strip() for cell in above] if commented else None


def _carefully(rows: Iterable[Row], width: int, notation: Notation, source: Path) -> Iterator[Part]:
    fitted = _fitted(_trimmed(rows, width), width, source)
    while batch := list(islice(fitted, _batch_rows(width))):
        cells = list(chain.from_iterable(cells for _, cells in batch))
        yield np.array([line for line, _ in batch]), *convert(cells, width, notation)


def _batch_rows(width: int) -> int:
    return max(_CELLS_AT_ONCE // width, 20)


def _body(
    numbered: Iterator[tuple[int, str]], separator: str, width: int, notation: Notation, worded: set[int], source: Path
) -> Iterator[Part]:
    """Lines with nothing odd in them go to NumPy's parser, which is three times as fast."""
    while block := list(islice(numbered, _batch_rows(width))):
        start, lines = block[0][0], [line for _, line in block]
        if '"' in (joined := "".join(lines)):
            # A quoted cell may go on past the block's end.
            rest = chain(lines, (line for _, line in numbered))
            yield from _carefully(_rows(rest, separator, source, start), width, notation, source)
        elif "#" not in joined and (found := convert_lines(lines, separator, width, notation, worded)):
            yield np.arange(start, start + len(lines)), *found
        else:
            yield from _carefully(_rows(lines, separator, source, start), width, notation, source)


def read(path: Path, options: DataOptions) -> Sheet:
    lines = text.lines(path, options.encoding)
    first_lines = list(islice(lines, _SAMPLE_LINES))
    separator, width = _separator(first_lines, path)
    numbered = enumerate(chain(first_lines, lines), 1)
    sample = list(islice(_rows((line for _, line in numbered), separator, path), _SAMPLE_LINES))
    if sample and width < 2:
        raise InputError(f"{path} has one column only, or a separator other than a comma, semicolon, tab, bar or space")
    while width > 2 and not any(len(cells) >= width and cells[width - 1].strip() for _, cells in sample):
        width -= 1
    sample = list(_trimmed(sample, width))
    notation = _notation([row for row in sample if len(row[1]) >= width], options, path)
    first, names = _head(sample, width, notation, options, path)

    parts = list(_carefully((row for row in sample if row[0] >= first), width, notation, path))
    worded = {column for *_, words in parts for column in words}
    for part in _body(numbered, separator, width, notation, worded, path):
        check_size(str(path), int(part[0][-1]), width)
        worded.update(part[2])
        parts.append(part)
    if not parts:
        raise InputError(f"{path} has a header and no rows")
    words = {
        column: np.concatenate([found.get(column, np.full(lines.size, None)) for lines, _, found in parts])
        for column in worded
    }
    line_numbers, numbers, _ = zip(*parts, strict=True)
    return Sheet(str(path), names, np.concatenate(line_numbers), np.concatenate(numbers), words)
