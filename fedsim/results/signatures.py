"""Knowing fedsim's files by their content where no manifest lists them: checkpoints, and the first release's files."""

import re
from pathlib import Path

from fedsim.results import layout

_JSON = rb'\{\n? ?"format": \d'
_SIGNATURES = {
    **dict.fromkeys(layout.CHECKPOINTS, rb"\0{7}.\x82\xa6format|\0*\Z"),
    "runs/*/run.json": _JSON + rb',\s*"label"',
    "runs/*/history.csv": rb"round,objective,constraint,objective_last,",
    **{f"runs/*/{name}": rb"\x93NUMPY" for name in layout.ARRAYS},
    "runs/*/policy.gif": rb"GIF89a",
    "runs.json": _JSON + rb',\s*"labels"',
    "ledger.json": _JSON,
    "tuning.json": _JSON,
    "summary.csv": rb"label,method,status,seed,.*round,objective,constraint,objective_last,",
    "trials.csv": rb"label,stage,seed,status,minimising,",
    "report.html": rb"<!doctype html>\n.{0,400}<title>[^<]*: communication cost</title>",
    "tables/*.csv": rb"problem,(target,total,rank,run,|target,run,exchanges,|run,uplink_bytes,)|sweep,target,run,",
    "tables/*.tex": rb"% Needs \\usepackage\{booktabs\}\.\n\n% (problem|sweep): ",
    "figures/*/*.pdf": rb"%PDF-1\.7\n.*/Producer \(svg2pdf\)",
    "figures/*/*.png": rb"\x89PNG.{33}pHYs\0\0!8\0\0!8",
    "figures/*/*.svg": rb'<svg [^>]*class="marks"',
}
_ENOUGH_BYTES = 1 << 16


def match(path: Path) -> bool:
    """Whether the file has the name and the beginning of one of fedsim's. That does not prove it unedited."""
    pattern = next((pattern for name, pattern in _SIGNATURES.items() if path.absolute().match(name)), None)
    if pattern is None:
        return False
    # Anybody's arrays and films begin so. Only the record beside them says whose they are.
    record = path.with_name(layout.RECORD)
    if path.suffix in (".npy", ".gif") and not (record.is_file() and match(record)):
        return False
    with path.open("rb") as file:
        return bool(re.match(pattern, file.read(-1 if path.suffix == ".pdf" else _ENOUGH_BYTES), re.DOTALL))
