"""Tables as CSV, in full precision, as LaTeX and as Markdown."""

import re
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from fedsim.report.labels import for_latex, for_markdown, printable
from fedsim.report.tables import Table
from fedsim.results import layout, owned
from fedsim.results.writing import write_table

FORMATS = ("tex", "md", "csv")
_NUMBER = re.compile(r"(?<![\w.=])([-+]?\d+(?:\.\d+)?e[-+]?\d+|[-+]\d+(?:\.\d+)?)(?![\w.])")
"""One with a sign or an exponent, which needs LaTeX's mathematics."""


def _latex_number(text: str) -> str:
    digits, _, exponent = text.partition("e")
    return f"${digits} \\cdot 10^{{{int(exponent)}}}$" if exponent else f"${digits}$"


def _latex_figures(text: str) -> str:
    parts = _NUMBER.split(text)
    parts[0::2], parts[1::2] = map(for_latex, parts[0::2]), map(_latex_number, parts[1::2])
    return "".join(parts).replace(" -- ", "--") if len(parts) == 1 else "".join(parts).replace(" -- ", " to ")


def _body(table: Table, text: Callable[[str], str], figures: Callable[[str], str], bold: str) -> list[list[str]]:
    return [
        [
            (bold if (place, column.key) in table.bold else "{}").format((figures if column.numeric else text)(cell))
            for column, cell in zip(table.columns, row, strict=True)
        ]
        for place, row in enumerate(table.cells())
    ]


def _latex(table: Table) -> str:
    def line(cells: Iterable[str]) -> str:
        return " & ".join(cells) + r" \\"

    lines = [
        *(f"% {key}: {printable(value)}" for key, value in table.about.items() if value),
        r"\begin{tabular}{" + "".join("r" if column.numeric else "l" for column in table.columns) + "}",
        r"\toprule",
        line(for_latex(column.title) for column in table.columns),
        r"\midrule",
        *map(line, _body(table, for_latex, _latex_figures, r"\textbf{{\boldmath {}}}")),
        r"\bottomrule",
        r"\end{tabular}",
    ]
    return "\n".join(lines) + "\n"


def _markdown(table: Table) -> str:
    rows = [
        [for_markdown(column.title) for column in table.columns],
        ["---:" if column.numeric else "---" for column in table.columns],
        *_body(table, for_markdown, for_markdown, "**{}**"),
    ]
    about = " ".join(f"{key.capitalize()}: {for_markdown(value)}." for key, value in table.about.items() if value)
    return f"{about}\n\n" * bool(about) + "".join(f"| {' | '.join(row)} |\n" for row in rows)


def _exact(value: Any) -> Any:
    if isinstance(value, str):
        return printable(value)
    return int(value) if isinstance(value, float) and value.is_integer() and abs(value) < 2**53 else value


def write_file(path: Path, tables: list[Table]) -> None:
    """In the format that its ending names."""
    if path.suffix.lower() == ".csv":
        rows = [table.about | row for table in tables for row in table.rows]
        write_table(path, [{printable(key): _exact(value) for key, value in row.items()} for row in rows])
    elif path.suffix.lower() == ".md":
        owned.write_text(path, "\n".join(map(_markdown, tables)))
    else:
        owned.write_text(path, "\n".join(["% Needs \\usepackage{booktabs}.", *map(_latex, tables)]))


def write_tables(tables: list[Table], folder: Path) -> None:
    for path in (folder / name for name in layout.REPORT_TABLES):
        if named := [table for table in tables if table.name == path.stem and table.rows]:
            write_file(path, named)
        else:
            # An earlier report's table would pass for this one's.
            owned.remove([path])
