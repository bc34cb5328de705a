"""State that the runtime checkpoints unaided: arrays and numbers, in nested dataclasses and dicts."""

import dataclasses
import typing
from collections.abc import Iterator
from functools import cache
from typing import Annotated, Any, TypeAlias

import numpy as np

from fedsim.core.arrays import Array
from fedsim.core.components import Component, type_hints
from fedsim.core.errors import InputError

PER_WORKER = "per worker"
SHARED = "shared"
_VALUES = (np.ndarray, np.generic, int, float, str)

PerWorker: TypeAlias = Annotated[Array, PER_WORKER]
"""One row for each of the cohort's workers that take part."""
Shared: TypeAlias = Annotated[Array, SHARED]
"""The same on every worker, so a cohort holds one copy."""


def _placement(hint: Any) -> str | None:
    if isinstance(hint, str):
        return hint if hint in (PER_WORKER, SHARED) else None
    return next(filter(None, map(_placement, typing.get_args(hint))), None)


@cache
def _fields(cls: type) -> dict[str, str | None]:
    return {field.name: _placement(type_hints(cls)[field.name]) for field in dataclasses.fields(cls)}


def count_per_worker(cls: Any) -> int:
    """How many fields of a state's class are `PerWorker`; 0 if it is no dataclass."""
    fields = _fields(typing.cast(type, cls)) if dataclasses.is_dataclass(cls) else {}
    return list(fields.values()).count(PER_WORKER)


def _leaves(node: Any, path: tuple[str, ...], placement: str | None) -> Iterator[tuple[str, Any, str | None]]:
    if node is None or isinstance(node, _VALUES):
        yield "/".join(path), node, placement
    elif isinstance(node, Component):
        return
    elif dataclasses.is_dataclass(node):
        declared = _fields(node.__class__)
        # An attribute that was never declared is state all the same, unless it is private.
        for name in getattr(node, "__dict__", declared):
            if name in declared or not name.startswith("_"):
                yield from _leaves(getattr(node, name), (*path, name), declared.get(name) or placement)
    elif isinstance(node, dict):
        for key, child in node.items():
            if not isinstance(key, str) or "/" in key:
                raise InputError(f"state '{'.'.join(path)}' has the key {key!r}. Keys must be text without a '/'.")
            yield from _leaves(child, (*path, key), placement)
    else:
        raise InputError(
            f"state '{'.'.join(path)}' is a {type(node).__name__}, which a checkpoint cannot hold. "
            "Keep state in arrays, numbers, dataclasses and dicts."
        )


def flatten(state: Any) -> dict[str, Any]:
    """Every value in `state`, by path."""
    return {path: value for path, value, _ in _leaves(state, (), None)}


def split(state: Any, count: int) -> tuple[dict[str, Any], dict[str, Array]]:
    """The shared values and the per-worker arrays, by path, of a cohort of `count` workers."""
    shared, rows = {}, {}
    for path, value, placement in _leaves(state, (), None):
        if isinstance(value, np.ndarray) and placement is None:
            raise InputError(f"annotate the workers' state '{path}' as PerWorker or Shared")
        if placement != PER_WORKER or value is None:
            shared[path] = value
        elif np.shape(value)[:1] == (count,):
            rows[path] = value
        else:
            raise InputError(f"state '{path}' is PerWorker, so it needs {count} rows, not shape {np.shape(value)}")
    return shared, rows


def restore(state: Any, values: dict[str, Any]) -> None:
    """Put back what `flatten` or `split` gave."""
    for path, value in values.items():
        *parents, name = path.split("/")
        members = state if isinstance(state, dict) else vars(state)
        for parent in parents:
            node = members.setdefault(parent, {})
            members = node if isinstance(node, dict) else vars(node)
        members[name] = value
