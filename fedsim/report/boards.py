"""A board is a set of charts with one legend: those of a comparison, or of a sweep."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from fedsim.core.arrays import Array
from fedsim.report import charts, metrics, scales, styles
from fedsim.report.charts import Chart
from fedsim.report.comparisons import Comparison
from fedsim.report.curves import Curve, curve
from fedsim.report.options import Options
from fedsim.report.ranking import Entry
from fedsim.report.scales import Spec
from fedsim.report.sweeps import Sweep
from fedsim.report.tables import quantity_title, traffic

_POINTS_A_BOARD, _FEWEST_POINTS, _MOST_POINTS = 16_000, 60, 1200
_BYTE_COSTS = ("total", "uplink", "downlink")
_RUNAWAY = 1000
"""A chart does not follow a run that grows to more than this many times the largest start."""


@dataclass
class Board:
    name: str
    labels: list[str]
    styled: dict[int, int]
    """The style of each run that has one, by its position in `labels`."""
    rows: list[dict[str, Any]]
    axes: dict[str, Spec] = field(default_factory=dict)
    lines: dict[str, Chart] = field(default_factory=dict)
    bars: dict[str, Chart] = field(default_factory=dict)
    panels: list[tuple[str, str]] = field(default_factory=list)
    """The pairs of a line chart and an axis that are shown first."""


def slug(text: str) -> str:
    return re.sub(r"[^\w.]+", "-", text, flags=re.ASCII).strip("-.")[:100]


def _listed(values: Array) -> list[float]:
    """To seven digits, which keeps the page small. Whole numbers stay exact, since they are counts."""
    with np.errstate(all="ignore"):
        unit = 10.0 ** (6 - np.floor(np.log10(np.abs(values))))
        short = np.round(values * unit) / unit
    return np.where(np.isfinite(short) & (values != np.round(values)), short, values).tolist()  # type: ignore[no-any-return]


def _row(run: int, line: Curve) -> dict[str, Any]:
    parts = {"xs": line.x, "ys": line.y, "lows": line.low, "highs": line.high, "bounds": line.bound}
    return {"run": run, **{name: {key: _listed(v) for key, v in part.items()} for name, part in parts.items()}}


def _parts(curves: Iterable[Curve], key: str) -> set[str]:
    return {part for line in curves for part in ("low", "bound") if key in getattr(line, part)}


def _extent(curves: Iterable[Curve], key: str) -> Array:
    return scales.finite(part[key] for line in curves for part in (line.y, line.low, line.high) if key in part)


def _error_axis(key: str, curves: list[Curve], leading: list[Curve], rules: dict[str, float]) -> Spec:
    """It covers the `leading` runs, and the others until they are well above where they began."""
    start = np.abs(scales.finite(line.y[key][:1] for line in curves if key in line.y)).max(initial=0)
    values, others = _extent(leading, key), _extent(curves, key)
    if start and not (metrics.higher_is_better(key) or key.endswith("cost")):
        values, others = values.clip(-_RUNAWAY * start, _RUNAWAY * start), others.clip(-10 * start, 10 * start)
    elif values.size:
        others = others[:0]
    bounds = scales.finite(line.bound[key] for line in leading if key in line.bound)
    values = scales.finite([values, others, list(rules.values()), bounds.max(initial=-np.inf)])
    if key.startswith("constraint"):
        return scales.around_zero(values, scales.finite(line.y[key][-1:] for line in leading if key in line.y))
    linear = metrics.higher_is_better(key) or key.endswith("cost")
    return scales.vertical(values, key in metrics.ERRORS or (not linear and scales.is_wide(values[values != 0])))


def _error_chart(comparison: Comparison, key: str, curves: list[Curve], leading: list[Curve]) -> Chart:
    rules = {}
    if (limit := comparison.limit(key)) is not None:
        rules["budget"] = limit
    targets = sorted({v for each in comparison.rankings for column, v in each.target.thresholds if column == key})
    if len(targets) == 1:
        rules["target"] = targets[0]
    title, parts = metrics.title(key), _parts(curves, key)
    runs = [run for entry in comparison.entries for run in entry.series.runs]
    if key == "gap" and any((run.history["gap"].to_numpy(float) < 0).any() for run in runs):
        title = "gap |f(x) − f*|"
    axis = _error_axis(key, curves, leading, rules)
    notes = {
        "Median over seeds, and their range.": "low" in parts,
        "Dotted: the theorem's bound.": "bound" in _parts(leading, key),
        "Logarithmic on both sides of 0.": axis["scale"].get("type") == "symlog",
        "Drawn through some of the measured points.": any(line.thinned for line in curves),
    }
    return Chart(title, charts.lines(key, title, axis, rules, parts), [note for note, true in notes.items() if true])


def _label(name: str, entries: list[Entry]) -> str:
    diverged = all(entry.outcome == "diverged" for entry in entries)
    return name + " (diverged)" * diverged + " (uses x*)" * bool(entries[0].series.record["uses_optimum"])


def _leaders_first(families: list[str], first: Iterable[int]) -> list[int]:
    """Positions, which are in order of merit, by their claim to a style: `first`, then the best of each family."""
    leaders = {family: position for position, family in reversed(list(enumerate(families)))}
    return list(dict.fromkeys([*first, *sorted(leaders.values()), *range(len(families))]))


def _preferred(comparison: Comparison) -> list[int]:
    entries = comparison.entries
    if len(entries) <= len(styles.STYLES):
        return [entries.index(entry) for entry in comparison.in_study_order]
    baselines = [entries.index(ranking.baseline) for ranking in comparison.rankings if ranking.baseline]
    return _leaders_first([entry.series.family for entry in entries], [0, *baselines])


def _first_panels(comparison: Comparison, curves: list[Curve], options: Options) -> list[tuple[str, str]]:
    main = comparison.rankings[0].metric
    main = main if main in comparison.metrics else comparison.metrics[0]
    link = "broadband" if "broadband" in options.links else next(iter(options.links))
    bounded = (key for line in curves for key in line.bound)
    panels = [(key, "total") for key in (main, *comparison.companions)]
    panels += [(main, "rounds"), (main, f"time_{link}"), *((key, "rounds") for key in bounded)]
    panels = list(dict.fromkeys(panels))
    return panels + [(main, "uplink")] * (len(panels) % 2)


def comparison_board(comparison: Comparison, options: Options, taken: dict[str, int]) -> Board:
    entries = comparison.entries
    points = int(np.clip(_POINTS_A_BOARD // len(entries), _FEWEST_POINTS, _MOST_POINTS))
    curves = [curve(entry.series, comparison.metrics, options, points) for entry in entries]
    styled = styles.assign([entry.name for entry in entries], _preferred(comparison), taken)
    leading = [curves[run] for run in styled if entries[run].outcome != "diverged"]
    board = Board(
        slug(comparison.title),
        [_label(entry.name, [entry]) for entry in entries],
        styled,
        [{**traffic(entry), **_row(run, line)} for run, (entry, line) in enumerate(zip(entries, curves, strict=True))],
        bars={"kinds": charts.kinds(), "nominal": charts.nominal(), "workers": charts.workers()},
        panels=_first_panels(comparison, leading, options),
    )
    sound = [line for line, entry in zip(curves, entries, strict=True) if not entry.diverged]
    for key, title in options.cost_titles().items():
        log = scales.is_wide(scales.finite(line.x[key][-1:] for line in sound), 12)
        board.axes[key] = scales.horizontal(title, log, scales.BYTES if key in _BYTE_COSTS else scales.NUMBERS)
    board.lines = {key: _error_chart(comparison, key, curves, leading) for key in comparison.metrics}
    return board


def _sweep_chart(sweep: Sweep, key: str, curves: list[Curve], options: Options) -> Chart:
    rules = {}
    if (limit := sweep.limit(key)) is not None:
        rules["budget"] = limit
    if sweep.baseline and key in (*_BYTE_COSTS, "rounds"):
        rules["no compression"] = sweep.baseline.median(key) or 0.0
    parts, title = _parts(curves, key), quantity_title(sweep, key, options)
    values = np.r_[_extent(curves, key), list(rules.values())]
    log = key in metrics.ERRORS or (scales.is_wide(values, 5) and not metrics.higher_is_better(key))
    axis = scales.vertical(values, log, scales.BYTES if key in _BYTE_COSTS else scales.NUMBERS)
    notes = {
        "Median over seeds, and their range.": "low" in parts,
        "A run that missed its target or diverged has no point.": any(np.isnan(c.y[key]).any() for c in curves),
    }
    spec = charts.lines(key, title, axis, rules, parts, discrete=True)
    return Chart(title, spec, [note for note, true in notes.items() if true])


def sweep_board(sweep: Sweep, options: Options, taken: dict[str, int]) -> Board:
    curves = []
    for line in sweep.lines.values():
        each = Curve({sweep.key: np.array(sweep.positions(line))}, {}, {}, {}, {})
        for key in sweep.quantities:
            each.y[key] = np.array(sweep.medians(line, key))
            if any(len(entry.rows) > 1 for entry in line):
                by_seed = [sweep.values(entry, key) or [np.nan] for entry in line]
                each.low[key], each.high[key] = np.array(list(map(min, by_seed))), np.array(list(map(max, by_seed)))
        curves.append(each)
    names = list(sweep.lines)
    families = [line[0].series.family for line in sweep.lines.values()]
    preferred = range(len(names)) if len(names) <= len(styles.STYLES) else _leaders_first(families, [])
    labels = [_label(name, line) for name, line in sweep.lines.items()]
    rows = [_row(run, line) for run, line in enumerate(curves)]
    board = Board(f"sweep-{slug(sweep.title)}", labels, styles.assign(names, preferred, taken), rows)
    positions = np.unique(scales.finite(line.x[sweep.key] for line in curves))
    evenly_spaced = positions.size > 2 and np.allclose(np.diff(positions), positions[1] - positions[0])
    axis = scales.horizontal(sweep.key, scales.is_wide(positions, 3) and not evenly_spaced, zero=False)
    axis["scale"]["padding"] = 12
    if positions.size <= 10:
        axis["axis"] |= {"values": positions.tolist(), "tickCount": 1000, "format": ".3~g"}
    board.axes = {sweep.key: axis}
    board.lines = {key: _sweep_chart(sweep, key, curves, options) for key in sweep.quantities}
    main = sweep.quantities[:3] if sweep.to_target else [sweep.quantities[0], *sweep.home.companions]
    board.panels = [(key, sweep.key) for key in dict.fromkeys(main)]
    return board
