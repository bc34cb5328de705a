"""A network in plain Python and exact fractions, and the methods on it. It shares nothing with fedsim's clock."""

from fractions import Fraction
from math import inf

import numpy as np


def fair_shares(rates, capacity):
    """Progressive filling: all speed up together, and each stops at its own rate."""
    speeds = dict.fromkeys(rates, 0)
    while (growing := [i for i in rates if speeds[i] < rates[i]]) and (spare := capacity - sum(speeds.values())) > 0:
        rise = min(spare / len(growing), *(rates[i] - speeds[i] for i in growing))
        speeds |= {i: speeds[i] + rise for i in growing}
    return speeds


class World:
    """Each busy worker has a list of things to do: [kind, bytes or seconds left]."""

    def __init__(self, up, down, latency, compute, server=inf):
        self.rates = {"up": [Fraction(r) * 125_000 for r in up], "down": [Fraction(r) * 125_000 for r in down]}
        self.latency = [Fraction(ms) / 1000 for ms in latency]
        self.compute = [Fraction(us) / 10**6 for us in compute]
        self.capacity = server if server == inf else Fraction(server) * 125_000
        self.now, self.jobs = Fraction(0), {}

    def start(self, i, down, samples, up):
        self.jobs[i] = [["down", down], ["pause", self.latency[i]]] if down else []
        self.jobs[i] += [["pause", samples * self.compute[i]], ["up", up], ["pause", self.latency[i]]] if up else []

    def next_done(self, until=inf):
        """The next worker to finish, or None if it is `until` first."""
        while True:
            for i, stages in self.jobs.items():
                while stages and stages[0][1] == 0:
                    stages.pop(0)
                if not stages:
                    del self.jobs[i]
                    return i
            if self.now == until or not self.jobs:
                return None
            speeds = dict.fromkeys(self.jobs, 1)
            for way, rates in self.rates.items():
                flows = {i: rates[i] for i, stages in self.jobs.items() if stages[0][0] == way}
                speeds |= fair_shares(flows, self.capacity)
            step = min(until - self.now, *(self.jobs[i][0][1] / speed for i, speed in speeds.items()))
            for i, speed in speeds.items():
                self.jobs[i][0][1] -= step * speed
            self.now += step


def synchronous(world, f, samples, ups, down, rounds, step, wait_for=None, deadline=inf):
    """Gradient descent along the mean of those in time. Yields the time and x of each round, and who was in time."""
    x = np.zeros(f.d)
    for round in range(rounds):
        world.jobs, used, until = {}, [], world.now + deadline
        for i in range(f.n):
            world.start(i, down if round else 0, samples, ups[i])
        while len(used) < (wait_for or f.n) and (i := world.next_done(until if used else inf)) is not None:
            used.append(i)
            until = max(until, world.now)
        x = x - step * f.gradients(x)[used].mean(axis=0)
        yield float(world.now), x, used


def asynchronous(world, f, samples, size, rounds, count, update, limit=inf, anew=False):
    """The server takes `count` results less than `limit` steps old, and subtracts their mean.

    A result is `update(x, i)`, over √(1 + staleness) unless workers begin `anew` at once.
    """
    x, idle, began, seen, delays = np.zeros(f.d), list(range(f.n)), {}, [0] * f.n, []
    for round in range(rounds):
        taken = []
        while len(taken) < count:
            for i in sorted(idle) if anew or not taken else ():
                world.start(i, size if seen[i] < round else 0, samples, size)
                began[i], seen[i] = update(x, i), round
                idle.remove(i)
            idle.append(i := world.next_done())
            delays.append(round - seen[i])
            if delays[-1] < limit:
                taken.append(began[i] / (1 if anew else np.sqrt(1 + delays[-1])))
        x = x - np.mean(taken, axis=0)
        yield float(world.now), x, delays
