"""Charts on paper, drawn by Matplotlib."""

import io
import math
import re
import textwrap
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import matplotlib
import numpy as np
from matplotlib import ticker
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from fedsim.core.arrays import Array
from fedsim.report.axes import Axis
from fedsim.report.boards import Bars, Board, Chart
from fedsim.report.curves import Curve
from fedsim.report.labels import for_matplotlib
from fedsim.report.styles import GREY, INK, PARTS, STYLES

Legend = dict[str, Artist]
_MARKERS_A_LINE = 5
_DOTS_AN_INCH = 300
_DOTTED: dict[str, Any] = {"linestyle": (0, (1, 2)), "linewidth": 0.9}
_CROSS: dict[str, Any] = {"marker": "x", "markersize": 4.5, "markeredgewidth": 0.9, "linestyle": "none"}
_RULES: dict[str, dict[str, Any]] = {
    which: {"color": INK, "dashes": dashes, "linewidth": 0.5, "zorder": 1.5}
    for which, dashes in (("x", (8, 3, 2, 3)), ("y", (6, 4)))
}
_FORMULAS = re.compile(r"\|?f\(x\) − f\*\|?|[fg]\(x\)|x\*")
_UNDATED = {"pdf": {"CreationDate": None}, "svg": {"Date": None}, "png": {}}
_PAPER: dict[Any, Any] = {
    # STIX comes with Matplotlib, and matches the Times of most proceedings. Type 42 is TrueType.
    "font.family": ["STIXGeneral", "DejaVu Sans"],
    "mathtext.fontset": "stix",
    "pdf.fonttype": 42,
    "svg.hashsalt": "fedsim",
    "axes.titlesize": "medium",
    "axes.titlepad": 3,
    "axes.labelpad": 2,
    "axes.linewidth": 0.5,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "#E8E8E8",
    "grid.linewidth": 0.4,
    "hatch.linewidth": 0.3,
    **{f"{tick}.major.{key}": value for tick in ("xtick", "ytick") for key, value in (("size", 2.5), ("pad", 1.5))},
    **{f"{tick}.major.width": 0.5 for tick in ("xtick", "ytick")},
    "legend.frameon": False,
    "legend.borderpad": 0,
    "legend.borderaxespad": 0.2,
    "legend.columnspacing": 1.2,
    "legend.handlelength": 2.8,
    "legend.handletextpad": 0.5,
    "legend.labelspacing": 0.25,
    "figure.constrained_layout.h_pad": 0.02,
    "figure.constrained_layout.w_pad": 0.02,
}


@dataclass(frozen=True)
class Sheet:
    """Lengths are in inches."""

    width: float = 3.25
    height: float = 2.2
    """Of a row of panels."""
    columns: int = 1
    font_size: float = 8

    def letters(self, length: float) -> int:
        """About how many fit in a length."""
        return max(10, int(length * 72 / (0.46 * self.font_size)))


def _power(value: float) -> str:
    digits, exponent = f"{value:.5e}".split("e")
    factor = {1: "", -1: "-"}.get(float(digits), f"{float(digits):g}{{\\cdot}}")  # type: ignore[call-overload]
    return f"${factor}10^{{{int(exponent)}}}$" if value else "0"


def _plain(value: float) -> str:
    return f"{value:.10g}".replace("-", "−")


def _set_up(ax: Axes, which: str, axis: Axis, least: float, most: float) -> None:
    """Scale, range, title and ticks, which are powers of ten unless the numbers are short."""
    options = {"linthresh": axis.threshold} if axis.scale == "symlog" else {}
    getattr(ax, f"set_{which}scale")(axis.scale, **options)
    getattr(ax, f"set_{which}lim")(least, most)
    side = getattr(ax, f"{which}axis")
    title = axis.title
    if "$" not in title:
        title = _FORMULAS.sub(lambda found: f"${found[0].replace('−', '-').replace('*', '^*')}$", title)
    side.set_label_text(for_matplotlib(title))
    has_decades = axis.scale == "symlog" or (axis.scale == "log" and most > 100 * least)
    if axis.ticks:
        side.set_major_locator(ticker.FixedLocator(axis.ticks))
    elif axis.scale == "log" and most > 8 * least:
        digits = (1,) if has_decades else (1, 3) if most > 20 * least else (1, 2, 5)
        side.set_major_locator(ticker.LogLocator(subs=digits, numticks=7))
    elif axis.scale != "symlog":
        side.set_major_locator(ticker.MaxNLocator(4 if which == "x" else 7, steps=[1, 2, 5, 10]))
    short = (axis.ticks or not has_decades) and 1e-2 <= max(abs(least), abs(most)) < 1e4
    side.set_major_formatter(lambda value, place: _plain(float(f"{value:.4g}")) if short else _power(value))
    side.set_minor_locator(ticker.NullLocator())


