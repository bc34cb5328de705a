"""A problem of any size that has no data and a gradient of next to no cost, so that the runtime's own cost shows."""

import time
from dataclasses import dataclass

import numpy as np

from fedsim.core.space import Space
from fedsim.problems.base import Coordinator, Instance, Oracle, Problem


class TargetsInstance(Instance):
    def __init__(self, space):
        self.space = space

    def shard(self, workers):
        return {}


class TargetsOracle(Oracle):
    def __init__(self, workers, size):
        super().__init__(workers)
        self.target = np.random.default_rng(0).standard_normal(size, np.float32)
        self.weights = 1.0 + workers % 3

    def grad_f(self, x):
        return self.weights[:, None] * (x - self.target)

    def measure(self, x, draws):
        error = x - self.target
        return {"objective": self.weights * error.dot(error) / 2}


class Stopwatch(Coordinator):
    """Adds a history column: the processor time that the server has spent on other things than waiting."""

    waited = 0.0

    def begin_round(self, workers):
        if workers.round == 0:
            wait = workers.transport.wait

            def timed(*arguments):
                self.waited -= time.thread_time()
                result = wait(*arguments)
                self.waited += time.thread_time()
                return result

            workers.transport.wait = timed

    def summarise(self, measures):
        return super().summarise(measures) | {"server_seconds": time.thread_time() - self.waited}


@dataclass(frozen=True, kw_only=True)
class Targets(Problem):
    """f_i(x) = w_i ‖x − t‖² / 2."""

    size: int

    def prepare(self, workers):
        return TargetsInstance(Space(self.size, "float64", workers))

    def oracle(self, shard, workers, space):
        return TargetsOracle(workers, space.size)

    def coordinator(self, space):
        return Stopwatch()
