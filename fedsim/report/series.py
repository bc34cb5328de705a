"""Runs that differ only in their seeds, taken together."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from fedsim.report.labels import without_folders
from fedsim.results.reading import Run, load
from fedsim.results.records import Record

_SEEDS = ("seed", "problem.seed")
_SAMPLING = ("batch", "constraint_batch")
_EXACT = ("float32", "float64")
_FIRST_COMPRESSORS = re.compile(
    r"(b?float(16|32|64)|(top|rand|perm)_k|sign|ternary|natural|natural_dithering|qsgd|terngrad|bernoulli|induced"
    r"|low_rank|per_worker|.*\.py:\w+)(\(.*)?"
)
"""The first release's records do not say which settings are compressors. These are the names that it knew."""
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
            name = re.sub(re.escape(f",{key}={without_folders(str(grid[key]))}") + "(?=,|$)", "", name, count=1)
        return name

    @property
    def family(self) -> str:
        return self.name.partition(",")[0]

    @cached_property
    def settings(self) -> dict[str, Any]:
        """The method's own, which a record holds between `method` and `problem`."""
        keys = list(self.record)
        return {key: self.record[key] for key in keys[keys.index("method") + 1 : keys.index("problem")]}

    @cached_property
    def channels(self) -> dict[str, str]:
        """The compressor of each of the method's codecs."""
        texts = {key: value for key, value in self.settings.items() if isinstance(value, str)}
        found = {key: text for key, text in texts.items() if key.endswith("link") or _FIRST_COMPRESSORS.fullmatch(text)}
        return self.record.get("channels", found)  # type: ignore[no-any-return]

    @property
    def uncompressed(self) -> bool:
        exact = bool(self.channels) and all(compressor in _EXACT for compressor in self.channels.values())
        return self.record.get("uncompressed", exact)  # type: ignore[no-any-return]


def _prefixes(folders: Sequence[Path]) -> list[str]:
    """What tells the folders apart, from their paths as the user typed them."""
    if len(folders) == 1:
        return [""]
    for depth in range(1, 1 + max(len(folder.parts) for folder in folders)):
        endings = [str(Path(*folder.parts[-depth:])) for folder in folders]
        if len(set(endings)) == len(folders):
            break
    return [f"{ending}: " for ending in endings]


def _shareable(name: str, run: Run) -> str:
    for key, value in run.record["grid"].items():
        name = name.replace(f",{key}={value}", f",{key}={without_folders(str(value))}")
    return name


def _settings(run: Run) -> str:
    return repr({key: value for key, value in run.record["identity"].items() if key not in (*_SEEDS, "x0", "data")})


def read_series(folders: Iterable[Path]) -> list[Series]:
    paths = list({folder.resolve(): folder for folder in folders}.values())
    found = []
    for folder, prefix in zip(paths, _prefixes(paths), strict=True):
        groups: dict[str, list[Run]] = {}
        for run in load(folder).values():
            groups.setdefault(without(run.label, _SEEDS), []).append(run)
        for name, runs in groups.items():
            if len(set(map(_settings, runs))) == 1:
                found.append(Series(prefix + _shareable(name, runs[0]), runs))
            else:
                found.extend(Series(prefix + _shareable(run.label, run), [run]) for run in runs)
    return found
