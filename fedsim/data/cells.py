"""What the cells of a column mean: numbers, categories or nothing."""

import math
import re
from collections.abc import Callable, Collection, Iterable
from typing import Literal, NamedTuple
from unicodedata import normalize

import numpy as np
import pandas as pd

from fedsim.core.arrays import Array, Mask
from fedsim.core.errors import InputError

MISSING = {"", "?", "na", "n/a", "#n/a", "<na>", "nan", "null", "\\n", "#ref!", "#value!", "#div/0!"}
MISSING_NUMBER = MISSING | {"none", "-", "inf", "+inf", "-inf", "infinity", "-infinity"}
_TOTALS = r"((grand )?total[se]?|sum|(gesamt)?(summe|ergebnis)|gesamt|average|mean|mittelwert|moyenne|promedio):?"
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_NOT_CATEGORIES = {
    rf"(\w+,? )?(\d+[-/.]\d\d?[-/.]\d|\d\d?:\d\d|\d+\W*{_MONTH}\W*\d|{_MONTH}\W+\d).*|\d{{4}}-[01]\d": "a date or time",
    # Bounds and ranks, such as <=50K, 65+ and 1st, are categories.
    r"(?!.*(\+|\d(st|nd|rd|th))$)[^\w<>≤≥]*\d[\d\s.,']*\D{0,8}((?<=m)[23])?": "not a plain number. Remove units",
}


def plain(name: str) -> str:
    """A column's name, less what people spell in more than one way."""
    return re.sub(r"[\s_\-]", "", name).casefold()


class Notation(NamedTuple):
    decimal: str = "."
    grouped: bool = False  # whether marks may stand between thousands

    def number(self, cell: str) -> float:
        """NaN unless the cell is a finite number."""
        cell, other = normalize("NFKC", cell).strip().replace("\N{MINUS SIGN}", "-"), ".,".strip(self.decimal)
        if self.grouped and re.fullmatch(rf"[-+]?[1-9]\d{{0,2}}([{other}'’\s]\d{{3}})+([{self.decimal}]\d*)?", cell):
            cell = re.sub(rf"[{other}'’\s]", "", cell)
        try:
            value = float(cell.replace(",", "."))
        except ValueError:
            return math.nan
        return value if math.isfinite(value) and other not in cell and "_" not in cell else math.nan

    def kind(self, cell: str) -> Literal["number", "missing", "word"]:
        if math.isnan(self.number(cell)):
            return "missing" if cell.strip().lower() in MISSING else "word"
        return "number"


PLAIN = Notation()


def refuse_totals(columns: list[Array], where: Callable[[int], str]) -> None:
    for cells in (cells for cells in columns if cells.dtype != float):
        if re.fullmatch(_TOTALS, cells[-1].strip().lower()) and cells[-1] not in cells[:-1]:
            raise InputError(f"{where(cells.size - 1)} is a row of totals ('{cells[-1]}'). Remove it.")
    numbers = [cells for cells in columns if cells.dtype == float and cells.size > 5 and np.isfinite(cells[-1])]
    # A total is larger than its terms, which a 1 among zeros and ones is not. In one column that may be chance.
    summed = all(np.isclose(cells[-1], np.nansum(cells[:-1]), 1e-3, 0) for cells in numbers)
    if summed and sum(abs(cells[-1]) > np.abs(cells[:-1]).max() for cells in numbers) > 1:
        raise InputError(f"{where(numbers[0].size - 1)} is a row of totals: it sums the rows above. Remove it.")


def refuse_second_header(names: list[str], columns: list[Array], where: Callable[[int], str]) -> None:
    """As in files that were joined. Any column of numbers refuses it by itself."""
    if names and all(cells.dtype != float for cells in columns):
        repeats = np.logical_and.reduce([cells == name for name, cells in zip(names, columns, strict=True)])
        if repeats.any():
            raise InputError(f"{where(int(repeats.argmax()))} repeats the header. Remove it.")


def _disguised_number(words: Collection[str]) -> str | None:
    """The first of many fractions that differ in their digits alone, such as 1.5D+00 or tensor(6.5)."""
    fractions = [word for word in words if re.search(r"\d[.,]\d", word)]
    if len(fractions) > 20 and len({re.sub(r"[-+\d.,]|(?<=\d)e", "", word) for word in words}) == 1:
        return fractions[0]
    return None


