"""Finding the table in a text file. Its separator, title and header show in its first lines, and pandas reads it."""

import csv
import io
import re
import warnings
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain, islice, starmap
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from fedsim.core.errors import InputError
from fedsim.data import limits, text
from fedsim.data.cells import PLAIN, Notation, plain
from fedsim.data.options import DataOptions

_USUAL_MISSING = ("", "?", "NA", "NaN", "nan")


class Row(NamedTuple):
    place: int  # from 0, with blank rows counted
    line: int  # from 1; a quoted cell may span several
    cells: list[str]


def _rows(lines: Iterable[str], separator: str, first_line: int = 1) -> Iterator[Row]:
    def tidied(number: int, typed: str) -> str:
        typed = typed.replace("\t", " ").strip() if separator == " " else typed
        if number == line and typed.startswith("# "):  # a comment's quotes are not CSV's, and its # is no cell
            return typed.replace('"', "").replace("# ", '"# " ' if separator == " " else "# ", 1)
        return typed

    line, lines = first_line, starmap(tidied, enumerate(lines, first_line))
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    try:
        for place, cells in enumerate(reader):
            spans_lines = first_line + reader.line_num > line + 1
            if spans_lines and separator == "\t" and any("\t" in cell for cell in cells):
                raise csv.Error("a cell would hold tabs and line ends")
            if any(map(str.strip, cells)):
                yield Row(place, line, cells)
            line = first_line + reader.line_num
    except csv.Error as error:
        raise InputError(f"line {line}: a quotation mark is misplaced or never closed ({error})") from None


def _head(content: bytes, separator: str) -> Iterator[Row]:
    """The first 200 rows, or 10 long ones."""
    long = 0
    for row in islice(_rows(io.TextIOWrapper(io.BytesIO(content), "utf-8"), separator), 200):
        yield row
        long += len("".join(row.cells)) > 2000
        if long == 10:
            return


def _has_decimal_commas(cells: list[str]) -> bool:
    """Whether most cells are numbers, and all commas are theirs."""
    words = [cell for cell in cells if not re.fullmatch(r"\s*[-+]?\d+(,\d+)?([eE][-+]?\d+)?\s*", cell)]
    return 2 * len(words) < len(cells) and "," in "".join(cells) and "," not in "".join(words)


def _separator(content: bytes) -> tuple[str, int]:
    """The separator that cuts most lines into one number of cells, and that number."""
    votes: dict[tuple[str, int], float] = defaultdict(float)
    # Decimal commas are regular too, so a comma loses a tie. Spaces, and lines like comments, count for less.
    for separator in (mark for mark in ";\t,| " if mark.encode() in content):
        with suppress(InputError):
            for cells in (row.cells for row in _head(content, separator) if len(row.cells) > 1):
                weight = 0.6 if separator == " " else 1
                if separator in "| " and _has_decimal_commas(cells):
                    weight = 1.1
                votes[separator, len(cells)] += weight / 1000 if cells[0].startswith("#") else weight
    if not votes:
        raise InputError("it has no rows, one column only, or a separator other than , ; | tab or space")
    return max(votes, key=votes.__getitem__)


def _notation(rows: list[Row], separator: str) -> Notation:
    """Where semicolons separate, a point too may stand between thousands."""
    for mark in ",." if separator == ";" else ",":
        marked = [(row.line, cell) for row in rows for cell in row.cells if mark in cell[:-1]]
        numbers = [(line, cell) for line, cell in marked if Notation(mark).kind(cell) == "number"]
        if not all(re.fullmatch(r"[-+]?[1-9]\d{0,2}[,.]\d{3}\s*", cell) for _, cell in numbers):
            return Notation(mark)
        for line, cell in numbers:
            raise InputError(f"line {line}: '{cell}' may have decimals or thousands. Set decimal = ',' or '.'")
    return PLAIN


