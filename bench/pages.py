"""What the scripts that write measured tables into docs/ share."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from fedsim.report.progress import progress_display
from fedsim.report.writing import FIGURES, write_report
from fedsim.results.reading import Results
from fedsim.study.files import Source, read_study
from fedsim.study.request import Request
from fedsim.study.submit import submit

ROOT = Path(__file__).parents[1]


def carry_out(study: Source, out: Path, tuning: dict[str, Any] | None = None, flags: Iterable[str] = ()) -> Results:
    """`fedsim run` or `fedsim tune`, without the report. What `out` already holds is kept."""
    request = Request(
        read_study(study, flags), str(out), task="run" if tuning is None else "tune", options=tuning or {}
    )
    with progress_display() as listener:
        submit(request, 2, listener)
    return Results(out)


def markdown(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "".join(f"| {' | '.join(map(str, line))} |\n" for line in lines)


def put_table(page: Path, name: str, table: str) -> None:
    """Print the table, and replace the one that follows the page's `<!-- name -->`."""
    print(f"{name}\n{table}", flush=True)
    marked = re.compile(rf"(<!-- {re.escape(name)} -->\n)(\|.*\n)*")
    text, found = marked.subn(lambda match: match[1] + table, page.read_text("utf-8"))
    if not found:
        raise SystemExit(f"{page} has no place for the table '{name}'")
    page.write_text(text, "utf-8")


def save_figure(results: Results, pattern: str, name: str) -> None:
    """Copy the one chart of the report that matches the pattern to docs/figures."""
    with TemporaryDirectory() as out:
        write_report(results.folder, out, figures=pattern, formats="svg")
        (figure,) = Path(out, FIGURES).glob("*/*.svg")
        drawing = figure.read_text("utf-8")
    # A paper's column is too small for a screen.
    larger = re.sub(r'"([\d.]+)pt"', lambda length: f'"{1.5 * float(length[1]):.0f}pt"', drawing, count=2)
    (ROOT / "docs" / "figures" / f"{name}.svg").write_text(larger, "utf-8")