def _draw_rules(ax: Axes, x: Axis, y: Axis) -> None:
    for value in x.rules.values():
        ax.axvline(value, **_RULES["x"])
    for value in y.rules.values():
        ax.axhline(value, **_RULES["y"])


def _x_range(chart: Chart) -> tuple[float, float]:
    if chart.x.limits:
        return chart.x.limits
    values = np.concatenate([list(chart.x.rules.values()), *(curve.x for curve in chart.curves if curve)])
    if chart.x.scale == "log":
        logs = np.log10(values[values > 0]) if (values > 0).any() else np.zeros(1)
        margin = np.ptp(logs) * 0.03 or 0.5
        return 10 ** (logs.min() - margin), 10 ** (logs.max() + margin)
    margin = np.ptp(values) * 0.03 if values.size and np.ptp(values) else 1
    return values.min() - margin if chart.discrete else 0, values.max(initial=0) + margin


def _marked(x: Array, y: Array, log: bool, run: int) -> list[int]:
    """The last point in each stretch of a line, which includes its end. Runs take turns, so markers seldom meet."""
    shown = np.flatnonzero(np.isfinite(y) & ((x > 0) | (not log)))
    along = np.log(x[shown]) if log else x[shown]
    if not shown.size or not np.ptp(along):
        return shown[-1:].tolist()  # type: ignore[no-any-return]
    stretch = np.ceil((along - along[0]) / np.ptp(along) * _MARKERS_A_LINE - run % 4 / 4 - 1e-9)
    return shown[np.r_[np.diff(stretch) > 0, True] & (stretch > 0)].tolist()  # type: ignore[no-any-return]


def _draw_run(ax: Axes, chart: Chart, run: int, curve: Curve, legend: Legend) -> None:
    x, y = curve.x, np.where(np.isfinite(curve.y), curve.y, np.nan)
    if chart.x.scale == "log":
        x = np.where(x > 0, x, np.nan)
    if run not in chart.styled:
        ax.plot(x, y, color=GREY, linewidth=0.4, zorder=1.2)
        return
    style, (bottom, top) = STYLES[chart.styled[run]], sorted(ax.get_ylim())
    if curve.low is not None and curve.high is not None:
        low, high = curve.low.clip(bottom, top), curve.high.clip(bottom, top)
        if chart.discrete:
            ax.vlines(x, low, high, color=style.colour, linewidth=0.7)
        else:
            # Its edge shows a seed that went on alone, where the band has no height.
            ax.fill_between(x, low, high, facecolor=(style.colour, 0.15), edgecolor=(style.colour, 0.4), linewidth=0.3)
    if curve.bound is not None:
        lone = np.isfinite(curve.bound).sum() == 1
        ax.plot(x, curve.bound, color=style.colour, marker="_" if lone else "", **_DOTTED)
    label = for_matplotlib(chart.labels[run])
    (legend[label],) = ax.plot(
        x,
        y,
        label=label,
        color=style.colour,
        dashes=style.dashes if style.dashes[1] else (None, None),
        linewidth=1.1,
        marker=style.marker,
        markevery=None if chart.discrete else _marked(x, y, chart.x.scale == "log", run),
        markersize=3.4 if style.marker in "sD" else 4.2,
        markeredgecolor="white",
        markeredgewidth=0.3,
    )
    left, right = sorted(ax.get_xlim())
    if failed := [(end.x, min(max(end.y, bottom), top)) for end in curve.ends if end.failed and left <= end.x <= right]:
        ax.plot(*zip(*failed, strict=True), color=style.colour, clip_on=False, zorder=3, **_CROSS)


def draw(ax: Axes, chart: Chart) -> Legend:
    """Returns the runs' lines, by label."""
    _set_up(ax, "x", chart.x, *_x_range(chart))
    _set_up(ax, "y", chart.y, *chart.y.limits or (0, 1))
    if chart.title:
        ax.set_title(for_matplotlib(chart.title))
    _draw_rules(ax, chart.x, chart.y)
    legend: Legend = {}
    for run, curve in enumerate(chart.curves):
        if curve:
            _draw_run(ax, chart, run, curve, legend)
    return legend


def other_marks(charts: list[Chart]) -> Legend:
    """What a legend must explain besides the runs."""
    shown = [curve for chart in charts for run, curve in enumerate(chart.curves) if curve and run in chart.styled]
    failures = dict.fromkeys(end.outcome for curve in shown for end in curve.ends if end.failed)
    marks: Legend = {}
    for which, style in _RULES.items():
        if names := dict.fromkeys(name for chart in charts for name in getattr(chart, which).rules):
            marks["; ".join(names)] = Line2D([], [], **style)
    if any(len(chart.styled) < len(chart.curves) for chart in charts):
        marks["other runs"] = Line2D([], [], color=GREY)
    if any(curve.bound is not None for curve in shown):
        marks["theorem's bound"] = Line2D([], [], color=INK, **_DOTTED)
    if failures:
        marks[" or ".join(failures)] = Line2D([], [], color=INK, **_CROSS)
    return marks


