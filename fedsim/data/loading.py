"""From what was read to what a model trains on: labels, scaling, the intercept and each row's worker."""

import hashlib
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from fedsim.core.arrays import Array
from fedsim.core.errors import InputError
from fedsim.data import sources
from fedsim.data.dataset import Dataset, Dealt, digest
from fedsim.data.limits import MAX_CLASSES, MAX_VALUE
from fedsim.data.options import DataOptions, Targets
from fedsim.data.partitions import IID, in_order


def _some(labels: Array) -> str:
    spelt = [f"{label:g}" if isinstance(label, float) else repr(label) for label in labels[:5].tolist()]
    return ", ".join(spelt) + (", …" if labels.size > 5 else "")


def _labels(train: Dataset, kind: Targets) -> Array:
    # Sorting is slow on words, so only the distinct ones are sorted.
    labels = np.unique(np.array(list(set(train.targets)), object) if train.targets.dtype == object else train.targets)
    if labels.size == 1:
        raise InputError(f"{train.source} has one class only: every label is {_some(labels)}")
    fractional = labels.dtype.kind == "f" and labels.size > 2 and bool((labels % 1).any())
    if fractional or labels.size > (2 if kind == "signs" else MAX_CLASSES):
        needed = "exactly 2" if kind == "signs" else f"at most {MAX_CLASSES:,} whole numbers or words"
        raise InputError(
            f"{train.source} has {labels.size:,} distinct labels ({_some(labels)}), and this loss needs {needed}. "
            "softmax takes many classes, and ridge and absolute take numbers. In a table, `target` names the label."
        )
    return labels


def _check_labels(test: Dataset, labels: Array) -> None:
    if strange := sorted(set(test.targets.tolist()) - set(labels.tolist())):
        lacked, known = _some(np.array(strange)), _some(labels)
        raise InputError(f"{test.source} has labels ({lacked}) that are not the training data's ({known})")


def _check_values(dataset: Dataset, training: bool) -> None:
    rows = dataset.features
    values = rows.data if sparse.issparse(rows) else rows
    largest = max(values.max(initial=0), -values.min(initial=0))
    if training and largest == 0:
        raise InputError(f"{dataset.source} has no features, or none that is not 0")
    if max(largest, np.abs(dataset.targets).max()) > MAX_VALUE:
        raise InputError(f"{dataset.source} holds a number beyond the limit of ±{MAX_VALUE:g}")


def _standardize(matrices: list[Any]) -> None:
    """By the first one's columns: unit variance, and centred too unless that would fill a sparse matrix."""
    train = matrices[0]
    count, width = train.shape
    means = train.mean(axis=0)
    if sparse.issparse(train):
        squares = np.bincount(train.indices, np.square(train.data - means[train.indices]), width)
        squares = squares + (count - np.bincount(train.indices, minlength=width)) * means**2
    else:
        for rows in matrices:
            rows -= means
        squares = np.einsum("ij,ij->j", train, train)
    deviations = np.sqrt(squares / count)
    # What rounding leaves of a constant column is not magnified.
    deviations[deviations <= count * np.finfo(float).eps * np.abs(means)] = 1
    for rows in matrices:
        if sparse.issparse(rows):
            rows.data /= deviations[rows.indices]
        else:
            rows /= deviations


def _with_intercept(rows: Any) -> Any:
    ones = np.ones((rows.shape[0], 1))
    return sparse.hstack([rows, sparse.csr_array(ones)], "csr") if sparse.issparse(rows) else np.hstack([rows, ones])


def training_owners(train: Dataset, options: DataOptions, workers: int, seed: int) -> Array:
    """Each row's worker: as the data names them, unless a partition is given."""
    if options.worker_column is not None and options.partition is not None:
        raise InputError("worker_column and partition both say who holds each row. Give one of them.")
    if train.owners is not None and options.partition is None:
        if (named := int(train.owners.max()) + 1) != workers:
            raise InputError(f"{train.source} assigns its rows to {named} workers, so set workers = {named}")
        return train.owners
    if workers > train.targets.size:
        raise InputError(f"{workers} workers are more than the {train.targets.size} rows of {train.source}")
    return (options.partition or IID()).owners(train.targets, workers, np.random.default_rng(seed))


def load(options: DataOptions, workers: int, seed: int, kind: Targets) -> Dealt:
    """Read and deal the data. "signs" makes two labels −1 and +1, and "classes" makes labels 0, 1, …"""
    if generator := sources.generator(options.data):
        sources.refuse_unused(options, "generated")
        datasets = [generator.generate(workers, np.random.default_rng([seed, 2]))]
    else:
        datasets = sources.read(options)

    labels = np.empty(0)
    if kind != "numbers":
        labels = _labels(datasets[0], kind)
        for test in datasets[1:]:
            _check_labels(test, labels)
        datasets = [replace(dataset, targets=np.searchsorted(labels, dataset.targets)) for dataset in datasets]
    elif words := [dataset for dataset in datasets if dataset.targets.dtype.kind != "f"]:
        found = _some(np.unique(words[0].targets))
        raise InputError(f"{words[0].source} has words as labels ({found}), and this loss needs numbers")
    for dataset in datasets:
        _check_values(dataset, training=dataset is datasets[0])
    if datasets[0].owners is not None:
        datasets[0] = replace(datasets[0], owners=np.unique(datasets[0].owners, return_inverse=True)[1])
    datasets[1:] = [replace(test, owners=None) for test in datasets[1:]]
    # Generated targets round differently on another machine, where a run must still resume.
    identity = hashlib.sha256(repr(generator).encode()).hexdigest() if generator else digest(datasets)

    held_out = [replace(test, owners=in_order(test.targets.size, workers)) for test in datasets[1:]]
    datasets = [replace(datasets[0], owners=training_owners(datasets[0], options, workers, seed)), *held_out]
    if kind == "signs":
        datasets = [replace(dataset, targets=2.0 * dataset.targets - 1) for dataset in datasets]
    if options.standardize:
        _standardize([dataset.features for dataset in datasets])
    if options.intercept:
        datasets = [dataset.with_features(_with_intercept(dataset.features)) for dataset in datasets]
    return Dealt(datasets[0], datasets[1] if options.test_data else None, labels.size, identity)
