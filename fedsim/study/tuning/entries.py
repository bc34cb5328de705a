"""From a study's runs to entries, each of which gets one winner, and their candidates."""

import json
from collections import Counter
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from fedsim.core.components import option_fields
from fedsim.core.errors import InputError, unknown
from fedsim.methods.base import Method
from fedsim.planning.spec import SAMPLING_KEYS, RunSpec
from fedsim.study.files import Study
from fedsim.study.grids import choose
from fedsim.study.runs import Point, expand_points
from fedsim.study.tuning.options import Options

Settings = dict[str, Any]
"""A run's keys, dotted, as a study spells them."""

_DEFAULT_SEEDS = 3
_JOB_KEYS = option_fields(RunSpec).keys() - {"label", "method", "seed", "output"}


@dataclass(eq=False)
class Candidate:
    """A choice from every list but those of the step and the seed."""

    settings: Settings
    numbers: dict[str, float]
    """Its choices from lists of numbers."""
    steps: list[Any] = field(default_factory=list)
    """Where the search of the step begins. None stands for the method's default."""

    @cached_property
    def shape(self) -> Settings:
        """Equal for candidates that differ in their numbers only."""
        settings = self.settings
        for key in self.numbers:
            settings = choose(settings, key, 0)
        return settings

    def moved(self, key: str, value: float) -> "Candidate":
        return Candidate(choose(self.settings, key, value), {**self.numbers, key: value}, self.steps)


@dataclass(eq=False)
class Entry:
    name: str
    job: dict[str, Any]
    """Its choices from the lists that are not searched."""
    candidates: list[Candidate] = field(default_factory=list)
    seeds: list[int] = field(default_factory=list)

    @property
    def label(self) -> str:
        return ",".join([self.name, *(f"{key}={value}" for key, value in self.job.items())])

    @cached_property
    def varied(self) -> list[str]:
        """The settings in which its candidates differ."""
        first = self.candidates[0].settings
        return [key for key in first if any(other.settings.get(key) != first[key] for other in self.candidates)]


def as_key(value: Any) -> str:
    return json.dumps(value, sort_keys=True, default=str)


def _defines_the_job(key: str) -> bool:
    """Searching such a key would find the easiest problem, not the best method."""
    table, _, inner = key.partition(".")
    return table in _JOB_KEYS and inner not in SAMPLING_KEYS


def _check_named_keys(points: list[Point], options: Options) -> None:
    listed = {key for point in points for key in point.spec.grid} - {"seed"}
    for keys, known in ((options.each, listed), (options.fix, listed | {"step"})):
        for key in keys:
            if key not in known:
                raise unknown("list in the study", key, known)


def _check_comparable(entry: Entry) -> None:
    informed = {Method.find(candidate.settings["method"]).uses_optimum for candidate in entry.candidates}
    if len(informed) > 1:
        raise InputError(f"'{entry.label}' would rank a method that uses x* against others. Give it a run of its own.")


def find_entries(study: Study, options: Options) -> list[Entry]:
    points = expand_points(study)
    _check_named_keys(points, options)
    entries: dict[str, Entry] = {}
    candidates: dict[str, Candidate] = {}
    for number, given, spec in points:
        name = str(given.get("label", spec.method.rpartition(":")[2]))
        job = {key: value for key, value in spec.grid.items() if _defines_the_job(key) or key in options.each}
        if "label" not in given:
            job.pop("method", None)
        place = as_key([number, given.get("label", spec.method), job])
        entry = entries.setdefault(place, Entry(name, job))
        settings = {key: value for key, value in given.items() if key not in ("label", "seed", "step")}
        numbers = {
            key: value
            for key, value in spec.grid.items()
            if type(value) in (int, float) and key not in (*job, "seed", "step")
        }
        if (key := as_key([place, settings])) not in candidates:
            candidates[key] = Candidate(settings, numbers)
            entry.candidates.append(candidates[key])
        if given.get("step") not in candidates[key].steps:
            candidates[key].steps.append(given.get("step"))
        seeds = [spec.seed] if "seed" in spec.grid else range(spec.seed, spec.seed + _DEFAULT_SEEDS)
        entry.seeds += [seed for seed in seeds if seed not in entry.seeds]
    seen: Counter[str] = Counter()
    for entry in entries.values():
        _check_comparable(entry)
        seen[label := entry.label.casefold()] += 1
        if seen[label] > 1:
            entry.name += f"-{seen[label]}"
    return list(entries.values())
