"""Writing a report: the page, the tables and the figures."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from fedsim.core.errors import InputError
from fedsim.report import figures as export
from fedsim.report import page, tables
from fedsim.report.boards import Board, comparison_board, sweep_board
from fedsim.report.comparisons import Comparison, read_comparisons
from fedsim.report.options import Options
from fedsim.report.sweeps import find_sweeps
from fedsim.report.table_files import write_tables
from fedsim.results import layout, owned

Folder = str | os.PathLike[str]
TABLES, FIGURES = "tables", "figures"


def _listed(value: str | Iterable[str]) -> list[str]:
    return [value] if isinstance(value, str) else list(value)


def _section(comparison: Comparison, options: Options, taken: dict[str, int]) -> page.ComparisonSection:
    return page.ComparisonSection(
        comparison,
        comparison_board(comparison, options, taken),
        [tables.ranking_table(comparison, ranking, options) for ranking in comparison.rankings],
        [tables.time_table(comparison, ranking, options) for ranking in comparison.rankings],
        tables.traffic_table(comparison),
    )


def _name_apart(boards: list[Board]) -> None:
    seen: set[str] = set()
    for place, board in enumerate(boards, 1):
        if not board.name or board.name.casefold() in seen:
            board.name += f"_{place}"
        seen.add(board.name.casefold())


def write_report(
    folders: Folder | Iterable[Folder],
    out: Folder | None = None,
    *,
    target: str | None = None,
    downlink_weight: float = 1.0,
    per_worker: bool = False,
    links: str | Iterable[str] = (),
    figures: str | Sequence[str] | None = None,
    formats: str | Sequence[str] = ("pdf", "png"),
) -> Path:
    """Write report.html, tables/ and figures/ for one result folder, or several side by side. Returns the page.

    `out` defaults to the first folder. `target`, such as "gap=1e-6", replaces the runs' own `stop`. `links`
    replace the time model's three. `figures` are names or patterns: by default the charts that the page opens with.
    """
    paths = [Path(folders)] if isinstance(folders, str | os.PathLike) else list(map(Path, folders))
    if not paths:
        raise InputError("a report needs at least one result folder")
    options = Options.read(downlink_weight, per_worker, _listed(links), target)
    export.check_formats(formats := _listed(formats))
    taken: dict[str, int] = {}
    # A diverged run's figures may be infinite.
    with np.errstate(invalid="ignore", over="ignore"):
        comparisons = read_comparisons(paths, options)
        sections = [_section(comparison, options, taken) for comparison in comparisons]
        sweeps = [
            page.SweepSection(sweep, sweep_board(sweep, options, taken), tables.slope_table(sweep, options))
            for sweep in find_sweeps(comparisons)
        ]
    _name_apart(boards := [section.board for section in sections] + [section.board for section in sweeps])
    chosen = export.choose(boards, None if figures is None else _listed(figures))
    title = " and ".join(dict.fromkeys(path.resolve().name for path in paths))
    every_table = [table for each in sections for table in (*each.rankings, *each.times, each.traffic)]
    folder = Path(out or paths[0])
    drawings = (f"{FIGURES}/{name}.{kind}" for name in chosen for kind in formats)
    owned.check(folder / name for name in (layout.REPORT, *layout.REPORT_TABLES, *drawings))
    try:
        owned.write_text(folder / layout.REPORT, page.render(title, sections, sweeps, options))
        write_tables([*every_table, *(section.slopes for section in sweeps)], folder / TABLES)
        export.write_figures(chosen, formats, folder / FIGURES)
    except OSError as error:
        raise InputError(f"cannot write the report to {folder}: {error.strerror}") from None
    return folder / layout.REPORT
