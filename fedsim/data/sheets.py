"""Finding the table in a text file. Its separator, title and header show in its first lines, and pandas reads it."""

import csv
import io
import re
import warnings
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from fedsim.core.errors import InputError
from fedsim.data import limits, text
from fedsim.data.cells import MISSING, number, plain
from fedsim.data.options import DataOptions

Row = tuple[int, int, list[str]]
"""How many rows stand above it, blank ones included; the number of its first line; and its cells."""
_NUMBER, _WORD = 1, -1
_USUAL_MISSING = ("", "?", "NA", "NaN", "nan")
_INFERRED_WRONGLY = {"True", "TRUE", "true", "False", "FALSE", "false", "-0", "-2"}
"""Signs of words that pandas takes for booleans, and of signed integers, among which it drops the sign of −0."""
_CR = re.compile(rb"\r(?!\n)")
# Before 3.1, pandas rounds numbers and counts cells exactly only when told to.
_EXACT = {"float_precision": "round_trip", "low_memory": False} if pd.__version__ < "3.1" else {}


def _rows(content: bytes, separator: str) -> Iterator[Row]:
    lines: Iterable[str] = io.TextIOWrapper(io.BytesIO(content), "utf-8")
    lines = (line.replace("\t", " ").strip() for line in lines) if separator == " " else lines
    reader, line = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True), 1
    try:
        for place, typed in enumerate(reader):
            if any(cells := list(map(str.strip, typed))):
                yield place, line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"line {line}: a quotation mark is misplaced or never closed ({error})") from None


def _head(content: bytes, separator: str) -> Iterator[Row]:
    """The first 200 rows, or 20 wide ones."""
    wide = 0
    for row in islice(_rows(content, separator), 200):
        yield row
        if (wide := wide + (len(row[2]) > 100)) == 20:
            return


def _separator(content: bytes, narrow: bool) -> tuple[str, int]:
    """The separator that cuts most lines into one number of cells, and that number."""
    votes: dict[tuple[str, int], float] = defaultdict(float)
    # A semicolon wins a tie because decimal commas are regular too. Spaces, and lines like comments, count for less.
    for separator in (mark for mark in ";\t,| " if content.find(mark.encode(), 0, 2**20) >= 0):
        with suppress(InputError):
            for cells in (cells for *_, cells in _head(content, separator) if len(cells) > 1):
                weight = 0.6 if separator == " " else 1
                votes[separator, len(cells)] += weight / 1000 if cells[0].startswith("#") else weight
    if narrow and re.match(rb'\s*"?\w+"?\s*[\r\n]', content):
        return ";", 1
    if not votes:
        raise InputError("it has no rows, one column only, or a separator other than , ; | tab or space")
    return max(votes, key=votes.__getitem__)


def _decimal(rows: list[Row], separator: str) -> str:
    """Where semicolons separate, a point too may stand between thousands."""
    for mark in ",." if separator == ";" else ",":
        found = [cell for *_, cells in rows for cell in cells if mark in cell[:-1] and number(cell, mark) is not None]
        if found and all(re.fullmatch(r"[-+]?[1-9]\d{0,2}[,.]\d{3}", cell) for cell in found):
            line = next(line for _, line, cells in rows if found[0] in cells)
            raise InputError(f"line {line}: '{found[0]}' may have decimals or thousands. Set decimal = ',' or '.'")
        if found:
            return mark
    return "."