class Column:
    """Cells of text, of which each distinct one is judged once. What is missing becomes NaN."""

    def __init__(self, name: str, cells: Array, where: Callable[[int], str], notation: Notation = PLAIN) -> None:
        self.name, self.where, coded = name, where, pd.Categorical(cells)
        self.codes: Array = coded.codes
        self.typed: list[str] = coded.categories.tolist()
        self.numbers = np.array([notation.number(cell) for cell in self.typed], float)
        # A full stop after a word, as in the UCI Adult test file's labels, makes no other word of it.
        self.words = [normalize("NFKC", cell).strip().removesuffix(".") for cell in self.typed]
        self.worded = np.isnan(self.numbers) & ~self._among(MISSING_NUMBER)

    def _among(self, spellings: set[str]) -> Mask:
        return np.array([word.lower() in spellings for word in self.words], bool)

    def refusal(self, which: int | np.integer, cause: str) -> InputError:
        place = self.where(int((self.codes == which).argmax()))
        return InputError(f"{place}: {self.name} has '{self.typed[which].strip():.60}'{cause}")

    def floats(self) -> Array:
        if self.worded.any():
            raise self.refusal(self.worded.argmax(), ", where the training data has numbers")
        return self.numbers.take(self.codes)

    def categories(self, verbatim: bool) -> pd.Categorical:
        """In sorted order. 1 and 1.0 are one category, but numbers too long for a float stay apart."""
        words, spellings = np.array(self.words, object), dict[str, str]()
        for which in np.flatnonzero(~np.isnan(self.numbers)):
            value, spelling = float(self.numbers[which]), re.sub("[.,]0+$", "", words[which])
            words[which] = repr(value).removesuffix(".0") + (f" {words[which]}" if abs(value) >= 2**53 else "")
            if (other := spellings.setdefault(words[which], spelling)) != spelling:
                raise self.refusal(which, f", and '{other}' too. Spell them alike, or put a letter before such codes.")
        words[self._among(set() if verbatim else MISSING if self.worded.any() else MISSING_NUMBER)] = None
        return pd.Categorical(words)[self.codes]

    def among(self, known: Iterable[str]) -> pd.Categorical:
        """`categories` in a test table. A new word is none of the `known`, but nor may it be one of them respelt."""
        spellings = {word.casefold(): word for word in known}
        for which, word in enumerate(self.words):
            if not np.isnan(self.numbers[which]):
                raise self.refusal(which, ", where the training data has words. Spell them alike, or set text_columns.")
            if (other := spellings.get(word.casefold(), word)) != word:
                raise self.refusal(which, f", and the training data '{other}'. Spell them alike.")
        return self.categories(verbatim=False)

    def values(self, advice: str = "", label: bool = True) -> Array | pd.Categorical:
        """Numbers or categories. A column that looks like a slip is refused, with `advice` on what else one can do."""
        if not self.worded.any():
            return self.floats()
        counts, counted = np.bincount(self.codes), ~np.isnan(self.numbers)
        if counts[counted].sum() >= counts[self.worded].sum():
            raise self.refusal(self.worded.argmax(), f" among numbers. Correct it.{advice}")
        words = {self.words[which]: which for which in np.flatnonzero(self.worded)}
        for pattern, kind in () if label else _NOT_CATEGORIES.items():
            if 2 * len(found := list(filter(re.compile(pattern, re.IGNORECASE).fullmatch, words))) > len(words):
                raise self.refusal(words[found[0]], f", which is {kind}.{advice}")
        if not label and (disguised := _disguised_number(words)):
            raise self.refusal(words[disguised], f", which is not a plain number.{advice}")
        if counted.any():
            raise self.refusal(counted.argmax(), f" among words. Correct it.{advice}")
        first: dict[str, str] = {}
        for word, which in words.items():
            if (other := first.setdefault(word.casefold(), word)) != word:
                raise self.refusal(which, f", and '{other}' too. Spell them alike.{advice}")
        return self.categories(verbatim=False)
