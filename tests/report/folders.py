"""Result folders written by hand, so that every figure of a report can be worked out without running anything."""

import json
import re
from types import SimpleNamespace

import numpy as np

import fedsim
from fedsim.results import writing

WORKERS = 2


def add_run(folder, label, gaps, *, up=100, down=100, every=10, rounds=None, status="reached", columns=None, **record):
    """A run that sends `up` and `down` bytes a round, and has `gaps` at rounds 0, `every`, 2·`every`, …"""
    history = [
        {
            "round": round,
            "objective": 1 + gap,
            "constraint": None,
            "gap": gap,
            "bound": None,
            **{f"{kind}uplink_bytes": up * round // share for kind, share in _SHARES},
            **{f"{kind}downlink_bytes": down * round // share for kind, share in _SHARES},
            "exchanges": 2 * round,
            "samples": round,
            "seconds": round / 1000,
            **{key: values[place] for key, values in (columns or {}).items()},
        }
        for place, (round, gap) in enumerate(zip(rounds or range(0, every * len(gaps), every), gaps, strict=True))
    ]
    sent = {way: history[-1][f"{way}_bytes"] for way in ("uplink", "downlink")}
    record = {
        "label": label,
        "position": len(list(folder.glob("runs/*"))),
        "status": status,
        "method": "mine",
        "uplink": "top_k(k=1)",
        "downlink": "float32",
        **record.pop("settings", {}),
        "problem": {"name": "ridge", "data": "rows.csv", "l2": 0.1},
        "workers": WORKERS,
        "seed": 0,
        "x0": None,
        "output": "last",
        "stop": {"gap": 1e-3, "violation": 0.0},
        "grid": {},
        "dimension": 3,
        "constrained": "constraint" in (columns or {}),
        "uses_optimum": False,
        "bound_column": None,
        "data_hash": "rows",
        "identity": {},
        "last": history[-1],
        "bytes_by_worker": {way: [total // 4, total - total // 4] for way, total in sent.items()},
        "bytes_by_kind": {
            way: {"values": total - total // 5, "indices": 0, "scalars": 0, "framing": total // 5}
            for way, total in sent.items()
        },
        **record,
    }
    writing.write_run(folder, record, history, np.zeros(3), {})
    return record


def on_the_page(folder, y, x):
    """Each of the page's charts of y against x: its vertical axis, and its curves by label."""
    page = fedsim.write_report(folder, figures=()).read_text("utf-8")
    data = json.loads(re.search(r'id="report-data">(.*?)</script>', page, re.S)[1])

    def filled(curve):
        return {key: data["arrays"][value] if type(value) is int else value for key, value in curve.items()}

    return [
        SimpleNamespace(
            axis=board["ys"][y], curves=dict(zip(board["labels"], map(filled, board["curves"][y][x]), strict=True))
        )
        for board in data["boards"].values()
        if y in board["ys"] and x in board["xs"]
    ]


_SHARES = (("", 1), ("nominal_", 2), ("slowest_", WORKERS))

AWKWARD_LABELS = [
    "</script><img src=x onerror=alert(1)>",
    "=1+1",
    "'quoted",
    "-2+3",
    r"50% & $x_1^2$ #{\input} ~",
    "[δ=0.1] a--b",
    "../../outside",
    "__proto__",
    "'+datum.run+'\"",
    "NA",
    "007",
    "_hidden | $5 or $6",
    r"$\input{x}$ $\text{\input x}$",
]
