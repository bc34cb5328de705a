"""Measuring a run, from both sides. It is not charged, has its own randomness, and changes no state.

Σ∇f_i must be added in worker order. The first cohort adds up its own. A later one sends its rows if they are few,
and otherwise is lent the sum so far, so that the server never takes in an n × d array.
"""

import numpy as np

from fedsim.core.arrays import Array
from fedsim.core.randomness import Draws
from fedsim.core.sums import add_rows
from fedsim.problems.base import Oracle
from fedsim.runtime.links.protocol import Cohort
from fedsim.runtime.mpi.transport import Transport
from fedsim.runtime.run.stopwatch import compile_seconds

Measures = dict[str, Array]
_FEW_ENTRIES = 1 << 13


def measure_fleet(
    transport: Transport, cohorts: list[Cohort], points: list[Array]
) -> tuple[list[Measures], Measures, Array | None]:
    """Every worker's measures at each point and of its own state, and Σ∇f_i at the first point if there is one."""
    for cohort in cohorts:
        transport.send_value(cohort.rank, points, "evaluation")
    replies, total = [], None
    for cohort in cohorts:
        *measures, gradients = transport.receive_value(cohort.rank)
        replies.append(measures)
        if total is None:
            total = gradients
        elif gradients is None:
            transport.send_value(cohort.rank, total, "evaluation")
            total = transport.receive_value(cohort.rank)
        else:
            add_rows(total, gradients)
    *at_points, of_state = replies[0] if len(replies) == 1 else map(_joined, zip(*replies, strict=True))
    return at_points, of_state, total


def _joined(parts: tuple[Measures, ...]) -> Measures:
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def measure_cohort(
    transport: Transport, server: int, oracle: Oracle, draws: Draws, of_state: Measures, compiled_before: float
) -> None:
    points = transport.receive_value(server)
    at_output, gradients = oracle.measure_with_gradient(points[0], draws)
    measures = [at_output, *[oracle.measure(x, draws) for x in points[1:]], of_state]
    of_state["compile_seconds"] = np.array([compile_seconds() - compiled_before])
    if gradients is not None and oracle.workers[0] == 0:
        add_rows(total := np.zeros(gradients.shape[1], gradients.dtype), gradients)
        transport.send_value(server, [*measures, total], "evaluation")
    elif gradients is None or gradients.size <= _FEW_ENTRIES:
        transport.send_value(server, [*measures, gradients], "evaluation")
    else:
        transport.send_value(server, [*measures, None], "evaluation")
        add_rows(total := transport.receive_value(server), gradients)
        transport.send_value(server, total, "evaluation")
