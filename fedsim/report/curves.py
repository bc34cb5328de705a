"""A series' history as points to draw. Every point is a measured row, or the median of the seeds' rows."""

from dataclasses import dataclass

import numpy as np

from fedsim.core.arrays import Array
from fedsim.report import metrics
from fedsim.report.options import Options
from fedsim.report.series import Series
from fedsim.results.reading import Run

Columns = dict[str, Array]


@dataclass
class Curve:
    x: Columns
    y: Columns
    low: Columns
    """The least over the seeds, and `high` the most. Empty for one seed."""
    high: Columns
    bound: Columns
    thinned: bool = False


def _columns(run: Run) -> Columns:
    history = run.history
    return dict(zip(history.columns, history.to_numpy(float).T, strict=True))


def _shared_rounds(rounds: list[Array]) -> Array:
    """The rounds at which every seed was either measured or had already ended."""
    every = np.unique(np.concatenate(rounds))
    return every[np.all([np.isin(every, own) | (every > own[-1]) for own in rounds], axis=0)]  # type: ignore[no-any-return]


def _thinned(count: int, most: int) -> Array:
    """Positions that cover both a linear and a logarithmic axis, with both ends."""
    if count <= most:
        return np.arange(count)
    spread = np.r_[np.linspace(1, count, most * 3 // 4), np.geomspace(1, count, most // 4)]
    return np.unique(spread.round().astype(int)) - 1  # type: ignore[no-any-return]


def _median(by_seed: Array) -> Array:
    return by_seed[0] if len(by_seed) == 1 else np.median(by_seed, axis=0)


def curve(series: Series, wanted: list[str], options: Options, most_points: int) -> Curve:
    """A seed that has ended keeps its last row, which is still its result."""
    histories = list(map(_columns, series.runs))
    shared = _shared_rounds([history["round"] for history in histories])
    rounds = shared[_thinned(shared.size, most_points)]
    rows = [np.searchsorted(h["round"], rounds).clip(max=h["round"].size - 1) for h in histories]
    stacked = {
        key: np.array([history[key][at] for history, at in zip(histories, rows, strict=True)])
        for key in histories[0]
        if all(key in history for history in histories)
    }
    costs = options.costs(stacked, series.record["workers"])
    result = Curve({key: _median(value) for key, value in costs.items()}, {}, {}, {}, {}, rounds.size < shared.size)
    for key in wanted:
        if key not in stacked or np.isnan(values := stacked[key]).all():
            continue
        values = np.abs(values) if key == "gap" else values
        values = np.where(np.isnan(values), -np.inf if metrics.higher_is_better(key) else np.inf, values)
        result.y[key] = _median(values)
        if len(values) > 1:
            result.low[key], result.high[key] = values.min(axis=0), values.max(axis=0)
    if (bounded := series.record["bound_column"]) in result.y and np.isfinite(stacked["bound"]).any():
        result.bound[bounded] = _median(stacked["bound"])
    return result
