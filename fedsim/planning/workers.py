"""How many workers a run has when its study does not say."""

import os
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from fedsim.core.components import option_fields
from fedsim.data import given
from fedsim.data.options import DataOptions
from fedsim.planning.plan import build_problem
from fedsim.problems.neural.pytorch.problem import Torch


@lru_cache(maxsize=256)
def _count(options: DataOptions, version: object) -> int:
    """`version` tells one file of a name from another, so that a grid or a search reads it once."""
    from fedsim.data import sources

    owners = sources.read(options)[0].owners
    return 0 if owners is None else np.unique(owners).size


@lru_cache(maxsize=256)
def _count_ids(problem: Torch, version: object) -> int:
    return problem.count_workers()


def _in_a_dataset(problem: dict[str, Any], data: str) -> int:
    if "worker_column" not in problem or not isinstance(built := build_problem(problem), Torch):
        return 0
    file = Path(data.rpartition(":")[0]).resolve()
    ids = Torch(module=built.module, data=data, worker_column=built.worker_column, seed=built.seed)
    return _count_ids(ids, (file, file.exists() and file.stat().st_mtime_ns))


def _in_files(problem: dict[str, Any], data: str) -> int:
    path = given.path(data) or Path(data)
    if not os.path.exists(path):  # noqa: PTH110
        return 0
    from fedsim.data.sources import is_leaf

    names_workers = "worker_column" in problem or is_leaf(data, str(problem.get("format", "")))
    if not names_workers or not isinstance(built := build_problem(problem), DataOptions):
        return 0
    options = DataOptions(**{key: getattr(built, key) for key in option_fields(DataOptions) if key != "test_data"})
    files = sorted(path.iterdir()) if path.is_dir() else [path]
    return _count(options, tuple((file.resolve(), file.stat().st_size, file.stat().st_mtime_ns) for file in files))


def workers_in_data(problem: dict[str, Any]) -> int:
    """How many the data names, by `worker_column` or as LEAF's users; 0 if it does not say who holds each row."""
    data = problem.get("data")
    if not isinstance(data, str) or "partition" in problem:
        return 0
    return _in_a_dataset(problem, data) if ".py:" in data else _in_files(problem, data)
