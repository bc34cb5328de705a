"""Numbers as people read them. What is unknown is blank, and what overflowed is a dash."""

import math
from collections.abc import Callable
from functools import wraps

Show = Callable[[float | None], str]


def _shown(show: Callable[[float], str]) -> Show:
    @wraps(show)
    def checked(value: float | None) -> str:
        return "" if value is None else show(value) if math.isfinite(value) else "–"

    return checked


def _three_digits(value: float) -> str:
    return f"{value:,.0f}" if value >= 99.95 else f"{value:#.3g}"


@_shown
def number(value: float) -> str:
    if 1e3 <= abs(value) < 1e6:
        return f"{value:,.0f}"
    digits, _, exponent = f"{value:.2e}".partition("e") if 0 < abs(value) < 1e-3 else f"{value:.4g}".partition("e")
    return f"{float(digits):.3g}e{int(exponent)}" if exponent else digits


@_shown
def count(value: float) -> str:
    return f"{value:,.0f}"


def unit_for(value: float, unit: str) -> tuple[int, str]:
    """The power of 1,000 that suits a value, and the unit with its prefix."""
    power = sum(value >= 999.5 * 1000**below for below in range(4))
    return power, ("", "k", "M", "G", "T")[power] + unit


def scaled(power: int, value: float) -> str:
    return _three_digits(value / 1000**power) if power or value >= 999.5 else f"{value:.3g}"


@_shown
def size(value: float) -> str:
    power, unit = unit_for(value, "B")
    return f"{scaled(power, value)} {unit}"


@_shown
def duration(seconds: float) -> str:
    for unit, length, least in (("h", 3600, 7200), ("min", 60, 120), ("s", 1, 0.9995)):
        if seconds >= least:
            return f"{_three_digits(seconds / length)} {unit}"
    return f"{_three_digits(seconds * 1e3)} ms"


@_shown
def factor(value: float) -> str:
    return f"{value:.2f}×" if 0.1 <= value < 1 else f"{_three_digits(value)}×"


@_shown
def share(value: float) -> str:
    return f"{value * 100:.1f} %"
