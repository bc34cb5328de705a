"""A chart's axes: their range, whether they are logarithmic, and the lines that cross them."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from fedsim.core.arrays import Array
from fedsim.report import metrics
from fedsim.report.curves import drawn
from fedsim.report.numbers import number
from fedsim.report.options import Options
from fedsim.report.ranking import Entry

_WIDE, _WIDE_COSTS = 30, 12
"""Values whose ratio is above this are easier to read on a logarithmic axis."""
_RUNAWAY = 1000
"""A chart does not follow a run that grows to more than this many times the largest start."""


@dataclass
class Axis:
    title: str
    scale: str = "linear"
    """Or "log", or "symlog", which is linear within `threshold` of 0."""
    limits: tuple[float, float] | None = None
    """A vertical axis has them fixed, so that a diverged run leaves the chart."""
    unit: str = ""
    threshold: float = 1.0
    ticks: list[float] | None = None
    rules: dict[str, float] = field(default_factory=dict)
    """Dashed lines, by their labels."""
    note: str = ""


def finite(arrays: Iterable[Any]) -> Array:
    values = np.concatenate([np.zeros(0), *map(np.ravel, arrays)])
    return values[np.isfinite(values)]  # type: ignore[no-any-return]


def is_wide(values: Array, ratio: float = _WIDE) -> bool:
    return bool(values.size and values.min() > 0 and values.max() > ratio * values.min())


def cover(axis: Axis, values: Array, log: bool) -> Axis:
    """Give `axis` the scale and the limits for `values` and its rules."""
    values = np.r_[values, list(axis.rules.values())].clip(-1e280, 1e280)
    if log and (positive := values[values > 0].clip(min=1e-280)).size:
        least, most = float(positive.min()), float(positive.max())
        margin = max(1.1, 10 ** ((math.log10(most) - math.log10(least)) * 0.03))
        axis.scale, axis.limits = "log", (least / margin, most * margin)
    else:
        least, most = (float(values.min()), float(values.max())) if values.size else (0.0, 1.0)
        margin = (most - least) * 0.04 or abs(most) * 0.05 or 1.0
        axis.limits = (least - margin, most + margin)
    return axis


def _around_zero(axis: Axis, values: Array, endings: Array) -> Axis:
    """For a constraint, whose sign matters when it is a thousandth of its start: logarithmic on both sides of 0."""
    largest = float(np.abs(values := values.clip(-1e280, 1e280)).max(initial=0))
    ending = max(float(np.median(np.abs(endings))) if endings.size else largest, largest * 1e-4)
    if largest <= _WIDE * ending or ending < 1e-280:
        return cover(axis, values, log=False)
    axis.scale, axis.note = "symlog", "Logarithmic on both sides of 0."
    axis.threshold = 10.0 ** math.floor(math.log10(ending))
    axis.limits = (min(float(values.min()), -axis.threshold) * 1.5, max(float(values.max()), axis.threshold) * 1.5)
    return axis


def _shared(values: Iterable[float | None]) -> float | None:
    distinct = set(values) - {None}
    return distinct.pop() if len(distinct) == 1 else None


def mark_budget(axis: Axis, metric: str, entries: list[Entry]) -> None:
    """Draw the most that a constrained quantity may be, if that is the same for all."""
    limit = _shared(entry.series.limit(metric) for entry in entries)
    if limit is None:
        return
    if metric == "worst_cost" and entries[0].series.record["problem"].get("constrain") != "each_worker":
        axis.rules[f"the mean's budget {number(limit)}"] = limit
        axis.note = "The budget binds the mean over the workers. One worker may end above it."
    else:
        axis.rules["g = 0" if metric.startswith("constraint") else f"budget {number(limit)}"] = limit


def metric_axis(metric: str, entries: list[Entry], leading: list[Entry]) -> Axis:
    """It covers the `leading` runs, and the others until they are well above where they began."""

    def seeds(some: list[Entry]) -> list[Array]:
        return [seed[metric] for entry in some for seed in entry.columns if metric in seed]

    axis = Axis(metrics.title(metric))
    if metric == "gap" and any((values < 0).any() for values in seeds(entries)):
        axis.title = "gap |f(x) − f*|"
    mark_budget(axis, metric, entries)
    if (target := _shared(dict(entry.target.thresholds).get(metric) for entry in entries)) is not None:
        axis.rules["target"] = target
    values, others = (finite(drawn(metric, seed) for seed in seeds(some)) for some in (leading, entries))
    start = np.abs(finite(seed[:1] for seed in seeds(entries))).max(initial=0)
    linear = metrics.higher_is_better(metric) or metric.endswith("cost")
    if start and not linear:
        values, others = values.clip(-_RUNAWAY * start, _RUNAWAY * start), others.clip(-10 * start, 10 * start)
    elif values.size:
        others = others[:0]
    bounded = (entry for entry in leading if entry.series.record["bound_column"] == metric)
    bounds = finite(seed["bound"] for entry in bounded for seed in entry.columns if "bound" in seed)
    values = finite([values, others, bounds.max(initial=-np.inf)])
    if metric.startswith("constraint"):
        return _around_zero(axis, values, finite(seed[-1:] for seed in seeds(leading)))
    return cover(axis, values, metric in metrics.ERRORS or (not linear and is_wide(values[values != 0])))


def cost_axis(cost: str, entries: list[Entry], options: Options) -> Axis:
    sound = (entry for entry in entries if not entry.diverged)
    ends = finite(np.median([seed.get(cost, [np.nan])[-1] for seed in entry.columns]) for entry in sound)
    scale = "log" if is_wide(ends[ends > 0], _WIDE_COSTS) else "linear"
    axis = Axis(options.costs[cost].title, scale, unit=options.costs[cost].unit)
    budgets = (options.shown(e.target.budget, e.series.record["workers"]) for e in entries if e.target.budget)
    if cost == "total" and options.downlink_weight == 1 and (budget := _shared(budgets)):
        axis.rules["traffic budget"] = budget
    if cost == "simulated" and (budget := _shared(e.target.seconds for e in entries if e.target.seconds)):
        axis.rules["time budget"] = budget
    return axis


def make_alike(axes: list[Axis]) -> None:
    """Give the axes of one quantity the same scale and, where they have limits, the same range."""
    limits = [limit for axis in axes for limit in axis.limits or ()]
    scales = {axis.scale for axis in axes}
    can_be_log = "log" in scales and min(limits, default=1) > 0
    scale = "symlog" if "symlog" in scales else "log" if can_be_log else "linear"
    if "log" in scales and scale == "linear":
        # One panel ends at zero or below, which must not flatten the others.
        return make_alike([axis for axis in axes if axis.scale == "log"])
    threshold = min((axis.threshold for axis in axes if axis.scale == "symlog"), default=1.0)
    for axis in axes:
        axis.scale, axis.threshold = scale, threshold
        axis.limits = (min(limits), max(limits)) if limits else None
    return None
