"""Moving the workers' state to the server and back, by worker number, a block at a time."""

from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from typing import Any

from fedsim.core.arrays import Mask
from fedsim.core.rows import RowTable
from fedsim.runtime.links.protocol import Cohort
from fedsim.runtime.mpi.transport import Transport

Block = dict[str, Any]
"""{"shared": {path: value}}, or {"workers": numbers, "rows": {path: array}}. A compressor's also has its "table"."""


def table_blocks(tables: Mapping[str, RowTable]) -> Iterator[Block]:
    return ({"table": name, **block} for name, table in tables.items() for block in table.blocks())


def _part(block: Block, kept: Mask) -> Block:
    if kept.all():
        return block
    return {
        **block,
        "workers": block["workers"][kept],
        "rows": {path: own[kept] for path, own in block["rows"].items()},
    }


def received(transport: Transport, peer: int) -> Iterator[Block]:
    return iter(partial(transport.receive_value, peer), None)


def send_cohort(transport: Transport, server: int, shared: dict[str, Any], blocks: Iterable[Block]) -> None:
    # Wait to be asked, so that the server holds one cohort's messages at a time.
    speaks_for_all = transport.receive_value(server)
    if speaks_for_all:
        transport.send_value(server, {"shared": shared}, "checkpoint")
    for block in blocks:
        transport.send_value(server, _part(block, (block["workers"] >= 0) | speaks_for_all), "checkpoint")
        transport.flush()
    transport.send_value(server, None, "checkpoint")


def collect(transport: Transport, cohorts: list[Cohort], speaker: int) -> Iterator[Block]:
    """What all workers share comes from the rank `speaker`."""
    for cohort in cohorts:
        transport.send_value(cohort.rank, cohort.rank == speaker, "checkpoint")
        yield from received(transport, cohort.rank)


def distribute(transport: Transport, cohorts: list[Cohort], blocks: Iterable[Block], latest: dict[str, Any]) -> None:
    """`latest` replaces shared values that were out of date on the workers' side."""
    for block in blocks:
        for cohort in cohorts:
            if "shared" in block:
                transport.send_value(cohort.rank, {"shared": block["shared"] | latest}, "checkpoint")
                continue
            workers = block["workers"]
            own = (workers < 0) | ((cohort.start <= workers) & (workers < cohort.stop))
            if own.any():
                transport.send_value(cohort.rank, _part(block, own), "checkpoint")
        transport.flush()
    for cohort in cohorts:
        transport.send_value(cohort.rank, None, "checkpoint")
