"""A problem with a network's shapes and gradients that anybody can work out, and PowerSGD as its paper gives it."""

import math
from dataclasses import dataclass

import numpy as np

import fedsim
from fedsim.core.randomness import SHARED, Draws, Purpose

SHAPES = ((12, 9), (12,), (8, 3, 2, 2), (2, 3), (), (10, 14), (7,))
SIZE = sum(map(math.prod, SHAPES))


def noise(round, worker):
    steady = np.random.default_rng(worker).normal(size=SIZE)
    return (steady + np.random.default_rng([round + 1, worker]).normal(size=SIZE) / 2).astype(np.float32)


def arrays(vector):
    parts = np.split(vector, np.cumsum([math.prod(shape) for shape in SHAPES])[:-1])
    return [part.reshape(shape) for part, shape in zip(parts, SHAPES, strict=True)]


def is_factored(shape, rank):
    return len(shape) > 1 and rank * (shape[0] + math.prod(shape[1:])) < math.prod(shape)


def first_qs(rank, seed=0):
    """The random Q of each factored matrix, by its place in the model."""
    (rng,) = Draws(seed, Purpose.UPLINK, 0, 0, np.array([SHARED])).generators()
    factored = [(place, shape) for place, shape in enumerate(SHAPES) if is_factored(shape, rank)]
    return {place: rng.standard_normal((rank, math.prod(shape[1:]))).T for place, shape in factored}


def power_sgd(rows, qs, weights=None):
    """Algorithm 1 of Vogels et al. Returns what each worker's row comes to, and updates `qs`."""
    decoded = rows.copy()
    for place, q in qs.items():
        views = [arrays(row)[place].reshape(SHAPES[place][0], -1) for row in decoded]
        p = np.linalg.qr(np.average([m @ q for m in views], 0, weights)).Q
        qs[place] = np.average([m.T @ p for m in views], 0, weights)
        for m in views:
            m[:] = p @ (p.T @ m)
    return decoded


class NoisyOracle(fedsim.Oracle):
    round = -1

    def begin_round(self, server):
        self.round = server.round

    def grad_f(self, x):
        return self.curvature * x + np.array([noise(self.round, worker) for worker in self.workers])

    def measure(self, x, draws):
        return {"objective": np.full(self.workers.size, 1 + np.square(x).mean())}


class NoisyInstance(fedsim.Instance):
    def __init__(self, workers, dtype):
        self.space = fedsim.Space(SIZE, dtype, workers, SHAPES)

    def shard(self, workers):
        return {}


@dataclass(frozen=True)
class Noisy(fedsim.Problem):
    """∇f_i(x) = curvature·x + noise(round, i)."""

    curvature: float = 0.0
    dtype: str = "float32"

    def prepare(self, workers):
        return NoisyInstance(workers, self.dtype)

    def oracle(self, shard, workers, space):
        oracle = NoisyOracle(workers)
        oracle.curvature = self.curvature
        return oracle


@dataclass(frozen=True, kw_only=True)
class Picky(fedsim.Descent):
    """The largest entries among some workers, and then a weighted mean of all."""

    uplink: fedsim.Contractive = "float32"

    def worker_round(self, s, local, server):
        server.upload(local.grad_f(s.x), self.uplink, where=(server.workers + server.round) % 3 > 0)
        server.upload(local.grad_f(s.x), self.uplink)
        s.x += server.receive(self.downlink)

    def server_round(self, s, workers):
        largest = workers.stack(self.uplink, where=(workers.workers + workers.round) % 3 > 0).max(axis=0)
        s.w -= s.optimizer.step(largest + workers.mean(self.uplink, weights=workers.workers + 1.0))
        s.x += workers.send(s.w - s.x, self.downlink)