def _wrapped(label: str, letters: int) -> str:
    """Broken at commas and spaces where it can be."""
    if "$" in label or len(label) <= letters:
        return label
    return textwrap.fill(re.sub(r",(?=\S)", ", ", label), letters, break_on_hyphens=False)


def _add_legend(figure: Figure, legend: Legend, sheet: Sheet) -> None:
    """Above the panels, in as few rows as fit the width, to be read across. The figure grows by its height."""
    letters = sheet.letters(sheet.width - 0.7)
    labels, handles = [_wrapped(label, letters) for label in legend], list(legend.values())
    for columns in sorted({math.ceil(len(labels) / rows) for rows in range(1, len(labels) + 1)}, reverse=True):
        order = sorted(range(len(labels)), key=lambda place: place % columns)
        box = figure.legend(
            [handles[place] for place in order],
            [labels[place] for place in order],
            ncols=columns,
            loc="outside upper center",
        )
        width, height = np.array(box.get_window_extent().size) / figure.dpi
        if width <= sheet.width - 0.05 or columns == 1:
            figure.set_figheight(figure.get_figheight() + height)
            return
        box.remove()


def _files(sheet: Sheet, rows: int, fill: Callable[[Figure], Legend], formats: list[str]) -> dict[str, bytes]:
    files = {}
    with matplotlib.rc_context():
        matplotlib.rcdefaults()
        matplotlib.rcParams.update({**_PAPER, "font.size": sheet.font_size})
        figure = Figure((sheet.width, sheet.height * rows), layout="constrained")
        _add_legend(figure, fill(figure), sheet)
        for kind in formats:
            content = io.BytesIO()
            figure.savefig(content, format=kind, dpi=_DOTS_AN_INCH, metadata=_UNDATED[kind])
            figure.set_layout_engine("none")
            files[kind] = content.getvalue()
    return files


def line_files(charts: list[Chart], sheet: Sheet, formats: list[str], order: list[str]) -> dict[str, bytes]:
    """Panels under one legend, in each format. `order` is that of the labels in the legend."""
    rows = math.ceil(len(charts) / sheet.columns)
    across = sheet.letters((sheet.width - 0.5) / sheet.columns - 0.1)

    def fill(figure: Figure) -> Legend:
        runs: Legend = {}
        for place, chart in enumerate(charts):
            ax = figure.add_subplot(rows, sheet.columns, place + 1)
            runs |= draw(ax, chart)
            ax.set_xlabel(_wrapped(ax.get_xlabel(), across))
            ax.set_ylabel(_wrapped(ax.get_ylabel(), sheet.letters(sheet.height - 0.25)))
            ax.set_title(_wrapped(ax.get_title(), across))
            left, below = charts[place - 1].y, charts[place + sheet.columns :][:1]
            if place % sheet.columns and (left.title, left.limits) == (chart.y.title, chart.y.limits):
                ax.set_ylabel("")
                ax.tick_params(labelleft=False)
            if below and below[0].x.title == chart.x.title:
                ax.set_xlabel("")
        return {label: runs[label] for label in map(for_matplotlib, order) if label in runs} | other_marks(charts)

    return _files(sheet, rows, fill, formats)


def bar_files(board: Board, bars: Bars, formats: list[str]) -> dict[str, bytes]:
    runs = list(board.styled)

    def fill(figure: Figure) -> Legend:
        ax, places, ends = figure.add_subplot(), np.arange(len(runs)), np.zeros(len(runs))
        height = 0.7 if bars.stacked else 0.7 / len(bars.parts)
        legend: Legend = {}
        for place, (part, by_run) in enumerate(bars.parts.items()):
            values, shift = np.array(by_run)[runs], 0 if bars.stacked else (place + 0.5) * height - 0.35
            hatch = ("", "", "/////", "")[place]
            legend[part] = ax.barh(places + shift, values, height, ends, color=PARTS[place], hatch=hatch)[0]
            ends = ends + values * bars.stacked
        if bars.spans:
            ax.hlines(places, *np.array(bars.spans)[runs].T, color=INK, linewidth=1)
        _draw_rules(ax, bars.axis, Axis(""))
        _set_up(ax, "x", bars.axis, *bars.axis.limits or (0, ax.get_xlim()[1]))
        ax.set_yticks(places, [_wrapped(for_matplotlib(board.labels[run]), 26) for run in runs])
        ax.set_ylim(len(runs) - 0.5, -0.5)
        ax.grid(False, axis="y")
        return legend

    lines = max(_wrapped(board.labels[run], 26).count("\n") + 1 for run in runs)
    return _files(Sheet(height=0.5 + (0.08 + 0.12 * lines) * len(runs)), 1, fill, formats)
