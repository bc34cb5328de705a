"""What researchers use today: a NumPy loop over workers in one process. It sends nothing."""

import time

import numpy as np
from scipy.special import expit
from sklearn.datasets import load_svmlight_file

L2 = 0.0064
K = 30
STEP = 0.05


class Shard:
    def __init__(self, features, labels, weight):
        self.rows, self.transposed, self.labels, self.weight = features, features.T.tocsr(), labels, weight

    def value(self, x):
        return self.weight * np.logaddexp(0, -self.labels * (self.rows @ x)).sum()

    def gradient(self, x, l2=L2):
        return self.transposed @ (-self.weight * self.labels * expit(-self.labels * (self.rows @ x))) + l2 * x


def deal(path, workers, label=None):
    """A shard a worker, of all rows or of those with one label."""
    features, labels = load_svmlight_file(path)
    parts = np.array_split(np.random.default_rng(0).permutation(labels.size), workers)
    if label is not None:
        parts = [rows[labels[rows] == label] for rows in parts]
    weight = workers / sum(map(len, parts))
    return [Shard(features[rows], labels[rows], weight) for rows in parts]


def rand_k(vector, rng):
    kept = rng.choice(vector.size, K, replace=False)
    sparse = np.zeros(vector.size)
    sparse[kept] = vector[kept] * (vector.size / K)
    return sparse


def top_k(vector, k=K):
    kept = np.argpartition(np.abs(vector), -k)[-k:]
    sparse = np.zeros(vector.size)
    sparse[kept] = vector[kept]
    return sparse


def diana(path, workers, rounds):
    """Rounds a second."""
    shards, rng = deal(path, workers), np.random.default_rng(0)
    size = shards[0].rows.shape[1]
    x, mean_shift, shifts, alpha = np.zeros(size), np.zeros(size), np.zeros((workers, size)), K / size
    start = time.perf_counter()
    for _ in range(rounds):
        total = np.zeros(size)
        for shard, shift in zip(shards, shifts, strict=True):
            message = rand_k(shard.gradient(x) - shift, rng)
            shift += alpha * message
            total += message
        x -= STEP * (mean_shift + total / workers)
        mean_shift += alpha * total / workers
    return rounds / (time.perf_counter() - start)


def safe_ef(path, workers, rounds, budget):
    objectives, constraints = deal(path, workers, -1), deal(path, workers, 1)
    size = objectives[0].rows.shape[1]
    x, w, output, errors = np.zeros(size), np.zeros(size), np.zeros(size), np.zeros((workers, size))
    start = time.perf_counter()
    for _ in range(rounds):
        feasible = sum(shard.value(x) for shard in constraints) / workers <= budget
        if feasible:
            output += x
        total = np.zeros(size)
        for shard, error in zip(objectives if feasible else constraints, errors, strict=True):
            error += shard.gradient(x, L2 if feasible else 0.0)
            message = top_k(error)
            error -= message
            total += message
        w -= STEP * total / workers
        x += top_k(w - x)
    return rounds / (time.perf_counter() - start)
