"""Problems in plain NumPy, to hold the methods against. Only the random draws come from fedsim."""

import numpy as np

from fedsim.compressors.codec import Codec
from fedsim.core.randomness import SHARED, Draws, Purpose
from fedsim.core.space import Space
from fedsim.core.subsets import sample_without_replacement
from fedsim.planning.prepare import Preparer
from fedsim.problems.sampling import choose_rows
from fedsim.study.files import read_study
from fedsim.study.runs import expand_runs
from tests.support import sparse_classes


class Logistic:
    """Logistic regression on shards sorted by label, so that the workers disagree as much as they can."""

    def __init__(self, folder, n=5, l2=0.1, rows=60, d=12):
        path = folder / "classes.libsvm"
        self.a, self.y = sparse_classes(path, rows, d)
        self.n, self.d, self.l2 = n, d, l2
        shards = np.array_split(np.argsort(self.y, kind="stable"), n)
        # A worker numbers its sparse rows from the shortest.
        self.shards = [shard[np.lexsort([shard, np.count_nonzero(self.a[shard], axis=1)])] for shard in shards]
        self.study = {"name": "logistic", "data": str(path), "l2": l2, "partition": "by_label"}
        self.L = np.linalg.norm(self.a, 2) ** 2 / (4 * rows) + l2
        self.L_i = np.array([n * np.linalg.norm(self.a[shard], 2) ** 2 / (4 * rows) + l2 for shard in self.shards])

    def _sums(self, x, weights):
        """Each worker's Σ weight·loss and its gradient, at one point or at a point each."""
        values, gradients = np.zeros(self.n), np.zeros((self.n, self.d))
        for i, (rows, point) in enumerate(zip(self.shards, np.broadcast_to(x, gradients.shape), strict=True)):
            margins = self.y[rows] * (self.a[rows] @ point)
            values[i] = weights[rows] @ np.logaddexp(0, -margins)
            gradients[i] = -(weights[rows] * self.y[rows] / (1 + np.exp(margins))) @ self.a[rows]
        return values, gradients

    def gradients(self, x):
        return self._sums(x, np.full(self.y.size, self.n / self.y.size))[1] + self.l2 * x

    def on_rows(self, x, rows):
        """The gradients on each worker's minibatch."""
        return self._sums(x, np.isin(np.arange(self.y.size), rows) / len(rows[0]))[1] + self.l2 * x

    def of_class(self, x, label):
        return self._sums(x, self.n * (self.y == label) / np.sum(self.y == label))

    def optimum(self):
        x = np.zeros(self.d)
        for _ in range(2000):
            x -= self.gradients(x).mean(axis=0) / self.L
        return x


def top(vectors, k):
    """Top-k of a vector or of each row, ties to the lowest index."""
    ranks = np.argsort(np.argsort(-np.abs(vectors), axis=-1, kind="stable"), axis=-1)
    return np.where(ranks < k, vectors, 0)


class Chance:
    """The draws of a run with this seed. Exchanges and tosses are counted from 1 in each round."""

    def __init__(self, seed, n):
        self.seed, self.n, self.workers = seed, n, np.arange(n)

    def rand(self, rows, k, round, exchange=1, derived=False):
        draws = Draws(self.seed, Purpose.UPLINK, round, exchange, self.workers)
        form = Codec(f"rand_k(k={k})", Space(rows.shape[1], workers=self.n)).forms[0]
        kept = form.encode(np.ones(rows.shape), draws.child(6) if derived else draws)[1].dense(rows.shape[1]) != 0
        return kept * rows * (rows.shape[1] / k)

    def down(self, rows, round, exchange):
        """Perm-K, as the server applies it to each worker's row."""
        form = Codec("perm_k(values=float64)", Space(rows.shape[1], workers=self.n)).forms[0]
        draws = Draws(self.seed, Purpose.DOWNLINK, round, exchange, self.workers)
        hands = form.encode(np.ones(rows.shape), draws)[1].dense(rows.shape[1]) != 0
        assert (hands.sum(axis=0) == 1).all()
        return hands * rows * self.n

    def minibatches(self, shards, batch, round):
        keys = Draws(self.seed, Purpose.SAMPLE, round, 0, self.workers).child(0).keys()
        picks = choose_rows(keys, 0 * self.workers, np.array([len(shard) for shard in shards]), batch)
        return [shard[own] for shard, own in zip(shards, picks.reshape(self.n, batch), strict=True)]

    def coins(self, p, round, toss=1):
        return Draws(self.seed, Purpose.COIN, round, toss, self.workers).uniform(1)[:, 0] < p

    def coin(self, p, round):
        return Draws(self.seed, Purpose.COIN, round, 1, np.array([SHARED])).uniform(1)[0, 0] < p

    def present(self, count, round):
        keys = Draws(self.seed, Purpose.COIN, round, 1, np.array([SHARED])).keys()
        return np.isin(self.workers, sample_without_replacement(keys, self.n, count)[0])


def plan(**study):
    """The last run of a study as decided before round 0. It starts no ranks."""
    return Preparer().plan(expand_runs(read_study(study))[-1])
