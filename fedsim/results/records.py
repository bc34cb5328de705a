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
        raise InputError(f"{path} is damaged: {error}") from None
    if content["format"] > layout.FORMAT:
        raise InputError(f"{path} was written by a newer fedsim. Upgrade to read it.")
    return content


def read_record(root: Path, label: str) -> Record | None:
    path = layout.run_folder(root, label) / layout.RECORD
    return read_json(path) if path.exists() else None


def read_records(root: Path) -> list[Record]:
    """Every run that has results, in the order of its study."""
    records = (read_json(path) for path in (root / layout.RUNS).glob(f"*/{layout.RECORD}"))
    return sorted((record for record in records if record["last"]), key=lambda r: (r["position"], r["label"]))
