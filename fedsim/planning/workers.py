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


def workers_in_data(problem: dict[str, Any]) -> dict[str, int]:
    """`workers`, if the data says who holds each row: by `worker_column`, or by LEAF's users."""
    data = problem.get("data")
    if not isinstance(data, str) or "partition" in problem:
        return {}
    if ".py:" in data and "worker_column" in problem and isinstance(built := build_problem(problem), Torch):
        file = Path(data.rpartition(":")[0]).resolve()
        ids = Torch(module=built.module, data=data, worker_column=built.worker_column, seed=built.seed)
        count = _count_ids(ids, (file, file.exists() and file.stat().st_mtime_ns))
        return {"workers": count} if count else {}
    if not os.path.exists(path := given.path(data) or Path(data)):  # noqa: PTH110
        return {}
    from fedsim.data.sources import is_leaf

    if "worker_column" not in problem and not is_leaf(data, str(problem.get("format", ""))):
        return {}
    if not isinstance(built := build_problem(problem), DataOptions):
        return {}
    options = DataOptions(**{key: getattr(built, key) for key in option_fields(DataOptions) if key != "test_data"})
    files = sorted(path.iterdir()) if path.is_dir() else [path]
    count = _count(options, tuple((file.resolve(), file.stat().st_size, file.stat().st_mtime_ns) for file in files))
    return {"workers": count} if count else {}
