"""Measuring a run, from both sides. It is not charged, has its own randomness, and changes no state."""

from typing import Any

import numpy as np

from fedsim.core import packing
from fedsim.core.arrays import Array
from fedsim.core.randomness import Draws
from fedsim.core.sums import add_rows
from fedsim.problems.base import Oracle
from fedsim.runtime.protocol import BLOCK_ENTRIES, Cohort
from fedsim.runtime.transport import Kind, Transport

Measures = dict[str, Array]


def measure_fleet(
    transport: Transport, cohorts: list[Cohort], points: list[Array]
) -> tuple[list[Measures], Measures, Array | None]:
    """Every worker's measures at each point and of its own state, and Σ∇f_i at the first point if there is one."""
    request = packing.pack(points)
    for cohort in cohorts:
        transport.send(cohort.rank, request, "evaluation", Kind.VALUE)
    replies, gradient = [], None
    for cohort in cohorts:
        *measures, blocks = transport.receive_value(cohort.rank)
        replies.append(measures)
        for _ in range(blocks):
            rows = transport.receive_value(cohort.rank)
            gradient = np.zeros(rows.shape[1], rows.dtype) if gradient is None else gradient
            add_rows(gradient, rows)
    *at_points, of_state = (
        {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
        for parts in zip(*replies, strict=True)
    )
    return at_points, of_state, gradient


def measure_cohort(transport: Transport, server: int, oracle: Oracle, draws: Draws, of_state: Measures) -> None:
    points = transport.receive_value(server)
    measures: list[Any] = [oracle.measure(x, draws) for x in points]
    gradients = oracle.measure_gradient(points[0])
    blocks = []
    if gradients is not None:
        step = max(1, BLOCK_ENTRIES // gradients.shape[1])
        blocks = [gradients[start : start + step] for start in range(0, len(gradients), step)]
    transport.send_value(server, [*measures, of_state, len(blocks)], "evaluation")
    for rows in blocks:
        transport.send_value(server, rows, "evaluation")
        transport.flush()
