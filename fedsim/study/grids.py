"""Lists in a study make grids."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from fedsim.core.errors import InputError
from fedsim.core.notation import Call, parse, spell

MAX_RUNS = 10_000
Path = tuple[str, ...]


def _parsed(value: Any) -> Any:
    """Text that has a list inside a call, as that call. Other text, such as a file's name, stays as it is."""
    if isinstance(value, str) and "[" in value and "(" in value:
        try:
            return parse(value)
        except InputError:
            return value
    return value


def _axes(value: Any, path: Path) -> Iterator[tuple[Path, list[Any]]]:
    if isinstance(value, list):
        if not value:
            raise InputError(f"{'.'.join(path)} is an empty list")
        yield path, value
    elif isinstance(value, Call):
        for key, option in value.options.items():
            yield from _axes(option, (*path, key))


def _with(value: Any, path: Path, choice: Any) -> Any:
    if not path:
        return choice
    return replace(value, options={**value.options, path[0]: _with(value.options[path[0]], path[1:], choice)})


def _plain(value: Any) -> Any:
    return spell(value) if isinstance(value, Call) else value


def expand(settings: dict[str, Any]) -> Iterator[tuple[dict[str, Any], dict[str, Any]]]:
    """Each point of the grid: its settings, and the choices that led to them, by dotted key."""
    parsed = {key: value if key == "label" else _parsed(value) for key, value in settings.items()}
    axes = [axis for key, value in parsed.items() for axis in _axes(value, (key,))]
    if not axes:
        yield settings, {}
        return
    if (size := math.prod(len(values) for _, values in axes)) > MAX_RUNS:
        raise InputError(f"the grid has {size:,} runs, and the limit is {MAX_RUNS:,}")
    for choices in itertools.product(*(values for _, values in axes)):
        point, chosen = dict(parsed), {}
        for (path, _), choice in zip(axes, choices, strict=True):
            point[path[0]] = _with(point[path[0]], path[1:], choice)
            chosen[".".join(path)] = _plain(choice)
        varied = {path[0]: _plain(point[path[0]]) for path, _ in axes}
        # A choice may hold a list of its own.
        for inner, more in expand({**settings, **varied}):
            yield inner, {**{key: inner.get(key, choice) for key, choice in chosen.items()}, **more}
