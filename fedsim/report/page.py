"""report.html: one file that opens offline."""

import json
from pathlib import Path
from typing import Any

import jinja2
import vl_convert

from fedsim.core.files import write_text
from fedsim.results import layout
from fedsim.results.reading import Run, load

_AXES = {"up": "bytes up", "down": "bytes down", "total": "bytes in total"}


def _chart(runs: list[Run]) -> dict[str, Any]:
    error = "objective" if runs[0].record["optimal_value"] is None else "gap"
    points = [
        {"run": run.label, "up": up, "down": down, "total": up + down, "error": abs(value)}
        for run in runs
        for up, down, value in run.history[["uplink_bytes", "downlink_bytes", error]].itertuples(index=False)
        if 0 < abs(value) < float("inf")
    ]
    y = {
        "field": "error",
        "type": "quantitative",
        "title": f"|{error}|",
        "scale": {"type": "log"},
        "axis": {"format": "~e"},
    }
    return {
        "data": {"values": points},
        "hconcat": [
            {
                "mark": {"type": "line", "tooltip": True},
                "encoding": {
                    "x": {"field": field, "type": "quantitative", "title": title, "axis": {"format": "~s"}},
                    "y": y,
                    "color": {"field": "run"},
                },
            }
            for field, title in _AXES.items()
        ],
    }


def write_report(folders: list[Path], out: Path) -> Path:
    problems: dict[str, list[Run]] = {}
    for folder in folders:
        for run in load(folder).values():
            problems.setdefault(json.dumps(run.record["problem"]), []).append(run)
    environment = jinja2.Environment(loader=jinja2.PackageLoader("fedsim.report", "."), autoescape=True)
    sections = [{"runs": runs, "chart": _chart(runs)} for runs in problems.values()]
    page = environment.get_template("page.jinja").render(
        sections=sections, vega=vl_convert.javascript_bundle("window.vegaEmbed = vegaEmbed;")
    )
    write_text(out / layout.REPORT, page)
    return out / layout.REPORT
