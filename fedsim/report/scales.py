"""Axes: their range, whether they are logarithmic, and their ticks."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from fedsim.core.arrays import Array

Spec = dict[str, Any]

BYTES = {"format": "~s", "labelExpr": "datum.label && replace(datum.label, /([kMGTP]?)$/, ' $1B')"}
_EXTREME = "abs(datum.value) >= 1e6 || (datum.value != 0 && abs(datum.value) < 1e-3)"
_POWER = "replace(format(datum.value, '.2~e'), '+', '')"
NUMBERS = {"format": "~g", "labelExpr": f"datum.label && ({_EXTREME} ? {_POWER} : format(datum.value, ',~g'))"}
_WIDE = 30
"""Values whose ratio is above this are easier to read on a logarithmic axis."""


def finite(arrays: Iterable[Any]) -> Array:
    values = np.concatenate([np.zeros(0), *map(np.ravel, arrays)])
    return values[np.isfinite(values)]  # type: ignore[no-any-return]


def is_wide(values: Array, ratio: float = _WIDE) -> bool:
    return bool(values.size and values.min() > 0 and values.max() > ratio * values.min())


def _decades(least: float, most: float, ticks: int) -> list[float]:
    first, last = math.ceil(math.log10(least)), math.floor(math.log10(most))
    step = max(1, math.ceil((last - first + 1) / ticks))
    return [float(f"1e{power}") for power in range(first, last + 1) if power % step == 0]


def vertical(values: Array, log: bool, labels: Spec = NUMBERS) -> Spec:
    """A scale and an axis that cover `values`. The range is fixed, so that a diverged run leaves it."""
    if log and (positive := values[values > 0]).size:
        least, most = np.clip([positive.min(), positive.max()], 1e-280, 1e280).tolist()
        margin = max(1.1, 10 ** ((math.log10(most) - math.log10(least)) * 0.03))
        least, most = least / margin, most * margin
        axis = {**labels, "tickCount": 6}
        if most > 8 * least:
            digits = (1, 3) if most > 100 * least else (1, 2, 5)
            ticks = [digit * decade for decade in _decades(least / 10, most, 1000) for digit in digits]
            axis = {**labels, "values": [tick for tick in ticks if least <= tick <= most], "tickCount": 1000}
        if most > 1000 * least:
            axis = {**labels, "values": _decades(least, most, 8), "tickCount": 1000}
            axis |= {"labelExpr": _POWER} if labels is NUMBERS and least < 1e-4 else {}
        return {"scale": {"type": "log", "domain": [least, most], "nice": False}, "axis": axis}
    least, most = (float(values.min()), float(values.max())) if values.size else (0.0, 1.0)
    margin = (most - least) * 0.04 or abs(most) * 0.05 or 1.0
    domain = [least - margin, most + margin]
    return {"scale": {"domain": domain, "nice": False, "zero": False}, "axis": {**labels, "tickCount": 6}}


def around_zero(values: Array, endings: Array) -> Spec:
    """For a constraint, whose sign matters when it is a thousandth of its start: logarithmic on both sides of 0."""
    largest = float(np.abs(values := values.clip(-1e280, 1e280)).max(initial=0))
    ending = max(float(np.median(np.abs(endings))) if endings.size else largest, largest * 1e-4)
    if largest <= _WIDE * ending:
        return vertical(values, log=False)
    unit = 10.0 ** math.floor(math.log10(ending))
    least, most = min(float(values.min()), -unit) * 1.5, max(float(values.max()), unit) * 1.5
    ticks = [*(-tick for tick in _decades(unit, -least, 5)), 0, *_decades(unit, most, 5)]
    scale = {"type": "symlog", "constant": unit / 2, "domain": [least, most], "nice": False}
    return {"scale": scale, "axis": {**NUMBERS, "values": sorted(ticks), "tickCount": 1000}}


def horizontal(title: str, log: bool, labels: Spec = NUMBERS, zero: bool = True) -> Spec:
    return {
        "field": "x",
        "type": "quantitative",
        "title": title,
        "scale": {"type": "log" if log else "linear", "nice": False, "zero": zero and not log},
        "axis": {**labels, "tickCount": 6, "labelOverlap": True, "labelSeparation": 8, "labelFlush": False},
    }
