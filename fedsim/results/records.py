"""Reading the runs' `run.json` files, which needs no data frame library."""

import json
from pathlib import Path
from typing import Any, TypedDict
from urllib.parse import unquote

import msgspec

from fedsim.core.errors import InputError
from fedsim.results import layout

Record = dict[str, Any]


class DamagedError(InputError):
    """A result file that is cut short or lacks a part."""


class _LastRow(TypedDict):
    round: int
    objective: Any
    uplink_bytes: int
    downlink_bytes: int


class _Run(TypedDict):
    """The keys that every release's records have."""

    label: str
    position: int
    status: str
    method: str
    problem: dict[str, Any]
    workers: int
    seed: int
    x0: Any
    output: str
    stop: dict[str, Any]
    grid: dict[str, Any]
    dimension: int
    constrained: bool
    uses_optimum: bool
    bound_column: str | None
    data_hash: str
    identity: dict[str, Any]
    last: _LastRow
    bytes_by_worker: dict[str, Any]
    bytes_by_kind: dict[str, Any]


class _Index(TypedDict):
    labels: list[str]


def read_json(path: Path, shape: Any = dict, advice: str = "Remove it, and run the study again.") -> Record:
    """One of fedsim's JSON files, which must have at least the keys of `shape`."""
    try:
        content: Record = json.loads(path.read_bytes())
        if not (isinstance(content, dict) and isinstance(content.get("format"), int)):
            raise InputError(f"{path} is not one of fedsim's files. Move it, or use another folder.")
        if content["format"] > layout.FORMAT:
            raise InputError(f"{path} was written by a newer fedsim. Upgrade to read it.")
        msgspec.convert(content, shape)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    except (json.JSONDecodeError, UnicodeError, RecursionError, msgspec.ValidationError) as error:
        raise DamagedError(f"{path} is damaged ({error}). {advice}") from None
    return content


def cut_short(status: str, stop: Record, last: Record) -> bool:
    """Whether a run's rounds ran out before any budget of its did."""
    spent = {"bytes": last["uplink_bytes"] + last["downlink_bytes"], "seconds": last.get("simulated_seconds")}
    unspent = [amount < stop[unit] for unit, amount in spent.items() if stop.get(unit)]
    return status in ("finished", "infeasible") and bool(unspent) and all(unspent)


def read_run(path: Path) -> Record:
    record = read_json(path, _Run)
    record["last"] |= {key: float(value) for key, value in record["last"].items() if value in layout.NOT_FINITE}
    record.setdefault("cut_short", cut_short(record["status"], record["stop"], record["last"]))
    return record


def read_record(root: Path, label: str) -> Record | None:
    path = layout.run_folder(root, label) / layout.RECORD
    return read_run(path) if path.exists() else None


def study_labels(root: Path) -> list[str] | None:
    """The runs of the study that last ran here. None in a folder of the first release, which did not say."""
    return read_json(root / layout.INDEX, _Index)["labels"] if (root / layout.INDEX).exists() else None


def _in_its_place(root: Path, path: Path, record: Record) -> bool:
    """A copy of a run's folder holds the same run again. Some file systems ignore case."""
    return path.parent.name.casefold() == layout.run_folder(root, record["label"]).name.casefold()


def _stored(root: Path) -> list[Path]:
    return sorted((root / layout.RUNS).glob(f"*/{layout.RECORD}"))


def read_records(root: Path, all_runs: bool = False) -> list[Record]:
    """The runs of the folder's study, in its order. With `all_runs`, those of earlier studies follow."""
    labels = study_labels(root)
    places = {label: place for place, label in enumerate(labels or ())}
    if labels is None or all_runs:
        paths = _stored(root)
    else:
        paths = [layout.run_folder(root, label) / layout.RECORD for label in labels]
    records = [record for path in paths if path.exists() and _in_its_place(root, path, record := read_run(path))]
    return sorted(records, key=lambda r: (places.get(r["label"], len(places)), r["position"], r["label"]))


def leftovers(root: Path, labels: list[str]) -> list[str]:
    """The names of the folder's runs but these."""
    own = {layout.run_folder(root, label).name.casefold() for label in labels}
    return [unquote(path.parent.name) for path in _stored(root) if path.parent.name.casefold() not in own]


def can_resume(root: Path) -> bool:
    """Whether the same launch again would go on from stored work, and not begin anew."""
    if (root / layout.JOURNAL).exists():
        return True
    try:
        labels, records = study_labels(root) or [], read_records(root)
    except InputError:
        return False
    ended = [record for record in records if record["status"] != "interrupted"]
    folders = (layout.run_folder(root, record["label"]) for record in records if record["status"] == "interrupted")
    # A kill between a checkpoint's two renames leaves only the previous one.
    checkpoints = (folder / name for folder in folders for name in layout.CHECKPOINTS)
    return 0 < len(ended) < len(labels) or any(path.exists() for path in checkpoints)