class Sheet:
    """A table's `names`, which are none without a header, its `width` and its `columns`."""

    def __init__(self, path: Path, options: DataOptions, narrow: bool = False) -> None:
        """Only a table that may be `narrow` can have a single column."""
        self.content = text.read(path, options.encoding)
        limits.check_lines(self.content)
        # Given the path of a plain file, pandas reads on several cores.
        self.source = path if options.encoding == "utf-8" and path.suffix.lower() not in text.OPENERS else self.content
        self.separator, self.width = _separator(self.content, narrow)
        head = list(_head(self.content, self.separator))
        whole = [row for row in head if len(row[2]) >= self.width]
        while self.width > 2 and not any(cells[self.width - 1] for *_, cells in whole):
            self.width -= 1
        self.notation = options.decimal or _decimal(whole, self.separator), options.decimal is not None
        # Which columns hold numbers shows best at the sample's end, away from titles.
        below = enumerate(zip(*(cells[: self.width] for *_, cells in whole[1:][-7:]), strict=True))
        self.numeric = {place for place, cells in below if sum(map(self._kind, cells)) > 0}
        self.start = next((place for place, _, cells in head if not self._is_title(cells)), len(self.content))
        rows = list(self._body(head))
        header = bool(rows) and self._has_header(rows, options)
        if len(rows) <= header:
            raise InputError("it has no rows")
        self.start, self.trailing = rows[header][0], len(rows[header][2]) > self.width
        self.inferable = all(_INFERRED_WRONGLY.isdisjoint(cells) for *_, cells in rows)
        self.names = rows[0][2][: self.width] if header else []
        # NumPy writes the header as a comment, whose first name may be an index's blank.
        above = next((cells for place, _, cells in reversed(head) if place < self.start), [""])
        if not header and options.header is None and above[0].startswith("#"):
            names = [cell.lstrip("# ") for cell in above if cell != "#"]
            self.names = names if len(names) == self.width else []
        elif self.names[:1] == ["#"] and self.content.find(f"# {self.separator}".encode(), 0, 2**20) >= 0:
            self.names[0] = ""

    def _kind(self, cell: str) -> int:
        return _NUMBER if number(cell, *self.notation) is not None else 0 if cell.lower() in MISSING else _WORD

    def _among_numbers(self, cells: list[str]) -> set[int]:
        """The kinds of a row's cells in the columns of numbers."""
        return {self._kind(cell) for place, cell in enumerate(cells) if place in self.numeric}

    def _is_comment(self, cells: list[str]) -> bool:
        """Other rows that start with # are data, such as #N/A or a colour. So may one be whose cells fit the table."""
        if not self._is_whole(cells):
            return cells[0].startswith("#")
        return cells[0].startswith("# ") and _WORD in self._among_numbers(cells)

    def _is_whole(self, cells: list[str]) -> bool:
        return len(cells) >= self.width and not any(cells[self.width :])

    def _is_title(self, cells: list[str]) -> bool:
        """A row that may be a damaged row or header is not."""
        filled = [cell for cell in cells if cell]
        words = [cell for cell in filled if self._kind(cell) == _WORD]
        if self._is_comment(cells) or len(filled) == 1 or self._is_whole(cells):
            return self._is_comment(cells) or (words == filled and 2 * len(filled) <= self.width)
        prose = words[:1] == filled[:1] and len(filled) - len(words) <= 1
        unlike = len(cells) < self.width and _WORD in self._among_numbers(cells)
        return len(filled) != self.width - 1 and (prose or unlike)

    def _body(self, rows: Iterable[Row] | None = None) -> Iterator[Row]:
        rows = _rows(self.content, self.separator) if rows is None else rows
        for place, line, cells in (row for row in rows if row[0] >= self.start and not self._is_comment(row[2])):
            if not self._is_whole(cells):
                found = f"has {len(cells)} cell(s) where the table has {self.width}: '{' '.join(cells):.40}'"
                raise InputError(f"line {line} {found}. The file may be cut short. Begin a note with #.")
            if cells[0].startswith("# "):
                raise InputError(f"line {line} may be a comment or a row. Delete it, or the space after its #.")
            yield place, line, cells

    def _has_header(self, rows: list[Row], options: DataOptions) -> bool:
        (_, line, top), target = rows[0], str(options.target or 0)
        if options.header is not None or (not target.lstrip("-").isdigit() and plain(target) in map(plain, top)):
            return options.header is not False
        numbers = [value for cell in top if (value := number(cell, *self.notation)) is not None]
        named, counted = (kind in self._among_numbers(top) for kind in (_WORD, _NUMBER))
        recurs = [any(row[2][n] == top[n] for row in rows[1:]) for n in range(self.width) if n not in self.numeric]
        # Columns are often called 0, 1, 2, … or by years.
        serial = len(numbers) > 2 and set(np.diff(numbers)) == {1}
        if named and (serial or not counted):
            return True
        if named or serial or (not counted and 0 < 2 * sum(recurs) < len(recurs)):
            raise InputError(f"line {line} may be a header or data. Set header = true or header = false.")
        return not (counted or any(recurs))

    def _parse(self, source: Path | bytes, skipped: int, numeric: set[int] | None) -> list[Any]:
        """Without `numeric`, pandas infers the types, which is quicker."""
        frame = pd.read_csv(
            io.BytesIO(source) if isinstance(source, bytes) else source,
            sep=r"\s+" if self.separator == " " else self.separator,
            decimal=self.notation[0],
            skiprows=skipped,
            names=range(self.width),
            dtype=None if numeric is None else {n: float if n in numeric else str for n in range(self.width)},
            na_values=_USUAL_MISSING if numeric is None else dict.fromkeys(numeric, _USUAL_MISSING),
            keep_default_na=False,
            skipinitialspace=b" " in self.content,
            **_EXACT,
        )
        return [c.to_numpy(float) if c.dtype.kind in "iuf" else c.fillna("").values for _, c in frame.items()]

    def _is_sound(self, found: list[Any]) -> bool:
        """pandas pads a short row, lets a stray quote swallow lines, and may mix types in a column."""
        words = [pd.unique(cells).tolist() for cells in found if cells.dtype != float]
        short = np.isnan(found[-1]).any() if found[-1].dtype == float else "" in words[-1]
        return not short and all(isinstance(word, str) and "\n" not in word for word in chain(*words))

    def columns(self, as_text: set[int]) -> list[Any]:
        """Floats, or text where a column is in `as_text` or any cell is not a plain number."""
        content, numeric = self.content, self.numeric - as_text
        limits.check_table(content, self.width)
        # pandas knows no comments, and trips on a lone CR.
        if not (self.trailing or (b"#" in content and 0 not in numeric) or (b"\r" in content and _CR.search(content))):
            with suppress(ValueError), warnings.catch_warnings(action="ignore"):
                inferred = self.inferable and not as_text and b"#" not in content
                if self._is_sound(found := self._parse(self.source, self.start, None if inferred else numeric)):
                    return found
        tidy, rows = io.StringIO(), (cells[: self.width] for *_, cells in self._body())
        csv.writer(tidy, delimiter=self.separator, quoting=csv.QUOTE_ALL).writerows(rows)
        with suppress(ValueError):
            return self._parse(tidy.getvalue().encode(), 0, numeric)
        return self._parse(tidy.getvalue().encode(), 0, set())

    def where(self, row: int) -> str:
        return f"line {next(islice(self._body(), row, None))[1]}"
