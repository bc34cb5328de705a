"""Where things are in a result folder."""

import hashlib
from pathlib import Path
from urllib.parse import quote

FORMAT = 1
SUMMARY = "summary.csv"
LEDGER = "ledger.json"
REPORT = "report.html"
REPORT_TABLES = tuple(
    f"tables/{name}.{kind}"
    for name in ("ranking", "time", "network", "traffic", "slopes", "paper", "settings")
    for kind in ("csv", "tex", "md")
)
JOURNAL = "tuning.json"
INDEX = "runs.json"
STUDY_FILES = (INDEX, SUMMARY, LEDGER, REPORT, *REPORT_TABLES)
"""All that `fedsim run` writes outside the runs' folders."""
LOCK = ".fedsim-lock"
MANIFEST = ".fedsim-files"
RUNS = "runs"
RECORD = "run.json"
HISTORY = "history.csv"
MODEL = "x.npy"
ARRAYS = (MODEL, "observation_mean.npy", "observation_variance.npy", "buffers.npy")
CHECKPOINT = "checkpoint.msgpack"
CHECKPOINTS = (CHECKPOINT, "checkpoint.previous.msgpack")
NOT_FINITE = ("nan", "inf", "-inf")
"""As strings in a record's last row."""

_LONGEST_NAME = 200


def run_folder(root: Path, label: str) -> Path:
    """A label as a folder name: characters that mean something in a path are percent-encoded."""
    name = quote(label, safe=" =,()+")
    if name.startswith("."):
        name = f"%2E{name[1:]}"
    if len(name) > _LONGEST_NAME:
        name = f"{name[: _LONGEST_NAME - 17]}~{hashlib.sha256(label.encode()).hexdigest()[:16]}"
    return root / RUNS / name
