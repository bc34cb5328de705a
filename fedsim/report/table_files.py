"""Tables as CSV, in full precision, and as LaTeX."""

import re
import unicodedata
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from fedsim.report.labels import printable
from fedsim.report.tables import Table
from fedsim.results import owned
from fedsim.results.writing import write_table

_NAMES = ("ranking", "time", "traffic", "slopes")
_WORDS = {"\\": "backslash", "~": "asciitilde", "^": "asciicircum", "<": "less", ">": "greater", "|": "bar"}
_SYMBOLS = {"×": "times", "≤": "le", "≥": "ge", "µ": "mu", "…": "ldots"}
_GREEK = {
    letter: unicodedata.name(letter).split()[-1].lower().replace("lamda", "lambda")
    for letter in "αβγδεζηθικλμνξπρστυφχψω"
}
_GREEK |= {letter: _GREEK[letter.lower()].title() for letter in "ΓΔΘΛΞΠΣΦΨΩ"}
_LATEX = str.maketrans(
    {
        **{mark: f"\\{mark}" for mark in "&%$#_{}"},
        **{mark: f"\\text{word}{{}}" for mark, word in _WORDS.items()},
        **{mark: f"$\\{word}$" for mark, word in (_SYMBOLS | _GREEK).items()},
        # Braces keep these from forming ligatures, or an argument of the \\ before them.
        **{mark: f"{{{mark}}}" for mark in "[*`'"},
        "-": "-{}",
        "–": "--",
        "−": "$-$",
    }
)


def latex_text(text: str) -> str:
    return printable(" ".join(text.split())).translate(_LATEX)


def _latex_number(text: str) -> str:
    if parts := re.fullmatch(r"([-+]?[\d.]+)(?:e(-?\d+))?", text):
        return f"${parts[1]} \\cdot 10^{{{parts[2]}}}$" if parts[2] else f"${text}$"
    return latex_text(text)


def latex(table: Table) -> str:
    def line(cells: Iterator[str]) -> str:
        return " & ".join(cells) + r" \\"

    writers = [_latex_number if column.numeric else latex_text for column in table.columns]
    lines = [
        *(f"% {key}: {printable(value)}" for key, value in table.about.items() if value),
        r"\begin{tabular}{" + "".join("r" if column.numeric else "l" for column in table.columns) + "}",
        r"\toprule",
        line(latex_text(column.title) for column in table.columns),
        r"\midrule",
        *(line(write(cell) for write, cell in zip(writers, row, strict=True)) for row in table.cells()),
        r"\bottomrule",
        r"\end{tabular}",
    ]
    return "\n".join(lines) + "\n"


def _flat(row: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    for key, value in row.items():
        if isinstance(value, tuple):
            yield from zip((key.replace("range", end) for end in ("least", "most")), value, strict=True)
        elif isinstance(value, str):
            yield key, printable(value)
        else:
            yield key, int(value) if isinstance(value, float) and value.is_integer() and abs(value) < 2**53 else value


def write_tables(tables: list[Table], folder: Path) -> None:
    for name in _NAMES:
        if not (named := [table for table in tables if table.name == name and table.rows]):
            # An earlier report's table would pass for this one's.
            owned.remove(folder / f"{name}.{kind}" for kind in ("csv", "tex"))
            continue
        write_table(folder / f"{name}.csv", [dict(_flat(t.about | row)) for t in named for row in t.rows])
        owned.write_text(folder / f"{name}.tex", "\n".join(["% Needs \\usepackage{booktabs}.\n", *map(latex, named)]))
