"""From a study to its runs."""

import os
from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from fedsim.core import packing
from fedsim.core.components import checked, checked_options, option_fields
from fedsim.core.errors import InputError, located, unknown
from fedsim.methods.base import Method
from fedsim.planning.spec import SAMPLING_KEYS, RunSpec
from fedsim.planning.workers import workers_in_data
from fedsim.problems.base import Problem
from fedsim.results.text import shareable
from fedsim.study.files import Study
from fedsim.study.grids import MAX_RUNS, expand
from fedsim.study.paths import PATH_KEYS, is_path

_RUN_KEYS = option_fields(RunSpec).keys() - {"options", "grid", "until_budget", "budget_rounds"}
_TABLES = ("problem", "stop", "network")
_ALIASES = {key: f"problem.{key}" for key in SAMPLING_KEYS} | {f"problem.{key}": key for key in SAMPLING_KEYS}


class Point(NamedTuple):
    """One run, with where in the study it came from."""

    number: int
    """Its [[run]] table's, from 1."""
    settings: dict[str, Any]
    """By dotted key, with the lists chosen from."""
    spec: RunSpec


def _dotted(table: Mapping[str, Any]) -> dict[str, Any]:
    flat = {}
    for key, value in table.items():
        if key not in _TABLES:
            flat[key] = value
        elif isinstance(value, Mapping):
            flat.update({f"{key}.{inner}": item for inner, item in value.items()})
        elif key == "network" and isinstance(value, str | list):
            flat["network.name"] = value
        else:
            raise InputError(f"{key} must be a table, as in [{key}]")
    return flat


def _layered(*tables: Mapping[str, Any]) -> dict[str, Any]:
    """By dotted key. A later table replaces an earlier one's keys: `stop` or a named network whole, else one by one."""
    settings: dict[str, Any] = {}
    for table in tables:
        own = _dotted(table)
        replaced = {_ALIASES[key] for key in own if key in _ALIASES}
        if twice := sorted(replaced & own.keys() & set(SAMPLING_KEYS)):
            raise InputError(f"{twice[0]} and {_ALIASES[twice[0]]} are the same key. Give one of them.")
        # On its own, `violation` only says when a target counts.
        if "stop" in table and set(table["stop"]) != {"violation"}:
            replaced |= {key for key in settings if key.startswith("stop.")} - own.keys()
        if "network.name" in own:
            replaced |= {key for key in settings if key.startswith("network.")} - own.keys()
        settings = {key: value for key, value in settings.items() if key not in replaced} | own
    return settings


def _problem_keys(settings: dict[str, Any]) -> set[str]:
    name = settings.get("problem.name")
    return set(option_fields(Problem.find(name))) if isinstance(name, str) else set()


def _method_keys(settings: dict[str, Any]) -> set[str]:
    if not isinstance(settings.get("method"), str):
        raise InputError('every run needs a method, as in method = "diana"')
    return set(option_fields(Method.find(settings["method"])))


def _sendable(key: str, value: Any) -> Any:
    """`value` as the ranks get it."""
    try:
        packing.pack(value)
    except (TypeError, ValueError):
        raise InputError(f"{key}: {value!a} is not allowed. Give text, a boolean or a 64-bit number.") from None
    return os.path.expanduser(value) if key in PATH_KEYS and isinstance(value, str) else value  # noqa: PTH111


def _spec(settings: dict[str, Any], grid: dict[str, Any]) -> RunSpec:
    own_keys = _method_keys(settings)
    values: dict[str, Any] = {"problem": {}, "stop": {}, "network": {}, "options": {}}
    for key, given in settings.items():
        value = _sendable(key, given)
        table, dot, inner = key.partition(".")
        if dot and table in _TABLES:
            if table == "problem" and inner in (_RUN_KEYS | own_keys) and inner not in _problem_keys(settings):
                raise InputError(f"the problem has no key '{inner}'. Put it above [problem], or in a [[run]].")
            values[table][inner] = value
        elif key in SAMPLING_KEYS:
            values["problem"][key] = value
        elif key in _RUN_KEYS:
            values[key] = value
        elif key in own_keys:
            values["options"][key] = value
        elif key in _problem_keys(settings):
            raise InputError(f"unknown key '{key}'. Did you mean 'problem.{key}'?")
        else:
            raise unknown("key", key, [*_RUN_KEYS, *own_keys, *SAMPLING_KEYS, "run"])
    for table in ("problem", "network"):
        if values[table].get("seed") == "seed":
            values[table]["seed"] = values.get("seed", RunSpec.seed)
    values["until_budget"] = bool(values["stop"].keys() & {"bytes", "seconds"}) and "rounds" not in values
    if "workers" not in values and (named := workers_in_data(values["problem"])):
        values["workers"] = named
    name = checked("label", settings.get("label", settings["method"].rpartition(":")[2]), str)
    if not name.strip():
        raise InputError("label is empty")
    choices = (f"{key}={value}" for key, value in grid.items() if key != "method" or "label" in settings)
    return RunSpec(**checked_options(RunSpec, {**values, "label": ",".join([name, *choices]), "grid": grid}))


