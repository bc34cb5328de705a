"""What the cells of a column mean: numbers, words or nothing."""

import math
import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from fedsim.core.arrays import Array, Mask
from fedsim.core.errors import InputError

MISSING = frozenset({"", "?", "na", "n/a", "#n/a", "<na>", "nan", "null"})
_MISSING_NUMBER = MISSING | {"none", "-", "inf", "+inf", "-inf", "infinity", "-infinity"}
_DRESSED_NUMBER = re.compile(r"\W*\d[\d\s.,']*\D{0,8}")


def _tidy(cell: str) -> str:
    return unicodedata.normalize("NFKC", cell).strip()


class Notation(NamedTuple):
    """How numbers are written. Marks between thousands are accepted only where the study names the decimal mark."""

    decimal: str = "."
    grouped: bool = False

    def number(self, cell: str) -> float:
        """NaN unless the cell is a finite number."""
        cell = _tidy(cell)
        other = "," if self.decimal == "." else "."
        if self.grouped and re.fullmatch(rf"[-+]?[1-9]\d{{0,2}}([{other}'\s]\d{{3}})+([{self.decimal}]\d*)?", cell):
            cell = re.sub(rf"[{other}'\s]", "", cell)
        if other in cell or "_" in cell:
            return math.nan
        try:
            value = float(cell.replace(",", ".").replace("\N{MINUS SIGN}", "-"))
        except ValueError:
            return math.nan
        return value if math.isfinite(value) else math.nan

    def split(self, cells: Sequence[str]) -> tuple[Array, Array]:
        """The cells' numbers, with NaN for the other cells; and those cells' words, with None for numbers."""
        codes: dict[str, int] = {}
        places = [codes.setdefault(cell, len(codes)) for cell in cells]
        numbers = np.array([self.number(cell) for cell in codes])
        # A full stop after a word, as in the UCI Adult test file's labels, makes no other word of it.
        words = np.array([_tidy(cell).removesuffix(".") for cell in codes], object)
        words[~np.isnan(numbers)] = None
        return numbers[places], words[places]


@dataclass(frozen=True)
class Column:
    source: str
    name: str
    lines: Array
    numbers: Array
    words: Array | None
    """Where `numbers` is NaN, the cell's text."""
    verbatim: bool = False
    """Whether the study says that every cell is a category, however it looks."""

    @classmethod
    def of(cls, cells: Sequence[str], source: str, name: str, lines: Array) -> "Column":
        return cls(source, name, lines, *Notation().split(cells))

    @cached_property
    def _vocabulary(self) -> set[str]:
        return set() if self.words is None else set(self.words.tolist()) - {None}

    def _among(self, spellings: frozenset[str]) -> Mask:
        found = {word for word in self._vocabulary if word.lower() in spellings}
        if not found or self.words is None:
            return np.zeros(self.numbers.size, bool)
        return np.array([word in found for word in self.words], bool)

    def worded(self) -> Mask:
        return np.isnan(self.numbers) & ~self._among(_MISSING_NUMBER)

    def is_text(self) -> bool:
        return self.verbatim or bool(self.worded().any())

    def missing(self) -> tuple[Mask, str]:
        """The rows that have no value, and a sentence on the first."""
        absent = self._among(frozenset() if self.verbatim else MISSING if self.is_text() else _MISSING_NUMBER)
        word = self.words[absent.argmax()] if self.words is not None else ""
        return absent, f"{self.name} has no value" + (f" ('{word}')" if word else "")

    def categories(self) -> Array:
        """Numbers if all are, and otherwise words."""
        if not self.is_text():
            return self.numbers
        spelt = np.full(self.numbers.size, None) if self.words is None else self.words.copy()
        counted = ~np.isnan(self.numbers)
        spelt[counted] = [repr(number).removesuffix(".0") for number in self.numbers[counted].tolist()]
        return spelt

    def refusal(self, row: int, cause: str) -> InputError:
        return InputError(
            f"{self.source}, line {self.lines[row]}: {self.name} has '{self.categories()[row]:.60}'{cause}"
        )

    def values(self, advice: str = "") -> Array:
        """As `categories`, but refusing a column that looks like a slip. `advice` is on what else one can do."""
        values = self.categories()
        if self.verbatim or not self.is_text():
            return values
        worded, counted = self.worded(), ~np.isnan(self.numbers)
        if counted.sum() >= worded.sum():
            raise self.refusal(int(worded.argmax()), f" among numbers. Correct it.{advice}")
        if counted.any():
            raise self.refusal(int(counted.argmax()), f" among words. Correct it.{advice}")
        words = list(dict.fromkeys(values[worded]))
        if 2 * sum(bool(_DRESSED_NUMBER.fullmatch(word)) for word in words) > len(words):
            raise self.refusal(int(worded.argmax()), f", which is not a plain number. Remove units.{advice}")
        first: dict[str, str] = {}
        for word in words:
            if (other := first.setdefault(word.casefold(), word)) != word:
                raise self.refusal(int((values == word).argmax()), f", and '{other}' too. Spell them alike.{advice}")
        return values
