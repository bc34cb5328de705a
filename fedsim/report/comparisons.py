"""Runs sorted by the problem that they solve, since only those on one problem may be compared."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from fedsim.core.errors import unknown
from fedsim.report import metrics
from fedsim.report.labels import without_folders
from fedsim.report.options import Options
from fedsim.report.ranking import Entry, Ranking
from fedsim.report.series import Series, given_network, read_series
from fedsim.results.reading import Results

_LONGEST_VALUE = 80


def _spelt(value: Any) -> str:
    text = f"{value:g}" if isinstance(value, float) else str(value).lower() if isinstance(value, bool) else str(value)
    text = without_folders(text)
    return text if len(text) <= _LONGEST_VALUE else text[: _LONGEST_VALUE - 1] + "…"


def describe_task(members: list[Series]) -> dict[str, str]:
    """The problem's options that all runs share, as text."""
    records = [run.record for series in members for run in series.runs]
    tasks = [{**record["problem"], "workers": record["workers"], "x0": record["x0"]} for record in records]
    for task, record in zip(tasks, records, strict=True):
        task.update({key: Path(task[key]).name for key in ("name", "data", "test_data") if task.get(key)})
        # Two files may differ only in their folders.
        if (typed := without_folders(str(record["grid"].get("problem.data", "")))) not in ("", task.get("data")):
            task["file"] = typed
        task |= {f"network.{key}": value for key, value in (given_network(record) or {}).items()}
        task["data seed"] = task.pop("seed", None) or None
    return {
        key: _spelt(value)
        for key, value in tasks[0].items()
        if value is not None and value is not False and all(task.get(key) == value for task in tasks)
    }


def task_name(task: dict[str, str]) -> str:
    return " on ".join(task[key] for key in ("name", "data") if key in task)


class Comparison:
    """The runs on one problem, with a ranking for each of their targets."""

    def __init__(self, members: list[Series], options: Options) -> None:
        self.task = describe_task(members)
        self.title = task_name(self.task)
        self.record = members[0].record
        self.metrics = metrics.measured(run.record for series in members for run in series.runs)
        peers = [run.record for series in members for run in series.runs] if options.downlink_weight < 1 else []
        self.in_study_order = [Entry(series, options, peers) for series in members]
        if len({entry.name for entry in self.in_study_order}) < len(members):
            for entry in self.in_study_order:
                entry.name = entry.series.name
        self.rankings = [
            Ranking((entry for entry in self.in_study_order if entry.target == target), target, self.metrics[0])
            for target in dict.fromkeys(entry.target for entry in self.in_study_order)
        ]
        self.entries = [entry for ranking in self.rankings for entry in ranking.entries]

    @property
    def details(self) -> str:
        """The options that bear on the problem: not those that are off, or only say how to read a file."""
        idle = (
            "name",
            "data",
            "encoding",
            "format",
            "header",
            "decimal",
            *(() if "radius" in self.task else ("norm",)),
            *(() if self.record["constrained"] else ("constrain",)),
        )
        options = (f"{key}\u00a0=\u00a0{value}" for key, value in self.task.items() if key not in idle and value != "0")
        return ", ".join([f"dimension {self.record['dimension']:,}", *options])

    @property
    def companions(self) -> list[str]:
        """The metrics that belong beside the error wherever it is shown."""
        limits = ("cost", "worst_cost") if "cost" in self.metrics else ("constraint",)
        scores = [key for key in self.metrics if key.endswith("accuracy")]
        return [key for key in limits if key in self.metrics] + ([key for key in scores if "test" in key] or scores)


def tell_apart(titles: list[str], tasks: list[dict[str, str]]) -> list[str]:
    """Each title with the options in which it differs from others of the same title, or else with a number."""
    longer = []
    for title, task in zip(titles, tasks, strict=True):
        alike = [other for name, other in zip(titles, tasks, strict=True) if name == title]
        keys = [key for key in task if any(other.get(key) != task[key] for other in alike)]
        longer.append(", ".join([title, *(f"{key} = {task[key]}" for key in keys)]))
    return [
        f"{title} ({longer[: place + 1].count(title)})" if longer.count(title) > 1 else title
        for place, title in enumerate(longer)
    ]


def read_comparisons(folders: Mapping[str, Results], options: Options) -> list[Comparison]:
    groups: dict[Any, list[Series]] = {}
    for series in read_series(folders):
        groups.setdefault(series.task, []).append(series)
    known = metrics.measured(series.record for members in groups.values() for series in members)
    if options.target and options.target[0] not in known:
        raise unknown("target column", options.target[0], known)
    comparisons = [Comparison(members, options) for members in groups.values()]
    titles = tell_apart([each.title for each in comparisons], [each.task for each in comparisons])
    for comparison, title in zip(comparisons, titles, strict=True):
        comparison.title = title
    return comparisons
