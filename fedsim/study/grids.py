"""Lists in a study make grids."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from fedsim.core.errors import InputError
from fedsim.core.notation import Call, as_call, calls_as_text, parse

MAX_RUNS = 10_000
Path = tuple[str, ...]
_NO_GRID = ("label", "problem.ignore_columns", "problem.text_columns")
"""Keys for which a list is a mistake, or is itself the value."""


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


def _split(settings: dict[str, Any], key: str) -> tuple[str, Path]:
    """A dotted key may reach into a call, as "uplink.k" does."""
    top = next((top for top in settings if key.startswith(f"{top}.")), key)
    return top, tuple(key[len(top) :].split(".")[1:])


def choose(settings: dict[str, Any], key: str, value: Any) -> dict[str, Any]:
    """`settings` with one value set, by a dotted key."""
    top, path = _split(settings, key)
    return {**settings, top: calls_as_text(_with(as_call(settings[top]), path, value) if path else value)}


def value_at(settings: dict[str, Any], key: str) -> Any:
    top, path = _split(settings, key)
    value = settings[top]
    for option in path:
        value = as_call(value).options[option]
    return value


def expand(settings: dict[str, Any]) -> Iterator[tuple[dict[str, Any], dict[str, Any]]]:
    """Each point of the grid: its settings, and the choices that led to them, by dotted key."""
    axes = [axis for key, value in settings.items() if key not in _NO_GRID for axis in _axes(_parsed(value), (key,))]
    if not axes:
        yield settings, {}
        return
    if (size := math.prod(len(values) for _, values in axes)) > MAX_RUNS:
        raise InputError(f"the grid has {size:,} runs, and the limit is {MAX_RUNS:,}")
    for choices in itertools.product(*(values for _, values in axes)):
        point = settings
        chosen = {".".join(path): calls_as_text(choice) for (path, _), choice in zip(axes, choices, strict=True)}
        for key, choice in zip(chosen, choices, strict=True):
            point = choose(point, key, choice)
        # A choice may hold a list of its own.
        for inner, more in expand(point):
            yield inner, {**{key: inner.get(key, choice) for key, choice in chosen.items()}, **more}
