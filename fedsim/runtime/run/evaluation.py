"""Measuring a run, from both sides. It is not charged, has its own randomness, and changes no state.

Σ∇f_i must be added in worker order. The first cohort adds up its own. A later one sends its rows if they are few,
and otherwise is lent the sum so far, so that the server never takes in an n × d array. Where workers are sampled,
a cohort goes through its own in blocks, so that it never holds one either.
"""

from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any, NamedTuple, cast

import numpy as np

from fedsim.core.arrays import Array
from fedsim.core.randomness import Draws
from fedsim.core.sums import add_rows
from fedsim.problems.base import Oracle
from fedsim.runtime.links.protocol import Cohort
from fedsim.runtime.mpi.transport import Transport

Measures = dict[str, Array]
_FEW_ENTRIES = 1 << 13


def measure_workers(
    transport: Transport, cohorts: list[Cohort], points: list[Array], briefing: dict[str, Any]
) -> tuple[list[Measures], Measures, Array | None]:
    """Every worker's measures at each point and of its own state, and Σ∇f_i at the first point if there is one.

    `briefing` has the shared state that cohorts who sat out lack.
    """
    for cohort in cohorts:
        transport.send_value(cohort.rank, [points, briefing], "evaluation")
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
    *at_points, of_state = _joined(replies)
    return at_points, of_state, total


def _joined(parts: list[list[Measures]]) -> list[Measures]:
    if len(parts) == 1:
        return parts[0]
    return [
        {name: np.concatenate([own[name] for own in same]) for name in same[0]} for same in zip(*parts, strict=True)
    ]


class Visit(NamedTuple):
    """Some of a cohort's workers, ready to be measured."""

    oracle: Oracle
    draws: Draws
    of_state: Callable[[], Measures]


def _added(total: Array | None, gradients: Array) -> Array:
    total = np.zeros(gradients.shape[1], gradients.dtype) if total is None else total
    add_rows(total, gradients)
    return total


def measure_cohort(
    transport: Transport,
    server: int,
    points: list[Array],
    visits: Callable[[], Iterator[Visit]],
    of_cohort: Callable[[], Measures],
    leads: bool,
) -> None:
    """`visits` goes through the cohort's workers in order. The cohort that `leads` has worker 0."""
    parts: list[list[Measures]] = []
    total = first_gradients = None
    for oracle, draws, of_state in visits():
        if leads or not parts:
            at_output, gradients = oracle.measure_with_gradient(points[0], draws)
            if not leads:
                first_gradients = gradients
            elif gradients is not None:
                total = _added(total, gradients)
        else:
            at_output = oracle.measure(points[0], draws)
        parts.append([at_output, *[oracle.measure(x, draws) for x in points[1:]], of_state()])
    measures = _joined(parts)
    measures[-1] |= of_cohort()
    if first_gradients is None:
        transport.send_value(server, [*measures, total], "evaluation")
    elif len(parts) == 1 and first_gradients.size <= _FEW_ENTRIES:
        transport.send_value(server, [*measures, first_gradients], "evaluation")
    else:
        transport.send_value(server, [*measures, None], "evaluation")
        total = _added(transport.receive_value(server), first_gradients)
        for visit in islice(visits(), 1, None) if len(parts) > 1 else ():
            total = _added(total, cast(Array, visit.oracle.measure_gradient(points[0])))
        transport.send_value(server, total, "evaluation")
