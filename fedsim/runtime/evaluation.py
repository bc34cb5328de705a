"""Measuring a run, from both sides. It is not charged, has its own randomness, and changes no state."""

from typing import Any

import numpy as np

from fedsim.core import packing
from fedsim.core.arrays import Array
from fedsim.core.randomness import Draws
from fedsim.core.sums import add_rows
from fedsim.problems.base import Oracle
from fedsim.runtime.protocol import Cohort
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
        # The sum visits the cohorts in turn, which keeps it in worker order without sending n gradients.
        transport.send_value(cohort.rank, gradient, "evaluation")
        *measures, gradient = transport.receive_value(cohort.rank)
        replies.append(measures)
    *at_points, of_state = (
        {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
        for parts in zip(*replies, strict=True)
    )
    return at_points, of_state, gradient


def measure_cohort(transport: Transport, server: int, oracle: Oracle, draws: Draws, of_state: Measures) -> None:
    points = transport.receive_value(server)
    measures: list[Any] = [oracle.measure(x, draws) for x in points]
    gradients = oracle.measure_gradient(points[0])
    total = transport.receive_value(server)
    if gradients is not None:
        total = np.zeros(gradients.shape[1], gradients.dtype) if total is None else total
        add_rows(total, gradients)
    transport.send_value(server, [*measures, of_state, total], "evaluation")
