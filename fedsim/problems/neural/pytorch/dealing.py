"""A PyTorch problem's rows, from a `Dataset` or from files, each with the worker who holds it."""

import hashlib
from typing import Any

import numpy as np
import torch

from fedsim.core.arrays import Array
from fedsim.core.components import option_fields
from fedsim.core.errors import InputError, located
from fedsim.data import ids
from fedsim.data.dataset import Dataset
from fedsim.data.loading import load, training_owners
from fedsim.data.options import DataOptions
from fedsim.data.partitions import in_order
from fedsim.problems.neural.pytorch.problem import Torch
from fedsim.problems.neural.pytorch.rows import Table, ids_of, read, typed
from fedsim.problems.neural.supervised import PooledRows

_FOR_DATASETS = ("data", "test_data", "partition", "worker_column", "target")


def _owners(found: list[Any], column: str | int | None) -> Array:
    """Workers are numbered in the order of their ids."""
    places = ids.ranks(np.array(["" if own is None else str(own) for own in found], object), verbatim=True)
    if np.isnan(places).any():
        where = "a key of a dict, or a place from 1 in a tuple of three"
        raise InputError(f"worker_column: row {np.isnan(places).argmax()} has no id at {column!r}. It names {where}.")
    return np.unique(places, return_inverse=True)[1]


def count_workers(problem: Torch) -> int:
    with located("data"):
        torch.manual_seed(problem.seed)
        found = ids_of(problem.make_dataset("data"), problem.worker_column)
        return int(_owners(found, problem.worker_column).max()) + 1 if found else 0


def _table(problem: Torch, key: str) -> Table:
    torch.manual_seed(problem.seed)
    with located(key):
        return read(problem.make_dataset(key), problem.worker_column, problem.target, bool(problem.collate))


def _dealt(table: Table, problem: Torch, workers: int) -> Array:
    labels = table.targets.reshape(len(table.targets), -1)[:, 0]
    named = None if problem.worker_column is None else _owners(table.ids, problem.worker_column)
    return training_owners(Dataset(problem.data, table.inputs, labels, named), problem, workers, problem.seed)


def _from_datasets(problem: Torch, workers: int) -> tuple[PooledRows, PooledRows | None, str]:
    for key, field in option_fields(DataOptions).items():
        if key not in _FOR_DATASETS and getattr(problem, key) != field.default:
            raise InputError(f"{key} is for data in files, not for a torch Dataset")
    table = _table(problem, "data")
    train, test = PooledRows(table.inputs, table.targets, _dealt(table, problem, workers)), None
    if problem.holds_out:
        inputs, targets, _ = _table(problem, "test_data")
        test = PooledRows(inputs, targets, in_order(len(inputs), workers))
    digest = hashlib.sha256(repr(train.inputs.shape).encode())
    for values in (*train, *(test or ())):
        for block in values if values.dtype == object else [np.ascontiguousarray(values).data]:
            digest.update(block)
    return train, test, digest.hexdigest()


def _from_files(problem: Torch, workers: int) -> tuple[PooledRows, PooledRows | None, str]:
    if problem.collate:
        raise InputError("collate is for a torch Dataset, not for data in files")
    with located("data"):
        data = load(problem, workers, problem.seed, "classes" if problem.loss == "cross_entropy" else "numbers")
    return PooledRows.of(data.train, typed), PooledRows.of(data.test, typed) if data.test else None, data.digest


def dealt_rows(problem: Torch, workers: int) -> tuple[PooledRows, PooledRows | None, str]:
    """The training rows, any test rows, and a digest of both."""
    return _from_datasets(problem, workers) if problem.has_datasets else _from_files(problem, workers)
