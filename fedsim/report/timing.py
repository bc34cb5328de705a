"""Where the simulated time of runs on a network went, and who set their pace."""

import statistics
from typing import Any

from fedsim.report.comparisons import Comparison
from fedsim.report.numbers import count, duration, number, share
from fedsim.report.ranking import Entry
from fedsim.report.tables import Column, Table

ACTIVITIES = ("compute", "up", "down", "waiting")
_PACERS_NAMED = 3
_UNITS = {"up": "Mbit/s up", "down": "Mbit/s down", "latency": "ms", "compute": "µs a sample"}


def _pacers(record: dict[str, Any]) -> dict[str, str]:
    total, pacers = record["last"]["simulated_seconds"], record["pacers"][:_PACERS_NAMED]
    slowest = (f"{number(pacers[0][key])} {unit}" for key, unit in _UNITS.items() if pacers and pacers[0][key])
    return {
        "pacers": ", ".join(f"{each['worker']} ({share(each['seconds'] / total)})" for each in pacers),
        "first_pacer": ", ".join(slowest),
    }


def timing(entry: Entry) -> dict[str, Any]:
    """Over the whole run, as means over the seeds, so that the parts add up. The workers named are the first seed's."""
    records = [run.record for run in entry.series.runs]
    row: dict[str, Any] = {"run": entry.name}
    for key in ("simulated_seconds", "staleness", "late_workers", "dropped_workers"):
        row[key] = statistics.fmean(record["last"].get(key, 0) for record in records) or None
    for activity in ACTIVITIES:
        row[f"{activity}_seconds"] = statistics.fmean(record["seconds_by_activity"][activity] for record in records)
        row[f"{activity}_share"] = row[f"{activity}_seconds"] / (row["simulated_seconds"] or 1)
    return row | _pacers(records[0])


def timing_table(comparison: Comparison) -> Table:
    columns = [
        Column("run", "run"),
        Column("simulated_seconds", "time", duration),
        *(Column(f"{activity}_share", activity, share) for activity in ACTIVITIES),
        Column("staleness", "mean staleness", number),
        Column("late_workers", "late", count),
        Column("dropped_workers", "dropped out", count),
        Column("pacers", "workers who set the pace"),
        Column("first_pacer", "the first of them has"),
    ]
    rows = [timing(entry) for entry in comparison.entries if entry.timed]
    return Table("network", {"problem": comparison.title}, columns, rows)