def _typed_paths(study: Study, settings: dict[str, Any]) -> dict[str, str]:
    """A path typed at the prompt means what the shell would take it to mean. Labels show it as it was typed."""
    typed = {key: settings[key] for key in PATH_KEYS if key in study.overrides and isinstance(settings[key], str)}
    folder = study.prompt_folder
    return {key: str(Path(folder, value)) for key, value in typed.items() if is_path(value, folder)}


def _grid_points(study: Study) -> Iterator[tuple[int, dict[str, Any], dict[str, Any], set[str]]]:
    """Each run's table number, settings and choices, and the keys that it has only because all runs do."""
    top = {key: value for key, value in study.table.items() if key != "run"}
    runs = study.table.get("run", [{}])
    if "run" in study.overrides:
        raise InputError("--set cannot replace the runs. Set their keys, as in --set method=diana.")
    if not (isinstance(runs, list) and runs and all(isinstance(run, Mapping) for run in runs)):
        raise InputError("each run is a table under [[run]], with double brackets")
    for number, run in enumerate(runs, 1):
        for settings, grid in expand(_layered(top, run, study.overrides)):
            shown = {key: shareable(choice) for key, choice in grid.items()}
            yield number, settings | _typed_paths(study, settings), shown, settings.keys() - run.keys()


def expand_points(study: Study) -> list[Point]:
    if not {"run", "method"} & {*study.table, *study.overrides}:
        raise InputError('the study has no runs. Add one: [[run]], then method = "diana"')
    found = list(islice(_grid_points(study), MAX_RUNS + 1))
    if len(found) > MAX_RUNS:
        raise InputError(f"the study has more than the limit of {MAX_RUNS:,} runs")
    any_methods_keys = {key for _, settings, _, _ in found for key in _method_keys(settings)}
    points = {}
    for number, settings, grid, inherited in found:
        skipped = (inherited & any_methods_keys) - _method_keys(settings)
        settings = {key: value for key, value in settings.items() if key not in skipped}
        with located(f"run {number}"):
            spec = _spec(settings, {key: value for key, value in grid.items() if key.partition(".")[0] not in skipped})
        # A list that this method ignores gives the same run several times.
        points[number, spec.label, repr(settings)] = Point(number, settings, spec)
    return _told_apart(list(points.values()))


def expand_runs(study: Study) -> list[RunSpec]:
    return [point.spec for point in expand_points(study)]


def _told_apart(points: list[Point]) -> list[Point]:
    """Unlabelled tables, or plug-ins in one list, whose runs would share a name are numbered: diana, diana-2, …"""
    sources: dict[str, list[tuple[int, str]]] = {}
    by_folder: dict[str, Point] = {}
    for point in points:
        name, comma, choices = point.spec.label.partition(",")
        labelled, namesakes = "label" in point.settings, sources.setdefault(name, [])
        source = (point.number, "" if labelled else point.spec.method)
        if source not in namesakes:
            namesakes.append(source)
        if not labelled and point.spec.label.casefold() in by_folder:
            label = f"{name}-{namesakes.index(source) + 1}{comma}{choices}"
            point = point._replace(spec=replace(point.spec, label=label))
        # Folder names ignore case on some file systems.
        if by_folder.setdefault(point.spec.label.casefold(), point) is not point:
            raise InputError(f"two runs have the label '{point.spec.label}'. Give each its own.")
    return list(by_folder.values())
