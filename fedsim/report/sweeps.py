"""Results along a parameter that a study varies. Unlike a ranking, a sweep may cross problems."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from fedsim.report.comparisons import Comparison, describe_task, task_name, tell_apart
from fedsim.report.ranking import Entry
from fedsim.report.series import without
from fedsim.report.styles import STYLES

_COSTS_TO_TARGET = ("simulated", "total", "rounds", "uplink", "downlink")


@dataclass
class Sweep:
    key: str
    lines: dict[str, list[Entry]]
    """By name less the key. Each is in the order of the key's values."""
    homes: dict[Entry, Comparison]
    title: str = ""

    @property
    def home(self) -> Comparison:
        return self.homes[self.entries[0]]

    @property
    def entries(self) -> list[Entry]:
        return [entry for line in self.lines.values() for entry in line]

    @property
    def to_target(self) -> bool:
        return all(entry.target.thresholds for entry in self.entries)

    @property
    def target(self) -> str:
        targets = {str(entry.target) for entry in self.entries}
        return targets.pop() if len(targets) == 1 else "each run's target"

    @property
    def quantities(self) -> list[str]:
        """What is worth plotting, the most telling first."""
        finals = list(dict.fromkeys([self.home.metrics[0], *self.home.companions, *self.home.metrics]))
        costs = _COSTS_TO_TARGET if all(entry.timed for entry in self.entries) else _COSTS_TO_TARGET[1:]
        return [*costs, *finals] if self.to_target else finals

    @property
    def baseline(self) -> Entry | None:
        """The uncompressed run, if the sweep stays within its ranking and leaves it out."""
        entries = set(self.entries)
        ranking = next((each for each in self.home.rankings if entries <= set(each.entries)), None)
        return ranking.baseline if ranking and ranking.baseline not in entries else None

    def positions(self, line: list[Entry]) -> list[float]:
        return [entry.series.parameters[self.key] for entry in line]

    def values(self, entry: Entry, quantity: str) -> list[float]:
        """By seed. There is no cost to a target that was missed, and no result of a run that diverged."""
        known = entry.succeeded if quantity in _COSTS_TO_TARGET else not entry.diverged
        values = entry.values(quantity) if known else []
        return [abs(value) for value in values] if quantity == "gap" else values

    def medians(self, line: list[Entry], quantity: str) -> list[float]:
        return [float(np.median(self.values(entry, quantity) or [math.nan])) for entry in line]

    def slope(self, line: list[Entry], quantity: str) -> float | None:
        """The exponent of the power law that fits best, given three points."""
        points = np.array([self.positions(line), self.medians(line, quantity)])
        points = points[:, (np.isfinite(points) & (points > 0)).all(axis=0)]
        x, y = np.log(points)
        return float(np.polyfit(x, y, 1)[0]) if len(set(x)) >= 3 else None


def _fixed(entries: Iterable[Entry]) -> frozenset[Any]:
    return frozenset.intersection(*(entry.series.task | {entry.target} for entry in entries))


def _lines(entries: list[Entry], merit: dict[Entry, int]) -> Iterator[tuple[str, str, list[Entry]]]:
    """Each key, a name less that key, and the entries along it. Of several steps at one point, the best stands."""
    points: dict[tuple[str, str], dict[float, list[Entry]]] = {}
    for entry in entries:
        for key, value in entry.series.parameters.items():
            name = without(entry.series.name, [key, "step"])
            points.setdefault((key, name), {}).setdefault(value, []).append(entry)
    for (key, name), along in points.items():
        if len(along) > 1:
            line = [min(along[value], key=merit.__getitem__) for value in sorted(along)]
            yield key, name + " (best step)" * any(len(rivals) > 1 for rivals in along.values()), line


def find_sweeps(comparisons: list[Comparison]) -> list[Sweep]:
    """Lines share a sweep if they vary one key, and their problems differ in no more than their names' numbers say."""
    homes = {entry: comparison for comparison in comparisons for entry in comparison.in_study_order}
    merit = {entry: place for comparison in comparisons for place, entry in enumerate(comparison.entries)}
    bundles: dict[tuple[str, str], dict[str, list[Entry]]] = {}
    for key, name, line in _lines(list(homes), merit):
        bundles.setdefault((key, without(line[0].series.name, line[0].series.parameters)), {})[name] = line
    found: dict[Any, Sweep] = {}
    for (key, _), lines in bundles.items():
        fixed = _fixed(entry for line in lines.values() for entry in line)
        found.setdefault((key, fixed), Sweep(key, {}, homes)).lines.update(lines)
    sweeps = sorted(found.values(), key=lambda sweep: sweep.key == "step")
    for sweep in sweeps:
        if len(sweep.lines) > len(STYLES):
            sweep.lines = dict(sorted(sweep.lines.items(), key=lambda item: min(map(merit.__getitem__, item[1]))))
    tasks = [{**describe_task([entry.series for entry in sweep.entries]), "target": sweep.target} for sweep in sweeps]
    names = [f"{sweep.key}, in {task_name(task)}" for sweep, task in zip(sweeps, tasks, strict=True)]
    for sweep, title in zip(sweeps, tell_apart(names, tasks), strict=True):
        sweep.title = title
    return sweeps
