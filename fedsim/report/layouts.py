"""What a paper's figure shows and how: the keys of a layout file, of `fedsim figure` and of `Results.plot`."""

import math
import re
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import msgspec

from fedsim.core.components import check_keys
from fedsim.core.errors import InputError, located
from fedsim.report.options import Options, Unit

Scale = Literal["linear", "log"]
Names = list[str] | dict[str, str] | None
"""Those to show, in their order, perhaps each with a new name."""

_INCHES = {"in": 1, "cm": 1 / 2.54, "mm": 1 / 25.4, "pt": 1 / 72.27}
WIDTHS = {"column": "3.25in", "page": "6.75in"}


def inches(key: str, length: str) -> float:
    parts = re.fullmatch(r"(\d+\.?\d*|\.\d+) ?(in|cm|mm|pt)", WIDTHS.get(length, length).strip())
    if not (parts and 0.5 <= (value := float(parts[1]) * _INCHES[parts[2]]) <= 50):
        raise InputError(f"{key} must be a length from 0.5in to 50in, in in, cm, mm or pt, not '{length}'")
    return value


@dataclass(frozen=True)
class Layout:
    y: str | list[str] | None = None
    x: str = "total"
    panels: str | None = None
    """The study's key whose values get a panel each. By default each problem has one."""
    runs: Names = None
    titles: Names = None

    unit: Unit = "bytes"
    per_worker: bool = False
    downlink_weight: float = 1.0
    target: str | None = None
    link: str | None = None

    xscale: Scale | None = None
    yscale: Scale | None = None
    xlim: tuple[float, float] | None = None
    ylim: tuple[float, float] | None = None
    xlabel: str | None = None
    ylabel: str | None = None

    width: str | None = None
    height: str | None = None
    columns: int | None = None
    font_size: float = 8.0

    def __post_init__(self) -> None:
        for key in ("xlim", "ylim"):
            if (limits := getattr(self, key)) and not -math.inf < limits[0] < limits[1] < math.inf:
                raise InputError(f"{key} must be two numbers, the smaller first")
        if (self.columns is not None and self.columns < 1) or not 2 <= self.font_size <= 72:
            raise InputError("columns must be at least 1, and font_size from 2 to 72")
        for key in ("y", "runs", "titles"):
            if getattr(self, key) in ([], {}):
                raise InputError(f"{key} is empty")

    @cached_property
    def options(self) -> Options:
        links = [self.link] if self.link else []
        return Options.read(self.downlink_weight, self.per_worker, links, self.target, self.unit)

    @property
    def cost(self) -> str:
        return f"time_{self.link or 'broadband'}" if self.x == "time" else self.x


def _checked(values: Mapping[str, Any]) -> Layout:
    check_keys(Layout, values)
    try:
        return msgspec.convert(values, Layout)
    except msgspec.ValidationError as error:
        message, _, key = str(error).partition(" - at `$.")
        raise InputError(f"{key.rstrip('`')}: {message}" if key else message) from None


def read_layout(path: Path | None, given: Mapping[str, Any]) -> Layout:
    """A file's keys, and over them those of `given` that are not None."""
    stored: dict[str, Any] = {}
    if path:
        try:
            stored = tomllib.loads(path.read_text("utf-8-sig"))
        except (OSError, ValueError, RecursionError) as error:
            raise InputError(f"cannot read {path} as TOML: {error}") from None
        with located(str(path)):
            _checked(stored)
    return _checked(stored | {key: value for key, value in given.items() if value is not None})
