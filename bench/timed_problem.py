"""Logistic regression whose history says how long its cohorts have spent on gradients."""

import time
from dataclasses import dataclass

import numpy as np

from fedsim.problems.base import Oracle
from fedsim.problems.linear.models import Logistic


class TimedOracle(Oracle):
    def __init__(self, inner):
        super().__init__(inner.workers)
        self.inner, self.seconds = inner, 0.0

    def grad_f(self, x):
        start = time.perf_counter()
        gradients = self.inner.grad_f(x)
        self.seconds += time.perf_counter() - start
        return gradients

    def measure(self, x, draws):
        return {**self.inner.measure(x, draws), "gradient_seconds": np.full(self.workers.size, self.seconds)}


@dataclass(frozen=True, kw_only=True)
class Timed(Logistic):
    def oracle(self, shard, workers, space):
        return TimedOracle(super().oracle(shard, workers, space))
