"""From a study to its runs."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from fedsim.core.components import checked_options, option_fields
from fedsim.core.errors import InputError, located, unknown
from fedsim.methods.base import Method
from fedsim.runtime.spec import SAMPLING_KEYS, RunSpec
from fedsim.study.files import Study
from fedsim.study.grids import MAX_RUNS, expand

_RUN_KEYS = option_fields(RunSpec).keys() - {"options", "grid"}
_TABLES = ("problem", "stop")


def _dotted(table: Mapping[str, Any]) -> dict[str, Any]:
    flat = {}
    for key, value in table.items():
        if key not in _TABLES:
            flat[key] = value
        elif isinstance(value, Mapping):
            flat.update({f"{key}.{inner}": item for inner, item in value.items()})
        else:
            raise InputError(f"{key} must be a table, as in [{key}]")
    return flat


def _spec(settings: dict[str, Any], grid: dict[str, Any], optional: set[str], known: set[str]) -> RunSpec:
    """Keys in `optional` were given for all runs, and are left out if only other runs' methods have them."""
    if not isinstance(settings.get("method"), str):
        raise InputError('every run needs a method, as in method = "diana"')
    own_keys = option_fields(Method.find(settings["method"])).keys()
    values: dict[str, Any] = {"problem": {}, "stop": {}, "options": {}}
    for key, value in settings.items():
        table, dot, inner = key.partition(".")
        if dot and table in _TABLES:
            values[table][inner] = value
        elif key in SAMPLING_KEYS:
            values["problem"][key] = value
        elif key in _RUN_KEYS:
            values[key] = value
        elif key in own_keys:
            values["options"][key] = value
        elif key in optional and key in known:
            grid = {name: choice for name, choice in grid.items() if name.partition(".")[0] != key}
        else:
            raise unknown("key", key, [*_RUN_KEYS, *own_keys, *SAMPLING_KEYS, *(["run"] if key in optional else [])])
    if values["problem"].get("seed") == "seed":
        values["problem"]["seed"] = values.get("seed", RunSpec.seed)
    name = str(settings.get("label", settings["method"].rpartition(":")[2]))
    if not name.strip():
        raise InputError("label is empty")
    choices = (f"{key}={value}" for key, value in grid.items() if key != "method" or "label" in settings)
    return RunSpec(**checked_options(RunSpec, {**values, "label": ",".join([name, *choices]), "grid": grid}))


def _points(study: Study) -> Iterator[tuple[int, dict[str, Any], dict[str, Any], set[str]]]:
    top = _dotted({key: value for key, value in study.table.items() if key != "run"})
    runs, overrides = study.table.get("run", [{}]), _dotted(study.overrides)
    if not (isinstance(runs, list) and runs and all(isinstance(run, Mapping) for run in runs)):
        raise InputError("each run is a table under [[run]], with double brackets")
    for number, run in enumerate(runs, 1):
        own = _dotted(run)
        for settings, grid in expand({**top, **own, **overrides}):
            yield number, settings, grid, (top.keys() | overrides.keys()) - own.keys()


def expand_runs(study: Study) -> list[RunSpec]:
    if "run" not in study.table and "method" not in {**study.table, **study.overrides}:
        raise InputError('the study has no runs. Add one: [[run]], then method = "diana"')
    points = []
    for point in _points(study):
        points.append(point)
        if len(points) > MAX_RUNS:
            raise InputError(f"the study has more than the limit of {MAX_RUNS:,} runs")
    methods = {method for _, settings, _, _ in points if isinstance(method := settings.get("method"), str)}
    known = {key for method in methods for key in option_fields(Method.find(method))}
    specs: dict[tuple[int, str], RunSpec] = {}
    labelled = set()
    for number, settings, grid, optional in points:
        with located(f"run {number}"):
            spec = _spec(settings, grid, optional, known)
        specs[number, spec.label] = spec
        if "label" in settings:
            labelled.add(number)
    return _told_apart(specs, labelled)


def _told_apart(specs: dict[tuple[int, str], RunSpec], labelled: set[int]) -> list[RunSpec]:
    """Tables without a label that share a method are numbered: diana, diana-2, …"""
    tables: dict[str, list[int]] = {}
    by_folder: dict[str, RunSpec] = {}
    for (number, label), spec in specs.items():
        name, comma, choices = label.partition(",")
        if number not in (sharing := tables.setdefault(name, [])):
            sharing.append(number)
        clashes = any((other, label) in specs for other in sharing if other != number)
        if clashes and number not in labelled:
            spec = replace(spec, label=f"{name}-{sharing.index(number) + 1}{comma}{choices}")
        # Folder names ignore case on some file systems.
        if by_folder.setdefault(spec.label.casefold(), spec) is not spec:
            raise InputError(f"two runs have the label '{spec.label}'. Give each its own.")
    return list(by_folder.values())
