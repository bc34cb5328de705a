"""Checkpoints of earlier formats, as today's."""

from collections.abc import Iterator
from typing import Any

import numpy as np

_BACKLOGS = {"method/backlog": "backlogs/x", "method/c_backlog": "backlogs/c"}
_DROPPED = (
    "method/replicas",
    "method/c_replicas",
    "ledger/in_exchange",
    "ledger/largest_in_exchange",
    "ledger/direction",
)


def _split(values: dict[str, Any], workers: Any) -> tuple[dict[str, Any], list[dict[str, Any]]]:
    """The values that are still state, and as blocks those that belong to compressors."""
    kept, tables = {}, dict[str, Any]()
    for path, value in values.items():
        if path.startswith("compressors/"):
            _, name, inner = path.split("/", 2)
            tables.setdefault(f"{name} sent", {})[inner] = value
        elif not path.startswith(_DROPPED):
            kept[path] = value
    return kept, [{"table": name, "workers": workers, "rows": rows} for name, rows in tables.items()]


def from_format_1(values: Iterator[dict[str, Any]]) -> Iterator[dict[str, Any]]:
    """Format 1 had rows for every worker, a replica for each in the method's state, and no ledger by channel."""
    head = next(values)
    server, tables = _split(head["server"], np.array([-1]))
    for old, new in _BACKLOGS.items():
        moved = {path: server.pop(path) for path in list(server) if f"{path}/".startswith(f"{old}/")}
        server |= {
            path.replace(old, new): value for path, value in moved.items() if path not in (old, f"{old}/channel")
        }
    for direction in ("uplink", "downlink"):
        server[f"ledger/{direction}/by_channel/earlier"] = server[f"ledger/{direction}/total_bytes"]
    yield {**head, "server": server, "tables": tables, "slowest_samples": None}
    for block in values:
        if "shared" in block:
            yield {"shared": _split(block["shared"], None)[0]}
        else:
            workers = np.arange(block["start"], block["stop"])
            rows, tables = _split(block["rows"], workers)
            yield from ({"workers": workers, "rows": rows}, *tables)
