"""Preparing a PyTorch problem on rank 0: read the data set once, deal it, and try the module on it."""

import hashlib
from typing import Any

import numpy as np
import torch

from fedsim.core.arrays import Array
from fedsim.core.components import option_fields
from fedsim.core.errors import InputError, located
from fedsim.core.space import Space
from fedsim.data.loading import load
from fedsim.data.options import DataOptions
from fedsim.data.partitions import IID, Contiguous, Partition
from fedsim.problems.base import Instance
from fedsim.problems.neural.extras import users_function
from fedsim.problems.neural.pytorch.model import Model, find_device, find_loss, flat
from fedsim.problems.neural.pytorch.problem import Torch
from fedsim.problems.neural.supervised import Part, Rows, SupervisedInstance


def _typed(values: Array) -> Array:
    return values.astype(np.float32 if values.dtype.kind in "fb" else np.int64, copy=False)


def _read(reference: str, partition: Partition, workers: int, seed: int) -> Rows:
    torch.manual_seed(seed)
    batches = list(torch.utils.data.DataLoader(users_function(reference)(), batch_size=1024))
    if not batches:
        raise InputError(f"{reference} gave no rows")
    if not (isinstance(first := batches[0], list | tuple) and len(first) == 2 and all(map(torch.is_tensor, first))):
        raise InputError(f"each row of {reference} must be a pair (input, target) of tensors, arrays or numbers")
    inputs, targets = (_typed(torch.cat(column).numpy(force=True)) for column in zip(*batches, strict=True))
    if not (np.isfinite(inputs).all() and np.isfinite(targets).all()):
        raise InputError(f"{reference} holds NaN or infinity")
    labels = targets.reshape(len(targets), -1)[:, 0]
    return Rows(inputs, targets, partition.owners(labels, workers, np.random.default_rng(seed)))


def _from_functions(problem: Torch, workers: int) -> tuple[Rows, Rows | None, str]:
    for key, field in option_fields(DataOptions).items():
        if key not in ("data", "test_data", "partition") and getattr(problem, key) != field.default:
            raise InputError(f"{key} is for data in files, not for a torch Dataset")
    train = _read(problem.data, problem.partition or IID(), workers, problem.seed)
    if workers > len(train.inputs):
        raise InputError(f"{workers} workers are more than the {len(train.inputs)} rows of {problem.data}")
    test = _read(problem.test_data, Contiguous(), workers, problem.seed) if problem.test_data else None
    digest = hashlib.sha256(repr(train.inputs.shape).encode())
    for values in (*train, *(test or ())):
        digest.update(np.ascontiguousarray(values).data)
    return train, test, digest.hexdigest()


def _from_files(problem: Torch, workers: int) -> tuple[Rows, Rows | None, str]:
    def rows(dataset: Any) -> Rows:
        return Rows.of(dataset)._replace(targets=_typed(dataset.targets))

    data = load(problem, workers, problem.seed, "classes" if problem.loss == "cross_entropy" else "numbers")
    return rows(data.train), rows(data.test) if data.test else None, data.digest


def _try(model: Model, loss: str, rows: Rows) -> None:
    """A module that does not fit its data is bad input, not a failed run. The extreme targets are among those tried."""
    labels = rows.targets.reshape(len(rows.targets), -1)
    some = [labels.min(axis=1).argmin(), labels.max(axis=1).argmax()]
    function = find_loss(loss)
    try:
        value = function(model.module.eval()(torch.tensor(rows.inputs[some])), torch.tensor(rows.targets[some]))
        value.mean().backward()
    except (RuntimeError, ValueError, IndexError, TypeError, AttributeError) as error:
        shapes = f"inputs of shape {rows.inputs.shape[1:]} and targets of shape {rows.targets.shape[1:]}"
        raise InputError(f"the module and {loss} fail on {shapes}: {error}") from None


def instance(problem: Torch, workers: int) -> Instance:
    find_device(problem.device, 0)
    with located("data"):
        train, test, digest = (_from_functions if ".py:" in problem.data else _from_files)(problem, workers)
    parts: dict[Part, Rows] = {"objective": train}
    if problem.constraint:
        parts["constraint"] = train
    if test:
        parts["test"] = test
    model = Model(problem)
    x0 = flat(model.parameters)
    for part, rows in parts.items():
        _try(model, problem.constraint if part == "constraint" and problem.constraint else problem.loss, rows)
    space = Space(x0.size, "float32", workers, tuple(tuple(parameter.shape) or (1,) for parameter in model.parameters))
    return SupervisedInstance(problem, parts, x0, space, digest)