class Sheet:
    """A table's `names`, which are none without a header, its `width` and its `columns`."""

    def __init__(self, path: Path, options: DataOptions, lone_header: int | None = None) -> None:
        """A header of one name looks like a title, so `lone_header` must give its line."""
        self.path, self.encoding, self.lone_header = path, options.encoding, lone_header
        # pandas reads a plain file by its path, on several cores, so only its start is needed here.
        by_path = self.encoding == "utf-8" and path.suffix.lower() not in text.OPENERS
        self.content = text.read(path, self.encoding, start_only=by_path)
        self.source = path if by_path else self.content
        single = lone_header and not re.search(rb"[,;|\t]", self.content.splitlines()[lone_header - 1])
        self.separator, self.width = (";", 1) if single else _separator(self.content)
        limits.check_table(self.content, path.stat().st_size, self.width)

        head = [row for row in _head(self.content, self.separator) if row.line >= (lone_header or 1)]
        sample = [row for row in head if len(row.cells) >= self.width]
        while self.width > 2 and not any(row.cells[self.width - 1].strip() for row in sample):
            self.width -= 1  # the lines end in a separator
        self.notation = Notation(options.decimal, True) if options.decimal else _notation(sample, self.separator)
        # Which columns hold numbers shows best at the sample's end, away from titles.
        kinds = zip(*(map(self.notation.kind, row.cells[: self.width]) for row in sample[1:][-7:]), strict=True)
        self.numeric = {place for place, found in enumerate(kinds) if found.count("number") > found.count("word")}
        self.names, self.first = self._header_and_first_row(head, sample, options)

    def _header_and_first_row(self, head: list[Row], sample: list[Row], options: DataOptions) -> tuple[list[str], Row]:
        note = [""]
        while head and not self.lone_header and (self._is_note(head[0], sample) or self._is_title(head[0].cells)):
            note = head.pop(0).cells
        if head and self._stands_above_row_names(head[0].cells, sample):
            head[0].cells.insert(0, "")
        rows = list(self._checked(head))
        header = bool(rows) and self._is_header(rows[0], sample, options)
        if len(rows) <= header:
            raise InputError("it has no rows")
        if header:
            return [cell.strip() for cell in rows[0].cells[: self.width]], rows[1]
        # NumPy writes the header as a comment.
        names = [cell.lstrip("#").strip() for cell in note if cell != "#" and (cell, self.separator) != ("# ", " ")]
        commented = options.header is None and note[0].startswith("#") and self._is_whole(names)
        return names[: self.width] if commented else [], rows[0]

    def _is_whole(self, cells: list[str]) -> bool:
        return len(cells) >= self.width and not "".join(cells[self.width :]).strip()

    def _among_numbers(self, cells: list[str]) -> set[str]:
        """The kinds of a row's cells in the columns of numbers."""
        return {self.notation.kind(cell) for place, cell in enumerate(cells) if place in self.numeric}

    def _recurring(self, top: Row, sample: list[Row]) -> list[bool]:
        """For each column of words, whether this row's word comes again below, as a header's would not."""
        below = [row.cells for row in sample if row.line > top.line]
        worded = (place for place in range(self.width) if place not in self.numeric)
        return [any(cells[place].strip() == top.cells[place].strip() for cells in below) for place in worded]

    def _is_comment(self, cells: list[str]) -> bool:
        """Other rows that start with # are data, such as #N/A or a colour. So may one be whose cells fit the table."""
        if cells[0].startswith("#") and not self._is_whole(cells):
            return True
        return cells[0].startswith("# ") and "word" in self._among_numbers(cells)

    def _is_note(self, top: Row, sample: list[Row]) -> bool:
        """A comment above the table. Above words alone, one that fits is told from a row by its own words."""
        if top.cells[0].startswith("# ") and self._is_whole(top.cells) and not self.numeric:
            return not any(self._recurring(top, sample))
        return self._is_comment(top.cells)

    def _is_title(self, cells: list[str]) -> bool:
        kinds = [self.notation.kind(cell) for cell in cells if cell.strip()]
        if len(kinds) == 1 or self._is_whole(cells):  # a spreadsheet pads a title to the table's width
            return set(kinds) == {"word"} and 2 * len(kinds) <= self.width
        if len(kinds) == self.width - 1:  # a row or a header that has lost a cell
            return False
        prose = kinds[0] == "word" and kinds.count("word") >= len(kinds) - 1
        return prose or (len(cells) < self.width and "word" in self._among_numbers(cells))

    def _stands_above_row_names(self, cells: list[str], sample: list[Row]) -> bool:
        """R's write.table has no cell above its row names, nor has pandas between spaces. They are words, or count."""
        firsts = [row.cells[0] for row in sample]
        counts = firsts[0] == "1" or firsts[:2] == ["0", "1"]
        row_names = len(set(firsts)) == len(firsts) and (counts or 0 not in self.numeric)
        return row_names and len(cells) == self.width - 1 and set(map(self.notation.kind, cells)) == {"word"}

    def _is_header(self, top: Row, sample: list[Row], options: DataOptions) -> bool:
        if options.header is not None:
            return options.header
        target = str(options.target or 0)
        if not target.lstrip("-").isdigit() and plain(target) in map(plain, top.cells):
            return True
        kinds, recurring = self._among_numbers(top.cells), self._recurring(top, sample)
        named, counted = "word" in kinds, "number" in kinds
        # Columns are often called 0, 1, 2, … or by years.
        numbers = np.array([self.notation.number(cell) for cell in top.cells])
        steps = np.diff(numbers[~np.isnan(numbers)])
        serial = steps.size > 1 and set(steps) == {1}
        if named and (serial or not counted):
            return True
        if named or serial or (not counted and 0 < 2 * sum(recurring) < len(recurring)):
            advice = "Set header = true or false, or make it a # note."
            raise InputError(f"line {top.line} may be a header or data. {advice}")
        return not (counted or any(recurring))

    def _checked(self, rows: Iterable[Row]) -> Iterator[Row]:
        for row in (row for row in rows if not self._is_comment(row.cells)):
            if not self._is_whole(row.cells):
                found = f"has {len(row.cells)} cell(s) where the table has {self.width}: '{' '.join(row.cells):.40}'"
                raise InputError(f"line {row.line} {found}. The file may be cut short. Begin a note with #.")
            if row.cells[0].startswith("# "):
                raise InputError(f"line {row.line} may be a comment or a row. Delete it, or the space after its #.")
            yield row

    def _body(self) -> Iterator[tuple[int, str]]:
        """Each row's line and tidy text. Cutting is slow, so a plain line only has its separators counted."""
        content, separator = text.read(self.path, self.encoding), self.separator
        countable = separator != " " and b'"' not in content
        lines = islice(enumerate(io.TextIOWrapper(io.BytesIO(content), "utf-8"), 1), self.first.line - 1, None)
        for line, typed in lines:
            if countable and typed.count(separator) == self.width - 1 and (typed[0].isalnum() or typed[0] == "-"):
                yield line, typed
                continue
            rows = _rows(chain([typed], (later for _, later in lines)), separator, line)
            for row in self._checked(islice(rows, 1) if countable else rows):
                yield row.line, _quoted(row.cells[: self.width], separator)

    def where(self, row: int) -> str:
        return f"line {next(islice(self._body(), row, None))[0]}"

    def _parse(self, source: Path | bytes, skipped: int, as_text: set[int]) -> list[Any]:
        with warnings.catch_warnings(action="ignore", category=pd.errors.DtypeWarning):
            frame = pd.read_csv(
                io.BytesIO(source) if isinstance(source, bytes) else source,
                sep=r"\s+" if self.separator == " " else self.separator,
                decimal=self.notation.decimal,
                skiprows=skipped,
                header=None,
                quoting=csv.QUOTE_NONNUMERIC,  # makes every number a float, since integers have no −0
                dtype=dict.fromkeys(as_text, str) or None,
                na_values=dict.fromkeys({*range(self.width)} - as_text, _USUAL_MISSING) if as_text else _USUAL_MISSING,
                keep_default_na=False,
            )
        # Types cost time to give, so pandas guesses. But it respells TRUE, and numbers in a column with words far down.
        if respelt := {place for place, dtype in enumerate(frame.dtypes) if dtype in (bool, object)} - as_text:
            return self._parse(source, skipped, as_text | respelt)
        return [cells.values if cells.dtype == float else _coded(cells) for _, cells in frame.items()]

    def columns(self, as_text: set[int]) -> list[Any]:
        """Floats, or text where a column is in `as_text` or any cell is not a plain number."""
        # A column that starts with TRUE would otherwise be read twice.
        as_text = as_text | {n for n, cell in enumerate(self.first.cells) if cell.lower() in ("true", "false")}
        trailing = set(range(self.width, len(self.first.cells)))
        # The file as it is, or else its tidied rows. pandas miscounts the rows to skip at a CR or a comment's quote.
        if not (re.search(rb"\r[^\n]", self.content) or re.search(rb'# [^\n]*"', self.content)):
            with suppress(ValueError):
                found = self._parse(self.source, self.first.place, as_text | trailing)
                if len(found) == len(self.first.cells) and _is_sound(found[: self.width], found[self.width :]):
                    return found[: self.width]
        return self._parse(b"".join(typed.encode() for _, typed in self._body()), 0, as_text)


def _coded(cells: pd.Series) -> pd.Categorical:
    return pd.Categorical.from_codes(*cells.fillna("").factorize(), validate=False)


def _is_sound(columns: list[Any], trailing: list[pd.Categorical]) -> bool:
    """pandas pads a short row, knows no comments, and lets a stray quote swallow lines."""
    last = columns[-1]
    padded = np.isnan(last).any() if last.dtype == float else "" in last.categories.str.strip()
    overlong = any("".join(cells.categories).strip() for cells in trailing)
    words = ",".join(word for cells in columns if cells.dtype != float for word in cells.categories.tolist())
    return not (padded or overlong or re.search('["\r\n\0]|#( |,|$)', words))


def _quoted(cells: list[str], separator: str) -> str:
    """A line of CSV, twice as fast as csv.writer. No cell holds a NUL."""
    return '"' + "\0".join(cells).replace('"', '""').replace("\0", f'"{separator}"') + '"\n'
