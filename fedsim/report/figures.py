"""Charts as files for a paper."""

import copy
from collections.abc import Callable, Iterator, Sequence
from fnmatch import fnmatchcase
from pathlib import Path

import msgspec
import vl_convert

from fedsim.core.errors import unknown
from fedsim.report.boards import Board, slug
from fedsim.report.charts import Chart
from fedsim.report.scales import Spec
from fedsim.report.styles import CONFIG, STYLES
from fedsim.results import owned

Figure = tuple[Board, Chart, str | None]
"""A chart, and the key of its horizontal axis if it has a choice of them."""

_FROM_SVG: dict[str, Callable[[str], bytes]] = {
    "pdf": vl_convert.svg_to_pdf,
    "png": lambda svg: vl_convert.svg_to_png(svg, ppi=216),
    "svg": str.encode,
}
FORMATS = (*_FROM_SVG, "json")


def _catalogue(boards: list[Board]) -> Iterator[tuple[str, Figure, bool]]:
    """Every figure's name, and whether the page shows it at first."""
    for board in boards:
        for key, chart in board.lines.items():
            for axis in board.axes:
                yield f"{board.name}/{slug(key)}-vs-{slug(axis)}", (board, chart, axis), (key, axis) in board.panels
        for key, chart in board.bars.items():
            yield f"{board.name}/{key}", (board, chart, None), True


def choose(boards: list[Board], patterns: Sequence[str] | None) -> dict[str, Figure]:
    """By name. A pattern matches a whole name, or its part after the slash. None means those on the page."""
    known = list(_catalogue(boards))
    if patterns is None:
        return {name: figure for name, figure, shown in known if shown}
    chosen: dict[str, Figure] = {}
    for pattern in patterns:
        found = {name: f for name, f, _ in known if fnmatchcase(name, pattern) or fnmatchcase(name, f"*/{pattern}")}
        if not found:
            raise unknown("figure", pattern, {name if "/" in pattern else Path(name).name for name, _, _ in known})
        chosen |= found
    return chosen


def check_formats(formats: Sequence[str]) -> None:
    for name in formats:
        if name not in FORMATS:
            raise unknown("format", name, FORMATS)


def standalone(board: Board, chart: Chart, axis: str | None) -> Spec:
    """The chart with its data, legend and notes, as `assemble` in page.js makes it in a browser."""
    spec = copy.deepcopy(chart.spec)
    if axis:
        spec["layer"][0]["encoding"]["x"] = board.axes[axis]
    values = {
        "labels": board.labels,
        "styled": list(board.styled),
        "colours": [STYLES[style][0] for style in board.styled.values()],
        "markers": [STYLES[style][1] for style in board.styled.values()],
        "focus": -1,
        "xKey": axis or "",
        "logX": bool(axis) and board.axes[axis or ""]["scale"]["type"] == "log",
    }
    others = len(board.labels) - len(board.styled)
    notes = [*chart.notes, *([f"Grey: {others} other runs."] if others and axis else [])]
    return {
        "$schema": "https://vega.github.io/schema/vega-lite/v6.json",
        "width": 340,
        "height": 230 if axis else 24 * len(board.styled),
        **spec,
        **({"title": {"text": notes}} if notes else {}),
        "params": [*spec.get("params", []), *({"name": name, "value": value} for name, value in values.items())],
        "data": {"values": board.rows},
        "config": CONFIG,
    }


def write_figures(figures: dict[str, Figure], formats: Sequence[str], folder: Path) -> None:
    for name, figure in figures.items():
        # Unlike the json module, msgspec writes what is not finite as null.
        spec = msgspec.json.encode(standalone(*figure))
        svg = vl_convert.vegalite_to_svg(spec.decode(), allowed_base_urls=[])
        for kind in formats:
            with owned.writing(folder / f"{name}.{kind}") as file:
                file.write(spec if kind == "json" else _FROM_SVG[kind](svg))
