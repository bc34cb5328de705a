"""Writing a result folder. Only rank 0 does."""

import csv
import json
from collections.abc import Mapping
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np

from fedsim.core.arrays import Array
from fedsim.results import layout, owned
from fedsim.results.text import to_cell


def write_json(path: Path, value: Mapping[str, Any]) -> None:
    text = json.dumps({"format": layout.FORMAT, **value}, indent=1, default=lambda array: array.tolist())
    owned.write_text(path, text)


def table_text(rows: list[dict[str, Any]]) -> str:
    """Numbers in full precision; None as an empty cell."""
    lines: list[str] = []
    # The writer quotes only the line breaks that its own line ending has, so it gets both, and loses one below.
    writer = csv.DictWriter(SimpleNamespace(write=lines.append), list({key: None for row in rows for key in row}))
    writer.writeheader()
    writer.writerows({key: to_cell(value) for key, value in row.items()} for row in rows)
    return "".join(line.removesuffix("\r\n") + "\n" for line in lines)


def write_table(path: Path, rows: list[dict[str, Any]]) -> None:
    owned.write_text(path, table_text(rows))


def write_run(
    root: Path, record: dict[str, Any], history: list[dict[str, Any]], x: Array, extra: dict[str, Array]
) -> None:
    folder = layout.run_folder(root, record["label"])
    write_table(folder / layout.HISTORY, history)
    for name, array in {layout.MODEL: x, **{f"{name}.npy": array for name, array in extra.items()}}.items():
        with owned.writing(folder / name) as file:
            # Given a real file, NumPy writes past Python, and can miss that the disk is full.
            np.save(SimpleNamespace(write=file.write), array, allow_pickle=False)
    # JSON has no numbers for NaN and infinity.
    last = {key: str(value) if str(value) in layout.NOT_FINITE else value for key, value in record["last"].items()}
    # Last, since its status says that the rest is there.
    write_json(folder / layout.RECORD, {**record, "last": last})


def summary_rows(records: list[dict[str, Any]]) -> list[dict[str, Any]]:
    names = ("label", "method", "status", "seed")
    leading = dict.fromkeys([*names, *(key for record in records for key in record["grid"])])
    return [leading | {key: record[key] for key in names} | record["grid"] | record["last"] for record in records]


def write_summary(root: Path, records: list[dict[str, Any]]) -> None:
    write_table(root / layout.SUMMARY, summary_rows(records))
