"""Waiting for MPI. Blocking inside it would spin against the ranks that have work, and hold up signal handlers."""

import os
from collections.abc import Callable
from time import monotonic, sleep
from typing import TypeVar

Result = TypeVar("Result")

_YIELD_SECONDS = 0.003
_TIME_SLICE = 0.001
"""A yield that lasts this long gave the core to a process that keeps it."""
_LONGEST_SLEEP = 0.02
_LONGEST_CROWDED = 0.5
_STALL_SECONDS = 1.0
_MANY_RANKS_A_CORE = 6
"""Beyond this, the idle turns of yielding workers cost more than sleep's late wake-ups."""
_SLEEP_A_RANK = 20e-6
_NAP_SHARE = 0.85
_WAKE_SECONDS = 60e-6
"""How late a sleep ends."""


class Waiter:
    """Yielding is the quickest way on a quiet machine. On a busy one each yield costs a time slice, so it sleeps."""

    def __init__(self, ranks_a_core: float) -> None:
        many = ranks_a_core > _MANY_RANKS_A_CORE
        stretch = ranks_a_core / 4 if many else 1
        self._yield_seconds, self._time_slice = stretch * _YIELD_SECONDS, stretch * _TIME_SLICE
        self._workers_yield_seconds = 0.0 if many else _YIELD_SECONDS
        self._shortest_sleep = ranks_a_core * _SLEEP_A_RANK if many else 0.0
        self._sleep_until = 0.0
        self._lost_seconds = 0.0
        self._naps = 1 < ranks_a_core <= 2

    def wait_again(self, poll: Callable[[], bool], recent: list[float]) -> None:
        """The server's wait for a cohort. `recent` holds the lengths of its last two.

        The scheduler gives a yielding server as much time as the cohort on its core, which halves that cohort's
        speed. So the server sleeps through most of the wait that it expects.
        """
        if not self._naps:
            self.wait(poll)
            return
        start = monotonic()
        if (nap := _NAP_SHARE * min(*recent, _YIELD_SECONDS) - _WAKE_SECONDS) > _WAKE_SECONDS:
            sleep(nap)
            if poll():
                # Overslept, by who knows how much.
                recent[:] = recent[1], 0.75 * nap
                return
        if min(recent) > _YIELD_SECONDS:
            self._sleep_until = max(self._sleep_until, monotonic() + _YIELD_SECONDS)
        self.wait(poll)
        recent[:] = recent[1], monotonic() - start

    def wait(self, poll: Callable[[], Result | None], on_stall: Callable[[], None] | None = None) -> Result:
        """Until `poll` gives something. A worker that waits for its server gives `on_stall`."""
        start = now = monotonic()
        yield_seconds = self._workers_yield_seconds if on_stall else self._yield_seconds
        # Twice, since one call may only make progress, and a needless yield costs a turn of all ranks.
        while not (result := poll() or poll()):
            waited, before = now - start, now
            if waited < yield_seconds and now > self._sleep_until:
                os.sched_yield()
                now = monotonic()
                if now - before < self._time_slice:
                    self._lost_seconds *= 0.9
                else:
                    self._lost_seconds += now - before
                    if self._lost_seconds > 2 * (now - before):
                        self._sleep_until = now + min(10 * self._lost_seconds, _LONGEST_CROWDED)
                continue
            sleep(min(self._shortest_sleep + waited / 32, _LONGEST_SLEEP))
            now = monotonic()
            if on_stall and waited > _STALL_SECONDS:
                on_stall()
                on_stall = None
        return result
