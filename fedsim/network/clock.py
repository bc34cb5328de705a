"""A run's simulated time, from the lengths of its messages and the samples that its workers used."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from fedsim.core.arrays import Array, Mask
from fedsim.core.errors import InputError
from fedsim.core.randomness import Draws, Purpose
from fedsim.network import trips as trip
from fedsim.network.profile import Profile
from fedsim.network.trips import advance, lay_out, time_spent

_JITTER, _DROPOUT = -1, -2
"""Clear of a method's coins, which count from 1."""
_PACERS_KEPT = 10


def _stream(draws: Draws, number: int) -> Draws:
    return Draws(draws.seed, Purpose.COIN, draws.round, number, draws.workers)


@dataclass
class Timeline:
    """All that a clock must remember."""

    ready: Array
    """When each worker has what it was sent, and has done its earlier work."""
    link_free: Array
    """When the last byte for each worker left the server."""
    paced: Array
    """For how long the server waited for each worker, as the last that it needed."""
    spent: Array
    """The workers' seconds in sum: downloading, computing and uploading."""
    in_flight: Array
    """The trips of an asynchronous method."""
    launched: int = 0
    now: float = 0.0
    """The server's time."""
    seconds: float = 0.0
    """The same or, if later, when the last round's last broadcast arrived."""


class Clock:
    """`draws` are those of the round, and say which workers are meant."""

    def __init__(self, profile: Profile, participants: int) -> None:
        self._profile, self._participants = profile, participants
        self._met: set[tuple[int, ...]] = set()
        n = profile.values.shape[1]
        self.state = Timeline(np.zeros(n), np.zeros(n), np.zeros(n), np.zeros(3), np.zeros((0, trip.COLUMNS)))

    def _trips(self, draws: Draws, begun: Array, down: Array, samples: Array, up: Array) -> Array:
        return lay_out(draws.workers, self._profile.values, _stream(draws, _JITTER).keys(), begun, down, samples, up)

    def drop_outs(self, draws: Draws) -> Mask:
        return _stream(draws, _DROPOUT).uniform(1)[:, 0] < self._profile.row("dropout")[draws.workers]

    def _move_to(self, now: float, last: Array | None) -> None:
        state = self.state
        if now > state.now:
            if last is not None:
                state.paced[int(last[trip.WORKER])] += now - state.now
            state.now = now
            state.seconds = max(state.seconds, now)

    def call(self, workers: Array) -> None:
        """These were drawn for a round, so they begin no sooner than now."""
        self.state.ready[workers] = np.maximum(self.state.ready[workers], self.state.now)

    def deliver(self, draws: Draws, sizes: Array, ends_round: bool) -> None:
        """The server sends each worker these bytes now."""
        state, workers, nothing = self.state, draws.workers, np.zeros_like(sizes)
        trips = self._trips(draws, np.maximum(state.link_free[workers], state.now), sizes, nothing, nothing)
        advance(trips, self._profile.server, state.now, 1, math.inf)
        received = trips[:, trip.RECEIVED]
        state.spent[0] += (received - trips[:, trip.BEGUN]).sum()
        state.link_free[workers] = received - trips[:, trip.DOWN_LATENCY]
        state.ready[workers] = np.maximum(state.ready[workers], received)
        if ends_round:
            state.seconds = max(state.seconds, float(received.max()))

    def collect(self, draws: Draws, samples: Array, sizes: Array, gone: Mask, count: int, until: float) -> Mask:
        """The workers compute, and all but the `gone` send. Returns who is still in the round when the server goes on.

        It goes on with `count` messages, with all that will come, or at `until` if it has at least one.
        """
        state, workers, capacity = self.state, draws.workers, self._profile.server
        trips = self._trips(draws, state.ready[workers], np.zeros_like(sizes), samples, np.where(gone, 0, sizes))
        # Nobody waits for a worker that has nothing to send.
        silent: Mask = sizes == 0
        state.spent[1] += trips[silent, trip.WORK].sum()
        state.ready[workers[silent]] += trips[silent, trip.WORK]
        kept, trips = silent.copy(), trips[~silent]
        if not len(trips):
            return kept
        now, ended = advance(trips, capacity, 0.0, count, until)
        if not trips[ended, trip.ANSWERS].any():
            now, ended = advance(trips, capacity, now, 1, math.inf)
        last = trips[ended[-1]]
        self._move_to(now, last if last[trip.DUE] == now else None)
        state.spent += time_spent(trips, state.now)
        senders, over = workers[~silent], trips[:, trip.PHASE] == trip.OVER
        # The late give up, even in mid-download.
        state.spent[0] -= np.maximum(trips[:, trip.BEGUN] - state.now, 0).sum()
        state.link_free[senders] = np.minimum(state.link_free[senders], state.now)
        state.ready[senders] = np.where(over, trips[:, trip.DUE] - trips[:, trip.LATENCY], state.now)
        kept[~silent] = over & (trips[:, trip.ANSWERS] == 1)
        return kept

    def require_possible(self, deadline: float, down: int, samples: int, up: int) -> None:
        """Refuse a deadline that no worker can meet, with these bytes and samples and the server's link to itself."""
        if (down, samples, up) in self._met:
            return
        row = self._profile.row
        ups, downs = (np.minimum(row(way), self._profile.server) for way in ("up", "down"))
        least = float((down / downs + samples * row("compute") + up / ups + (1 + bool(down)) * row("latency")).min())
        if least > deadline:
            raise InputError(
                f"no worker can meet deadline = {deadline:g}: the fastest needs {least:.3g} s to receive {down:,} B, "
                f"compute on {samples:,} samples and send {up:,} B. Give a longer deadline, in seconds."
            )
        self._met.add((down, samples, up))

    def launch(self, draws: Draws, down: Array, samples: Array, up: Array) -> None:
        """Send the workers on trips that begin now. One with nothing to send has dropped out."""
        state = self.state
        trips = self._trips(draws, np.full(down.size, state.now), down, samples, up)
        trips[:, trip.ORDER] += state.launched
        state.launched += len(trips)
        state.in_flight = np.concatenate([state.in_flight, trips])

    def wait(self, count: int) -> tuple[Array, Array]:
        """Until `count` messages have arrived or no more will. Returns whose did, and all whose trips are over."""
        state = self.state
        now, rows = advance(state.in_flight, self._profile.server, state.now, count, math.inf)
        ended = state.in_flight[rows]
        state.in_flight = state.in_flight[state.in_flight[:, trip.PHASE] != trip.OVER]
        state.spent += time_spent(ended, now)
        self._move_to(now, ended[-1])
        workers = ended[:, trip.WORKER].astype(np.int64)
        return workers[ended[:, trip.ANSWERS] == 1], workers

    def account(self) -> dict[str, Any]:
        """Where the mean participant's time went, and for whom the server waited longest."""
        state = self.state
        down, compute, up = ((state.spent + time_spent(state.in_flight, state.now)) / self._participants).tolist()
        pacers = np.argsort(-state.paced, kind="stable")[:_PACERS_KEPT].tolist()
        return {
            "seconds_by_activity": {
                "down": down,
                "compute": compute,
                "up": up,
                "waiting": max(0.0, state.seconds - down - compute - up),
            },
            "pacers": [
                {"worker": worker, "seconds": float(state.paced[worker]), **self._profile.of_worker(worker)}
                for worker in pacers
                if state.paced[worker]
            ],
        }
