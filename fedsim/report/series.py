"""Runs that differ only in their seeds, taken together."""

import os
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path, PurePath
from typing import Any

from fedsim.results.reading import Run, load
from fedsim.results.records import Record

_SEEDS = ("seed", "problem.seed")
_SAMPLING = ("batch", "constraint_batch")
_EXACT = ("float32", "float64")
_PARAMETER = re.compile(r",([\w.]+)=(-?\d+\.?\d*(?:[eE][-+]?\d+)?)(?=,|$)(?![^(]*\))")


def without(label: str, keys: Iterable[str]) -> str:
    """A label less some of its numeric `,key=value` parts."""
    dropped = set(keys)
    return _PARAMETER.sub(lambda part: "" if part[1] in dropped else part[0], label)


def _sets_the_task(key: str) -> bool:
    return key in ("workers", "x0") or (key.startswith("problem.") and not key.endswith(_SAMPLING))


def _task(record: Record) -> dict[str, Any]:
    """What a run was asked to solve. Data counts by its content, not its path, and batches are the method's choice."""
    problem = {key: value for key, value in record["problem"].items() if key not in _SAMPLING}
    options = {key: value for key, value in problem.items() if not key.endswith("data")}
    return {**options, "data": record["data_hash"], "workers": record["workers"], "x0": record["x0"]}


@dataclass(eq=False)
class Series:
    name: str
    runs: list[Run]

    @property
    def record(self) -> Record:
        return self.runs[0].record

    @cached_property
    def task(self) -> frozenset[tuple[str, frozenset[str]]]:
        """Equal for series that may be compared: each key of the task, with the values it has over the seeds."""
        tasks = [_task(run.record) for run in self.runs]
        return frozenset((key, frozenset(repr(task.get(key)) for task in tasks)) for key in tasks[0])

    @cached_property
    def parameters(self) -> dict[str, float]:
        """The numbers in the name, whether a grid or the study's author put them there."""
        return {key: float(value) for key, value in _PARAMETER.findall(self.name)}

    @cached_property
    def short_name(self) -> str:
        """The name among runs on one problem."""
        name = without(self.name, filter(_sets_the_task, self.parameters))
        for key in filter(_sets_the_task, grid := self.record["grid"]):
            name = re.sub(re.escape(f",{key}={grid[key]}") + "(?=,|$)", "", name, count=1)
        return name

    @property
    def family(self) -> str:
        return self.name.partition(",")[0]

    @property
    def uncompressed(self) -> bool:
        return self.record.get("uplink") in _EXACT and self.record.get("downlink", "float32") in _EXACT


def _prefixes(folders: Sequence[Path]) -> list[str]:
    if len(folders) == 1:
        return [""]
    distinct = len({folder.name for folder in folders}) == len(folders)
    shared = os.path.commonpath(folders)
    return [f"{folder.name if distinct else PurePath(folder).relative_to(shared)}: " for folder in folders]


def _settings(run: Run) -> str:
    return repr({key: value for key, value in run.record["identity"].items() if key not in (*_SEEDS, "x0", "data")})


def read_series(folders: Iterable[Path]) -> list[Series]:
    paths = list(dict.fromkeys(folder.resolve() for folder in folders))
    found = []
    for folder, prefix in zip(paths, _prefixes(paths), strict=True):
        groups: dict[str, list[Run]] = {}
        for run in load(folder).values():
            groups.setdefault(without(run.label, _SEEDS), []).append(run)
        for name, runs in groups.items():
            if len(set(map(_settings, runs))) == 1:
                found.append(Series(prefix + name, runs))
            else:
                found.extend(Series(prefix + run.label, [run]) for run in runs)
    return found
