"""The event simulation. A *trip* is one worker's download, computation and upload, and is a row of a table.

A transfer runs at the worker's own rate or, if that is less, at its max-min fair share of the server's link.
Its last byte arrives a latency after it left. Times are seconds, and events at one time happen in `ORDER`.
"""

import heapq
from typing import Any

import numpy as np

from fedsim.core.arrays import Array
from fedsim.core.jit import inline, kernel
from fedsim.core.randomness import random_unit

WORKER, ORDER, PHASE, DUE = range(4)
DOWN, UP, DOWN_RATE, UP_RATE, DOWN_LATENCY, LATENCY, WORK, SPEED = range(4, 12)
"""`DOWN` and `UP` are the bytes still to go, and `WORK` is in seconds."""
BEGUN, RECEIVED, COMPUTED, ANSWERS = range(12, 16)
"""`ANSWERS` is 1 if the trip ends in a message, and 0 if in the news that there is none."""
COLUMNS = 16

OVER, CALLED, DOWNLOADING, COMPUTING, UPLOADING, RETURNING = range(6)
"""The phases. The two transfers end as the server's link allows, and the others at `DUE`."""
_ROUNDING = 1 + 1e-12


@inline
def _jitter(key: Any, number: int, sigma: float) -> Any:
    """A lognormal factor with a median of 1, by Box and Muller's transform."""
    if not sigma:
        return 1.0
    u, v = random_unit(key, 2 * number), random_unit(key, 2 * number + 1)
    return np.exp(sigma * np.sqrt(-2 * np.log1p(-u)) * np.cos(2 * np.pi * v))


@kernel
def lay_out(workers: Array, profile: Array, keys: Array, begun: Array, down: Array, samples: Array, up: Array) -> Array:
    """New trips. `profile` is `Profile.values`, and `keys` are for the jitter."""
    trips = np.zeros((workers.size, COLUMNS))
    for row in range(workers.size):
        trip, key = trips[row], keys[row]
        up_rate, down_rate, latency, compute, sigma, _ = profile[:, workers[row]]
        trip[WORKER], trip[ORDER], trip[PHASE] = workers[row], row, CALLED
        trip[DUE] = trip[BEGUN] = begun[row]
        trip[RECEIVED] = trip[COMPUTED] = np.inf
        trip[DOWN], trip[UP], trip[ANSWERS] = down[row], up[row], up[row] > 0
        trip[UP_RATE], trip[DOWN_RATE] = up_rate * _jitter(key, 0, sigma), down_rate * _jitter(key, 1, sigma)
        trip[LATENCY], trip[DOWN_LATENCY] = latency, latency if down[row] else 0.0
        trip[WORK] = samples[row] * compute * _jitter(key, 2, sigma)
    return trips


@inline
def _proceed(trip: Array, shared: bool) -> None:
    """Take a trip on from `DUE` for as long as no other trip can affect it."""
    if trip[PHASE] == CALLED and not (shared and trip[DOWN]):
        trip[RECEIVED] = trip[DUE] + trip[DOWN] / trip[DOWN_RATE] + trip[DOWN_LATENCY]
        trip[DUE] = trip[COMPUTED] = trip[RECEIVED] + trip[WORK]
        trip[PHASE] = COMPUTING
    if trip[PHASE] == COMPUTING and not (shared and trip[UP]):
        trip[DUE] = trip[DUE] + trip[UP] / trip[UP_RATE] + trip[LATENCY]
        trip[PHASE] = RETURNING


@inline
def _join(trips: Array, flows: Any, row: int, rate: int) -> None:
    """`flows` are the rows in one direction of the server's link, by their own rates."""
    place = len(flows)
    while place and trips[flows[place - 1], rate] > trips[row, rate]:
        place -= 1
    flows.insert(place, row)


@inline
def _share(trips: Array, flows: Any, rate: int, left: int, capacity: float) -> float:
    """Set each flow's speed, and return how soon the first will end."""
    soonest, level = np.inf, np.inf
    for place in range(len(flows)):
        row = flows[place]
        if level == np.inf and trips[row, rate] * (len(flows) - place) > capacity:
            level = capacity / (len(flows) - place)
        trips[row, SPEED] = speed = min(level, trips[row, rate])
        capacity -= speed
        soonest = min(soonest, trips[row, left] / speed)
    return soonest


@inline
def _flow(trips: Array, flows: Any, left: int, seconds: float, then: float, events: Any) -> None:
    """Let `seconds` pass until `then`. A transfer that ends goes back a phase, with nothing left to carry."""
    kept = 0
    for place in range(len(flows)):
        row = flows[place]
        carried = trips[row, SPEED] * seconds
        if carried * _ROUNDING < trips[row, left]:
            trips[row, left] -= carried
            flows[kept] = row
            kept += 1
        else:
            trips[row, left], trips[row, DUE] = 0.0, then
            trips[row, PHASE] -= 1
            _proceed(trips[row], True)
            heapq.heappush(events, (trips[row, DUE], trips[row, ORDER], row))
    del flows[kept:]


@kernel
def advance(trips: Array, capacity: float, now: float, count: int, until: float) -> tuple[float, Array]:
    """Run until `count` more messages have arrived, no trip is left, or the time is `until`.

    Returns the time, and the rows that are now over, in the order in which they ended. The table is the whole state.
    """
    events, downloads, uploads, ended = [(0.0, 0.0, 0)][:0], [0][:0], [0][:0], [0][:0]
    for row in range(len(trips)):
        _proceed(trips[row], capacity < np.inf)
        if trips[row, PHASE] == DOWNLOADING:
            _join(trips, downloads, row, DOWN_RATE)
        elif trips[row, PHASE] == UPLOADING:
            _join(trips, uploads, row, UP_RATE)
        elif trips[row, PHASE] != OVER:
            events.append((trips[row, DUE], trips[row, ORDER], row))
    heapq.heapify(events)
    while count and (events or downloads or uploads):
        if events and events[0][0] <= now:
            row = heapq.heappop(events)[2]
            if trips[row, PHASE] == RETURNING:
                trips[row, PHASE] = OVER
                ended.append(row)
                count -= int(trips[row, ANSWERS])
            else:
                downwards = trips[row, PHASE] == CALLED
                _join(trips, downloads if downwards else uploads, row, DOWN_RATE if downwards else UP_RATE)
                trips[row, PHASE] += 1
            continue
        if now >= until:
            break
        then = min(until, events[0][0] if events else np.inf)
        seconds = min(
            _share(trips, downloads, DOWN_RATE, DOWN, capacity), _share(trips, uploads, UP_RATE, UP, capacity)
        )
        if now + seconds <= then:
            then = now + seconds
        else:
            seconds = then - now
        _flow(trips, downloads, DOWN, seconds, then, events)
        _flow(trips, uploads, UP, seconds, then, events)
        now = then
    return now, np.array(ended, np.int64)


@kernel
def time_spent(trips: Array, now: float) -> Array:
    """The trips' seconds so far, in sum: downloading, computing and uploading."""
    spent = np.zeros(3)
    for trip in trips:
        ended = trip[DUE] if trip[PHASE] == OVER else np.inf
        spent[0] += min(trip[RECEIVED], now) - min(trip[BEGUN], now)
        spent[1] += min(trip[COMPUTED], now) - min(trip[RECEIVED], now)
        spent[2] += min(ended, now) - min(trip[COMPUTED], now)
    return spent
