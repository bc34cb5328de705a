"""Moving the workers' state to the server and back, by worker number, a block at a time."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from fedsim.core import state
from fedsim.core.arrays import Array
from fedsim.runtime.links.protocol import Cohort
from fedsim.runtime.mpi.transport import Transport

BLOCK_BYTES = 1 << 22

Block = dict[str, Any]
"""{"shared": {path: value}}, or {"start": first worker, "stop": past the last, "rows": {path: array}}."""


def _block(rows: dict[str, Array], first: int, start: int, stop: int) -> Block:
    """Workers `start` to `stop`, of rows that begin at worker `first`."""
    return {
        "start": start,
        "stop": stop,
        "rows": {path: array[start - first : stop - first] for path, array in rows.items()},
    }


def send_cohort(transport: Transport, server: int, cohort: Cohort, tree: Any) -> None:
    shared, rows = state.split(tree, cohort.stop - cohort.start)
    # Wait to be asked, so that the server holds one cohort's messages at a time.
    transport.receive_value(server)
    if cohort.start == 0:
        transport.send_value(server, {"shared": shared}, "checkpoint")
    step = max(1, BLOCK_BYTES // sum(array[:1].nbytes for array in rows.values()))
    for start in range(cohort.start, cohort.stop, step):
        transport.send_value(server, _block(rows, cohort.start, start, min(start + step, cohort.stop)), "checkpoint")
        transport.flush()


def collect(transport: Transport, cohorts: list[Cohort]) -> Iterator[Block]:
    for cohort in cohorts:
        transport.send_value(cohort.rank, None, "checkpoint")
        block: Block = {}
        while block.get("stop") != cohort.stop:
            yield (block := transport.receive_value(cohort.rank))


def distribute(transport: Transport, cohorts: list[Cohort], blocks: Iterable[Block]) -> None:
    for block in blocks:
        for cohort in cohorts:
            if "shared" in block:
                transport.send_value(cohort.rank, block, "checkpoint")
            elif (start := max(cohort.start, block["start"])) < (stop := min(cohort.stop, block["stop"])):
                transport.send_value(cohort.rank, _block(block["rows"], block["start"], start, stop), "checkpoint")
        transport.flush()


def restore_cohort(transport: Transport, server: int, cohort: Cohort, tree: Any) -> None:
    state.restore(tree, transport.receive_value(server)["shared"])
    rows: dict[str, Array] = {}
    block: Block = {}
    while block.get("stop") != cohort.stop:
        block = transport.receive_value(server)
        for path, part in block["rows"].items():
            if path not in rows:
                rows[path] = np.empty((cohort.stop - cohort.start, *part.shape[1:]), part.dtype)
            rows[path][block["start"] - cohort.start : block["stop"] - cohort.start] = part
    state.restore(tree, rows)
