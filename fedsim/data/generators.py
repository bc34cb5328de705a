"""Synthetic data, named as in `data = "l1_regression(heterogeneity=0.1)"`. `problem.seed` fixes it."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Annotated

import msgspec
import numpy as np
from scipy import sparse

from fedsim.core.components import Component, Count, Fraction, NonNegative
from fedsim.data.dataset import Dataset
from fedsim.data.limits import check_size

NAMES = {
    "l1_regression": "fedsim.data.generators:L1Regression",
    "make_regression": "fedsim.data.generators:MakeRegression",
    "conditioned": "fedsim.data.generators:Conditioned",
    "gaussian": "fedsim.data.generators:Gaussian",
}


class Generator(Component, ABC):
    kind = "data generator"
    names = NAMES

    @abstractmethod
    def generate(self, workers: int, rng: np.random.Generator) -> Dataset: ...


@dataclass(frozen=True)
class L1Regression(Generator):
    """With the `absolute` loss, the Safe-EF paper's f_i = ‖A_i x − b_i‖₁.

    A_i = A + heterogeneity · B_i, both square and normal with unit Frobenius norm; b_i = A_i x_true + noise · normal.
    """

    features: Count = 1000
    heterogeneity: NonNegative = 1.0
    noise: NonNegative = 1e-3

    def generate(self, workers: int, rng: np.random.Generator) -> Dataset:
        d = self.features
        check_size(str(self), workers * d, d)
        common, x = rng.standard_normal((d, d)), rng.standard_normal(d)
        common /= np.linalg.norm(common)
        rows = rng.standard_normal((workers, d, d))
        flat = rows.reshape(workers, -1)
        flat *= self.heterogeneity / np.sqrt(np.vecdot(flat, flat))[:, None]
        rows += common
        # The loss is a mean over a worker's d rows, and the paper's is a sum.
        rows *= d
        targets = rows @ x + d * self.noise * rng.standard_normal((workers, d))
        return Dataset(str(self), rows.reshape(-1, d), targets.ravel(), np.repeat(np.arange(workers), d))


@dataclass(frozen=True)
class MakeRegression(Generator):
    """scikit-learn's make_regression, as in the shifted-compression paper's ridge experiment."""

    rows: Count = 100
    features: Count = 80
    informative: Count = 10
    noise: NonNegative = 0.0

    def generate(self, workers: int, rng: np.random.Generator) -> Dataset:
        from sklearn.datasets import make_regression

        check_size(str(self), self.rows, self.features)
        options = {"n_informative": self.informative, "noise": self.noise, "random_state": rng.integers(2**32)}
        rows, targets = make_regression(self.rows, self.features, **options)
        return Dataset(str(self), np.ascontiguousarray(rows), targets.reshape(-1))


@dataclass(frozen=True)
class Conditioned(Generator):
    """With the `ridge` loss and l2 = 0, quadratics with L = L_i = 1 and μ = 1/condition.

    Their Hessians share eigenvectors and the two extreme eigenvalues, and order the others differently.
    ‖x*‖ = `solution`, and the mean of ‖∇f_i(x*)‖² is `noise`², so noise = 0 is the interpolation regime.
    """

    condition: Annotated[float, msgspec.Meta(ge=1, le=1e12)] = 100.0
    features: Annotated[int, msgspec.Meta(ge=2)] = 50
    noise: NonNegative = 0.0
    solution: NonNegative = 1.0

    def generate(self, workers: int, rng: np.random.Generator) -> Dataset:
        d = self.features
        check_size(str(self), workers * d, d)
        axes = np.linalg.qr(rng.standard_normal((d, d)))[0]
        spectra = np.tile(np.geomspace(1, 1 / self.condition, d), (workers, 1))
        spectra[:, 1:-1] = rng.permuted(spectra[:, 1:-1], axis=1)
        lengths = np.sqrt(d * spectra)
        # In the eigenvectors' basis: x*, which has an equal part along each, and the ∇f_i(x*), which sum to 0.
        x = self.solution / np.sqrt(d) * rng.choice([-1, 1], d)
        gradients = rng.standard_normal((workers, d))
        gradients -= gradients.mean(axis=0)
        gradients *= self.noise * np.sqrt(workers) / (np.linalg.norm(gradients) or 1)
        rows, targets = lengths[:, :, None] * axes, lengths * x - d * gradients / lengths
        return Dataset(str(self), rows.reshape(-1, d), targets.ravel(), np.repeat(np.arange(workers), d))


@dataclass(frozen=True)
class Gaussian(Generator):
    """Normal features, sparse if `density` < 1, labelled by a random linear model with noise.

    Rows have a squared length of about 1. `classes` = 0 gives a regression.
    """

    rows: Count = 1000
    features: Count = 100
    density: Fraction = 1.0
    classes: Annotated[int, msgspec.Meta(ge=0, le=10_000)] = 2
    noise: NonNegative = 0.5

    def generate(self, workers: int, rng: np.random.Generator) -> Dataset:
        shape, outputs = (self.rows, self.features), max(self.classes, 1)
        check_size(str(self), *shape, self.density)
        check_size(str(self), max(shape), outputs)
        if self.density == 1:
            rows = rng.standard_normal(shape)
        else:
            rows = sparse.random_array(shape, density=self.density, format="csr", rng=rng, data_sampler=rng.normal)
        rows /= np.sqrt(self.features * self.density)
        scores = rows @ rng.standard_normal((self.features, outputs))
        scores += self.noise * rng.standard_normal(scores.shape)
        return Dataset(str(self), rows, scores.argmax(axis=1).astype(float) if self.classes else scores[:, 0])
