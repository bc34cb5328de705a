"""A paper's view of results: runs in panels, chosen, named and drawn alike."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import PurePath
from typing import Any

import pandas as pd

from fedsim.core.errors import InputError, unknown
from fedsim.report import boards, styles
from fedsim.report.axes import Axis, cover, finite
from fedsim.report.boards import Chart
from fedsim.report.comparisons import Comparison
from fedsim.report.labels import without_folders
from fedsim.report.layouts import Layout, Names
from fedsim.report.options import Options
from fedsim.report.ranking import Entry


@dataclass
class Panels:
    runs: dict[str, dict[str, Entry]]
    """By the panel's title and the run's name."""
    names: list[str]
    metrics: list[str]
    layout: Layout
    options: Options


def _titles(comparisons: list[Comparison]) -> list[str]:
    """Without what all of them say."""
    titles = [comparison.title for comparison in comparisons]
    task = comparisons[0].task
    for shared in (f"{task['name']} on {task.get('data')}, ", f"{task['name']} on ", f"{task['name']}, "):
        short = [title.removeprefix(shared) for title in titles]
        # In a table the titles stand beside these columns.
        if len(titles) > 1 and all(title.startswith(shared) for title in titles) and not {"run", "setting"} & {*short}:
            return short
    return titles


def _by_key(comparisons: list[Comparison], key: str) -> dict[str, list[tuple[str, str, Entry]]]:
    values = {entry: entry.series.values for comparison in comparisons for entry in comparison.in_study_order}
    if not any(key in own for own in values.values()):
        raise unknown("key for panels", key, {key for own in values.values() for key in own})
    panels: dict[str, list[tuple[str, str, Entry]]] = {}
    everywhere, is_data = [], key in ("problem.data", "problem.test_data")
    for comparison, problem in zip(comparisons, _titles(comparisons), strict=True):
        for entry in comparison.in_study_order:
            member = (entry.series.name_without([key], entry.name), problem, entry)
            if (value := values[entry].get(key)) is None:
                everywhere.append(member)
            elif is_data:
                panels.setdefault(str(value), []).append(member)
            else:
                panels.setdefault(f"{key.removeprefix('problem.')} = {without_folders(str(value))}", []).append(member)
    if is_data and len({PurePath(path).name for path in panels}) == len(panels):
        panels = {PurePath(path).name: members for path, members in panels.items()}
    elif is_data:
        panels = {members[0][1]: members for members in panels.values()}
    # A run without the key, such as an uncompressed one among ratios, is the baseline of each panel on its problem.
    return {
        title: [other for other in everywhere if any(other[1] == member[1] for member in members)] + members
        for title, members in panels.items()
    }


def _named(members: list[tuple[str, str, Entry]]) -> dict[str, Entry]:
    """Names say the problem only where a panel has several."""
    several = len({problem for _, problem, _ in members}) > 1
    named = {f"{name}, {problem}" if several else name: entry for name, problem, entry in members}
    return named if len(named) == len(members) else {entry.series.name: entry for _, _, entry in members}


def _chosen(kind: str, known: Iterable[str], wanted: Names) -> dict[str, str]:
    """The new name of each that is shown, in order."""
    names = list(dict.fromkeys(known))
    for name in wanted or ():
        if name not in names:
            raise unknown(kind, name, names)
    return wanted if isinstance(wanted, dict) else {name: name for name in wanted or names}


def arrange(comparisons: list[Comparison], layout: Layout, options: Options, together: bool = False) -> Panels:
    """With `together`, the chosen panels become one."""
    groups = {
        title: [(entry.name, title, entry) for entry in comparison.in_study_order]
        for comparison, title in zip(comparisons, _titles(comparisons), strict=True)
    }
    if layout.panels:
        groups = _by_key(comparisons, layout.panels)
    titles = _chosen("panel", groups, layout.titles)
    if len(set(titles.values()) - {"run", "setting"}) < len(titles):
        raise InputError("each panel needs a title of its own, other than 'run' and 'setting'")
    found = {titles[title]: _named(groups[title]) for title in titles}
    names = _chosen("run", (name for runs in found.values() for name in runs), layout.runs)
    panels = {}
    for title, runs in found.items():
        shown = [(names[name], runs[name]) for name in names if name in runs]
        if len(dict(shown)) < len(shown):
            raise InputError(f"two runs in the panel '{title}' have the same name")
        if shown:
            panels[title] = dict(shown)
    order = list(dict.fromkeys(names.values()))
    if together and len(panels) > 1:
        panels = {"": _named([(name, title, entry) for title, runs in panels.items() for name, entry in runs.items()])}
        order = list(panels[""])
    first = next(iter(next(iter(panels.values())).values()))
    if layout.x == "time" and first.timed and not layout.link:
        layout = replace(layout, x="simulated")
    home = next(ranking for each in comparisons for ranking in each.rankings if first in ranking.entries)
    return Panels(
        panels, order, [layout.y] if isinstance(layout.y, str) else layout.y or [home.metric], layout, options
    )


def _adjust(axes: list[Axis], which: str, layout: Layout, values: Any = None) -> None:
    """`values` are what a vertical axis must cover on another scale."""
    scale, limits, title = (getattr(layout, which + key) for key in ("scale", "lim", "label"))
    for axis in axes:
        if scale and scale != axis.scale and axis.limits:
            cover(axis, values[(values >= axis.limits[0]) & (values <= axis.limits[1])], scale == "log")
        if limits and limits[0] <= 0 and (scale or axis.scale) == "log":
            if scale:
                raise InputError(f"{which}lim must be above 0 on a logarithmic axis")
            axis.scale = "linear"
        axis.scale, axis.limits = scale or axis.scale, limits or axis.limits
        axis.title = axis.title if title is None else title


def legend_labels(panels: Panels) -> dict[str, str]:
    """By name. A run that knows the optimum says so, unless the user has named it."""
    informed = {name for runs in panels.runs.values() for name, e in runs.items() if e.series.record["uses_optimum"]}
    renamed = isinstance(panels.layout.runs, dict)
    return {name: name + " (uses x*)" * (name in informed and not renamed) for name in panels.names}


def charts(panels: Panels) -> list[Chart]:
    """For each metric, a chart for each panel. A run has one style in all of them."""
    layout, labels = panels.layout, legend_labels(panels)
    claims = styles.leaders_first([name.partition(",")[0] for name in panels.names])
    style_of = {panels.names[place]: style for place, style in styles.assign(panels.names, claims, {}).items()}
    each = []
    for title, runs in panels.runs.items():
        styled = {place: style_of[name] for place, name in enumerate(runs) if name in style_of}
        board = boards.run_board(title, list(runs.values()), [labels[name] for name in runs], styled, panels.options)
        for kind, keys, known in (("x", [layout.cost], board.xs), ("y", panels.metrics, board.ys)):
            if missing := [key for key in keys if key not in known]:
                raise InputError(f"{title}: {unknown(kind, missing[0], known)}".removeprefix(": "))
        each.append(board)
    boards.make_alike(each)
    found = []
    for metric in panels.metrics:
        row = [board.chart(metric, layout.cost) for board in each]
        curves = [curve for chart in row for curve in chart.curves if curve]
        values = finite(part for curve in curves for part in (curve.y, curve.low, curve.high) if part is not None)
        _adjust([chart.x for chart in row], "x", layout)
        _adjust([chart.y for chart in row], "y", layout, values)
        for chart, board in zip(row, each, strict=True):
            chart.title = board.name if len(each) > 1 or isinstance(layout.titles, dict) else ""
        found += row
    return found


def tidy(panels: Panels) -> pd.DataFrame:
    """A row for each point that the charts draw, with its run's settings."""
    places = [(metric, title) for metric in panels.metrics for title in panels.runs]
    frames = []
    for (metric, title), chart in zip(places, charts(panels), strict=True):
        for (name, entry), curve in zip(panels.runs[title].items(), chart.curves, strict=True):
            if curve:
                columns = {"panel": title, "run": name, "metric": metric, "axis": panels.layout.cost}
                points = {key: getattr(curve, key) for key in ("x", "y", "low", "high", "bound")}
                points = {key: float("nan") if value is None else value for key, value in points.items()}
                about = {"seeds": len(entry.rows), "outcome": entry.outcome, **entry.series.shareable_settings}
                own = columns | points
                frames.append(pd.DataFrame(own | {key: value for key, value in about.items() if key not in own}))
    return pd.concat(frames, ignore_index=True)
