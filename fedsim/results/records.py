"""Reading the runs' `run.json` files, which needs no data frame library."""

import json
from pathlib import Path
from typing import Any

from fedsim.core.errors import InputError
from fedsim.results import layout

Record = dict[str, Any]


def read_json(path: Path) -> Record:
    try:
        content: Record = json.loads(path.read_bytes())
    except ValueError as error:
        raise InputError(f"{path} is damaged ({error}). Remove it, or use --overwrite, to make it anew.") from None
    if not (isinstance(content, dict) and isinstance(content.get("format"), int)):
        raise InputError(f"{path} is not one of fedsim's files")
    if content["format"] > layout.FORMAT:
        raise InputError(f"{path} was written by a newer fedsim. Upgrade to read it.")
    return content


def _read_run(path: Path) -> Record:
    record = read_json(path)
    record["last"] |= {key: float(value) for key, value in record["last"].items() if value in layout.NOT_FINITE}
    return record


def read_record(root: Path, label: str) -> Record | None:
    path = layout.run_folder(root, label) / layout.RECORD
    return _read_run(path) if path.exists() else None


def read_records(root: Path) -> list[Record]:
    """Every run, in the order of its study."""
    records = (_read_run(path) for path in (root / layout.RUNS).glob(f"*/{layout.RECORD}"))
    return sorted(records, key=lambda r: (r["position"], r["label"]))
